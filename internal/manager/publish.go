package manager

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/berth-csi/berth/internal/linux/mount"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Stage readies a volume for its pods. Only one with a filesystem of its own is mounted at path.
func (m *Manager) Stage(ctx context.Context, id volume.ID, path string, access volume.Access) error {
	return m.handOver(ctx, id, path, access, func(v *pool.Item, path string, options mount.Options) error {
		if v.Filesystem != "" {
			_, err := m.mountAt(v, path, options, nil)
			return err
		}
		if err := m.backendOf(v).Prepare(m.work, v); err != nil {
			return err
		}
		m.mounts.setStaged(v.ID(), path)
		return nil
	})
}

// Publish mounts a volume at target. It does not copy the mount at the staging path, which after a
// reboot is an empty directory.
func (m *Manager) Publish(ctx context.Context, id volume.ID, staging, target string, access volume.Access) error {
	return m.handOver(ctx, id, target, access, func(v *pool.Item, target string, options mount.Options) error {
		if access.ReadOnly {
			options = options.AsReadOnly()
		}
		existing, err := m.mountAt(v, target, options, func() error { return m.checkSinglePod(v, staging, access) })
		// A filesystem that has shut down or is on a read-only disk cannot tell how it was asked for.
		if existing != nil && existing.Inode != 0 && existing.ReadOnly() != options.ReadOnly() && v.Pool.CheckWritable() == nil {
			return volume.Errorf(volume.ErrConflict, "the volume is at %s already, with readonly %t: unpublish it first", target, existing.ReadOnly())
		}
		return err
	})
}

// handOver does the locking and checking that staging and publishing share.
func (m *Manager) handOver(ctx context.Context, id volume.ID, path string, access volume.Access, step func(*pool.Item, string, mount.Options) error) error {
	if dir := m.config.KubeletDir; dir != "" && !pool.Within(filepath.Clean(path), dir) {
		return volume.Precondition("%s is outside %s, so no pod would see a mount there: set the chart's kubeletDir to kubelet's --root-dir", path, dir)
	}
	unlock, err := m.locks.forPod(ctx, id.Key, false)
	if err != nil {
		return err
	}
	defer unlock()
	v, err := m.findVolume(ctx, id)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkOpen(v), v.Allows(access)); err != nil {
		return err
	}
	options, err := mountOptions(v.Backend, access)
	if err != nil {
		return err
	}
	if err = step(v, mount.Resolve(path), options); err != nil {
		_ = m.releaseIfIdle(id)
	}
	return explainOption(err)
}

func mountOptions(backend volume.Backend, access volume.Access) (mount.Options, error) {
	options, err := mount.ParseOptions(access.MountOptions)
	if err == nil && backend == volume.Directory {
		err = options.CheckBind()
	}
	return options, explainOption(err)
}

func explainOption(err error) error {
	if errors.Is(err, mount.ErrOption) {
		return volume.Invalid("%v", err)
	}
	return err
}

// mountAt mounts a volume, or returns the mount of it that is there already. A new mount must pass the check.
func (m *Manager) mountAt(v *pool.Item, path string, options mount.Options, check func() error) (existing *mount.Point, err error) {
	if existing, err = mount.At(path); err != nil {
		return nil, err
	}
	if existing != nil {
		held, err := m.backendOf(v).Holds(v, existing)
		if err != nil {
			return nil, err
		}
		if !held {
			return nil, volume.Errorf(volume.ErrConflict, "something other than the volume is mounted at %s: unmount it", path)
		}
		m.mounts.add(v.ID(), path)
		return existing, nil
	}
	if check != nil {
		if err := check(); err != nil {
			return nil, err
		}
	}
	m.thawIfAbandoned(v)
	detached, err := m.backendOf(v).Mount(m.work, v, options)
	if err != nil {
		return nil, err
	}
	defer detached.Close()
	if err := mount.MakePoint(path, v.Block()); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		return nil, volume.Precondition("%v: its parent must exist, and it must not be a symlink or another kind of file", err)
	} else if err != nil {
		return nil, err
	}
	if err := detached.Attach(path); err != nil {
		return nil, err
	}
	m.mounts.add(v.ID(), path)
	return nil, nil
}

func (m *Manager) checkSinglePod(v *pool.Item, staging string, access volume.Access) error {
	if !access.SinglePod {
		return nil
	}
	for _, point := range m.pointsOf(v) {
		if !mount.SamePlace(point.Path, mount.Resolve(staging)) {
			return volume.Precondition("the volume is ReadWriteOncePod, and is in use at %s: stop that pod first", point.Path)
		}
	}
	return nil
}

// pointsOf returns a volume's mounts. One that cannot be examined counts, so that it is never taken to be idle.
func (m *Manager) pointsOf(v *pool.Item) []*mount.Point {
	var points []*mount.Point
	for _, path := range m.mounts.of(v.ID()) {
		point, err := mount.At(path)
		if err != nil {
			point = &mount.Point{Path: path}
		}
		if point == nil {
			continue
		}
		if held, err := m.backendOf(v).Holds(v, point); held || err != nil || point.Inode == 0 {
			points = append(points, point)
		}
	}
	return points
}
