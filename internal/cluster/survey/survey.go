// Package survey gives the kubectl plugin one picture of a cluster's storage: the API's objects,
// joined with what each node's driver has on disk. It changes nothing.
package survey

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/volume"
)

// Options bound a survey.
type Options struct {
	// Namespace, if set, is the only one whose pods and claims are read. A repair needs them all.
	Namespace string
	// NodeTimeout is how long each driver has to answer.
	NodeTimeout time.Duration
}

// Survey is a picture of a cluster. PVs, claims and classes are those of every driver.
type Survey struct {
	Nodes []*Node
	// Pods are those that use a claim.
	Pods    []*corev1.Pod
	Claims  []*corev1.PersistentVolumeClaim
	PVs     []*corev1.PersistentVolume
	Classes []*storagev1.StorageClass
	// Volumes are those on the disks of the nodes that answered.
	Volumes []*Volume
	// Moves are the unfinished ones. MovesHidden says why the user may not read them, if that is so.
	Moves       []*journal.Move
	MovesHidden error

	nodes      map[string]*Node
	claims     map[types.NamespacedName]*corev1.PersistentVolumeClaim
	users      map[types.NamespacedName][]*corev1.Pod
	pvs        map[string]*corev1.PersistentVolume
	pvsByID    map[string]*corev1.PersistentVolume
	classes    map[string]*storagev1.StorageClass
	unborn     map[string]*corev1.PersistentVolumeClaim
	lost       map[types.NamespacedName]*corev1.PersistentVolumeClaim
	copies     map[string][]*Volume
	vanished   map[types.UID]bool
	seenBefore map[string]bool
}

// Take surveys a cluster. A node that does not answer is no error: see Node.Silence.
func Take(ctx context.Context, cluster *remote.Cluster, options Options) (*Survey, error) {
	nodes, err := Nodes(ctx, cluster, options.NodeTimeout)
	if err != nil {
		return nil, err
	}
	s := &Survey{Nodes: nodes}
	if err := s.list(ctx, cluster, options.Namespace); err != nil {
		return nil, err
	}
	if err := s.listMoves(ctx, cluster); err != nil {
		return nil, err
	}
	s.index()
	s.joinVolumes()

	// A volume that was created or deleted since the nodes were asked looks like a mismatch.
	// One that is there both before and after the listing really has no PV.
	s.seenBefore = map[string]bool{}
	for id := range s.copies {
		s.seenBefore[id] = true
	}
	askAll(ctx, cluster, s.mismatchedNodes(), options.NodeTimeout)
	s.joinVolumes()
	return s, s.findVanished(ctx, cluster)
}

// list reads each kind before the kind that it refers to, so that what a new object names is seen too.
func (s *Survey) list(ctx context.Context, cluster *remote.Cluster, namespace string) (err error) {
	core, all := cluster.CoreV1(), metav1.ListOptions{}
	usesClaim := func(pod *corev1.Pod) bool { return len(objects.ClaimNames(pod)) > 0 }
	if s.Pods, err = List(ctx, core.Pods(namespace).List, all, usesClaim); err != nil {
		return err
	}
	if s.Claims, err = List[*corev1.PersistentVolumeClaim](ctx, core.PersistentVolumeClaims(namespace).List, all); err != nil {
		return err
	}
	if s.PVs, err = List[*corev1.PersistentVolume](ctx, core.PersistentVolumes().List, all); err != nil {
		return err
	}
	s.Classes, err = List[*storagev1.StorageClass](ctx, cluster.StorageV1().StorageClasses().List, all)
	return err
}

func (s *Survey) index() {
	s.nodes = indexBy(s.Nodes, func(node *Node) string { return volume.TopologyValue(node.Name) })
	s.claims = indexBy(s.Claims, func(claim *corev1.PersistentVolumeClaim) types.NamespacedName { return NameOf(claim) })
	s.pvs = indexBy(s.PVs, (*corev1.PersistentVolume).GetName)
	s.pvsByID = indexBy(s.BerthPVs(), func(pv *corev1.PersistentVolume) string { return pv.Spec.CSI.VolumeHandle })
	s.classes = indexBy(s.Classes, (*storagev1.StorageClass).GetName)
	s.users = map[types.NamespacedName][]*corev1.Pod{}
	for _, pod := range s.Pods {
		for _, name := range objects.ClaimNames(pod) {
			key := types.NamespacedName{Namespace: pod.Namespace, Name: name}
			s.users[key] = append(s.users[key], pod)
		}
	}
	s.unborn, s.lost = map[string]*corev1.PersistentVolumeClaim{}, map[types.NamespacedName]*corev1.PersistentVolumeClaim{}
	for _, claim := range s.Claims {
		switch {
		case claim.Spec.VolumeName == "":
			s.unborn["pvc-"+string(claim.UID)] = claim
		case s.pvs[claim.Spec.VolumeName] == nil:
			s.lost[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Spec.VolumeName}] = claim
		}
	}
}

func indexBy[Key comparable, Item any](items []Item, keyOf func(Item) Key) map[Key]Item {
	index := make(map[Key]Item, len(items))
	for _, item := range items {
		index[keyOf(item)] = item
	}
	return index
}
