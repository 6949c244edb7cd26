package manager

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Create makes a volume, or finds the one that an earlier call made.
func (m *Manager) Create(ctx context.Context, request volume.Request) (volume.Volume, error) {
	if request.Access.Block && request.Class.Backend == volume.Directory {
		return volume.Volume{}, volume.Invalid("a directory cannot be a raw block volume: use a loop class such as berth, or volumeMode Filesystem")
	}
	if _, err := mountOptions(request.Class.Backend, request.Access); err != nil {
		return volume.Volume{}, err
	}
	key := volume.KeyOf(request.Name)
	unlock, err := m.locks.change(volumeLock(key))
	if err != nil {
		return volume.Volume{}, err
	}
	defer unlock()

	// The class's pools are opened first, so that a volume which one of them has is found.
	pools, refusal := m.poolsOf(ctx, request.Class)
	v := m.pools.Lookup(pool.Volumes, key)
	switch {
	case v != nil:
		err = cmp.Or(v.Damage, checkSame(v, request))
	case len(pools) == 0 || errors.Is(refusal, volume.ErrUnavailable):
		err = refusal
	case request.Source() == "":
		v, err = m.createEmpty(ctx, request, pools)
	default:
		v, err = m.createCopy(ctx, request, pools)
	}
	if err != nil {
		return volume.Volume{}, err
	}
	return asVolume(v), nil
}

// poolsOf returns the pools that can take a class's volumes, and why the others cannot. That is an
// ErrUnavailable if one of them is still being opened.
func (m *Manager) poolsOf(ctx context.Context, class volume.Class) (pools []*pool.Pool, refusal error) {
	var reasons []string
	kind := volume.ErrNoRoom
	for _, name := range class.Pools {
		p, err := m.pools.Named(ctx, name)
		if err == nil {
			err = p.CheckClass(class)
		}
		if err == nil {
			pools = append(pools, p)
			continue
		}
		if reasons = append(reasons, err.Error()); errors.Is(err, volume.ErrUnavailable) {
			kind = volume.ErrUnavailable
		}
	}
	return pools, volume.Errorf(kind, "%s", strings.Join(reasons, "; "))
}

func checkSame(v *pool.Item, request volume.Request) error {
	wanted := request.Record()
	if request.Source() != "" && request.Filesystem() == "" && !wanted.Block() {
		wanted.Filesystem = cmp.Or(v.Filesystem, wanted.Filesystem)
	}
	if v.Backend == wanted.Backend && v.EnforceSize == wanted.EnforceSize && v.Filesystem == wanted.Filesystem &&
		v.Source == wanted.Source && request.Size.Contains(v.Size) && slices.Contains(request.Class.Pools, v.Pool.Name) {
		return nil
	}
	return volume.Errorf(volume.ErrConflict, "a %s volume of %s with this name and other settings is in %s: use another name, or delete it",
		v.Describe(), volume.FormatSize(v.Size), v.Pool)
}

func (m *Manager) createEmpty(ctx context.Context, request volume.Request, pools []*pool.Pool) (*pool.Item, error) {
	record, size := request.Record(), request.Size.OrDefault()
	var err error
	if record.Size, err = size.Fit(record.Filesystem.MinimumSize()); err != nil {
		return nil, err
	}
	record.RequestedSize = size.Required
	v, err := m.build(ctx, record, pools, func(draft *pool.Item) error { return m.backendOf(draft).Create(m.work, draft) })
	if err == nil && v.Backend == volume.Loop {
		m.loop.WarmUp(m.life, v)
	}
	return v, err
}

// build admits a volume to the roomiest of the pools, and fills it as a draft.
func (m *Manager) build(ctx context.Context, record volume.Record, pools []*pool.Pool, fill func(draft *pool.Item) error) (*pool.Item, error) {
	p, promise, err := admitToRoomiest(ctx, record, pools)
	if err != nil {
		return nil, err
	}
	return fillDraft(p, pool.Volumes, record, promise, fill)
}

func admitToRoomiest(ctx context.Context, record volume.Record, pools []*pool.Pool) (*pool.Pool, *pool.Promise, error) {
	if len(pools) > 1 {
		room := map[*pool.Pool]int64{}
		for _, p := range pools {
			room[p] = p.Available(record.Backend)
		}
		slices.SortStableFunc(pools, func(a, b *pool.Pool) int { return cmp.Compare(room[b], room[a]) })
	}
	var refusal error
	for _, p := range pools {
		promise, err := p.Admit(ctx, record.Size, "the claim")
		if err == nil {
			return p, promise, nil
		}
		refusal = cmp.Or(refusal, err)
	}
	return nil, nil, refusal
}

func fillDraft(p *pool.Pool, kind pool.Kind, record volume.Record, promise *pool.Promise, fill func(draft *pool.Item) error) (*pool.Item, error) {
	record.Created = time.Now().UTC()
	draft, err := p.NewDraft(kind, record, promise)
	if err != nil {
		return nil, err
	}
	defer draft.Finish()
	if !record.EnforceSize {
		// Its size must fit, and reserves nothing.
		draft.Promise.Release()
	}
	if err := fill(draft); err != nil {
		return nil, p.Explain(err)
	}
	return draft, draft.Commit()
}
