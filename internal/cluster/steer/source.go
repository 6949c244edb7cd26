package steer

import (
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/volume"
)

// source is the snapshot or the claim that a claim is a copy of.
type source struct {
	snapshot bool
	name     string
}

func (s source) String() string {
	if s.snapshot {
		return fmt.Sprintf("snapshot %q", s.name)
	}
	return fmt.Sprintf("claim %q", s.name)
}

// sourceOf gives false for a claim that is no copy, or that a volume populator fills.
func sourceOf(claim *corev1.PersistentVolumeClaim) (source, bool) {
	ref := claim.Spec.DataSource
	if ref == nil {
		return source{}, false
	}
	group := ptr.Deref(ref.APIGroup, "")
	snapshot := group == snapshotv1.GroupName && ref.Kind == "VolumeSnapshot"
	return source{snapshot, ref.Name}, snapshot || group == "" && ref.Kind == "PersistentVolumeClaim"
}

// home returns the volume.TopologyValue of the only node where a claim's volume is or can be, or "".
func (s *steerer) home(claim *corev1.PersistentVolumeClaim) string {
	from, isCopy := sourceOf(claim)
	switch {
	case !isCopy || s.cluster.ClassToProvision(claim) == nil:
		return s.volumeHome(claim.Namespace, claim.Name)
	case from.snapshot:
		return s.snapshotHome(claim.Namespace, from.name)
	}
	return s.volumeHome(claim.Namespace, from.name)
}

func (s *steerer) volumeHome(namespace, claimName string) string {
	claim := s.cluster.Claims.Get(namespace, claimName)
	if claim == nil {
		return ""
	}
	pv := s.cluster.Volumes.Get("", claim.Spec.VolumeName)
	if pv == nil || !objects.IsBerth(pv) {
		return ""
	}
	return objects.PinnedTo(pv)
}

func (s *steerer) snapshotHome(namespace, name string) string {
	snapshot := s.cluster.Snapshots.Get(namespace, name)
	if snapshot == nil {
		return ""
	}
	contentName := snapshot.Spec.Source.VolumeSnapshotContentName
	if contentName == nil && snapshot.Status != nil {
		contentName = snapshot.Status.BoundVolumeSnapshotContentName
	}
	if contentName == nil {
		// Not taken yet. It will be on its source's node, and the scheduler will not wait to see.
		return s.volumeHome(namespace, ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, ""))
	}
	content := s.cluster.Contents.Get("", *contentName)
	if content == nil || content.Spec.Driver != volume.DriverName || content.Spec.VolumeSnapshotRef.Namespace != namespace {
		return ""
	}
	// The label, unlike the handle, can follow a disk into another node.
	return content.Labels[objects.ContentNodeLabel]
}
