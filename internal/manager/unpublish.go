package manager

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/linux/mount"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Unpublish takes a volume from a pod. It works even if the volume or its pool is gone.
func (m *Manager) Unpublish(ctx context.Context, id volume.ID, target string) error {
	unlock, err := m.locks.forPod(ctx, id.Key, false)
	if err != nil {
		return err
	}
	defer unlock()
	target = mount.Resolve(target)
	if vacant, err := m.unmount(ctx, id, target); err != nil || !vacant {
		return err
	}
	if err := m.releaseIfIdle(id); err != nil {
		klog.ErrorS(err, "Volume's loop device may still be attached", "volume", id)
	}
	err = mount.RemovePoint(target)
	if errors.Is(err, unix.ENOTEMPTY) {
		return volume.Precondition("%s holds data that is not the volume's, and it was left alone: move it away", target)
	}
	return err
}

// Unstage undoes Stage. It works even if the volume or its pool is gone.
func (m *Manager) Unstage(ctx context.Context, id volume.ID, path string) error {
	unlock, err := m.locks.forPod(ctx, id.Key, false)
	if err != nil {
		return err
	}
	defer unlock()
	path = mount.Resolve(path)
	if staged := m.mounts.stagedAt(id); staged != "" && staged != path && exists(staged) {
		return nil
	}
	if _, err := m.unmount(ctx, id, path); err != nil {
		return err
	}
	// A node that stayed bound would lead to whichever volume got the device next.
	if target := m.deviceBind(id); target != "" {
		return volume.Precondition("the volume is still published at %s: unpublish it first", target)
	}
	m.mounts.setStaged(id, "")
	if v, err := m.findVolume(ctx, id); err == nil {
		m.thawIfAbandoned(v)
	}
	return m.loop.Release(id)
}

// unmount removes the volume from path, and reports whether nothing is mounted there now. It leaves any other mount alone.
func (m *Manager) unmount(ctx context.Context, id volume.ID, path string) (vacant bool, err error) {
	point, err := mount.At(path)
	if err != nil {
		return false, err
	}
	if point != nil {
		if !m.mounts.mayUnmount(id, path) && !m.holds(ctx, id, point) {
			return false, nil
		}
		if err := mount.Unmount(path); errors.Is(err, unix.EBUSY) {
			return false, volume.Precondition("%s is busy, and was left as it is: end the processes that use it", path)
		} else if err != nil {
			return false, err
		}
	}
	m.mounts.remove(path)
	return true, nil
}

func (m *Manager) holds(ctx context.Context, id volume.ID, point *mount.Point) bool {
	v, err := m.find(ctx, pool.Volumes, id.Pool, id.Key)
	if err != nil {
		return false
	}
	held, _ := m.backendOf(v).Holds(v, point)
	return held
}

// deviceBind returns a path where the node of a volume's device is bound, if there is one.
func (m *Manager) deviceBind(id volume.ID) string {
	for _, path := range m.mounts.of(id) {
		if point, _ := mount.At(path); point != nil && point.BlockDevice != 0 {
			return path
		}
	}
	return ""
}

// releaseIfIdle lets go of the devices of a volume that is neither staged nor published, as far as this
// process knows. A raw block volume that an earlier one staged is attached again when it is published.
func (m *Manager) releaseIfIdle(id volume.ID) error {
	if m.mounts.stagedAt(id) != "" || len(m.mounts.of(id)) > 0 {
		return nil
	}
	return m.loop.Release(id)
}
