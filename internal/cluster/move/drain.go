package move

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/repair"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
)

// cordonedByDrain marks a node until its drain ends, so that an abort undoes no cordon but its own.
const cordonedByDrain = "berth.local/cordoned-by-drain"

// Drain plans to cordon a node and to move all its volumes, one group at a time.
func Drain(ctx context.Context, cluster *remote.Cluster, picture *survey.Survey, name string, options Options) (*repair.Plan, error) {
	p, err := newPlanner(cluster, picture, options)
	if err != nil {
		return nil, err
	}
	node := p.Node(name)
	switch {
	case node == nil:
		return nil, noSuchNode(name)
	case options.Abort:
		p.addAbortOfDrain(node)
		return p.Plan, nil
	case options.To != "" && p.Node(options.To) == node:
		return nil, fmt.Errorf("--to names %s itself: name another node, or leave it out", node.Name)
	case node.Report == nil:
		return nil, fmt.Errorf("%s does not answer (%w): only a running node can be drained; if it is gone for good, see `%s`",
			node.Name, node.Silence, shell.Berth("release", "--help"))
	}
	ours := node.Annotations[cordonedByDrain] != ""
	if !node.Spec.Unschedulable {
		ours, node.Spec.Unschedulable = true, true
		p.Add(p.patchNode(node, `"true"`, "true"), "Cordon %s", node.Name)
	}
	p.addUnfinishedFrom(node)
	p.addMovesFrom(ctx, node)
	p.noteWhatStays(node)
	if len(p.Refusals) == 0 && (ours || len(p.Steps) > 0) {
		p.Add(func(ctx context.Context) error { return p.endDrain(ctx, node) }, "Check that no volume has come to %s meanwhile", node.Name)
	}
	return p.Plan, nil
}

func (p *planner) patchNode(node *survey.Node, mark, unschedulable string) func(context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}},"spec":{"unschedulable":%s}}`, cordonedByDrain, mark, unschedulable)
	return func(ctx context.Context) error {
		_, err := p.cluster.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	}
}

func (p *planner) addAbortOfDrain(node *survey.Node) {
	if node.Annotations[cordonedByDrain] != "" {
		p.Add(p.patchNode(node, "null", "false"), "Uncordon %s", node.Name)
	}
	if p.addUnfinishedFrom(node); len(p.Steps) > 0 {
		p.Note("Volumes whose move has finished stay where they are now.")
	}
}

func (p *planner) addUnfinishedFrom(node *survey.Node) {
	for _, move := range p.Moves {
		switch {
		case slices.ContainsFunc(move.Volumes, func(v journal.Volume) bool { return v.From == node.Name }):
			if err := p.addUnfinished(move); err != nil {
				p.Refuse("%v", err)
			}
		case move.To == node.Name && !p.options.Abort:
			p.Refuse("%s is being moved to %s: finish that, or undo it with `%s`", move.Names(), node.Name, move.Command("--abort"))
		}
	}
}

func (p *planner) addMovesFrom(ctx context.Context, node *survey.Node) {
	var planned []*corev1.PersistentVolume
	for _, pv := range p.BerthPVs() {
		if p.Home(pv) != node || slices.Contains(planned, pv) || p.MoveOf(pv.Name) != nil {
			continue
		}
		if p.fleeting(pv) {
			p.Note("PV %s is not moved: it is being deleted, or ends with its pod.", pv.Name)
			continue
		}
		g := p.groupOf(pv)
		planned = append(planned, g.pvs...)
		if move := p.unfinishedIn(g); move != nil {
			p.Refuse("PV %s shares a pod with the unfinished move of %s: drain again after that", pv.Name, move.Names())
		} else if err := p.addMove(ctx, g, node); err != nil {
			p.Refuse("%s: %v", p.nameOf(pv), err)
		}
	}
}

func (p *planner) nameOf(pv *corev1.PersistentVolume) string {
	if claim := p.BoundClaim(pv); claim != nil {
		return "claim " + survey.NameOf(claim).String()
	}
	return "PV " + pv.Name
}

func (p *planner) noteWhatStays(node *survey.Node) {
	for _, v := range p.Volumes {
		if v.Node == node && v.Orphan() {
			p.Refuse("volume %s has no PV, and may be the only copy of its data: `%s` it first, or `%s` it", v.Describe(), shell.Berth("adopt"), shell.Berth("prune"))
		}
	}
	for _, pool := range node.Pools() {
		if !pool.Present && pool.ID != "" {
			p.Refuse("pool %q cannot be read, and may hold volumes: see `%s`", pool.Name, shell.Berth("doctor"))
		}
	}
	for _, snapshot := range node.Report.Snapshots {
		p.noteSnapshot(node, snapshot)
	}
}

// endDrain catches a volume that was being made when the node was cordoned.
func (p *planner) endDrain(ctx context.Context, node *survey.Node) error {
	now, err := reportOf(ctx, p.cluster, node.Name)
	if err != nil {
		return err
	}
	for _, v := range now.Volumes {
		if !slices.ContainsFunc(p.Volumes, func(seen *survey.Volume) bool { return seen.ID == v.ID && seen.PV != nil && p.fleeting(seen.PV) }) {
			return fmt.Errorf("%s still has volume %s", node.Name, v.ID)
		}
	}
	return p.patchNode(node, "null", "true")(ctx)
}
