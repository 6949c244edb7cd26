package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// Volume is a volume on a node's disk.
type Volume struct {
	report.Volume
	Node *Node
	// PV has the volume's ID as its handle. It is pinned to another node if the disk has moved.
	PV *corev1.PersistentVolume
	// Lost is the claim that was bound to the volume until its PV was deleted.
	Lost *corev1.PersistentVolumeClaim
	// Transit, if set, completes the sentence "The volume ...". It says what is under way that
	// explains a missing PV, and no repair touches such a volume.
	Transit string
}

// Orphan reports whether the volume has no PV and is not about to get one.
func (v *Volume) Orphan() bool { return v.PV == nil && v.Transit == "" }

// Describe names the volume, its place and its former claim, for messages.
func (v *Volume) Describe() string {
	text := fmt.Sprintf("%s in pool %s on %s", v.ID, v.Pool, v.Node.Name)
	if claim := v.Record.Claim; claim.Name != "" {
		text += fmt.Sprintf(" (claim %s/%s)", claim.Namespace, claim.Name)
	}
	return text
}

func (s *Survey) joinVolumes() {
	s.Volumes, s.copies = nil, map[string][]*Volume{}
	for _, node := range s.Nodes {
		if node.Report == nil {
			continue
		}
		for _, reported := range node.Report.Volumes {
			v := &Volume{Volume: reported, Node: node, PV: s.pvsByID[reported.ID]}
			if v.Transit = s.transitOf(v); v.PV == nil && v.Transit == "" {
				s.explainMissingPV(v)
			}
			s.Volumes = append(s.Volumes, v)
			s.copies[v.ID] = append(s.copies[v.ID], v)
		}
	}
}

func (s *Survey) explainMissingPV(v *Volume) {
	switch claim := s.unborn[v.Record.Name]; {
	case claim != nil:
		v.Transit = "is being created for claim " + NameOf(claim).String()
	case v.Busy:
		v.Transit = "is being changed by its driver"
	case s.seenBefore != nil && !s.seenBefore[v.ID]:
		v.Transit = "has only just been created"
	default:
		// Anyone can write a claim that names a PV, so only the volume's own namespace is believed.
		named := func(pv string) *corev1.PersistentVolumeClaim {
			return s.lost[types.NamespacedName{Namespace: v.Record.Claim.Namespace, Name: pv}]
		}
		v.Lost = cmp.Or(named(v.Record.Name), named(v.ID))
	}
}

func (s *Survey) mismatchedNodes() []*Node {
	nodes := map[*Node]bool{}
	for _, v := range s.Volumes {
		if v.Orphan() {
			nodes[v.Node] = true
		}
	}
	for _, pv := range s.pvsByID {
		if node := s.Home(pv); node != nil && node.Report != nil && s.VolumeOf(pv) == nil {
			nodes[node] = true
		}
	}
	return slices.Collect(maps.Keys(nodes))
}

// Home returns the node that a Berth PV is pinned to, or nil if there is no such node.
func (s *Survey) Home(pv *corev1.PersistentVolume) *Node { return s.nodes[objects.PinnedTo(pv)] }

// VolumeOf returns a PV's volume, if it is Berth's and its own node reports it.
func (s *Survey) VolumeOf(pv *corev1.PersistentVolume) *Volume {
	for _, v := range s.Copies(pv) {
		if v.Node == s.Home(pv) {
			return v
		}
	}
	return nil
}

// Copies returns a PV's volume on whichever nodes report it. Only a cloned disk gives more than one.
func (s *Survey) Copies(pv *corev1.PersistentVolume) []*Volume {
	if pv == nil || !objects.IsBerth(pv) {
		return nil
	}
	return s.copies[pv.Spec.CSI.VolumeHandle]
}

// Vanished reports whether a Berth PV's node answered without its volume, and not because the
// volume is being deleted.
func (s *Survey) Vanished(pv *corev1.PersistentVolume) bool { return s.vanished[pv.UID] }

// findVanished believes it only of a PV that needed its volume both before and after its node was asked.
func (s *Survey) findVanished(ctx context.Context, cluster *remote.Cluster) error {
	lacksVolume := func(pv *corev1.PersistentVolume) bool {
		deleting := pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
		node := s.Home(pv)
		return objects.IsBerth(pv) && node != nil && node.Report != nil && len(s.Copies(pv)) == 0 && !deleting
	}
	if !slices.ContainsFunc(s.PVs, lacksVolume) {
		return nil
	}
	still, err := List(ctx, cluster.CoreV1().PersistentVolumes().List, metav1.ListOptions{}, lacksVolume)
	s.vanished = map[types.UID]bool{}
	for _, pv := range still {
		s.vanished[pv.UID] = true
	}
	return err
}

// Find returns the one volume that has the given ID, or name, or PV. It returns nil if none has.
// If node is not empty, only that node is searched.
func (s *Survey) Find(text, node string) (*Volume, error) {
	var matches []*Volume
	var places []string
	for _, v := range s.Volumes {
		named := text == v.ID || text != "" && text == v.Record.Name || v.PV != nil && text == v.PV.Name
		if named && (node == "" || v.Node == s.Node(node)) {
			matches, places = append(matches, v), append(places, v.ID+" on "+v.Node.Name)
		}
	}
	switch len(matches) {
	case 0:
		return nil, nil
	case 1:
		return matches[0], nil
	}
	return nil, fmt.Errorf("%q could be %s: give the ID, and --node if the IDs are the same", text, strings.Join(places, " or "))
}

// PercentUsed counts as df does, leaving out what the filesystem keeps for itself.
func PercentUsed(amount volume.Amount) int {
	if amount.Used <= 0 {
		return 0
	}
	return int(100 * float64(amount.Used) / float64(amount.Used+amount.Available))
}
