package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// How many nodes' reasons a refusal gives.
const shownReasons = 10

// A placement is a node, with a pool there for each volume that is not on it.
type placement struct {
	node    *survey.Node
	volumes []*survey.Volume
	pools   []report.Pool
	// taken is the space that this plan has given away on each of the node's disks, these volumes' included.
	taken map[string]int64
	// bytes is the size of the volumes, and spare the least that is left in any of their pools.
	bytes, spare int64
}

// choose prefers the node that needs least copied, and then the one with most room to spare.
func (p *planner) choose(ctx context.Context, g *group, leaving *survey.Node) (_ *placement, err error) {
	if p.forecast == nil {
		if p.forecast, err = newForecast(ctx, p.cluster, p.Survey); err != nil {
			return nil, err
		}
	}
	if p.options.To != "" {
		return p.place(g, p.Node(p.options.To))
	}
	var places []*placement
	var reasons []string
	for _, node := range p.Nodes {
		if node == leaving {
			continue
		}
		if place, err := p.place(g, node); err == nil {
			places = append(places, place)
		} else if len(reasons) < shownReasons {
			reasons = append(reasons, err.Error())
		}
	}
	if len(places) == 0 {
		return nil, fmt.Errorf("no other node can take it: add one, or make way on one of these: %s", cmp.Or(strings.Join(reasons, "; "), "there is none"))
	}
	// Whole gibibytes keep the choice from changing between the plan and the answer to it.
	return slices.MinFunc(places, func(a, b *placement) int {
		return cmp.Or(cmp.Compare(a.bytes, b.bytes), cmp.Compare(b.spare/volume.GiB, a.spare/volume.GiB))
	}), nil
}

func (p *planner) place(g *group, node *survey.Node) (*placement, error) {
	if err := p.checkNode(g, node); err != nil {
		return nil, fmt.Errorf("%s %w", node.Name, err)
	}
	place := &placement{node: node, volumes: g.awayFrom(node), taken: map[string]int64{}}
	maps.Copy(place.taken, p.forecast.taken[node])
	for _, v := range place.volumes {
		if err := place.add(v, p.poolsFor(v)); err != nil {
			return nil, fmt.Errorf("%s cannot take PV %s: %w", node.Name, v.PV.Name, err)
		}
	}
	return place, nil
}

func (p *planner) checkNode(g *group, node *survey.Node) error {
	switch {
	case !node.Ready():
		return errors.New("is not Ready")
	case node.Report == nil:
		return fmt.Errorf("does not answer (%w)", node.Silence)
	}
	for _, pv := range g.foreign {
		if !objects.Reaches(pv, node.Node) {
			return fmt.Errorf("cannot reach the pod's PV %s, which is not Berth's", pv.Name)
		}
	}
	pods := g.returning()
	// Nobody knows what will use the volumes, so unless the user has said where, any pod should be able to follow.
	if len(pods) == 0 && p.options.To == "" {
		pods = []*corev1.Pod{{}}
	}
	return p.forecast.admits(pods, g.pods, node)
}

// poolsFor goes by the volume's class, and by the name of its pool if the class is gone.
func (p *planner) poolsFor(v *survey.Volume) []string {
	if object := p.Class(v.PV.Spec.StorageClassName); object != nil && object.Provisioner == volume.DriverName {
		if class, err := volume.ParseClass(object.Parameters); err == nil {
			return class.Pools
		}
	}
	return []string{v.Pool}
}

func (place *placement) add(v *survey.Volume, names []string) error {
	for _, other := range place.node.Report.Volumes {
		if other.Record.Name == v.Record.Name {
			return fmt.Errorf("it has an earlier copy, %s: delete that with `kubectl berth prune`", other.ID)
		}
	}
	var best report.Pool
	var refusal string
	for _, name := range names {
		pool, _ := place.node.Pool(name)
		room, why := objects.Room(v.Record.Class(name), place.node.Pools())
		if pool.Available = max(0, room-place.taken[pool.Disk]); why == "" && (best.Name == "" || pool.Available > best.Available) {
			best = pool
		}
		refusal = cmp.Or(refusal, why)
	}
	needed := max(v.Record.Size, holds(v))
	switch {
	case best.Name == "":
		return errors.New(refusal)
	case best.Available < needed:
		return fmt.Errorf("pool %q has %s free and the volume needs %s", best.Name, volume.FormatSize(best.Available), volume.FormatSize(needed))
	case len(place.pools) == 0 || best.Available-needed < place.spare:
		place.spare = best.Available - needed
	}
	if place.pools, place.bytes = append(place.pools, best), place.bytes+needed; !v.Record.EnforceSize {
		needed = holds(v)
	}
	place.taken[best.Disk] += needed
	return nil
}

func holds(v *survey.Volume) int64 {
	if v.Record.EnforceSize || v.Usage == nil {
		return 0
	}
	return v.Usage.Bytes.Used
}

func (place *placement) pvs() []*corev1.PersistentVolume {
	pvs := make([]*corev1.PersistentVolume, len(place.volumes))
	for i, v := range place.volumes {
		pvs[i] = v.PV
	}
	return pvs
}

// move names the journal after the first volume, so that two runs which plan the same move collide.
func (place *placement) move(picture *survey.Survey) journal.Move {
	move := journal.Move{To: place.node.Name}
	for i, v := range place.volumes {
		key := volume.KeyOf(v.Record.Name)
		moved := journal.Volume{
			PV: v.PV.Name, From: v.Node.Name, Source: v.ID, Holds: holds(v),
			Target: volume.ID{Pool: place.pools[i].ID, Key: key}.String(), Pool: place.pools[i].Name,
		}
		if claim := picture.BoundClaim(v.PV); claim != nil {
			moved.Claim = survey.NameOf(claim)
		}
		if move.Volumes = append(move.Volumes, moved); i == 0 {
			move.Where = types.NamespacedName{Namespace: v.Node.Driver.Namespace, Name: "move-" + string(key)}
		}
	}
	return move
}
