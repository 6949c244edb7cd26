package manager

import (
	"context"
	"os"

	"github.com/berth-csi/berth/internal/linux/mount"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Delete deletes a volume that is not in use.
func (m *Manager) Delete(ctx context.Context, id volume.ID) error {
	return m.delete(ctx, pool.Volumes, id.Pool, id.Key)
}

// DeleteSnapshot deletes a snapshot.
func (m *Manager) DeleteSnapshot(ctx context.Context, id volume.SnapshotID) error {
	return m.delete(ctx, pool.Snapshots, id.Pool, id.Key)
}

func (m *Manager) delete(ctx context.Context, kind pool.Kind, poolID volume.PoolID, key volume.Key) error {
	unlock, err := m.locks.change(lockName{kind, key})
	if err != nil {
		return err
	}
	defer unlock()
	item, err := m.find(ctx, kind, poolID, key)
	if err != nil {
		return err
	}
	return m.remove(item)
}

// remove deletes an item that the caller has locked.
func (m *Manager) remove(item *pool.Item) error {
	kind, key := item.Kind, item.Key
	if kind == pool.Volumes {
		if err := m.checkIdle(item); err != nil {
			return err
		}
		// kubelet may never have unstaged it. A device that something has open stays, and is refused below.
		m.thawIfAbandoned(item)
		if err := m.loop.Release(item.ID()); err != nil {
			return err
		}
		m.transfers.stop(key)
	}
	if err := m.backendOf(item).Retire(item); err != nil {
		return err
	}
	if err := item.Delete(); err != nil || kind != pool.Volumes {
		return err
	}
	m.mounts.forget(key)
	return nil
}

func (m *Manager) checkIdle(v *pool.Item) error {
	if path := m.usedAt(v, m.pointsOf(v)); path != "" {
		return volume.Precondition("the volume is in use at %s: stop the pods that use it", path)
	}
	return nil
}

// usedAt returns a path where a volume with the given mounts is staged or published, if there is one.
func (m *Manager) usedAt(v *pool.Item, points []*mount.Point) string {
	if len(points) > 0 {
		return points[0].Path
	}
	// kubelet may have been reset, and then never unstages.
	if staged := m.mounts.stagedAt(v.Key); staged != "" && exists(staged) {
		return staged
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
