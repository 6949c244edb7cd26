package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
)

// withdraw leaves no trace of a new move that could not start.
func (r *run) withdraw(ctx context.Context, cause error) error {
	if r.touched {
		return r.retreat(ctx, cause)
	}
	tidy, cancel := tidying(ctx)
	defer cancel()
	return errors.Join(cause, r.abort(tidy))
}

// retreat lets the pod run on the source again after a failure, and keeps what has been copied.
func (r *run) retreat(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		cause = context.Cause(ctx)
	}
	if errors.Is(cause, journal.ErrTaken) {
		return cause
	}
	tidy, cancel := tidying(ctx)
	defer cancel()
	if r.touched {
		err := r.Confirm(tidy)
		if err == nil {
			err = r.putBack(tidy, report.Unfence)
		}
		if err != nil {
			return fmt.Errorf("%w\nNo data is lost, but the pod may stay down until the move is finished, or undone with `%s`: %w", cause, r.Move().Command("--abort"), err)
		}
	}
	return fmt.Errorf("%w\nThe data is still on its node, and what was copied is kept. To give up, run `%s`", cause, r.Move().Command("--abort"))
}

func (r *run) abort(ctx context.Context) error {
	if r.Move().Phase == journal.Committed {
		return errTooLate(r.Move())
	}
	if r.Move().Phase == journal.Switching {
		err := r.each(ctx, func(ctx context.Context, v journal.Volume) error {
			only, err := r.onlyCopy(ctx, v)
			if only {
				err = fmt.Errorf("the source of %s cannot be found, and its copy is verified: finish with `%s`", v.Name(), r.Move().Command())
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := r.enter(ctx, journal.Aborting); err != nil {
		return err
	}
	if err := r.putBack(ctx, report.Stay); err != nil {
		return err
	}
	r.say("Deleting the copy on %s", r.Move().To)
	if err := r.each(ctx, r.discard); err != nil {
		return err
	}
	return r.Finish(ctx)
}

// onlyCopy reports whether a volume's source is lost, and its copy has been verified.
func (r *run) onlyCopy(ctx context.Context, v journal.Volume) (bool, error) {
	if source, err := r.find(ctx, v.From, v.Source); source != nil || err != nil {
		return false, err
	}
	return r.arrived(ctx, v)
}

func (r *run) discard(ctx context.Context, v journal.Volume) error {
	only, err := r.onlyCopy(ctx, v)
	if only {
		r.say("The source of %s cannot be found, so its verified copy is kept: see `%s`", v.Name(), shell.Berth("doctor"))
	}
	if only || err != nil {
		return err
	}
	return r.delete(ctx, r.Move().To, report.Discard, v.Target)
}

// putBack gives the sources back to their pods. It needs nothing of the destination, whose copies stay closed.
func (r *run) putBack(ctx context.Context, step report.Step) error {
	r.say("Giving the source back to its pods")
	err := r.each(ctx, func(ctx context.Context, v journal.Volume) error {
		down, err := r.down(ctx, v.From)
		if down && step == report.Stay {
			r.say("%s is down: if it comes back, run `%s`", v.From, shell.Berth("move", v.Name(), "--abort"))
		} else if err == nil {
			_, err = r.order(ctx, v.From, step, about(v.Source))
		}
		return errors.Join(err, r.bindSource(ctx, v))
	})
	return cmp.Or(err, r.evictStranded(ctx, ""))
}
