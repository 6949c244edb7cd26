package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// tidyPatience bounds what is done after a failure or an interrupt.
const tidyPatience = time.Minute

// A run is one command's work on one move.
type run struct {
	*journal.Hold
	cluster *remote.Cluster
	options Options
	// touched is set once this run or an earlier one may have fenced a source.
	touched bool
	// stopped is when the first pod that was ready, and that will come back, was evicted.
	stopped time.Time
	// evictionEnds is when the last of the evicted pods' grace periods does.
	evictionEnds time.Time
}

func (p *planner) begin(ctx context.Context, move journal.Move) error {
	held, hold, err := journal.Begin(ctx, p.cluster, move)
	if err != nil {
		return err
	}
	return (&run{Hold: hold, cluster: p.cluster, options: p.options}).do(ctx, held, (*run).advance)
}

func (p *planner) resume(ctx context.Context, move *journal.Move, work func(*run, context.Context) error) error {
	held, hold, err := journal.TakeOver(ctx, p.cluster, move)
	if err != nil {
		return err
	}
	return (&run{Hold: hold, cluster: p.cluster, options: p.options, touched: true}).do(ctx, held, work)
}

// do works under the hold's context, which ends with the journal.
func (r *run) do(ctx, held context.Context, work func(*run, context.Context) error) error {
	err := work(r, held)
	if cause := context.Cause(held); err != nil && errors.Is(cause, journal.ErrTaken) {
		return cause
	}
	tidy, cancel := tidying(ctx)
	defer cancel()
	if r.Release(tidy); err != nil || r.Move().Phase != journal.Committed {
		return err
	}
	return r.awaitPod(ctx)
}

func tidying(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), tidyPatience)
}

func (r *run) say(format string, args ...any) { r.options.Observer.Say(fmt.Sprintf(format, args...)) }

func (r *run) enter(ctx context.Context, phase journal.Phase) error {
	return r.Update(ctx, func(m *journal.Move) { m.Phase = phase })
}

// advance takes the move from wherever it is to its end.
func (r *run) advance(ctx context.Context) error {
	if r.Move().Phase == journal.Aborting {
		return errAborting(r.Move())
	}
	if r.Move().Phase == journal.Switching {
		if err := r.checkArrived(ctx); err != nil {
			return fmt.Errorf("%w\nIf it cannot be brought back, run `%s`", err, r.Move().Command("--abort"))
		}
	}
	if r.Move().Phase == journal.Copying {
		if err := r.reserve(ctx); err != nil {
			return r.withdraw(ctx, err)
		}
		if err := r.copy(ctx); err != nil {
			return r.retreat(ctx, err)
		}
		if err := r.enter(ctx, journal.Switching); err != nil {
			return err
		}
	}
	if r.Move().Phase == journal.Switching {
		r.say("Binding the copy on %s", r.Move().To)
		if err := r.each(ctx, r.bindTarget); err != nil {
			return fmt.Errorf("%w\nThe pod stays down until the move is finished, or undone with `%s`", err, r.Move().Command("--abort"))
		}
		if err := r.enter(ctx, journal.Committed); err != nil {
			return err
		}
	}
	return r.conclude(ctx)
}

func (r *run) reserve(ctx context.Context) error {
	if err := r.awaitBudgets(ctx); err != nil {
		return err
	}
	r.say("Reserving space on %s", r.Move().To)
	return r.each(ctx, func(ctx context.Context, v journal.Volume) error {
		source, err := r.order(ctx, v.From, report.Leave, about(v.Source))
		if err != nil {
			return err
		}
		order := about(v.Target)
		order.Record, order.Holds = source.Record, v.Holds
		if v.Claim.Name != "" {
			order.Record.Claim = volume.Claim(v.Claim)
		}
		_, err = r.order(ctx, r.Move().To, report.Reserve, order)
		return err
	})
}

// checkArrived keeps a run from committing to a copy that has been lost since an earlier run verified it.
func (r *run) checkArrived(ctx context.Context) error {
	return r.each(ctx, func(ctx context.Context, v journal.Volume) error {
		arrived, err := r.arrived(ctx, v)
		if err == nil && !arrived {
			err = fmt.Errorf("%s no longer has the verified copy of %s", r.Move().To, v.Name())
		}
		return err
	})
}

func (r *run) arrived(ctx context.Context, v journal.Volume) (bool, error) {
	target, err := r.find(ctx, r.Move().To, v.Target)
	return target != nil && target.Record.Move.Stage == volume.Arrived, err
}

func lostData(v report.Volume) bool {
	return slices.ContainsFunc(v.Problems, func(problem volume.Problem) bool { return problem.Severity == volume.DataLoss })
}

// conclude deletes no source before its copy has been opened, and so is known to be there.
func (r *run) conclude(ctx context.Context) error {
	r.say("Opening the copy to pods, and deleting the source")
	err := r.each(ctx, func(ctx context.Context, v journal.Volume) error {
		pv, err := r.present(ctx, v)
		if err != nil {
			return err
		}
		// Its claim was deleted, or the destination was lost and released.
		if pv == nil {
			r.say("PV %s is gone, so its source is kept on %s: `kubectl berth adopt` or `prune` %s", v.PV, v.From, v.Source)
			return nil
		}
		if pv.Spec.CSI.VolumeHandle != v.Target {
			if err := r.bindTarget(ctx, v); err != nil {
				return err
			}
		}
		if _, err := r.order(ctx, r.Move().To, report.Open, about(v.Target)); err != nil {
			return err
		}
		return r.delete(ctx, v.From, report.Retire, v.Source)
	})
	if err := cmp.Or(err, r.evictStranded(ctx, r.Move().To)); err != nil {
		return err
	}
	return r.Finish(ctx)
}

// delete gives up on a node that is down, or the move could never end. Its copy stays closed to pods.
func (r *run) delete(ctx context.Context, name string, step report.Step, id string) error {
	down, err := r.down(ctx, name)
	if down {
		r.say("%s is down: if it comes back, delete what is left there with `kubectl berth prune %s`", name, id)
		return nil
	}
	if err == nil {
		_, err = r.order(ctx, name, step, about(id))
	}
	return err
}

// each works on all the volumes at once. One's failure does not cut another's step short.
func (r *run) each(ctx context.Context, work func(context.Context, journal.Volume) error) error {
	var group errgroup.Group
	for _, v := range r.Move().Volumes {
		group.Go(func() error { return work(ctx, v) })
	}
	return group.Wait()
}
