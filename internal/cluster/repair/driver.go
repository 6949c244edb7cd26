package repair

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
)

// tell has a node's driver make a change, and looks for its effect, since a cut connection can pass for success.
func tell(ctx context.Context, cluster *remote.Cluster, node *survey.Node, done func(*report.Node) bool, subcommand string, args ...string) error {
	if err := cluster.Run(ctx, node.Driver, nil, io.Discard, subcommand, args...); err != nil {
		return err
	}
	after, err := remote.Ask[report.Node](ctx, cluster, node.Driver, "report")
	if err == nil && !done(after) {
		return fmt.Errorf("`berth %s` had no effect on %s", subcommand, node.Name)
	}
	return err
}

func reported(node *report.Node, id string) *report.Volume {
	if i := slices.IndexFunc(node.Volumes, func(v report.Volume) bool { return v.ID == id }); i >= 0 {
		return &node.Volumes[i]
	}
	return nil
}
