package manager

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/berth-csi/berth/internal/backend"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// CreateSnapshot copies a volume into a snapshot in its own pool, or finds the one that an earlier call made.
func (m *Manager) CreateSnapshot(ctx context.Context, name string, id volume.ID, class volume.SnapshotClass) (volume.Snapshot, error) {
	key := volume.KeyOf(name)
	unlock, err := m.locks.change(lockName{pool.Snapshots, key})
	if err != nil {
		return volume.Snapshot{}, err
	}
	defer unlock()
	// The pool is opened first, so that a snapshot which it has is found.
	if _, err := m.pools.Identified(ctx, id.Pool); errors.Is(err, volume.ErrUnavailable) {
		return volume.Snapshot{}, err
	}
	snapshot := m.pools.Lookup(pool.Snapshots, key)
	switch {
	case snapshot == nil:
		snapshot, err = m.takeSnapshot(ctx, name, id, class)
	case snapshot.Damage != nil:
		err = snapshot.Damage
	case snapshot.Source != id.String():
		err = volume.Errorf(volume.ErrConflict, "a snapshot with this name was taken of another volume: use another name")
	}
	if err != nil {
		return volume.Snapshot{}, err
	}
	return m.asSnapshot(snapshot), nil
}

func (m *Manager) takeSnapshot(ctx context.Context, name string, id volume.ID, class volume.SnapshotClass) (*pool.Item, error) {
	source, err := m.lockSource(ctx, pool.Volumes, id)
	if err != nil {
		return nil, err
	}
	defer source.finish()
	if err := source.Pool.CheckWritable(); err != nil {
		return nil, err
	}
	record := volume.Record{
		Name: name, Claim: class.Claim, Source: id.String(), Backend: source.Backend, Filesystem: source.Filesystem,
		EnforceSize: source.EnforceSize, Size: source.Size, RequestedSize: source.RequestedSize,
	}
	return fillDraft(source.Pool, pool.Snapshots, record, nil, func(draft *pool.Item) error { return source.copyTo(draft, class.MaxPause) })
}

func (m *Manager) createCopy(ctx context.Context, request volume.Request, pools []*pool.Pool) (*pool.Item, error) {
	kind, id := pool.Volumes, request.FromVolume
	if request.FromSnapshot != nil {
		kind, id = pool.Snapshots, &volume.ID{Pool: request.FromSnapshot.Pool, Key: request.FromSnapshot.Key}
	}
	if _, err := m.pools.Identified(ctx, id.Pool); err != nil {
		origin := "volume"
		if request.FromSnapshot != nil {
			origin = "snapshot, which was taken on " + request.FromSnapshot.Node + ","
		}
		return nil, volume.Errorf(volume.ErrNoRoom, "a copy is made on the node that has its source, and this %s is out of reach: %v", origin, err)
	}
	source, err := m.lockSource(ctx, kind, *id)
	if err != nil {
		return nil, err
	}
	defer source.finish()
	record, err := recordOfCopy(request, source.Record)
	if err != nil {
		return nil, err
	}
	return m.build(ctx, record, pools, func(draft *pool.Item) error { return source.copyTo(draft, volume.DefaultMaxPause) })
}

func recordOfCopy(request volume.Request, source volume.Record) (volume.Record, error) {
	record := request.Record()
	if !record.Block() && request.Filesystem() == "" && record.Backend == source.Backend && !source.Block() {
		record.Filesystem = source.Filesystem
	}
	// Backup tools read a filesystem's blocks, so any loop volume can be copied into a raw one.
	if record.Backend != source.Backend || !record.Block() && record.Filesystem != source.Filesystem {
		return record, volume.Invalid("the source is a %s volume, and its copy cannot be a %s one: use the source's class and volumeMode", source.Describe(), record.Describe())
	}
	if request.Size.Required > 0 && request.Size.Required < source.RequestedSize {
		return record, volume.Errorf(volume.ErrOutOfRange, "the source is larger than the claim: ask for at least %d bytes (%s)", source.RequestedSize, volume.FormatSize(source.RequestedSize))
	}
	var err error
	record.Size, err = request.Size.Fit(source.Size)
	record.RequestedSize = max(request.Size.Required, source.RequestedSize)
	return record, err
}

// source is the locked source of a copy.
type source struct {
	*pool.Item
	copyTo func(draft *pool.Item, maxPause time.Duration) error
	finish func()
}

func (m *Manager) lockSource(ctx context.Context, kind pool.Kind, id volume.ID) (*source, error) {
	copying, unlock, finish, err := m.locks.copyFrom(m.life, lockName{kind, id.Key})
	if err != nil {
		return nil, err
	}
	item, err := m.find(ctx, kind, id.Pool, id.Key)
	if err == nil {
		err = cmp.Or(item.Damage, checkOpen(item))
	}
	if err != nil {
		finish()
		return nil, err
	}
	return &source{Item: item, finish: finish, copyTo: func(draft *pool.Item, maxPause time.Duration) error {
		cut := backend.Cut{Published: kind == pool.Volumes && len(m.pointsOf(item)) > 0, MaxPause: maxPause, Taken: unlock}
		err := m.backendOf(item).Copy(copying, item, draft, cut)
		switch {
		case err != nil && m.life.Err() != nil:
			return volume.Errorf(volume.ErrUnavailable, "the driver is stopping, so the copy was discarded: it is tried again")
		case errors.Is(err, context.Canceled):
			return cmp.Or(context.Cause(copying), err)
		}
		return err
	}}, nil
}
