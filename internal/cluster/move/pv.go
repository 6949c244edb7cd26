package move

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/repair"
)

const (
	bindPoll     = 100 * time.Millisecond
	bindPatience = 3 * time.Minute
)

// checkReplaceable finds out now whether a PV could be deleted and created again, and not while it is gone.
func checkReplaceable(ctx context.Context, cluster *remote.Cluster, pvs []*corev1.PersistentVolume) error {
	client, dryRun := cluster.CoreV1().PersistentVolumes(), []string{metav1.DryRunAll}
	for _, pv := range pvs {
		for _, finalizer := range pv.Finalizers {
			if finalizer != "kubernetes.io/pv-protection" && finalizer != storage.PVDeletionProtectionFinalizer {
				return fmt.Errorf("PV %s has to be replaced, and has the finalizer %s: have its owner take that away", pv.Name, finalizer)
			}
		}
		_, err := client.Create(ctx, blueprint(pv), metav1.CreateOptions{DryRun: dryRun})
		if err == nil || apierrors.IsAlreadyExists(err) {
			err = client.Delete(ctx, pv.Name, metav1.DeleteOptions{DryRun: dryRun})
		}
		if err != nil {
			return fmt.Errorf("PV %s has to be replaced, and cannot be: %w", pv.Name, err)
		}
	}
	return nil
}

// blueprint is what it takes to create a PV again.
func blueprint(pv *corev1.PersistentVolume) *corev1.PersistentVolume {
	pv = pv.DeepCopy()
	return &corev1.PersistentVolume{Spec: pv.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: pv.Name, Labels: pv.Labels, Annotations: pv.Annotations, Finalizers: pv.Finalizers, OwnerReferences: pv.OwnerReferences,
	}}
}

// present returns a volume's PV, or nil. It refuses one that is neither of the move's two.
func (r *run) present(ctx context.Context, v journal.Volume) (*corev1.PersistentVolume, error) {
	pv, err := r.cluster.CoreV1().PersistentVolumes().Get(ctx, v.PV, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err == nil && (!objects.IsBerth(pv) || pv.Spec.CSI.VolumeHandle != v.Source && pv.Spec.CSI.VolumeHandle != v.Target):
		return nil, fmt.Errorf("PV %s has been replaced by that of another volume: delete it with Retain", v.PV)
	}
	return pv, err
}

func (r *run) save(ctx context.Context, name string, pv *corev1.PersistentVolume) error {
	return r.Update(ctx, func(m *journal.Move) {
		m.Volumes[slices.IndexFunc(m.Volumes, func(v journal.Volume) bool { return v.PV == name })].Saved = pv
	})
}

// unbind saves a source's PV and deletes it. Its claim is Lost until it has one again, and no pod of it is scheduled.
func (r *run) unbind(ctx context.Context, v journal.Volume) error {
	pv, err := r.present(ctx, v)
	if err != nil {
		return err
	}
	// A PV that has been saved may have been set to Retain since.
	saved := v.Saved
	if saved == nil {
		if pv == nil || pv.DeletionTimestamp != nil || pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			return fmt.Errorf("PV %s is being deleted, so its move can only be aborted", v.PV)
		}
		saved = blueprint(pv)
	}
	if err := r.save(ctx, v.PV, saved); err != nil || pv == nil {
		return err
	}
	return repair.DropPV(ctx, r.cluster, pv)
}

func (r *run) bindTarget(ctx context.Context, v journal.Volume) error {
	pv := v.Saved.DeepCopy()
	pv.Spec.NodeAffinity, pv.Spec.CSI.VolumeHandle = objects.PinTo(r.Move().To), v.Target
	if _, has := pv.Spec.CSI.VolumeAttributes["pool"]; has {
		pv.Spec.CSI.VolumeAttributes["pool"] = v.Pool
	}
	return r.bind(ctx, v, pv)
}

func (r *run) bindSource(ctx context.Context, v journal.Volume) error {
	if v.Saved == nil {
		return nil
	}
	if err := r.bind(ctx, v, v.Saved); err != nil {
		return err
	}
	return r.save(ctx, v.PV, nil)
}

// bind makes the wanted PV the volume's, whatever an interrupted run has left.
func (r *run) bind(ctx context.Context, v journal.Volume, wanted *corev1.PersistentVolume) error {
	pv, err := r.present(ctx, v)
	if err == nil {
		// What was read is then no later run's, and the changes below touch no other PV than that one.
		err = r.Confirm(ctx)
	}
	if err != nil {
		return err
	}
	if pv != nil && (pv.DeletionTimestamp != nil || pv.Spec.CSI.VolumeHandle != wanted.Spec.CSI.VolumeHandle ||
		pv.Spec.PersistentVolumeReclaimPolicy != wanted.Spec.PersistentVolumeReclaimPolicy) {
		if err := repair.DropPV(ctx, r.cluster, pv); err != nil {
			return err
		}
		pv = nil
	}
	if pv == nil {
		if _, err := r.cluster.CoreV1().PersistentVolumes().Create(ctx, wanted, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	if v.Claim.Name == "" || wanted.Spec.ClaimRef == nil {
		return nil
	}
	return r.awaitBound(ctx, v, wanted.Spec.ClaimRef.UID)
}

// awaitBound asks the PV too, since a claim may still say Bound of the PV that has just been deleted.
func (r *run) awaitBound(ctx context.Context, v journal.Volume, uid types.UID) error {
	err := wait.PollUntilContextTimeout(ctx, bindPoll, bindPatience, true, func(context.Context) (bool, error) {
		pv, err := r.present(ctx, v)
		if err != nil {
			return false, err
		}
		claim, err := repair.Nudge(ctx, r.cluster, v.Claim, true)
		// The PV of a claim that was deleted meanwhile is released, and its reclaim policy decides.
		return err == nil && (claim.UID != uid || claim.Status.Phase == corev1.ClaimBound && pv != nil && pv.Status.Phase == corev1.VolumeBound), err
	})
	if err == nil {
		_, err = repair.Nudge(ctx, r.cluster, v.Claim, false)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case wait.Interrupted(err) && ctx.Err() == nil:
		return fmt.Errorf("claim %s is not bound after %s: see its events", v.Claim, bindPatience)
	}
	return err
}
