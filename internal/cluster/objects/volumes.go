package objects

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/berth-csi/berth/internal/volume"
)

// SelectedNode is the annotation that decides where a pending claim's volume is made.
const SelectedNode = storage.AnnSelectedNode

// ContentNodeLabel names the node whose csi-snapshotter looks after a VolumeSnapshotContent.
const ContentNodeLabel = "snapshot.storage.kubernetes.io/managed-by"

// ClassName returns the name of a claim's StorageClass, which is empty if it has none.
func ClassName(claim *corev1.PersistentVolumeClaim) string {
	return storage.GetPersistentVolumeClaimClass(claim)
}

// RequestedSize returns the bytes that a claim asks for.
func RequestedSize(claim *corev1.PersistentVolumeClaim) int64 {
	return claim.Spec.Resources.Requests.Storage().Value()
}

// IsBerth reports whether a PV is one of Berth's.
func IsBerth(pv *corev1.PersistentVolume) bool {
	return pv.Spec.CSI != nil && pv.Spec.CSI.Driver == volume.DriverName
}

// PinnedTo returns the volume.TopologyValue of the node that a Berth PV is pinned to, or "".
func PinnedTo(pv *corev1.PersistentVolume) string {
	if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return ""
	}
	for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, rule := range term.MatchExpressions {
			if rule.Key == volume.TopologyKey && rule.Operator == corev1.NodeSelectorOpIn && len(rule.Values) == 1 {
				return rule.Values[0]
			}
		}
	}
	return ""
}

// PinTo returns the node affinity of a Berth PV on the named node.
func PinTo(node string) *corev1.VolumeNodeAffinity {
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{
			Key: volume.TopologyKey, Operator: corev1.NodeSelectorOpIn, Values: []string{volume.TopologyValue(node)},
		}},
	}}}}
}

// Reach returns a test of whether a PV of any driver can be used from a node.
func Reach(pv *corev1.PersistentVolume) func(*corev1.Node) bool {
	if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return func(*corev1.Node) bool { return true }
	}
	selector := nodeaffinity.NewLazyErrorNodeSelector(pv.Spec.NodeAffinity.Required)
	return func(node *corev1.Node) bool {
		// The API server admits no selector that does not parse.
		matches, _ := selector.Match(node)
		return matches
	}
}

// Reaches is Reach for one node.
func Reaches(pv *corev1.PersistentVolume, node *corev1.Node) bool { return Reach(pv)(node) }
