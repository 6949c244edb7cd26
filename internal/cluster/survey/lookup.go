package survey

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/volume"
)

// NameOf returns an object's namespace and name.
func NameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Node returns the node with that name or topology value, or nil.
func (s *Survey) Node(name string) *Node { return s.nodes[volume.TopologyValue(name)] }

// Claim returns the named claim, or nil.
func (s *Survey) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return s.claims[types.NamespacedName{Namespace: namespace, Name: name}]
}

// PV returns the named PV, or nil.
func (s *Survey) PV(name string) *corev1.PersistentVolume { return s.pvs[name] }

// Class returns the named StorageClass, or nil.
func (s *Survey) Class(name string) *storagev1.StorageClass { return s.classes[name] }

// BerthPVs returns the PVs that are Berth's.
func (s *Survey) BerthPVs() []*corev1.PersistentVolume {
	return slices.DeleteFunc(slices.Clone(s.PVs), func(pv *corev1.PersistentVolume) bool { return !objects.IsBerth(pv) })
}

// Users returns the pods that name a claim, finished ones included.
func (s *Survey) Users(claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	return s.users[NameOf(claim)]
}

// ClaimsOf returns those of a pod's claims that exist.
func (s *Survey) ClaimsOf(pod *corev1.Pod) []*corev1.PersistentVolumeClaim {
	var claims []*corev1.PersistentVolumeClaim
	for _, name := range objects.ClaimNames(pod) {
		if claim := s.Claim(pod.Namespace, name); claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

// BoundClaim returns the claim that is bound to a PV, or nil. A later claim of the same name is not it.
func (s *Survey) BoundClaim(pv *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	ref := pv.Spec.ClaimRef
	if ref == nil {
		return nil
	}
	claim := s.Claim(ref.Namespace, ref.Name)
	if claim == nil || claim.Spec.VolumeName != pv.Name || claim.UID != ref.UID {
		return nil
	}
	return claim
}
