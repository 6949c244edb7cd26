package repair

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

// Superseded says why a volume that an abandoned move left behind is not the one to use, or returns nil.
func Superseded(picture *survey.Survey, v *survey.Volume) error {
	stage := v.Record.Move.Stage
	if stage.Incoming() {
		return errors.New("it is the copy that an abandoned move was making, and no pod has used it")
	}
	for _, other := range picture.Volumes {
		if stage == volume.Sent && other != v && other.Record.Name == v.Record.Name && !other.Record.Move.Stage.Incoming() {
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
	if one.Record.Move.Stage == volume.Sent && len(a.options.Choices) == 0 {
		return fmt.Errorf("a move had copied it, and that copy may be newer: if no node has it, run `%s`", shell.Berth("adopt", one.ID))
	}
	return nil
}

// Unmark adds a step that opens the source of an abandoned move to pods again, if the volume is one.
func (p *Plan) Unmark(cluster *remote.Cluster, v *survey.Volume) {
	if v.Record.Move.Stage == "" {
		return
	}
	p.Add(func(ctx context.Context) error {
		_, err := cluster.Order(ctx, v.Node.Driver, report.Stay, report.Order{Move: v.Record.Move, Route: report.Route{Volume: v.ID}})
		return err
	}, "Take the mark of an abandoned move from volume %s on %s", v.ID, v.Node.Name)
}
