package manager

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth-csi/berth/internal/linux/mount"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/version"
	"github.com/berth-csi/berth/internal/volume"
)

// How long a report waits, in all, for volumes that have never been measured.
const reportPatience = time.Second

// Usage says how full the volume that is staged or published at path is. It takes no lock.
func (m *Manager) Usage(ctx context.Context, id volume.ID, path string) (volume.Usage, error) {
	v, err := m.findVolume(ctx, id)
	if err != nil {
		return volume.Usage{}, err
	}
	path = mount.Resolve(path)
	point, err := mount.At(path)
	there := point == nil && m.mounts.stagedAt(v.ID()) == path
	if point != nil {
		there, err = m.backendOf(v).Holds(v, point)
	}
	if err != nil {
		return volume.Usage{}, err
	}
	if !there {
		return volume.Usage{}, volume.Errorf(volume.ErrNotFound, "the volume is not at %.200q: give a path where it is published", path)
	}
	return m.backendOf(v).Usage(ctx, v, point)
}

// Problems says what is wrong with a volume, or with its pool. It takes no lock.
func (m *Manager) Problems(ctx context.Context, id volume.ID) ([]volume.Problem, error) {
	v, err := m.find(ctx, pool.Volumes, id.Pool, id.Key)
	if errors.Is(err, volume.ErrUnavailable) {
		return []volume.Problem{pool.ProblemOf(err)}, nil
	}
	if err != nil {
		return nil, err
	}
	problems := m.problemsOf(v, m.pointsOf(v), v.Pool.Problems())
	if len(problems) > 0 && m.vanished(ctx, v) {
		return nil, volume.Errorf(volume.ErrNotFound, "the volume has just been deleted")
	}
	return problems, nil
}

func (m *Manager) problemsOf(v *pool.Item, points []*mount.Point, ofPool []volume.Problem) []volume.Problem {
	problems := slices.Clone(ofPool)
	// Half of a filesystem is not a damaged one.
	if v.Move.Stage != volume.Arriving {
		problems = slices.Concat(m.backendOf(v).Problems(v, first(points)), ofPool)
	}
	if _, err := v.ReadRecord(); err != nil {
		problems = append(problems, volume.NewProblem(volume.Inaccessible, volume.RecordDamaged, "%v", err))
	}
	return problems
}

// vanished tells a volume that is being deleted from one that has lost its data.
func (m *Manager) vanished(ctx context.Context, v *pool.Item) bool {
	if exists(v.Dir()) {
		return false
	}
	m.locks.await(ctx, volumeLock(v.Key))
	return v.Pool.Get(pool.Volumes, v.Key) == nil || exists(v.Dir())
}

func first(points []*mount.Point) *mount.Point {
	if len(points) == 0 {
		return nil
	}
	return points[0]
}

// Pools describes the node's pools.
func (m *Manager) Pools(ctx context.Context) []report.Pool { return m.pools.Report(ctx) }

// ReportVolumes describes the volumes of the pools that are present, in the order of their IDs.
func (m *Manager) ReportVolumes(ctx context.Context, withUsage bool) []report.Volume {
	reports := []report.Volume{}
	patience, cancel := context.WithTimeout(ctx, reportPatience)
	defer cancel()
	for _, p := range m.pools.Present(ctx) {
		ofPool := p.Problems()
		for _, v := range p.List(pool.Volumes) {
			points := m.pointsOf(v)
			r := report.Volume{
				ID: v.ID().String(), Pool: p.Name, Record: v.Record, Problems: m.problemsOf(v, points, ofPool),
				InUse: m.usedAt(v, points) != "", Busy: m.locks.taken(volumeLock(v.Key)),
			}
			if len(r.Problems) > 0 && m.vanished(ctx, v) {
				continue
			}
			if withUsage && v.Damage == nil {
				if usage, err := m.backendOf(v).Usage(patience, v, first(points)); err == nil {
					r.Usage = &usage
				}
			}
			reports = append(reports, r)
		}
	}
	return reports
}

// Report describes all that is on the node.
func (m *Manager) Report(ctx context.Context) report.Node {
	node := report.Node{
		Name: m.config.Node, Version: version.Version, KubeletDir: m.config.KubeletDir,
		Pools: m.Pools(ctx), Volumes: m.ReportVolumes(ctx, true), Snapshots: []report.Snapshot{},
	}
	for s := range m.Snapshots(ctx) {
		node.Snapshots = append(node.Snapshots, report.Snapshot{ID: s.ID.String(), Pool: s.PoolName, Record: s.Record})
	}
	return node
}

// Placement says where the volume or the snapshot with an ID is.
func (m *Manager) Placement(ctx context.Context, text string) (report.Placement, error) {
	if id, err := volume.ParseSnapshotID(text); err == nil {
		s, err := m.Snapshot(ctx, id)
		return report.Placement{Pool: s.PoolName, Size: s.Size}, err
	}
	id, err := volume.ParseID(text)
	if err != nil {
		return report.Placement{}, err
	}
	v, err := m.Volume(ctx, id)
	return report.Placement{Pool: v.PoolName, Size: v.Size}, err
}
