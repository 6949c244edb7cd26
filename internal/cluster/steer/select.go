package steer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/berth-csi/berth/internal/cluster/notice"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/volume"
)

// selectNode has a waiting claim's volume made on a node. The reason completes "because".
func (p *pass) selectNode(ctx context.Context, claim *corev1.PersistentVolumeClaim, node, reason string) {
	chosen := claim.Annotations[objects.SelectedNode]
	if chosen == node || p.cluster.ClassToProvision(claim) == nil {
		return
	}
	last, steered := p.lastAttempt(claim)
	// Until Kubernetes names the provisioner, no node has begun on the claim and the choice can be
	// overruled. After that, two nodes could both make the volume, and one would leak.
	if chosen != "" && claim.Annotations[storage.AnnStorageProvisioner] != "" {
		if !steered {
			p.board.Warn(claim, notice.SchedulerWonRace, "the scheduler chose %[1]s first, but the volume belongs on %[2]s because %[3]s. "+
				"Berth sends it to %[2]s if %[1]s refuses it", chosen, node, reason)
		}
		return
	}
	if steered && !p.mayRetry(ctx, claim, node, reason, last) {
		return
	}
	err := p.annotate(ctx, claim, node)
	switch {
	case err == nil:
		p.attempts.Set(claim.UID, last.next(claim.ResourceVersion), forgetAfter)
		p.board.Tell(claim, notice.Steered, "the volume goes on %s because %s", node, reason)
	case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
		// After a conflict, the claim's newer version brings another pass.
		p.err = errors.Join(p.err, err)
	}
}

func (s *steerer) lastAttempt(claim *corev1.PersistentVolumeClaim) (attempt, bool) {
	value, _ := s.attempts.Get(claim.UID)
	last, found := value.(attempt)
	return last, found
}

func (p *pass) mayRetry(ctx context.Context, claim *corev1.PersistentVolumeClaim, node, reason string, last attempt) bool {
	if claim.ResourceVersion == last.version {
		// The mirror has yet to see the annotation.
		return false
	}
	if last.refusedAt.IsZero() {
		last.refusedAt = time.Now()
		p.attempts.Set(claim.UID, last, forgetAfter)
		p.explainRefusal(ctx, claim, node, reason)
	}
	remaining := last.remaining(time.Now())
	if remaining > 0 {
		p.again = sooner(p.again, remaining)
	}
	return remaining <= 0
}

func (s *steerer) annotate(ctx context.Context, claim *corev1.PersistentVolumeClaim, node string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: claim.ResourceVersion,
		Annotations:     map[string]string{objects.SelectedNode: node},
	}})
	if err != nil {
		return err
	}
	_, err = s.claims.PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (s *steerer) explainRefusal(ctx context.Context, claim *corev1.PersistentVolumeClaim, node, reason string) {
	why := "it was refused there: the claim's ProvisioningFailed event says why"
	if shortage := s.shortage(ctx, claim, node); shortage != "" {
		why = shortage
	}
	s.board.Warn(claim, notice.NoRoomAtSource, "the volume can only go on %s because %s, and %s. Berth keeps trying", node, reason, why)
}

// shortage returns what the node's pools lack for a claim, or "" if that cannot be told.
func (s *steerer) shortage(ctx context.Context, claim *corev1.PersistentVolumeClaim, node string) string {
	storageClass := s.cluster.ClassToProvision(claim)
	if storageClass == nil {
		return ""
	}
	class, classErr := volume.ParseClass(storageClass.Parameters)
	pools, err := s.drivers.Pools(ctx, node)
	if classErr != nil || err != nil {
		return ""
	}
	largest, refusal := objects.Room(class, pools)
	if size := objects.RequestedSize(claim); refusal == "" && size > largest {
		return fmt.Sprintf("it needs %s where %s is free: free space there, or use a class with another of that node's pools",
			volume.FormatSize(size), volume.FormatSize(largest))
	}
	return refusal
}
