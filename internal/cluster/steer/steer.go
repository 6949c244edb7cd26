// Package steer sends restores and clones to the node that has their source, which the scheduler
// does not know. It selects the node on the claim, as the scheduler would, and the pod follows.
package steer

import (
	"context"
	"errors"
	"slices"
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

// pass is one look at a namespace.
type pass struct {
	*steerer
	again  time.Duration
	errors []error
}

func (p *pass) againWithin(delay time.Duration) {
	if p.again == 0 || delay < p.again {
		p.again = delay
	}
}

// family is the copies of one source on one node.
type family struct {
	source source
	node   string
}

func (s *steerer) steerNamespace(ctx context.Context, namespace string) (time.Duration, error) {
	p := &pass{steerer: s}
	families := map[family][]*corev1.PersistentVolumeClaim{}
	for _, claim := range s.cluster.Copies(namespace) {
		from, isCopy := sourceOf(claim)
		if !isCopy || claim.DeletionTimestamp != nil {
			continue
		}
		if node := p.steerCopy(ctx, claim, from); node != nil {
			families[family{from, node.Name}] = append(families[family{from, node.Name}], claim)
		}
	}
	for family, claims := range families {
		s.warnOfSharedNode(family, claims)
	}
	return p.again, errors.Join(p.errors...)
}

// steerCopy returns the copy's node, or nil if it has none yet or is not Berth's.
func (p *pass) steerCopy(ctx context.Context, claim *corev1.PersistentVolumeClaim, from source) *corev1.Node {
	waiting := claim.Status.Phase == corev1.ClaimPending
	if waiting {
		p.againWithin(recheck)
	}
	home := p.home(claim)
	node := p.cluster.NodeAt(home)
	if node == nil {
		if waiting && home != "" {
			p.board.Warn(claim, notice.SourceNodeGone, "%s is on %s, which is not in the cluster: bring that node back, or restore from a backup", from, home)
		}
		return nil
	}
	p.selectNode(ctx, claim, node.Name, from.String()+" is there")
	for _, pod := range p.cluster.PodsWaitingFor(claim) {
		p.bringPod(ctx, pod, claim, node)
	}
	return node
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
