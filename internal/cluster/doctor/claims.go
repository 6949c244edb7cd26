package doctor

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

func pending(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil
}

func (e *exam) wantsBerth(claim *corev1.PersistentVolumeClaim) bool {
	class := e.Class(objects.ClassName(claim))
	return class != nil && class.Provisioner == volume.DriverName
}

func (e *exam) checkClaims() {
	spare := groupBy(filter(e.PVs, func(pv *corev1.PersistentVolume) bool { return pv.Status.Phase == corev1.VolumeAvailable }),
		func(pv *corev1.PersistentVolume) string { return pv.Spec.StorageClassName })
	for _, claim := range e.Claims {
		var finding *Finding
		switch {
		case claim.Status.Phase == corev1.ClaimLost && claim.DeletionTimestamp == nil && !e.explained[RefTo(Claim, claim)]:
			finding = &Finding{
				Code: ClaimLost, What: "has lost its PV " + claim.Spec.VolumeName,
				Why: "The PV was deleted or given to another claim, and no node that answered has a Berth volume for it.",
				Fixes: []Fix{
					{Advice: "If the data survives, create the PV again with the same name."},
					deleteClaim("To start again with an empty volume, delete the claim and then its pods:", claim),
				},
			}
		case pending(claim) && !slices.ContainsFunc(spare[objects.ClassName(claim)], func(pv *corev1.PersistentVolume) bool { return couldBind(pv, claim) }):
			finding = e.pendingFinding(claim)
		}
		if finding != nil {
			finding.Object = RefTo(Claim, claim)
			e.add(*finding)
		}
	}
}

func couldBind(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	ref := pv.Spec.ClaimRef
	return (ref == nil || ref.Namespace == claim.Namespace && ref.Name == claim.Name) &&
		pv.Spec.Capacity.Storage().Value() >= objects.RequestedSize(claim) && storage.CheckAccessModes(claim, pv)
}

func (e *exam) pendingFinding(claim *corev1.PersistentVolumeClaim) *Finding {
	class := e.Class(objects.ClassName(claim))
	switch {
	case class == nil:
		return e.classlessFinding(claim)
	case shareable(claim.Spec.AccessModes) && slices.Contains(localProvisioners, class.Provisioner):
		return &Finding{
			Code: ReadWriteMany, What: fmt.Sprintf("asks for %v from the node-local class %s", claim.Spec.AccessModes, class.Name),
			Why: "A volume on one node's disk cannot be shared between nodes. Pods on the same node can share a ReadWriteOnce one.",
			Fixes: []Fix{
				recreateClaim(under("accessModes", []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce})),
				{Advice: "If pods on several nodes must see the same files, use a class of network storage, such as NFS."},
			},
		}
	case claim.Annotations[objects.SelectedNode] != "" || e.explained[RefTo(Class, class)]:
		return nil
	}
	return e.roomFinding(claim, class)
}

func shareable(modes []corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}

func (e *exam) classlessFinding(claim *corev1.PersistentVolumeClaim) *Finding {
	name, why := objects.ClassName(claim), "No PV fits it, and the cluster has no StorageClass."
	if len(e.Classes) > 0 {
		why = "No PV fits it, and nothing will make one. The classes are " + listNames(e.Classes) + "."
	}
	if name == "" {
		finding := &Finding{Code: NoClass, What: "names no class", Why: why, Fixes: []Fix{{Advice: "Install a provisioner, such as Berth."}}}
		if len(e.Classes) > 0 {
			finding.Fixes = []Fix{e.setClass(claim)}
		}
		return finding
	}
	finding := &Finding{
		Code: UnknownClass, What: fmt.Sprintf("names the class %q, which does not exist", name), Why: why,
		Fixes: []Fix{{Advice: "Create that class, or install the driver that brings it."}},
	}
	if near, ok := nearest(name, namesOf(e.Classes)); ok {
		finding.Fixes = slices.Insert(finding.Fixes, 0, recreateClaim(under("storageClassName", near)))
	}
	return finding
}

func (e *exam) setClass(claim *corev1.PersistentVolumeClaim) Fix {
	berth := slices.IndexFunc(e.Classes, func(class *storagev1.StorageClass) bool { return class.Provisioner == volume.DriverName })
	name := e.Classes[max(berth, 0)].Name
	if claim.Spec.StorageClassName != nil {
		return recreateClaim(under("storageClassName", name))
	}
	return Fix{
		Advice:  "Give it one, since none is the cluster's default:",
		Command: shell.Kubectl("patch", "pvc", "-n", claim.Namespace, claim.Name, "-p", fmt.Sprintf(`{"spec":{"storageClassName":%q}}`, name)),
	}
}
