package manager

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

const maxMoveIDBytes = 64

// Move takes one step of a move, other than Send.
func (m *Manager) Move(ctx context.Context, step report.Step, order report.Order) (outcome report.Outcome, err error) {
	switch step {
	case report.Reserve:
		return outcome, m.reserve(ctx, order)
	case report.Receive:
		outcome.Address, err = m.receive(ctx, order)
		return outcome, err
	}
	take, known := map[report.Step]func(*pool.Item, volume.Move) error{
		report.Leave: m.leave, report.Fence: m.fence, report.Open: m.open, report.Retire: m.retire,
		report.Unfence: m.unfence, report.Stay: m.stay, report.Discard: m.discard,
	}[step]
	if !known {
		return outcome, volume.Invalid("%.40q is not a step of a move: use \"kubectl berth move\", of the driver's version", step)
	}
	err = m.withVolume(ctx, order.Volume, order.Move, func(v *pool.Item) error {
		outcome.Record = v.Record
		return take(v, order.Move)
	})
	if errors.Is(err, volume.ErrNotFound) && (step == report.Retire || step == report.Stay || step == report.Discard) {
		return outcome, nil
	}
	return outcome, err
}

// lockForMove waits for a volume's lock, since nobody would try again.
func (m *Manager) lockForMove(ctx context.Context, text string, move volume.Move) (id volume.ID, unlock func(), err error) {
	if move.ID == "" || len(move.ID) > maxMoveIDBytes {
		return id, nil, volume.Invalid("the move needs an ID of at most %d bytes", maxMoveIDBytes)
	}
	if id, err = volume.ParseID(text); err != nil {
		return id, nil, volume.Invalid("%v", err)
	}
	for ; ctx.Err() == nil; m.locks.await(ctx, volumeLock(id.Key)) {
		if unlock, err = m.locks.briefly(volumeLock(id.Key)); err == nil {
			return id, unlock, nil
		}
	}
	return id, nil, context.Cause(ctx)
}

func (m *Manager) withVolume(ctx context.Context, text string, move volume.Move, use func(*pool.Item) error) error {
	id, unlock, err := m.lockForMove(ctx, text, move)
	if err != nil {
		return err
	}
	defer unlock()
	v, err := m.findVolume(ctx, id)
	if err != nil {
		return err
	}
	return use(v)
}

// checkStage refuses a volume that is not this run's, or is at none of the stages.
func checkStage(v *pool.Item, move volume.Move, stages ...volume.Stage) error {
	switch {
	case v.Move.ID != "" && v.Move.ID != move.ID:
		return volume.Precondition("volume %s belongs to another move: finish or abort that one, which \"kubectl berth doctor\" shows", v.ID())
	case v.Move.Turn > move.Turn:
		return volume.Precondition("a later run has taken over the move of volume %s", v.ID())
	case !slices.Contains(stages, v.Move.Stage):
		return volume.Precondition("volume %s is %s, which does not allow this step of a move", v.ID(), cmp.Or(v.Move.Stage, "not being moved"))
	}
	return nil
}

// advance durably puts a volume at a stage, from one of some others. The empty stage takes its mark away.
func advance(v *pool.Item, move volume.Move, to volume.Stage, from ...volume.Stage) error {
	if err := checkStage(v, move, from...); err != nil {
		return err
	}
	if move.Stage = to; to == "" {
		move = volume.Move{}
	}
	if v.Move == move {
		return v.Confirm()
	}
	return v.Update(func(r *volume.Record) { r.Move = move })
}

var outgoing = []volume.Stage{volume.Leaving, volume.Fenced, volume.Sent}

// leave keeps the fence of an earlier run.
func (m *Manager) leave(v *pool.Item, move volume.Move) error {
	to := volume.Leaving
	if v.Move.Stage.Closed() {
		to = volume.Fenced
	}
	return m.interrupt(v, move, to, append(outgoing, "")...)
}

func (*Manager) fence(v *pool.Item, move volume.Move) error {
	// An earlier run's fence has let the sender finish already.
	if v.Move.Stage == volume.Sent {
		return checkStage(v, move, volume.Sent)
	}
	return advance(v, move, volume.Fenced, volume.Leaving, volume.Fenced)
}

func (m *Manager) unfence(v *pool.Item, move volume.Move) error {
	return m.interrupt(v, move, volume.Leaving, outgoing...)
}

func (m *Manager) stay(v *pool.Item, move volume.Move) error {
	if v.Move.ID != move.ID {
		return v.Confirm()
	}
	return m.interrupt(v, move, "", outgoing...)
}

// interrupt ends the volume's transfer before it advances it, so that none can outlast the fence that it relies on.
func (m *Manager) interrupt(v *pool.Item, move volume.Move, to volume.Stage, from ...volume.Stage) error {
	if err := checkStage(v, move, from...); err != nil {
		return err
	}
	m.transfers.stop(v.Key)
	return advance(v, move, to, from...)
}

func (m *Manager) open(v *pool.Item, move volume.Move) error {
	// Pods may have had it for a while, and another move may have begun.
	if !v.Move.Stage.Incoming() {
		return v.Confirm()
	}
	return m.interrupt(v, move, "", volume.Arrived)
}

func (m *Manager) retire(v *pool.Item, move volume.Move) error {
	if err := checkStage(v, move, volume.Sent); err != nil {
		return err
	}
	return m.remove(v)
}

func (m *Manager) discard(v *pool.Item, move volume.Move) error {
	// The move never got its volume, since something else was in the way.
	if v.Move.ID != move.ID {
		return nil
	}
	if err := checkStage(v, move, volume.Arriving, volume.Arrived); err != nil {
		return err
	}
	return m.remove(v)
}

func (m *Manager) reserve(ctx context.Context, order report.Order) error {
	id, unlock, err := m.lockForMove(ctx, order.Volume, order.Move)
	if err != nil {
		return err
	}
	defer unlock()
	record, err := incomingRecord(order, id.Key)
	if err != nil {
		return err
	}
	p, err := m.pools.Identified(ctx, id.Pool)
	if err != nil {
		return err
	}
	if v := m.pools.Lookup(pool.Volumes, id.Key); v != nil {
		if v.ID() != id || v.Move.ID != order.Move.ID {
			return volume.Errorf(volume.ErrConflict, "%s has another volume of the same name, %s: see \"kubectl berth doctor\"", v.Pool, v.ID())
		}
		return m.interrupt(v, order.Move, volume.Arriving, volume.Arriving, volume.Arrived)
	}
	if err := p.CheckClass(record.Class(p.Name)); err != nil {
		return err
	}
	// A volume whose size is not enforced may hold more than that.
	promise, err := p.Admit(ctx, max(record.Size, order.Holds), "the volume")
	if err != nil {
		return err
	}
	_, err = fillDraft(p, pool.Volumes, record, promise, func(draft *pool.Item) error { return m.backendOf(draft).Reserve(draft) })
	return err
}

// incomingRecord leaves out what holds only on the source's node, and refuses what could not be read again.
func incomingRecord(order report.Order, key volume.Key) (volume.Record, error) {
	record := order.Record
	record.Project, record.Frozen, record.Overruns = 0, false, nil
	record.Move = volume.Move{ID: order.Move.ID, Turn: order.Move.Turn, Stage: volume.Arriving}
	data, err := json.Marshal(record)
	if err == nil {
		_, err = volume.ParseRecord(data, key)
	}
	if err != nil {
		return record, volume.Invalid("the record to reserve is not sound: %v", err)
	}
	return record, nil
}

// checkOpen is the fence.
func checkOpen(v *pool.Item) error {
	if v.Move.Stage.Closed() {
		return beingMoved(v)
	}
	return nil
}

// checkStill refuses to change a volume in a way that its move would not follow.
func checkStill(v *pool.Item) error {
	if v.Move.Stage != "" {
		return beingMoved(v)
	}
	return nil
}

func beingMoved(v *pool.Item) error {
	return volume.Precondition("the volume in %s is being moved (%s): wait for that, or see \"kubectl berth doctor\" for how to finish or abort it", v.Pool, v.Move.Stage)
}
