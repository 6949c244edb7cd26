package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

// newPV returns the PV that csi-provisioner would have made for the volume, but with Retain.
func (a *adopter) newPV(one adoption) (*corev1.PersistentVolume, error) {
	name, err := a.pvName(one)
	if err != nil {
		return nil, err
	}
	pv := &corev1.PersistentVolume{
		// Without the annotation no provisioner would delete the volume if the user set Delete again.
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{storage.AnnDynamicallyProvisioned: volume.DriverName}},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			VolumeMode:  new(corev1.PersistentVolumeFilesystem),
		},
	}
	if one.Record.SinglePod {
		pv.Spec.AccessModes[0] = corev1.ReadWriteOncePod
	}
	if one.Record.Block() {
		pv.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
	}
	if class := a.classFor(one); class != nil {
		pv.Spec.StorageClassName, pv.Spec.MountOptions = class.Name, class.MountOptions
	}
	if one.PV != nil {
		pv.Labels, pv.Annotations, pv.Spec = one.PV.Labels, one.PV.Annotations, *one.PV.Spec.DeepCopy()
	}
	pv.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(one.Record.Size, resource.BinarySI)}
	pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	pv.Spec.NodeAffinity = objects.PinTo(one.Node.Name)
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{
		Driver: volume.DriverName, VolumeHandle: one.ID, FSType: string(one.Record.Filesystem),
		VolumeAttributes: map[string]string{"pool": one.Pool, "backend": string(one.Record.Backend)},
	}
	pv.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: one.claimName.Namespace, Name: one.claimName.Name,
	}
	if claim := one.claim; claim != nil {
		pv.Spec.ClaimRef.UID, pv.Spec.AccessModes, pv.Spec.StorageClassName = claim.UID, claim.Spec.AccessModes, objects.ClassName(claim)
	}
	return pv, nil
}

// pvName is one of the two by which a survey finds a volume's lost claim.
func (a *adopter) pvName(one adoption) (string, error) {
	name := one.Record.Name
	switch {
	case one.PV != nil:
		name = one.PV.Name
	case one.claim != nil && one.claim.Spec.VolumeName != "":
		name = one.claim.Spec.VolumeName
	case a.pvNames[name] || len(validation.IsDNS1123Subdomain(name)) > 0:
		name = one.ID
	}
	if one.claim != nil && one.claim.Spec.VolumeName != "" {
		chosen := len(a.options.Choices) > 0 && one.PV == nil
		if name != one.claim.Spec.VolumeName || one.PV == nil && one.Lost == nil && !chosen {
			return "", fmt.Errorf("claim %s has lost another volume, %s: delete the claim first if it is to have this one",
				one.claimName, one.claim.Spec.VolumeName)
		}
	}
	a.pvNames[name] = true
	return name, nil
}

// classFor guesses if it must. A claim that is named in a PV binds to it whatever their classes.
func (a *adopter) classFor(one adoption) *storagev1.StorageClass {
	if one.claim != nil {
		return a.picture.Class(objects.ClassName(one.claim))
	}
	if a.options.Class != "" {
		return a.picture.Class(a.options.Class)
	}
	for _, candidate := range a.picture.Classes {
		class, err := volume.ParseClass(candidate.Parameters)
		sameFilesystem := one.Record.Filesystem == "" || cmp.Or(class.Filesystem, volume.Ext4) == one.Record.Filesystem
		if candidate.Provisioner == volume.DriverName && err == nil && class.Backend == one.Record.Backend &&
			class.EnforceSize == one.Record.EnforceSize && sameFilesystem && slices.Contains(class.Pools, one.Pool) {
			return candidate
		}
	}
	return nil
}

// addSteps replaces a PV that exists, because its node cannot be edited.
func (a *adopter) addSteps(one adoption, pv *corev1.PersistentVolume) {
	if one.PV != nil {
		a.Add(func(ctx context.Context) error { return DropPV(ctx, a.cluster, one.PV) },
			"Delete PV %s, pinned to %s, and keep its volume", one.PV.Name, objects.PinnedTo(one.PV))
	}
	a.Add(func(ctx context.Context) error {
		if _, err := a.cluster.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{}); err != nil || one.claim == nil {
			return err
		}
		return AwaitBound(ctx, a.cluster, one.claim, pv.Name)
	}, "Create PV %s (%s, class %s, Retain) for claim %s, from volume %s on %s",
		pv.Name, volume.FormatSize(one.Record.Size), cmp.Or(pv.Spec.StorageClassName, "none"), one.claimName, one.ID, one.Node.Name)

	if one.claim == nil {
		a.Note("Apply your workloads afterwards. A claim binds to its PV if it asks for no more than the PV's size.")
		return
	}
	for _, pod := range a.picture.Users(one.claim) {
		if node := pod.Spec.NodeName; node != "" && node != one.Node.Name && !objects.PodFinished(pod) {
			a.Note("Pod %s is still on %s. Delete it afterwards, or run `%s` if that node is gone.", survey.NameOf(pod), node, shell.Berth("release", node))
		}
	}
}
