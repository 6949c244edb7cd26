package pool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/volume"
)

// Absence says why a configured pool cannot be used. It is an ErrUnavailable.
type Absence struct{ volume.Problem }

func (a *Absence) Error() string { return a.Message }
func (*Absence) Unwrap() error   { return volume.ErrUnavailable }

func (s *Set) missing(settings Settings, remedy string) *Absence {
	return &Absence{volume.NewProblem(volume.Inaccessible, volume.PoolMissing,
		"pool %q is missing from %s on %s: %s; no data was changed", settings.Name, settings.Path, s.config.Node, remedy)}
}

func (s *Set) unusable(settings Settings, cause error) *Absence {
	if absence, ok := errors.AsType[*Absence](cause); ok {
		return absence
	}
	return &Absence{volume.NewProblem(volume.Inaccessible, volume.PoolUnusable,
		"pool %q at %s on %s cannot be used: %v", settings.Name, settings.Path, s.config.Node, cause)}
}

// open opens a pool, and starts one where this node has never had one. Unless it does that, it writes
// nothing before it has found the right pool.
func (s *Set) open(settings Settings) (_ *Pool, err error) {
	markerPath := filepath.Join(settings.Path, markerName)
	seenID, seen := s.state.seen(settings.Name)
	_, err = os.Lstat(markerPath)
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew && seen {
		return nil, s.missing(settings, "mount its disk")
	}
	host, onNodeDisk, err := s.locate(settings.Path)
	if err != nil {
		return nil, err
	}
	if isNew && settings.OwnDisk && onNodeDisk {
		return nil, s.missing(settings, "mount its disk, or set ownDisk to false if it is meant to be on the node's own")
	}
	if err := durable.MkdirAll(settings.Path, 0o700); err != nil {
		return nil, err
	}
	p := &Pool{Settings: settings, Filesystem: filesystem.Kind(host.FSType), node: s.config.Node, onNodeDisk: onNodeDisk, ledger: s.ledgerOf(deviceOf(host))}
	if condition, readOnly := p.condition(); condition.Aborted && !readOnly {
		return nil, p.aborted()
	}
	if p.lock, err = lockDirectory(settings.Path); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = p.lock.Close()
		}
	}()

	data, err := readDocument(markerPath)
	if isNew && errors.Is(err, fs.ErrNotExist) {
		klog.InfoS("Starting a new pool", "pool", settings.Name, "path", settings.Path)
		if err = initialise(settings.Path); err == nil {
			data, err = readDocument(markerPath)
		}
	}
	if err != nil {
		return nil, err
	}
	if p.ID, err = ParseMarker(data); err != nil {
		return nil, err
	}
	if seenID != "" && seenID != p.ID {
		return nil, s.missing(settings, fmt.Sprintf("another pool is there: mount the right disk, or accept this one with \"kubectl berth release %s --pool %s\"", s.config.Node, settings.Name))
	}
	if err := s.claimID(settings.Name, p.ID); err != nil {
		return nil, err
	}
	if seenID == "" {
		// A marker whose writer died before syncing it must not be lost once it is remembered.
		if err := p.lock.Sync(); err != nil && !errors.Is(err, unix.EROFS) {
			return nil, err
		}
		if err := s.state.remember(settings.Name, p.ID); err != nil {
			return nil, err
		}
	}
	return p, p.load(s.ctx)
}

// locate finds the mount that holds a path, or would, and whether its filesystem is one of the node's own.
func (s *Set) locate(path string) (host *mountinfo.Info, onNodeDisk bool, err error) {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, false, err
	}
	if host, err = mountOf(path, table); err != nil {
		return nil, false, err
	}
	for _, dir := range s.config.NodeDirs {
		if own, err := mountOf(dir, table); err == nil && deviceOf(own) == deviceOf(host) {
			return host, true, nil
		}
	}
	return host, ofRootFilesystem(host), nil
}

// ofRootFilesystem recognises the node's root filesystem from inside a container too, where a pool is
// mounted at the path that it has on the node: only in that filesystem does a directory have the same path.
func ofRootFilesystem(m *mountinfo.Info) bool {
	root := m.Root
	for option := range strings.SplitSeq(m.VFSOptions, ",") {
		if subvolume, found := strings.CutPrefix(option, "subvol="); found {
			root = filepath.Join("/", strings.TrimPrefix(root, subvolume))
		}
	}
	return root == m.Mountpoint
}

func mountOf(path string, table []*mountinfo.Info) (*mountinfo.Info, error) {
	var status unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &status)
	if errors.Is(err, unix.ENOENT) && path != filepath.Dir(path) {
		return mountOf(filepath.Dir(path), table)
	}
	if err != nil {
		return nil, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	i := slices.IndexFunc(table, func(m *mountinfo.Info) bool { return uint64(m.ID) == status.Mnt_id })
	if i < 0 {
		return nil, fmt.Errorf("%s is in no mount that this process can see", path)
	}
	return table[i], nil
}

// deviceOf is the same for all subvolumes of a btrfs, unlike the device that stat gives.
func deviceOf(m *mountinfo.Info) uint64 { return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) }
