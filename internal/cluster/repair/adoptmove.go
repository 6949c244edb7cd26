package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

// Superseded says why a volume that an abandoned move left behind is not the one to use, or returns nil.
func Superseded(picture *survey.Survey, v *survey.Volume) error {
	stage := v.Record.Move.Stage
	if stage == volume.Arriving {
		return errors.New("it is the part that an abandoned move had copied, and no pod has used it")
	}
	for _, other := range picture.Volumes {
		switch {
		case other == v || other.Record.Name != v.Record.Name || other.Record.Move.Stage.Incoming():
		case stage == volume.Arrived:
			return fmt.Errorf("it is an abandoned move's copy of %s on %s, and no pod has used it", other.ID, other.Node.Name)
		case stage == volume.Sent:
			return fmt.Errorf("it was moved to %s, and %s there is newer", other.Node.Name, other.ID)
		}
	}
	return nil
}

// checkLeftover refuses what an abandoned move left, unless it is the copy with the latest data.
func (a *adopter) checkLeftover(one adoption) error {
	if err := Superseded(a.picture, one.Volume); err != nil {
		return fmt.Errorf("%w: delete it with `%s` once the other is in use", err, shell.Berth("prune", one.ID))
	}
	if stage := one.Record.Move.Stage; (stage == volume.Sent || stage == volume.Arrived) && len(a.options.Choices) == 0 {
		return fmt.Errorf("a move left another copy of it, which may be newer: if that one is lost, run `%s`", shell.Berth("adopt", one.ID))
	}
	return nil
}

// Unmark adds a step that opens a volume to pods, if an abandoned move has marked it.
func (p *Plan) Unmark(cluster *remote.Cluster, v *survey.Volume) {
	if v.Record.Move.Stage == "" {
		return
	}
	step := report.Stay
	if v.Record.Move.Stage == volume.Arrived {
		step = report.Open
	}
	p.Add(func(ctx context.Context) error {
		_, err := cluster.Order(ctx, v.Node.Driver, step, report.Order{Move: v.Record.Move, Route: report.Route{Volume: v.ID}})
		return err
	}, "Take the mark of an abandoned move from volume %s on %s", v.ID, v.Node.Name)
}

// checkNoMove keeps a release from deleting the claim of a move, or from missing one whose PV is away.
func checkNoMove(picture *survey.Survey, node string) error {
	for _, move := range picture.Moves {
		from := slices.ContainsFunc(move.Volumes, func(v journal.Volume) bool { return v.From == node })
		// A committed move cannot end without its destination, unless that has been released.
		if from || move.To == node && move.Phase != journal.Committed {
			return fmt.Errorf("the move of %s to %s is unfinished: first run `%s`, or else `%s`", move.Names(), move.To, move.Command(), move.Command("--abort"))
		}
	}
	return nil
}
