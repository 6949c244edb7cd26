package steer

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/notice"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/volume"
)

// bringPod clears a pending pod's way to the copy's node, or says what blocks it.
func (p *pass) bringPod(ctx context.Context, pod *corev1.Pod, node *corev1.Node) {
	if pod.DeletionTimestamp != nil {
		return
	}
	switch pod.Spec.NodeName {
	case node.Name:
	case "":
		for _, obstacle := range objects.Obstacles(pod, node) {
			p.board.Warn(p.claim, notice.PodCannotFollow, "pod %q must run on %s, where this copy is made, but that node %s: "+
				"change the node or the pod, or move the volume with `kubectl berth move`", pod.Name, node.Name, obstacle)
		}
	default:
		p.board.Warn(p.claim, notice.PodCannotFollow, "pod %q must run on %s, where this copy is made, but its nodeName is %s: "+
			"create it again without one", pod.Name, node.Name, pod.Spec.NodeName)
		return
	}

	for _, name := range objects.ClaimNames(pod) {
		other := p.cluster.Claims.Get(pod.Namespace, name)
		if other == nil || name == p.claim.Name {
			continue
		}
		if p.heldElsewhere(other, node) {
			p.board.Warn(p.claim, notice.VolumesApart, "pod %q cannot start: this copy is made on %s, and its claim %q belongs to another node. "+
				"If that claim is new and empty, the scheduler placed it first: delete it and the pod, and create them again. "+
				"Otherwise use `kubectl berth move`", pod.Name, node.Name, name)
			return
		}
	}
	p.bringClaims(ctx, pod.Name, objects.ClaimNames(pod), node)
}

// bringClaims steers a pod's claims that are no copies. Left to the scheduler, they would be bound
// elsewhere whenever the copy has no node selected.
func (p *pass) bringClaims(ctx context.Context, pod string, claims []string, node *corev1.Node) {
	for _, name := range claims {
		other := p.cluster.Claims.Get(p.claim.Namespace, name)
		if other == nil {
			continue
		}
		if _, isCopy := sourceOf(other); !isCopy {
			p.selectNode(ctx, other, node.Name, fmt.Sprintf("pod %q also uses claim %q, which is a copy made there", pod, p.claim.Name))
		}
	}
}

func (s *steerer) heldElsewhere(claim *corev1.PersistentVolumeClaim, node *corev1.Node) bool {
	if pv := s.cluster.Volumes.Get("", claim.Spec.VolumeName); pv != nil {
		return !objects.Reaches(pv, node)
	}
	home := s.home(claim)
	return home != "" && home != volume.TopologyValue(node.Name)
}
