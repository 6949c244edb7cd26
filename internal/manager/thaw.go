package manager

import (
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// thawRecorded ends the freezes of a process that died in mid-copy.
func (m *Manager) thawRecorded(p *pool.Pool) {
	for _, v := range p.List(pool.Volumes) {
		if v.Frozen {
			m.thaw(p.Get(pool.Volumes, v.Key))
		}
	}
}

func (m *Manager) thawPool(id volume.PoolID) {
	if err := m.loop.ThawPool(id); err != nil {
		klog.ErrorS(err, "Volumes may be frozen until their pool is back", "pool", id)
	}
}

// thawIfAbandoned ends a freeze that nothing else will: one that the record tells of, or that of a volume
// with no mount left, as when a pod dies between a backup's two hooks.
func (m *Manager) thawIfAbandoned(v *pool.Item) {
	if v.Frozen || v.Filesystem != "" && len(m.pointsOf(v)) == 0 {
		m.thaw(v)
	}
}

func (m *Manager) thaw(v *pool.Item) {
	if err := m.loop.Thaw(v); err != nil {
		klog.ErrorS(err, "Volume may still be frozen", "volume", v.ID())
	}
}
