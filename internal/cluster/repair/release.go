package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

// Release plans to give up the volumes of a node that is gone for good, or of one of its pools.
// It deletes no data. The PVs go last, because they are what a second run finds the rest by.
func Release(cluster *remote.Cluster, picture *survey.Survey, node, pool string) (*Plan, error) {
	r := &release{Plan: &Plan{}, cluster: cluster, picture: picture, name: node, node: picture.Node(node), pool: pool}
	r.findLostPVs()
	if err := errors.Join(r.checkLoss(), checkNoMove(picture, node)); err != nil {
		return nil, err
	}
	for _, pv := range r.pvs {
		if pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			r.Add(func(ctx context.Context) error { return Retain(ctx, cluster, pv) }, "Set PV %s to Retain", pv.Name)
		}
	}
	r.deleteClaims()
	r.deleteScheduledPods()
	r.restartReplicas()
	r.unpinPendingClaims()
	for _, pv := range r.pvs {
		r.Add(func(ctx context.Context) error { return r.dropPV(ctx, pv) }, "Delete PV %s", pv.Name)
		r.Note("No data is deleted. If the disk comes back, `%s` brings its volumes back.", shell.Berth("adopt"))
	}
	r.forgetPool()
	if r.node == nil && len(r.Steps) == 0 && len(r.Refusals) == 0 {
		r.Note("No node is called %q, and nothing of Berth's is left on one.", node)
	}
	return r.Plan, nil
}

// copyFinalizers hold a claim until a snapshot or a clone of it is made, which now never happens.
var copyFinalizers = []string{"snapshot.storage.kubernetes.io/pvc-as-source-protection", "provisioner.storage.kubernetes.io/cloning-protection"}

type release struct {
	*Plan
	cluster    *remote.Cluster
	picture    *survey.Survey
	name, pool string
	// node is nil if its object has been deleted.
	node   *survey.Node
	pvs    []*corev1.PersistentVolume
	claims []*corev1.PersistentVolumeClaim
	// lostNames are those of the claims, and of the ones that an interrupted run has deleted.
	lostNames map[types.NamespacedName]bool
}

func (r *release) nodeAlive() bool { return r.node != nil && (r.node.Ready() || r.node.Report != nil) }

func (r *release) findLostPVs() {
	r.lostNames = map[types.NamespacedName]bool{}
	for _, pv := range r.picture.BerthPVs() {
		if objects.PinnedTo(pv) != volume.TopologyValue(r.name) || !r.inLostPool(pv) {
			continue
		}
		if copies := r.picture.Copies(pv); len(copies) > 0 {
			r.Refuse("the volume of PV %s is not lost, but on %s: run `%s`", pv.Name, copies[0].Node.Name, shell.Berth("adopt", copies[0].ID))
			continue
		}
		r.pvs = append(r.pvs, pv)
		if claim := r.picture.BoundClaim(pv); claim != nil {
			r.claims = append(r.claims, claim)
			r.lostNames[survey.NameOf(claim)] = true
		} else if ref := pv.Spec.ClaimRef; ref != nil && r.picture.Claim(ref.Namespace, ref.Name) == nil {
			r.lostNames[types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}] = true
		}
	}
}

func (r *release) inLostPool(pv *corev1.PersistentVolume) bool {
	if r.node != nil {
		if pool, known := r.node.PoolOf(pv); known {
			return pool.Name == r.pool && survey.Missing(pool)
		}
	}
	// A node that was reinstalled has never heard of the pool, even if it has another of that name.
	return r.pool == "" || r.pool == survey.PoolName(pv)
}

func (r *release) checkLoss() error {
	switch {
	case !r.nodeAlive():
		return nil
	case r.pool == "":
		state := "is Ready"
		if !r.node.Ready() {
			state = "still answers"
		}
		return fmt.Errorf("node %s %s, so its volumes are not lost: if one of its disks is, name that pool with --pool", r.name, state)
	case r.node.Report == nil:
		return fmt.Errorf("node %s is Ready, and cannot confirm that pool %q is missing: %w", r.name, r.pool, r.node.Silence)
	case len(r.pvs) > 0 || len(r.Refusals) > 0:
		return nil
	}
	switch pool, known := r.node.Pool(r.pool); {
	case !known:
		var names []string
		for _, pool := range r.node.Pools() {
			names = append(names, pool.Name)
		}
		return fmt.Errorf("node %s has no pool %q, and no PV is left in one: its pools are %s", r.name, r.pool, strings.Join(names, ", "))
	case !survey.Missing(pool) && pool.ID != "":
		return fmt.Errorf("pool %q on %s is not missing, so its volumes are not lost: see `%s`", r.pool, r.name, shell.Berth("doctor"))
	}
	return nil
}

// deleteClaims comes before the pods, so that no new pod can be scheduled with an old claim.
func (r *release) deleteClaims() {
	for _, claim := range r.claims {
		r.Add(func(ctx context.Context) error {
			if err := r.checkStillLost(ctx); err != nil {
				return err
			}
			claims := r.cluster.CoreV1().PersistentVolumeClaims(claim.Namespace)
			if err := remove(ctx, claims, claim, nil); err != nil {
				return err
			}
			return change(ctx, claims, claim, func(claim *corev1.PersistentVolumeClaim) error {
				claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(f string) bool { return slices.Contains(copyFinalizers, f) })
				return nil
			})
		}, "Delete claim %s", survey.NameOf(claim))
		r.Note("A StatefulSet or an ephemeral volume gets a new, empty claim. Any other claim is yours to apply again.")
	}
}

// checkStillLost stops a release whose node has come back in the middle of it.
func (r *release) checkStillLost(ctx context.Context) error {
	if r.nodeAlive() {
		return nil
	}
	returned, err := survey.List(ctx, r.cluster.CoreV1().Nodes().List, metav1.ListOptions{FieldSelector: "metadata.name=" + r.name}, objects.NodeReady)
	if err == nil && len(returned) > 0 {
		return fmt.Errorf("node %s has become Ready, so the release has stopped", r.name)
	}
	return err
}

func (r *release) deleteScheduledPods() {
	for _, pod := range r.picture.Pods {
		if pod.Spec.NodeName == "" || !r.stuck(pod) {
			continue
		}
		pods := r.cluster.CoreV1().Pods(pod.Namespace)
		if r.nodeAlive() {
			r.Add(func(ctx context.Context) error { return remove(ctx, pods, pod, nil) }, "Delete pod %s", survey.NameOf(pod))
		} else {
			r.Add(func(ctx context.Context) error {
				if err := r.checkStillLost(ctx); err != nil {
					return err
				}
				return remove(ctx, pods, pod, new(int64))
			}, "Delete pod %s without waiting for its node", survey.NameOf(pod))
			r.Note("Make sure that %s is off. If it is only cut off from the cluster, its pods run on beside their replacements.", r.name)
		}
		if metav1.GetControllerOf(pod) == nil {
			r.Note("Pod %s has no controller, so nothing will start it again.", survey.NameOf(pod))
		}
	}
}

// stuck includes the pods that a dead node still holds after their volumes were adopted elsewhere.
func (r *release) stuck(pod *corev1.Pod) bool {
	onDeadNode := pod.Spec.NodeName == r.name && !r.nodeAlive() && r.pool == ""
	lost := func(claim string) bool {
		return r.lostNames[types.NamespacedName{Namespace: pod.Namespace, Name: claim}]
	}
	berths := func(claim *corev1.PersistentVolumeClaim) bool {
		pv := r.picture.PV(claim.Spec.VolumeName)
		return pv != nil && objects.IsBerth(pv)
	}
	return slices.ContainsFunc(objects.ClaimNames(pod), lost) || onDeadNode && slices.ContainsFunc(r.picture.ClaimsOf(pod), berths)
}

// restartReplicas replaces a StatefulSet's waiting pod, because making the pod is what makes its claim.
func (r *release) restartReplicas() {
	for _, pod := range r.picture.Pods {
		if owner := metav1.GetControllerOf(pod); pod.Spec.NodeName != "" || owner == nil || owner.Kind != "StatefulSet" || !r.stuck(pod) {
			continue
		}
		r.Add(func(ctx context.Context) error {
			for _, claim := range r.picture.ClaimsOf(pod) {
				if err := r.awaitReleased(ctx, claim); err != nil {
					return err
				}
			}
			return remove(ctx, r.cluster.CoreV1().Pods(pod.Namespace), pod, nil)
		}, "Delete pod %s, which is waiting for a node", survey.NameOf(pod))
	}
}

func (r *release) awaitReleased(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if !slices.Contains(r.claims, claim) {
		return nil
	}
	return awaitGone(ctx, r.cluster.CoreV1().PersistentVolumeClaims(claim.Namespace), claim)
}

// unpinPendingClaims does what the node's own provisioner would have done on failing.
func (r *release) unpinPendingClaims() {
	if r.nodeAlive() || r.pool != "" {
		return
	}
	for _, claim := range r.picture.Claims {
		class := r.picture.Class(objects.ClassName(claim))
		if claim.Spec.VolumeName != "" || claim.Annotations[objects.SelectedNode] != r.name || class == nil || class.Provisioner != volume.DriverName {
			continue
		}
		r.Add(func(ctx context.Context) error {
			return change(ctx, r.cluster.CoreV1().PersistentVolumeClaims(claim.Namespace), claim, func(claim *corev1.PersistentVolumeClaim) error {
				if claim.Annotations[objects.SelectedNode] == r.name {
					delete(claim.Annotations, objects.SelectedNode)
				}
				return nil
			})
		}, "Let pending claim %s go to another node", survey.NameOf(claim))
	}
}

func (r *release) dropPV(ctx context.Context, pv *corev1.PersistentVolume) error {
	if err := r.awaitReleased(ctx, r.picture.BoundClaim(pv)); err != nil {
		return err
	}
	return DropPV(ctx, r.cluster, pv)
}

func (r *release) forgetPool() {
	if !r.nodeAlive() {
		return
	}
	if pool, known := r.node.Pool(r.pool); known && survey.Missing(pool) && pool.ID != "" {
		r.Add(func(ctx context.Context) error {
			forgotten := func(after *report.Node) bool {
				return !slices.ContainsFunc(after.Pools, func(p report.Pool) bool { return p.Name == pool.Name && p.ID == pool.ID && !p.Present })
			}
			return tell(ctx, r.cluster, r.node, forgotten, "forget-pool", pool.Name)
		}, "Forget pool %s (%s) on %s, so that another disk at %s can take its place", pool.Name, pool.ID, r.name, pool.Path)
	}
}
