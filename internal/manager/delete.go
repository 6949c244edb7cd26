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
		if err := m.letGo(item); err != nil {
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
	m.mounts.forget(item.ID())
	return nil
}

// letGo refuses a volume that is in use, and takes the devices from one that kubelet never unstaged.
// A device that something has open stays, and the backend's Retire refuses it.
func (m *Manager) letGo(v *pool.Item) error {
	if err := m.checkIdle(v); err != nil {
		return err
	}
	m.thawIfAbandoned(v)
	return m.loop.Release(v.ID())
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
	if staged := m.mounts.stagedAt(v.ID()); staged != "" && exists(staged) {
		return staged
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
