package manager

import (
	"context"
	"iter"

	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Volume returns a volume.
func (m *Manager) Volume(ctx context.Context, id volume.ID) (volume.Volume, error) {
	v, err := m.findVolume(ctx, id)
	if err != nil {
		return volume.Volume{}, err
	}
	return asVolume(v), nil
}

// Snapshot returns a snapshot under the ID that it was asked for by, which names another node if its disk has moved.
func (m *Manager) Snapshot(ctx context.Context, id volume.SnapshotID) (volume.Snapshot, error) {
	item, err := m.find(ctx, pool.Snapshots, id.Pool, id.Key)
	if err != nil {
		return volume.Snapshot{}, err
	}
	return volume.Snapshot{ID: id, PoolName: item.Pool.Name, Record: item.Record}, item.Damage
}

// Volumes yields the volumes of the pools that are present, in the order of their IDs.
func (m *Manager) Volumes(ctx context.Context) iter.Seq[volume.Volume] {
	return list(m.items(ctx, pool.Volumes), asVolume)
}

// Snapshots yields the snapshots of the pools that are present, in the order of their IDs.
func (m *Manager) Snapshots(ctx context.Context) iter.Seq[volume.Snapshot] {
	return list(m.items(ctx, pool.Snapshots), m.asSnapshot)
}

func (m *Manager) items(ctx context.Context, kind pool.Kind) []*pool.Item {
	var items []*pool.Item
	for _, p := range m.pools.Present(ctx) {
		items = append(items, p.List(kind)...)
	}
	return items
}

func list[T volume.Volume | volume.Snapshot](items []*pool.Item, convert func(*pool.Item) T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, item := range items {
			if !yield(convert(item)) {
				return
			}
		}
	}
}
