package manager

import (
	"context"
	"sync"
	"time"

	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

var errYielded = volume.Errorf(volume.ErrBusy, "a pod needed the source before its moment was cut, so the copy was discarded: it is tried again")

// locks has one lock for each name of a volume or a snapshot that is in use by a call.
type locks struct {
	mu   sync.Mutex
	held map[lockName]*hold
}

type lockName struct {
	kind pool.Kind
	key  volume.Key
}

func volumeLock(key volume.Key) lockName { return lockName{pool.Volumes, key} }

type hold struct {
	// readers is 0 for a holder that is alone.
	readers int
	// yield is set if the holder gives way to pods: a copy ends, and a brief step finishes.
	yield    context.CancelCauseFunc
	released chan struct{}
}

func newLocks() *locks { return &locks{held: map[lockName]*hold{}} }

func busy(name lockName) error {
	return volume.Errorf(volume.ErrBusy, "another call is at work on the %s: try again when it has finished", noun(name.kind))
}

// try takes a lock, or returns who has it. The unlock may be repeated.
func (l *locks) try(name lockName, wanted hold) (unlock func(), holder *hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.held[name]
	switch {
	case h == nil:
		h, wanted.released = &wanted, make(chan struct{})
		l.held[name] = h
	case h.readers > 0 && wanted.readers > 0:
		h.readers++
	default:
		return nil, h
	}
	return sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if h.readers--; h.readers <= 0 {
			delete(l.held, name)
			close(h.released)
		}
	}), nil
}

func (l *locks) take(name lockName, wanted hold) (unlock func(), err error) {
	if unlock, _ = l.try(name, wanted); unlock == nil {
		return nil, busy(name)
	}
	return unlock, nil
}

// change locks an item for one caller.
func (l *locks) change(name lockName) (unlock func(), err error) { return l.take(name, hold{}) }

// briefly is change for a step that kubelet's calls wait for. Refused, they would back off while a pod is down.
func (l *locks) briefly(name lockName) (unlock func(), err error) {
	return l.take(name, hold{yield: func(error) {}})
}

// copyFrom locks the source of a copy. A snapshot can be read by many. A volume is copied by one, and
// the returned context ends if a pod needs it.
func (l *locks) copyFrom(ctx context.Context, name lockName) (copying context.Context, unlock, finish func(), err error) {
	copying, cancel := context.WithCancelCause(ctx)
	wanted := hold{yield: cancel}
	if name.kind == pool.Snapshots {
		wanted = hold{readers: 1}
	}
	if unlock, err = l.take(name, wanted); err != nil {
		cancel(nil)
		return nil, nil, nil, err
	}
	return copying, unlock, func() { unlock(); cancel(nil) }, nil
}

// forPod locks a volume for kubelet, and ends a copy that has it. Unless patient, it waits for nothing else.
func (l *locks) forPod(ctx context.Context, key volume.Key, patient bool) (unlock func(), err error) {
	name := volumeLock(key)
	for {
		unlock, holder := l.try(name, hold{})
		switch {
		case unlock != nil:
			return unlock, nil
		case holder.yield != nil:
			l.ask(name, holder)
		case !patient:
			return nil, busy(name)
		}
		select {
		case <-holder.released:
		case <-ctx.Done():
			return nil, busy(name)
		}
	}
}

// ask ends a copy only while it has the lock. Once it has let go, its moment is cut and it may finish.
func (l *locks) ask(name lockName, holder *hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[name] == holder {
		holder.yield(errYielded)
	}
}

func (l *locks) taken(name lockName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[name] != nil
}

// await waits a moment for a lock's present holder to let go.
func (l *locks) await(ctx context.Context, name lockName) {
	l.mu.Lock()
	holder := l.held[name]
	l.mu.Unlock()
	if holder == nil {
		return
	}
	select {
	case <-holder.released:
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
}
