package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// Config describes a node's pools.
type Config struct {
	Node     string
	Pools    []Settings
	StateDir string
	// NodeDirs are directories that are on the node's own disks.
	NodeDirs []string
	// Recover is given each pool that has just been opened, before any call sees it.
	Recover func(*Pool)
	// Abandon is given, at the start, each pool that the node has seen and that no driver has open.
	Abandon func(volume.PoolID)
}

// Set is a node's pools.
type Set struct {
	ctx    context.Context
	config Config
	state  state
	slots  []*slot

	mu      sync.Mutex
	ledgers map[uint64]*ledger
	ids     map[string]volume.PoolID
}

// NewSet starts opening the pools. Their background work ends with ctx.
func NewSet(ctx context.Context, config Config) (*Set, error) {
	state, err := openState(config.StateDir)
	if err != nil {
		return nil, err
	}
	s := &Set{ctx: ctx, config: config, state: state, ledgers: map[uint64]*ledger{}, ids: map[string]volume.PoolID{}}
	for _, settings := range config.Pools {
		s.slots = append(s.slots, &slot{Settings: settings, set: s})
	}
	for _, slot := range s.slots {
		slot.reopen(nil)
	}
	for name, id := range state.all() {
		if s.slot(name) == nil {
			go config.Abandon(id)
		}
	}
	return s, nil
}

func (s *Set) ledgerOf(device uint64) *ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ledgers[device] == nil {
		s.ledgers[device] = newLedger(device)
	}
	return s.ledgers[device]
}

// claimID refuses the copy of an open pool: a volume's ID would name two volumes.
func (s *Set) claimID(name string, id volume.PoolID) error {
	for _, other := range s.slots {
		// The pool that was here first keeps its place, whichever of the two opens first.
		if seen, _ := s.state.seen(other.Name); seen == id && other.Name != name {
			if _, known := s.state.seen(name); !known && other.holds(id) {
				return copyOf(other.Name)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for other, taken := range s.ids {
		if taken == id && other != name {
			return copyOf(other)
		}
	}
	s.ids[name] = id
	return nil
}

func copyOf(name string) error {
	return fmt.Errorf("it is a copy of pool %q, with the same ID: keep only one of them on this node", name)
}

func (s *Set) releaseID(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ids, name)
}

func (s *Set) slot(name string) *slot {
	if i := slices.IndexFunc(s.slots, func(slot *slot) bool { return slot.Name == name }); i >= 0 {
		return s.slots[i]
	}
	return nil
}

// Named returns a pool for new volumes. One that is absent or not on this node gives ErrNoRoom.
func (s *Set) Named(ctx context.Context, name string) (*Pool, error) {
	slot := s.slot(name)
	if slot == nil {
		return nil, volume.Errorf(volume.ErrNoRoom, "there is no pool %q on %s: add it to the chart's pools, or correct the class's parameter pool", name, s.config.Node)
	}
	p, err := slot.get(ctx)
	if absence, ok := errors.AsType[*Absence](err); ok {
		return nil, noRoom(absence.Message)
	}
	return p, err
}

// Identified returns the pool with an ID. Its error is an ErrNotFound only if the pool cannot be this node's.
func (s *Set) Identified(ctx context.Context, id volume.PoolID) (*Pool, error) {
	// The likely pool is asked alone, so that another's disk cannot hold the call up.
	for _, slot := range s.slots {
		if p := slot.last(); p != nil && p.ID == id && p.present() {
			return p, nil
		}
	}
	name, seen := s.state.nameOf(id)
	var unavailable error
	for _, slot := range s.likelyFirst(name) {
		p, err := slot.get(ctx)
		if err == nil && p.ID == id {
			return p, nil
		}
		unavailable = cmp.Or(unavailable, err)
	}
	switch {
	case seen && s.slot(name) == nil:
		return nil, &Absence{volume.NewProblem(volume.Inaccessible, volume.PoolMissing,
			"pool %q is no longer configured on %s: add it to the chart's pools again; no data was changed", name, s.config.Node)}
	case unavailable != nil:
		return nil, unavailable
	}
	return nil, volume.Errorf(volume.ErrNotFound, "its pool is not on %s", s.config.Node)
}

func (s *Set) likelyFirst(name string) []*slot {
	likely := s.slot(name)
	if likely == nil {
		return s.slots
	}
	return append([]*slot{likely}, slices.DeleteFunc(slices.Clone(s.slots), func(slot *slot) bool { return slot == likely })...)
}

// Present returns the pools that are there now, in the order of their IDs.
func (s *Set) Present(ctx context.Context) []*Pool {
	var pools []*Pool
	for _, slot := range s.slots {
		if p, err := slot.get(ctx); err == nil {
			pools = append(pools, p)
		}
	}
	slices.SortFunc(pools, func(a, b *Pool) int { return cmp.Compare(a.ID, b.ID) })
	return pools
}

// Lookup finds a key in the pools that were last known to be open. It touches only the disk that has it.
func (s *Set) Lookup(kind Kind, key volume.Key) *Item {
	for _, slot := range s.slots {
		if p := slot.last(); p != nil {
			if item := p.Get(kind, key); item != nil && p.present() {
				return item
			}
		}
	}
	return nil
}

// Report describes every configured pool.
func (s *Set) Report(ctx context.Context) []report.Pool {
	reports := make([]report.Pool, len(s.slots))
	for i, slot := range s.slots {
		r := &reports[i]
		r.Name, r.Path = slot.Name, slot.Path
		p, err := slot.get(ctx)
		if err == nil {
			p.describe(r)
			continue
		}
		r.ID, _ = s.state.seen(slot.Name)
		r.Refusals.All = err.Error()
		r.Problems = []volume.Problem{ProblemOf(err)}
	}
	return reports
}

// ProblemOf describes an ErrUnavailable of this package.
func ProblemOf(err error) volume.Problem {
	if absence, ok := errors.AsType[*Absence](err); ok {
		return absence.Problem
	}
	return volume.NewProblem(volume.Inaccessible, volume.PoolUnusable, "%v", err)
}

// Forget lets another disk take the place of a missing pool.
func (s *Set) Forget(ctx context.Context, name string) error {
	slot := s.slot(name)
	if slot == nil {
		if _, seen := s.state.seen(name); !seen {
			return volume.Errorf(volume.ErrNotFound, "there is no pool %q on %s: \"kubectl berth status\" lists the pools", name, s.config.Node)
		}
		return s.state.forget(name)
	}
	_, err := slot.get(ctx)
	if err == nil || ProblemOf(err).Reason != volume.PoolMissing {
		return volume.Precondition("pool %q on %s is not missing, so it is not forgotten", name, s.config.Node)
	}
	if err := s.state.forget(name); err != nil {
		return err
	}
	// A replacement may be there already.
	_, _ = slot.get(ctx)
	return nil
}
