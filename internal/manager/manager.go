// Package manager owns the life of volumes and snapshots: their locks, the order of each call's steps,
// and recovery after a crash.
package manager

import (
	"context"
	"errors"

	"github.com/berth-csi/berth/internal/backend"
	"github.com/berth-csi/berth/internal/backend/directory"
	"github.com/berth-csi/berth/internal/backend/loop"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Config describes a node.
type Config struct {
	Node     string
	Pools    []pool.Settings
	StateDir string
	// KubeletDir is empty where there is no kubelet.
	KubeletDir string
}

// Manager manages a node's volumes.
type Manager struct {
	// Work does not run under its call's context, so that a retry finds it done and does not start it
	// again. A copy runs under life, which ends when the driver stops. Shorter work is left to finish.
	life, work context.Context
	config     Config

	pools     *pool.Set
	locks     *locks
	mounts    *mounts
	transfers transfers
	loop      *loop.Backend
	directory *directory.Backend
}

// New returns a Manager that knows what earlier processes left mounted. Its work ends with ctx.
func New(ctx context.Context, config Config) (m *Manager, err error) {
	m = &Manager{life: ctx, work: context.WithoutCancel(ctx), config: config, locks: newLocks(), directory: directory.New(ctx)}
	if m.loop, err = loop.New(); err != nil {
		return nil, err
	}
	if m.mounts, err = readMounts(); err != nil {
		return nil, err
	}
	nodeDirs := []string{config.StateDir}
	if config.KubeletDir != "" {
		nodeDirs = append(nodeDirs, config.KubeletDir)
	}
	m.pools, err = pool.NewSet(ctx, pool.Config{
		Node: config.Node, Pools: config.Pools, StateDir: config.StateDir, NodeDirs: nodeDirs, Recover: m.thawRecorded, Abandon: m.thawPool,
	})
	return m, err
}

// Close leaves the volumes as they are, for their pods.
func (m *Manager) Close() { m.loop.Close() }

// Node is the node's name.
func (m *Manager) Node() string { return m.config.Node }

func (m *Manager) backendOf(item *pool.Item) backend.Backend {
	if item.Backend == volume.Loop {
		return m.loop
	}
	return m.directory
}

// find returns an item even if its record is damaged.
func (m *Manager) find(ctx context.Context, kind pool.Kind, poolID volume.PoolID, key volume.Key) (*pool.Item, error) {
	p, err := m.pools.Identified(ctx, poolID)
	if errors.Is(err, volume.ErrNotFound) {
		return nil, volume.Errorf(volume.ErrNotFound, "the %s is not on %s, which has no pool with the ID %s", noun(kind), m.config.Node, poolID)
	}
	if err != nil {
		return nil, err
	}
	if item := p.Get(kind, key); item != nil {
		return item, nil
	}
	return nil, volume.Errorf(volume.ErrNotFound, "%s has no %s %s: it has been deleted, or was never made", p, noun(kind), key)
}

// findVolume returns a volume whose record is sound.
func (m *Manager) findVolume(ctx context.Context, id volume.ID) (*pool.Item, error) {
	v, err := m.find(ctx, pool.Volumes, id.Pool, id.Key)
	if err != nil {
		return nil, err
	}
	return v, v.Damage
}

func noun(kind pool.Kind) string {
	if kind == pool.Snapshots {
		return "snapshot"
	}
	return "volume"
}

func asVolume(v *pool.Item) volume.Volume {
	return volume.Volume{ID: v.ID(), PoolName: v.Pool.Name, Record: v.Record}
}

func (m *Manager) asSnapshot(s *pool.Item) volume.Snapshot {
	id := volume.SnapshotID{Pool: s.Pool.ID, Key: s.Key, Node: volume.TopologyValue(m.config.Node)}
	return volume.Snapshot{ID: id, PoolName: s.Pool.Name, Record: s.Record}
}
