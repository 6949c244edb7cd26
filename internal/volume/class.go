package volume

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Backend is a way to hold a volume.
type Backend string

// The backends.
const (
	Loop      Backend = "loop"
	Directory Backend = "directory"
)

// Filesystem is what a loop volume is formatted with. Raw block and directory volumes have none.
type Filesystem string

// The filesystems.
const (
	Ext4 Filesystem = "ext4"
	XFS  Filesystem = "xfs"
)

// MinimumSize is the size that smaller requests are rounded up to.
func (f Filesystem) MinimumSize() int64 {
	switch f {
	case Ext4:
		return 16 * MiB
	case XFS:
		return 300 * MiB
	}
	return BlockSize
}

// ParseFilesystem reads an fsType, which may be empty.
func ParseFilesystem(text string) (Filesystem, error) {
	filesystem := Filesystem(clean(text))
	if filesystem != "" && filesystem != Ext4 && filesystem != XFS {
		return "", Invalid("filesystem %.40q is not supported: use ext4 or xfs", text)
	}
	return filesystem, nil
}

const (
	// DefaultPool serves classes that name no pool.
	DefaultPool = "default"
	// DefaultMaxPause bounds how long a snapshot or a clone keeps its source frozen.
	DefaultMaxPause = 10 * time.Second

	standardPrefix    = "csi.storage.k8s.io/"
	maxParameterBytes = 16 << 10
)

var poolName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9_.]{0,61}[a-z0-9])?$`)

// ParsePoolName reads the name of a pool, in any letter case.
func ParsePoolName(text string) (string, error) {
	name := clean(text)
	if !poolName.MatchString(name) {
		return "", Invalid("%.80q is not a pool name: use at most 63 letters, digits, dots, dashes and underscores, as in \"fast\"", text)
	}
	return name, nil
}

// Claim names the PersistentVolumeClaim of a volume, or the VolumeSnapshot of a snapshot.
type Claim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

var claimName = regexp.MustCompile(`^([a-z0-9][-a-z0-9]{0,62})/([a-z0-9][-a-z0-9.]{0,252})$`)

// ParseClaim reads NAMESPACE/NAME.
func ParseClaim(text string) (Claim, error) {
	parts := claimName.FindStringSubmatch(clean(text))
	if parts == nil {
		return Claim{}, Invalid("%.80q does not name a claim: write NAMESPACE/NAME", text)
	}
	return Claim{Namespace: parts[1], Name: parts[2]}, nil
}

// Class is what the parameters of a StorageClass ask for.
type Class struct {
	Backend     Backend
	Pools       []string
	EnforceSize bool
	// Filesystem is empty if the class leaves it open.
	Filesystem Filesystem
	Claim      Claim
}

// NeedsQuota reports whether the class's volumes are held by project quotas.
func (c Class) NeedsQuota() bool { return c.Backend == Directory && c.EnforceSize }

// ParseClass reads the parameters of a StorageClass.
func ParseClass(parameters map[string]string) (Class, error) {
	class := Class{Backend: Loop, Pools: []string{DefaultPool}, EnforceSize: true}
	class.Claim = Claim{Namespace: parameters[standardPrefix+"pvc/namespace"], Name: parameters[standardPrefix+"pvc/name"]}
	err := checkKeys(parameters, "backend", "pool", "enforceSize")
	if err != nil {
		return Class{}, err
	}
	if text, ok := parameters["backend"]; ok {
		class.Backend = Backend(clean(text))
		if class.Backend != Loop && class.Backend != Directory {
			return Class{}, Invalid("parameter backend is %.40q: use \"loop\" or \"directory\"", text)
		}
	}
	if text, ok := parameters["pool"]; ok {
		if class.Pools, err = parsePoolList(text); err != nil {
			return Class{}, err
		}
	}
	if text, ok := parameters["enforceSize"]; ok {
		class.EnforceSize = clean(text) == "true"
		if !class.EnforceSize && clean(text) != "false" {
			return Class{}, Invalid("parameter enforceSize is %.40q: use \"true\" or \"false\"", text)
		}
	}
	if class.Backend == Loop && !class.EnforceSize {
		return Class{}, Invalid("a loop volume always keeps to its size: remove enforceSize, or set backend to \"directory\"")
	}
	if class.Filesystem, err = ParseFilesystem(parameters[standardPrefix+"fstype"]); err != nil {
		return Class{}, err
	}
	return class, nil
}

// SnapshotClass is what the parameters of a VolumeSnapshotClass ask for.
type SnapshotClass struct {
	MaxPause time.Duration
	Claim    Claim
}

// ParseSnapshotClass reads the parameters of a VolumeSnapshotClass.
func ParseSnapshotClass(parameters map[string]string) (SnapshotClass, error) {
	class := SnapshotClass{MaxPause: DefaultMaxPause, Claim: Claim{
		Namespace: parameters[standardPrefix+"volumesnapshot/namespace"],
		Name:      parameters[standardPrefix+"volumesnapshot/name"],
	}}
	if err := checkKeys(parameters, "maxPause"); err != nil {
		return SnapshotClass{}, err
	}
	if text, ok := parameters["maxPause"]; ok {
		pause, err := time.ParseDuration(strings.ReplaceAll(clean(text), " ", ""))
		if err != nil || pause <= 0 {
			return SnapshotClass{}, Invalid("parameter maxPause is %.40q: use a positive time with a unit, such as \"30s\" or \"500ms\"", text)
		}
		class.MaxPause = pause
	}
	return class, nil
}

func checkKeys(parameters map[string]string, valid ...string) error {
	total := 0
	for key, value := range parameters {
		total += len(key) + len(value)
	}
	if total > maxParameterBytes {
		return Invalid("the parameters take %d bytes: shorten them to at most %d", total, maxParameterBytes)
	}
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		if slices.Contains(valid, key) || strings.HasPrefix(key, standardPrefix) {
			continue
		}
		if clean(key) == "fstype" {
			return Invalid("unknown parameter %.80q: write %sfstype; the others are %s", key, standardPrefix, strings.Join(valid, ", "))
		}
		return Invalid("unknown parameter %.80q: the valid ones are %s (letter case matters) and %s*", key, strings.Join(valid, ", "), standardPrefix)
	}
	return nil
}

func parsePoolList(text string) ([]string, error) {
	var names []string
	for item := range strings.SplitSeq(strings.Trim(text, ", \t\n"), ",") {
		name, err := ParsePoolName(item)
		if err != nil {
			return nil, Invalid("parameter pool takes names separated by commas, and %v", err)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

func clean(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
