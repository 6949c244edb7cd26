// Package move plans and carries out the move of volumes to another node, for the kubectl plugin.
//
// A move is recorded in a journal, marks its sources, reserves their copies and sends most of the data.
// It then fences the sources, takes their PVs away so that no new pod is scheduled, evicts the pods and
// sends the rest. When the copies are verified it creates their PVs. When those are bound it commits,
// opens the copies to pods, and deletes the sources. Every step can be repeated, and undone until the commit.
package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/repair"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

// An Observer is told how a move is going. It may be called from several goroutines.
type Observer interface {
	Say(line string)
	Show(report.Progress)
}

// Options are the user's choices.
type Options struct {
	// To is the destination, or empty to have one picked.
	To string
	// Abort undoes unfinished moves, and starts none.
	Abort bool
	// Force lets a pod that has no controller be evicted.
	Force bool
	// BytesPerSecond is 0 for no limit.
	BytesPerSecond int64
	// Timeout bounds each wait for a disruption budget, or for a pod to be ready.
	Timeout  time.Duration
	Observer Observer
}

// Subject names what to move: a claim, or else a PV.
type Subject struct {
	Claim types.NamespacedName
	PV    string
}

type planner struct {
	*repair.Plan
	*survey.Survey
	cluster *remote.Cluster
	options Options
	// forecast is made when it is first needed.
	forecast *forecast
}

func newPlanner(cluster *remote.Cluster, picture *survey.Survey, options Options) (*planner, error) {
	if picture.MovesHidden != nil {
		return nil, fmt.Errorf("moves are recorded in ConfigMaps of Berth's namespace: ask for the right to use those: %w", picture.MovesHidden)
	}
	if options.To != "" && picture.Node(options.To) == nil {
		return nil, noSuchNode(options.To)
	}
	return &planner{Plan: &repair.Plan{}, Survey: picture, cluster: cluster, options: options}, nil
}

func noSuchNode(name string) error {
	return fmt.Errorf("no node is called %q: see `%s`", name, shell.Kubectl("get", "nodes"))
}

// Plan plans to move a volume with the others of its pods, or to go on with their unfinished move.
func Plan(ctx context.Context, cluster *remote.Cluster, picture *survey.Survey, subject Subject, options Options) (*repair.Plan, error) {
	p, err := newPlanner(cluster, picture, options)
	if err != nil {
		return nil, err
	}
	// The journal is asked first, since the PV, or even the claim, may be gone.
	if move := p.MoveWith(func(v journal.Volume) bool { return v.PV == subject.PV || subject.PV == "" && v.Claim == subject.Claim }); move != nil {
		return p.Plan, p.addUnfinished(move)
	}
	pv, err := p.pvOf(subject)
	if err != nil {
		return nil, err
	}
	g := p.groupOf(pv)
	switch unfinished := p.unfinishedIn(g); {
	case unfinished != nil:
		err = p.addUnfinished(unfinished)
	case options.Abort:
		err = p.addUnmarking(pv)
	default:
		err = p.addMove(ctx, g, p.Home(pv))
	}
	return p.Plan, err
}

func (p *planner) pvOf(subject Subject) (*corev1.PersistentVolume, error) {
	pv := p.PV(subject.PV)
	if subject.PV == "" {
		claim := p.Claim(subject.Claim.Namespace, subject.Claim.Name)
		if claim == nil {
			return nil, fmt.Errorf("there is no claim %s: see `%s`", subject.Claim, shell.Berth("volumes", "-A"))
		}
		if pv = p.PV(claim.Spec.VolumeName); pv == nil || p.BoundClaim(pv) != claim {
			return nil, fmt.Errorf("claim %s is not bound, so it has no volume to move: see `%s`", subject.Claim, shell.Berth("doctor", "-n", claim.Namespace, claim.Name))
		}
	}
	switch {
	case pv == nil:
		return nil, fmt.Errorf("there is no PV %q: see `%s`", subject.PV, shell.Berth("volumes", "-A", "-o", "wide"))
	case !objects.IsBerth(pv):
		return nil, fmt.Errorf("PV %s is not one of Berth's, and only those can be moved: copy its data into a Berth claim", pv.Name)
	case p.fleeting(pv) && !p.options.Abort:
		return nil, fmt.Errorf("PV %s is being deleted, or is an ephemeral volume that ends with its pod, so there is nothing to move", pv.Name)
	}
	return pv, nil
}

func (p *planner) unfinishedIn(g *group) *journal.Move {
	return p.MoveWith(func(v journal.Volume) bool {
		return slices.ContainsFunc(g.pvs, func(pv *corev1.PersistentVolume) bool { return pv.Name == v.PV }) ||
			slices.ContainsFunc(g.pods, func(pod *corev1.Pod) bool { return uses(pod, v) })
	})
}

func (p *planner) addUnfinished(move *journal.Move) error {
	switch {
	case p.options.Abort && move.Phase == journal.Committed:
		return errTooLate(move)
	case p.options.Abort:
		p.Add(func(ctx context.Context) error { return p.resume(ctx, move, (*run).abort) },
			"Abort the move of %s, and delete the copy on %s", move.Names(), move.To)
	case move.Phase == journal.Aborting:
		return errAborting(move)
	case p.options.To != "" && p.Node(p.options.To).Name != move.To:
		return fmt.Errorf("a move of %s to %s is unfinished: finish it with `%s`, or undo it with `%s`", move.Names(), move.To, move.Command(), move.Command("--abort"))
	default:
		p.Add(func(ctx context.Context) error { return p.resume(ctx, move, (*run).advance) }, "Finish the move of %s to %s", move.Names(), move.To)
	}
	return nil
}

func errTooLate(move *journal.Move) error {
	return fmt.Errorf("pods may have written to %s on %s already, so it is too late to abort: finish with `%s`, and then move it back", move.Names(), move.To, move.Command())
}

func errAborting(move *journal.Move) error {
	return fmt.Errorf("the move of %s is partly aborted: finish that with `%s`", move.Names(), move.Command("--abort"))
}

// addUnmarking deals with a mark whose journal has been deleted.
func (p *planner) addUnmarking(pv *corev1.PersistentVolume) error {
	v := p.VolumeOf(pv)
	if v == nil {
		return nil
	}
	if err := repair.Superseded(p.Survey, v); err != nil {
		return fmt.Errorf("PV %s names a volume that must not be used (%w): delete the PV with Retain, and run `%s`", pv.Name, err, shell.Berth("adopt"))
	}
	p.Unmark(p.cluster, v)
	return nil
}

// addMove plans the move of a group to the chosen node, or else to any but the one that it is to leave.
func (p *planner) addMove(ctx context.Context, g *group, leaving *survey.Node) error {
	if err := p.checkSources(g); err != nil {
		return err
	}
	to := p.Node(p.options.To)
	if p.options.To != "" && len(g.awayFrom(to)) == 0 {
		p.Note("Everything is on %s already.", to.Name)
		return nil
	}
	place, err := p.choose(ctx, g, leaving)
	if err != nil {
		return err
	}
	move := place.move(p.Survey)
	evicted := evictees(g.pods, &move)
	if err := errors.Join(checkEvictable(ctx, p.cluster, evicted, p.options.Force), checkReplaceable(ctx, p.cluster, place.pvs())); err != nil {
		return err
	}
	p.forecast.settle(g, place)
	p.Add(func(ctx context.Context) error { return p.begin(ctx, move) }, "%s", describe(&move, place, evicted))
	p.noteSnapshots(place)
	return nil
}

func (p *planner) checkSources(g *group) error {
	for _, pv := range g.pvs {
		home, v := p.Home(pv), p.VolumeOf(pv)
		switch {
		case home != nil && home.Report == nil:
			return fmt.Errorf("PV %s is on %s, which does not answer (%w): only a running node can send its volumes", pv.Name, home.Name, home.Silence)
		case v == nil || v.Record.Backend == "" || lostData(v.Volume):
			return fmt.Errorf("the volume of PV %s is missing or damaged: see `%s`", pv.Name, shell.Berth("doctor"))
		case v.Record.Move.Stage != "":
			return fmt.Errorf("the volume of PV %s is marked by another move: see `%s`", pv.Name, shell.Berth("doctor"))
		}
		g.volumes = append(g.volumes, v)
	}
	return nil
}

func describe(move *journal.Move, place *placement, evicted []*corev1.Pod) string {
	var parts, pods []string
	for i, v := range move.Volumes {
		parts = append(parts, fmt.Sprintf("%s (%s, on %s)", v.Name(), volume.FormatSize(place.volumes[i].Record.Size), v.From))
	}
	text := fmt.Sprintf("Move %s to %s", strings.Join(parts, ", "), move.To)
	for _, pod := range evicted {
		pods = append(pods, pod.Name)
	}
	if len(pods) > 0 {
		text += ", evicting pod " + strings.Join(pods, ", ")
	}
	return text
}

func (p *planner) noteSnapshots(place *placement) {
	for _, v := range place.volumes {
		for _, snapshot := range v.Node.Report.Snapshots {
			if snapshot.Record.Source == v.ID {
				p.noteSnapshot(v.Node, snapshot)
			}
		}
	}
}

func (p *planner) noteSnapshot(node *survey.Node, snapshot report.Snapshot) {
	name := cmp.Or(snapshot.Record.Name, snapshot.ID)
	if claim := snapshot.Record.Claim; claim.Name != "" {
		name = types.NamespacedName(claim).String()
	}
	p.Note("Snapshot %s stays on %s, and can be restored only there.", name, node.Name)
}
