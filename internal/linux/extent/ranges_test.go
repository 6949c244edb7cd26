package extent_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-csi/berth/internal/linux/extent"
)

func TestASampleComesFromAllOverItsRanges(t *testing.T) {
	const mib = int64(1 << 20)
	all := extent.Ranges{{Start: 0, Length: 64 * mib}, {Start: 128 * mib, Length: 192 * mib}}
	sample := all.Sample(32 * mib)
	assert.Equal(t, 32*mib, sample.Bytes())
	assert.InDelta(t, 8*mib, sample.Before(64*mib).Bytes(), float64(mib))
	assert.Empty(t, sample.Without(all))
	assert.Equal(t, all.Bytes(), all.Sample(1000*mib).Bytes())
	assert.Empty(t, extent.Ranges{}.Sample(mib))
}
