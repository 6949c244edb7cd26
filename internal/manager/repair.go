package manager

import (
	"cmp"
	"context"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// Check checks, and if asked repairs, the filesystem of a loop volume that is not in use.
func (m *Manager) Check(ctx context.Context, id volume.ID, repair bool) (report.Check, error) {
	unlock, err := m.locks.change(volumeLock(id.Key))
	if err != nil {
		return report.Check{}, err
	}
	defer unlock()
	v, err := m.findVolume(ctx, id)
	if err != nil {
		return report.Check{}, err
	}
	if v.Filesystem == "" {
		return report.Check{}, volume.Precondition("a %s volume has no filesystem of Berth's making to check", v.Describe())
	}
	if err := cmp.Or(checkStill(v), m.checkIdle(v)); err != nil {
		return report.Check{}, err
	}
	if repair {
		// A repair is not cut short because its caller has gone.
		ctx = m.work
	}
	return m.loop.Check(ctx, v, repair)
}

// SetClaim records a volume's new claim, by which it is found after a cluster is rebuilt.
func (m *Manager) SetClaim(ctx context.Context, id volume.ID, claim volume.Claim) error {
	unlock, err := m.locks.forPod(ctx, id.Key, true)
	if err != nil {
		return err
	}
	defer unlock()
	v, err := m.findVolume(ctx, id)
	if err != nil {
		return err
	}
	if err := checkStill(v); err != nil {
		return err
	}
	return v.Update(func(r *volume.Record) { r.Claim = claim })
}

// ForgetPool lets another disk take the place of a missing pool.
func (m *Manager) ForgetPool(ctx context.Context, name string) error {
	name, err := volume.ParsePoolName(name)
	if err != nil {
		return err
	}
	return m.pools.Forget(ctx, name)
}
