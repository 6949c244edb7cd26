package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/berth-csi/berth/internal/cluster/survey"
)

const (
	pollInterval = 250 * time.Millisecond
	// patience outlasts a pod's default grace period.
	patience = 3 * time.Minute
)

// collection is the part of a typed client that repairs use.
type collection[Object metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (Object, error)
	Update(context.Context, Object, metav1.UpdateOptions) (Object, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// reread returns the present state of an object. A later one of the same name does not count.
func reread[Object metav1.Object](ctx context.Context, in collection[Object], seen Object) (now Object, exists bool, err error) {
	now, err = in.Get(ctx, seen.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return now, false, nil
	}
	return now, err == nil && now.GetUID() == seen.GetUID(), err
}

// change edits the present state of an object, unless it is gone.
func change[Object metav1.Object](ctx context.Context, in collection[Object], seen Object, edit func(Object) error) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		now, exists, err := reread(ctx, in, seen)
		if !exists {
			return err
		}
		if err := edit(now); err != nil {
			return err
		}
		if _, err = in.Update(ctx, now, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// remove deletes an object, and never a later one of the same name. A nil grace is the object's own.
func remove[Object metav1.Object](ctx context.Context, in collection[Object], seen Object, grace *int64) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(seen.GetUID())), GracePeriodSeconds: grace}
	if err := in.Delete(ctx, seen.GetName(), options); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

func awaitGone[Object metav1.Object](ctx context.Context, in collection[Object], seen Object) error {
	var finalizers []string
	err := wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(context.Context) (bool, error) {
		now, exists, err := reread(ctx, in, seen)
		if exists {
			finalizers = now.GetFinalizers()
		}
		return !exists, err
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%s is still held by the finalizers %v: see what they wait for", seen.GetName(), finalizers)
	}
	return err
}

// Retain sets a PV's reclaim policy to Retain.
func Retain(ctx context.Context, client kubernetes.Interface, pv *corev1.PersistentVolume) error {
	return change(ctx, client.CoreV1().PersistentVolumes(), pv, func(pv *corev1.PersistentVolume) error {
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		return nil
	})
}

// DropPV deletes a PV and leaves its volume, even if a claim is bound to it.
func DropPV(ctx context.Context, client kubernetes.Interface, pv *corev1.PersistentVolume) error {
	const inUseProtection = "kubernetes.io/pv-protection"
	pvs := client.CoreV1().PersistentVolumes()
	if err := Retain(ctx, client, pv); err != nil {
		return err
	}
	if err := remove(ctx, pvs, pv, nil); err != nil {
		return err
	}
	err := change(ctx, pvs, pv, func(pv *corev1.PersistentVolume) error {
		pv.Finalizers = slices.DeleteFunc(pv.Finalizers, func(finalizer string) bool {
			return finalizer == inUseProtection || finalizer == storage.PVDeletionProtectionFinalizer
		})
		return nil
	})
	if err != nil {
		return err
	}
	return awaitGone(ctx, pvs, pv)
}

// Nudge changes a claim, because the PV controller looks at a Lost one only then, or every 15 s.
// A last call with on unset removes the trace.
func Nudge(ctx context.Context, client kubernetes.Interface, claim types.NamespacedName, on bool) (*corev1.PersistentVolumeClaim, error) {
	value := "null"
	if on {
		value = fmt.Sprintf(`"%d"`, time.Now().UnixNano())
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"berth.local/rebinding":%s}}}`, value)
	return client.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
}

// AwaitBound waits until a claim is bound to the named PV.
func AwaitBound(ctx context.Context, client kubernetes.Interface, claim *corev1.PersistentVolumeClaim, pv string) error {
	name := survey.NameOf(claim)
	err := wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(context.Context) (bool, error) {
		now, err := Nudge(ctx, client, name, true)
		switch {
		case apierrors.IsNotFound(err) || err == nil && now.UID != claim.UID:
			return false, fmt.Errorf("claim %s was deleted meanwhile; the data is kept in PV %s", name, pv)
		case err != nil:
			return false, err
		case now.Spec.VolumeName != "" && now.Spec.VolumeName != pv:
			return false, fmt.Errorf("claim %s was bound to PV %s meanwhile; the data is kept in PV %s", name, now.Spec.VolumeName, pv)
		}
		return now.Status.Phase == corev1.ClaimBound, nil
	})
	if wait.Interrupted(err) {
		err = fmt.Errorf("claim %s is not bound to PV %s after %s: see its events", name, pv, patience)
	}
	_, tidyErr := Nudge(ctx, client, name, false)
	return cmp.Or(err, tidyErr)
}
