package manager

import (
	"context"

	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Capacity is the room that a class has on this node.
type Capacity struct {
	// Total counts each filesystem once.
	Total int64
	// Largest is the largest volume, which one pool must hold.
	Largest int64
}

// Capacity returns the room for a class.
func (m *Manager) Capacity(ctx context.Context, class volume.Class) Capacity {
	pools, _ := m.poolsOf(ctx, class)
	smallest := volume.BlockSize
	if class.Backend == volume.Loop {
		smallest = class.Filesystem.MinimumSize()
	}
	return capacityOf(ctx, pools, class.Backend, smallest)
}

// CapacityOfAll returns the room in all the pools, whatever they refuse.
func (m *Manager) CapacityOfAll(ctx context.Context) Capacity {
	return capacityOf(ctx, m.pools.Present(ctx), volume.Directory, volume.BlockSize)
}

func capacityOf(ctx context.Context, pools []*pool.Pool, backend volume.Backend, smallest int64) Capacity {
	var capacity Capacity
	counted := map[uint64]int64{}
	for _, p := range pools {
		p.AwaitTrash(ctx)
		room := p.Available(backend)
		if room < smallest {
			continue
		}
		capacity.Largest = max(capacity.Largest, room)
		capacity.Total += max(0, room-counted[p.Device()])
		counted[p.Device()] = max(counted[p.Device()], room)
	}
	return capacity
}

// CheckGrowth returns the size that a volume would grow to, if its pool has the room now. It changes nothing.
func (m *Manager) CheckGrowth(ctx context.Context, id volume.ID, size volume.SizeRange) (int64, error) {
	v, err := m.findVolume(ctx, id)
	if err != nil {
		return 0, err
	}
	grown, err := size.Fit(v.Size)
	if err != nil || grown == v.Size {
		return grown, err
	}
	promise, err := v.Pool.Admit(ctx, grown-v.Size, "the growth")
	promise.Release()
	return grown, err
}

// Grow grows a volume, and returns its size. It never shrinks one.
func (m *Manager) Grow(ctx context.Context, id volume.ID, size volume.SizeRange) (int64, error) {
	// After a refusal kubelet does not ask again until the next mount, so a busy volume is waited for.
	unlock, err := m.locks.forPod(ctx, id.Key, true)
	if err != nil {
		return 0, err
	}
	defer unlock()
	v, err := m.findVolume(ctx, id)
	if err != nil {
		return 0, err
	}
	grown, err := size.Fit(v.Size)
	if err == nil {
		err = checkStill(v)
	}
	if err == nil && grown == v.Size {
		err = v.Confirm()
	}
	if err != nil {
		return 0, err
	}
	err = m.backendOf(v).Grow(m.work, v, grown, max(size.Required, v.RequestedSize))
	return v.Size, err
}
