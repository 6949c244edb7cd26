package pool

import (
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-csi/berth/internal/volume"
)

// Settings are an admin's choices for one pool.
type Settings struct {
	Name string
	Path string
	// Headroom is nil for the default, which depends on whose disk it is.
	Headroom *Headroom
	// OwnDisk keeps the pool from being started on the node's own disk.
	OwnDisk bool
}

// Headroom is space that a pool leaves free: a share of its disk, or a number of bytes.
type Headroom struct {
	Percent float64
	Bytes   int64
}

var (
	// kubelet starts evicting pods when 10 to 15% of its disk is left.
	nodeDiskHeadroom = Headroom{Percent: 20}
	ownDiskHeadroom  = Headroom{Percent: 1}
)

func (h Headroom) of(diskSize int64) int64 { return h.Bytes + int64(h.Percent/100*float64(diskSize)) }

var headroomForm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) *(?:(%)|([kmgtp])(i?)b?|(b?))$`)

// ParseHeadroom reads "20%", "5Gi", "5G" or a number of bytes.
func ParseHeadroom(text string) (Headroom, error) {
	parts := headroomForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return Headroom{}, volume.Invalid("%.40q is not a headroom: write a share such as 20%% or a size such as 5Gi", text)
	}
	number, _ := strconv.ParseFloat(parts[1], 64)
	percent, prefix, binary, bytes := parts[2] != "", parts[3], parts[4] != "", parts[5] != ""
	switch {
	case percent && number >= 100:
		return Headroom{}, volume.Invalid("a headroom of %.40q leaves no room for volumes: write less than 100%%", text)
	case percent:
		return Headroom{Percent: number}, nil
	case prefix != "" && binary:
		number *= math.Pow(1024, float64(1+strings.Index("kmgtp", prefix)))
	case prefix != "":
		number *= math.Pow(1000, float64(1+strings.Index("kmgtp", prefix)))
	case !bytes && number > 0 && number < float64(volume.KiB):
		return Headroom{}, volume.Invalid("a headroom of %.40q could be a share or a size: add a unit, as in 20%% or 20Gi", text)
	}
	if number > 1<<60 {
		return Headroom{}, volume.Invalid("a headroom of %.40q is larger than any disk: write a size such as 5Gi", text)
	}
	return Headroom{Bytes: int64(number)}, nil
}

// ParseSettings reads the values of the flags --pool NAME=PATH, --headroom NAME=AMOUNT and --own-disk NAME.
func ParseSettings(pools, headrooms, ownDisks []string) ([]Settings, error) {
	if len(pools) == 0 {
		return nil, volume.Invalid("no pool is given: add one, as in --pool default=/var/lib/berth")
	}
	var all []Settings
	for _, text := range pools {
		settings, err := parsePool(text, all)
		if err != nil {
			return nil, volume.Invalid("--pool %.200q: %v", text, err)
		}
		all = append(all, settings)
	}
	for _, text := range headrooms {
		if err := setHeadroom(text, all); err != nil {
			return nil, volume.Invalid("--headroom %.200q: %v", text, err)
		}
	}
	for _, name := range ownDisks {
		settings, err := named(name, all)
		if err != nil {
			return nil, volume.Invalid("--own-disk: %v", err)
		}
		settings.OwnDisk = true
	}
	return all, nil
}

func parsePool(text string, others []Settings) (Settings, error) {
	name, path, found := strings.Cut(text, "=")
	if !found {
		return Settings{}, volume.Invalid("write NAME=PATH, as in default=/var/lib/berth")
	}
	name, err := volume.ParsePoolName(name)
	if err != nil {
		return Settings{}, err
	}
	path = filepath.Clean(strings.TrimSpace(path))
	if !filepath.IsAbs(path) || path == "/" || strings.ContainsRune(path, 0) {
		return Settings{}, volume.Invalid("give the absolute path of a directory of the pool's own, such as /mnt/disk/berth")
	}
	for _, other := range others {
		if other.Name == name {
			return Settings{}, volume.Invalid("pool %q is given twice: give each pool its own name", name)
		}
		if Within(path, other.Path) || Within(other.Path, path) {
			return Settings{}, volume.Invalid("its directory overlaps that of pool %q: give each pool its own", other.Name)
		}
	}
	return Settings{Name: name, Path: path}, nil
}

func setHeadroom(text string, all []Settings) error {
	name, amount, found := strings.Cut(text, "=")
	if !found {
		return volume.Invalid("write NAME=AMOUNT, as in default=20%% or default=5Gi")
	}
	settings, err := named(name, all)
	if err != nil {
		return err
	}
	headroom, err := ParseHeadroom(amount)
	settings.Headroom = &headroom
	return err
}

func named(text string, all []Settings) (*Settings, error) {
	name, err := volume.ParsePoolName(text)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(s Settings) bool { return s.Name == name })
	if i < 0 {
		return nil, volume.Invalid("there is no pool %q: name one that is given by --pool", name)
	}
	return &all[i], nil
}

// Within reports whether a clean path is dir or lies beneath it.
func Within(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }
