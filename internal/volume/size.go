package volume

import (
	"math"
	"strconv"
	"strings"
)

// Units of size.
const (
	KiB int64 = 1 << (10 * (iota + 1))
	MiB
	GiB
)

const (
	// BlockSize is the sector size of loop volumes, and the unit that all sizes are rounded up to.
	BlockSize = 4 * KiB

	defaultSize = GiB
	// No disk is this large, and sums of such sizes do not overflow.
	hugeSize = math.MaxInt64/2 + 1
)

// SizeRange is the size that a caller asks for. Zero leaves a bound open.
type SizeRange struct {
	Required int64
	Limit    int64
}

// Check refuses a range that no size could satisfy.
func (r SizeRange) Check() error {
	switch {
	case r.Required < 0 || r.Limit < 0:
		return Invalid("the size is negative: ask for a positive size, such as 1Gi")
	case r.Limit > 0 && r.Required > r.Limit:
		return Invalid("the size of %d bytes is above its own limit of %d: raise the limit or remove it", r.Required, r.Limit)
	}
	return nil
}

// Contains reports whether size satisfies the range.
func (r SizeRange) Contains(size int64) bool {
	return size >= r.Required && (r.Limit == 0 || size <= r.Limit)
}

// OrDefault gives a range without a lower bound the default size, as far as its limit allows.
func (r SizeRange) OrDefault() SizeRange {
	if r.Required == 0 {
		r.Required = defaultSize
		if r.Limit > 0 {
			r.Required = min(defaultSize, r.Limit/BlockSize*BlockSize)
		}
	}
	return r
}

// Fit returns the smallest whole number of blocks that satisfies the range and is at least minimum.
func (r SizeRange) Fit(minimum int64) (int64, error) {
	size := RoundUp(min(max(r.Required, minimum), hugeSize))
	if r.Limit > 0 && size > r.Limit {
		return 0, Errorf(ErrOutOfRange, "the volume needs at least %d bytes (%s) and its limit is %d: raise the limit or remove it",
			size, FormatSize(size), r.Limit)
	}
	return size, nil
}

// RoundUp rounds a size up to whole blocks.
func RoundUp(size int64) int64 {
	return (size + BlockSize - 1) / BlockSize * BlockSize
}

// FormatSize writes a size as Kubernetes users do, with at most one decimal: 20Gi, 3.1Gi.
func FormatSize(size int64) string {
	value, unit := float64(size), "B"
	for _, next := range []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"} {
		if math.Abs(value) < 1024 {
			break
		}
		value, unit = value/1024, next
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + unit
}
