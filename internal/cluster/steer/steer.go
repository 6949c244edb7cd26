// Package steer sends restores and clones to the node that has their source, which the scheduler
// does not know. It selects the node on the claim, as the scheduler would, and the pod follows.
package steer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-csi/berth/internal/cluster/drivers"
	"github.com/berth-csi/berth/internal/cluster/mirror"
	"github.com/berth-csi/berth/internal/cluster/notice"
	"github.com/berth-csi/berth/internal/cluster/reconcile"
)

// Nodes and classes belong to no namespace, so a waiting copy looks for their changes this often.
const recheck = 5 * time.Second

type steerer struct {
	cluster *mirror.Cluster
	claims  coreclient.PersistentVolumeClaimsGetter
	drivers *drivers.Client
	board   *notice.Board
	// attempts maps a claim's UID to an attempt.
	attempts *cache.Expiring
}

// NewLoop returns the loop that steers. It goes by namespace, where a copy, its source and its pods meet.
func NewLoop(cluster *mirror.Cluster, claims coreclient.PersistentVolumeClaimsGetter, drivers *drivers.Client, board *notice.Board) *reconcile.Loop {
	s := &steerer{cluster: cluster, claims: claims, drivers: drivers, board: board, attempts: cache.NewExpiring()}
	loop := reconcile.New("steer a namespace's restores and clones", s.steerNamespace)
	cluster.Claims.OnChange(func(claim *corev1.PersistentVolumeClaim) { loop.Add(claim.Namespace) })
	cluster.Volumes.OnChange(func(pv *corev1.PersistentVolume) {
		if pv.Spec.ClaimRef != nil {
			loop.Add(pv.Spec.ClaimRef.Namespace)
		}
	})
	cluster.PendingPods.OnChange(func(pod *corev1.Pod) { loop.Add(pod.Namespace) })
	cluster.Snapshots.OnChange(func(snapshot *snapshotv1.VolumeSnapshot) { loop.Add(snapshot.Namespace) })
	cluster.Contents.OnChange(func(content *snapshotv1.VolumeSnapshotContent) { loop.Add(content.Spec.VolumeSnapshotRef.Namespace) })
	return loop
}

// pass is one look at one copy, and what came of it.
type pass struct {
	*steerer
	claim *corev1.PersistentVolumeClaim
	// family has no node if the copy has none yet, or is not Berth's.
	family family
	again  time.Duration
	err    error
}

// family is the copies of one source on one node.
type family struct {
	source source
	node   string
}

func (s *steerer) steerNamespace(ctx context.Context, namespace string) (again time.Duration, err error) {
	// Side by side, as the scheduler that they race binds claims.
	var passes []*pass
	var group sync.WaitGroup
	for _, claim := range s.cluster.Copies(namespace) {
		if from, isCopy := sourceOf(claim); isCopy && claim.DeletionTimestamp == nil {
			p := &pass{steerer: s, claim: claim, family: family{source: from}}
			passes = append(passes, p)
			group.Go(func() { p.steerCopy(ctx) })
		}
	}
	group.Wait()

	families := map[family][]*corev1.PersistentVolumeClaim{}
	for _, p := range passes {
		again, err = sooner(again, p.again), errors.Join(err, p.err)
		if p.family.node != "" {
			families[p.family] = append(families[p.family], p.claim)
		}
	}
	for family, claims := range families {
		s.warnOfSharedNode(family, claims)
	}
	return again, err
}

// sooner takes zero for never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (p *pass) steerCopy(ctx context.Context) {
	waiting := p.claim.Status.Phase == corev1.ClaimPending
	if waiting {
		p.again = recheck
	}
	home := p.home(p.claim)
	node := p.cluster.NodeAt(home)
	if node == nil {
		if waiting && home != "" {
			p.board.Warn(p.claim, notice.SourceNodeGone, "%s is on %s, which is not in the cluster: bring that node back, or restore from a backup", p.family.source, home)
		}
		return
	}
	p.family.node = node.Name
	// The other claims go first: a wrong node refuses the copy, but would keep them.
	pods := p.cluster.PodsWaitingFor(p.claim)
	for _, pod := range pods {
		p.bringPod(ctx, pod, node)
	}
	if len(pods) == 0 {
		// A StatefulSet makes a replica's claims before its pod, which gives a start on the scheduler.
		replica, claims := p.cluster.ReplicaOf(p.claim)
		p.bringClaims(ctx, replica, claims, node)
	}
	p.selectNode(ctx, p.claim, node.Name, p.family.source.String()+" is there")
}

// warnOfSharedNode speaks only while a family is growing, so that a settled one is left in peace.
func (s *steerer) warnOfSharedNode(family family, claims []*corev1.PersistentVolumeClaim) {
	growing := slices.ContainsFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Status.Phase == corev1.ClaimPending })
	if len(claims) < 2 || !growing {
		return
	}
	for _, claim := range claims {
		s.board.Warn(claim, notice.CopiesShareNode, "this and other copies of %s are all on %s. "+
			"If they are replicas, losing that node loses them all: spread them with `kubectl berth move`", family.source, family.node)
	}
}
