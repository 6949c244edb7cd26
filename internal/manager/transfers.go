package manager

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"golang.org/x/time/rate"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/transfer"
	"github.com/berth-csi/berth/internal/volume"
)

var errStopped = errors.New("the transfer was stopped, by a later step of its move or by the volume's deletion")

// transfers are the sends and receives under way, at most one for each volume. They hold no volume's
// lock, but are started and stopped under it.
type transfers struct{ running sync.Map }

// start returns the context of a volume's only transfer, and what to call when that has ended.
func (t *transfers) start(ctx context.Context, key volume.Key) (context.Context, func()) {
	t.stop(key)
	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	t.running.Store(key, func() { cancel(errStopped); <-ended })
	return ctx, func() {
		cancel(nil)
		t.running.Delete(key)
		close(ended)
		// An idle driver would otherwise keep the memory of a large volume's checksums for minutes.
		go debug.FreeOSMemory()
	}
}

// stop returns when the volume has no transfer.
func (t *transfers) stop(key volume.Key) {
	if stop, running := t.running.Load(key); running {
		stop.(func())()
	}
}

func contentsOf(v *pool.Item) transfer.Contents {
	if v.Backend == volume.Loop {
		return transfer.Contents{Path: v.Image(), ImageSize: v.Size}
	}
	return transfer.Contents{Path: v.Data()}
}

// receive opens a port, and returns its address. The transfer goes on after the call.
func (m *Manager) receive(ctx context.Context, order report.Order) (address string, err error) {
	err = m.withVolume(ctx, order.Volume, order.Move, func(v *pool.Item) error {
		if err := m.interrupt(v, order.Move, volume.Arriving, volume.Arriving, volume.Arrived); err != nil {
			return err
		}
		port, err := transfer.Listen(ctx, order.Address, order.Key)
		if err != nil {
			return err
		}
		address = port.Addr().String()
		receiving, end := m.transfers.start(m.life, v.Key)
		target := m.targetOf(v, order)
		go func() {
			defer end()
			if err := port.Receive(receiving, target); err != nil {
				klog.ErrorS(err, "Volume has not arrived", "volume", v.ID())
			}
		}()
		return nil
	})
	return address, err
}

func (m *Manager) targetOf(v *pool.Item, order report.Order) transfer.Target {
	target := transfer.Target{Contents: contentsOf(v), Discard: v.Pool.Discard, Explain: v.Pool.Explain}
	target.Seal = func(ctx context.Context, growth volume.Growth) error { return m.seal(ctx, order, growth) }
	if !v.EnforceSize {
		// Nothing else keeps it out of the pool's headroom, and of what other volumes have been promised.
		target.Admit = func(ctx context.Context, bytes int64) error {
			promise, err := v.Pool.Admit(ctx, bytes, "the next part of the copy")
			promise.Release()
			return err
		}
	}
	return target
}

func (m *Manager) seal(ctx context.Context, order report.Order, growth volume.Growth) error {
	if growth != "" && growth != volume.GrowPending && growth != volume.GrowStarted {
		return volume.Invalid("unknown growth %.40q: run the same version of Berth on both nodes", growth)
	}
	return m.withVolume(ctx, order.Volume, order.Move, func(v *pool.Item) error {
		if err := checkStage(v, order.Move, volume.Arriving); err != nil {
			return err
		}
		if err := m.backendOf(v).Settle(v); err != nil {
			return err
		}
		return v.Update(func(r *volume.Record) { r.Growth, r.Move.Stage = growth, volume.Arrived })
	})
}

// Send sends one volume, and returns nil once it is marked as sent. It ends with its caller. The limit may be nil.
func (m *Manager) Send(ctx context.Context, move volume.Move, route report.Route, limit *rate.Limiter, meter *transfer.Meter) error {
	var source transfer.Source
	var end func()
	err := m.withVolume(ctx, route.Volume, move, func(v *pool.Item) error {
		if err := checkStage(v, move, volume.Leaving, volume.Fenced); err != nil {
			return err
		}
		source.Contents = contentsOf(v)
		ctx, end = m.transfers.start(ctx, v.Key)
		return nil
	})
	if err != nil {
		return err
	}
	defer end()
	source.Flush = func(ctx context.Context) (bool, error) { return m.flush(ctx, route.Volume) }
	source.Look = func(ctx context.Context) (transfer.State, error) { return m.look(ctx, route.Volume, move) }
	if err := transfer.Send(ctx, source, route, limit, meter); err != nil {
		return fmt.Errorf("sending %s: %w", route.Volume, err)
	}
	return m.withVolume(ctx, route.Volume, move, func(v *pool.Item) error { return advance(v, move, volume.Sent, volume.Fenced) })
}

// flush only shortens the last pass, so a volume that is busy or has failed goes without.
func (m *Manager) flush(ctx context.Context, text string) (inUse bool, err error) {
	id, _ := volume.ParseID(text)
	v, err := m.findVolume(ctx, id)
	if err != nil {
		return false, err
	}
	// kubelet's calls wait for this kind of lock, and are not refused.
	if _, _, finish, err := m.locks.copyFrom(ctx, volumeLock(id.Key)); err == nil {
		defer finish()
		if err := m.backendOf(v).Flush(v); err != nil {
			klog.ErrorS(err, "Volume is copied without a flush", "volume", id)
		}
	}
	return m.checkIdle(v) != nil, nil
}

// look finds rest in a volume that is fenced, and neither mounted nor attached. That lasts until its transfer is stopped.
func (m *Manager) look(ctx context.Context, text string, move volume.Move) (state transfer.State, err error) {
	id, _ := volume.ParseID(text)
	v, err := m.findVolume(ctx, id)
	if err != nil || v.Move.Stage != volume.Fenced {
		return state, err
	}
	// The first look takes no lock, which would make kubelet's calls fail and back off.
	obstacle := m.checkIdle(v)
	if obstacle == nil {
		err = m.withVolume(ctx, text, move, func(v *pool.Item) error {
			if state.Growth, obstacle = v.Growth, m.letGo(v); obstacle == nil {
				obstacle = m.backendOf(v).Retire(v)
			}
			return checkStage(v, move, volume.Fenced)
		})
	}
	if state.Fenced = true; obstacle != nil {
		state.Obstacle = obstacle.Error()
	}
	return state, err
}
