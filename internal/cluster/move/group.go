package move

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

// A group is volumes that must be on one node, because pods use them together.
type group struct {
	// pvs are in the order of their names, and volumes, once they are checked, are theirs.
	pvs     []*corev1.PersistentVolume
	volumes []*survey.Volume
	pods    []*corev1.Pod
	// foreign are the pods' PVs of other drivers, which the destination must reach.
	foreign []*corev1.PersistentVolume
}

func (p *planner) groupOf(first *corev1.PersistentVolume) *group {
	g := &group{pvs: []*corev1.PersistentVolume{first}}
	for i := 0; i < len(g.pvs); i++ { //nolint:intrange // The loop adds to them.
		claim := p.BoundClaim(g.pvs[i])
		if claim == nil {
			continue
		}
		for _, pod := range p.Users(claim) {
			if !objects.PodFinished(pod) && !slices.Contains(g.pods, pod) {
				p.addPod(g, pod)
			}
		}
	}
	slices.SortFunc(g.pvs, func(a, b *corev1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
	return g
}

func (p *planner) addPod(g *group, pod *corev1.Pod) {
	g.pods = append(g.pods, pod)
	for _, claim := range p.ClaimsOf(pod) {
		switch pv := p.PV(claim.Spec.VolumeName); {
		case pv == nil || slices.Contains(g.pvs, pv):
		case p.fleeting(pv):
			p.Note("Claim %s is not moved: it ends with pod %s, as after any eviction.", survey.NameOf(claim), pod.Name)
		case objects.IsBerth(pv):
			g.pvs = append(g.pvs, pv)
		default:
			g.foreign = append(g.foreign, pv)
		}
	}
}

// fleeting reports whether a PV is on its way out, or would be once its pod was evicted.
func (p *planner) fleeting(pv *corev1.PersistentVolume) bool {
	claim := p.BoundClaim(pv)
	if claim == nil {
		return pv.DeletionTimestamp != nil || pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.UID != ""
	}
	ownedByPod := slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Pod" })
	return pv.DeletionTimestamp != nil || claim.DeletionTimestamp != nil || ownedByPod
}

func (g *group) awayFrom(node *survey.Node) []*survey.Volume {
	return slices.DeleteFunc(slices.Clone(g.volumes), func(v *survey.Volume) bool { return v.Node == node })
}

// returning are the pods that will need a place at the destination: those that are not simply evicted for good.
func (g *group) returning() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(g.pods), func(pod *corev1.Pod) bool { return bare(pod) && pod.Spec.NodeName != "" })
}

func bare(pod *corev1.Pod) bool { return metav1.GetControllerOf(pod) == nil }
