package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storage "k8s.io/component-helpers/storage/volume"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/volume"
)

// localProvisioners make volumes that only one node can use.
var localProvisioners = []string{
	volume.DriverName, "rancher.io/local-path", "cluster.local/local-path-provisioner", "topolvm.io", "openebs.io/local",
	"local.csi.openebs.io", "zfs.csi.openebs.io", "hostpath.csi.k8s.io", "microk8s.io/hostpath", "directpv-min-io",
}

func (e *exam) checkClasses() {
	waiting := groupBy(filter(e.Claims, pending), objects.ClassName)
	for _, class := range e.Classes {
		for _, finding := range []*Finding{e.bindingFinding(class), e.provisionerFinding(class), e.parameterFinding(class)} {
			if finding != nil {
				finding.Object, finding.Affects = RefTo(Class, class), ClaimRefs(waiting[class.Name]...)
				e.add(*finding)
			}
		}
	}
}

func (e *exam) bindingFinding(class *storagev1.StorageClass) *Finding {
	if len(e.Nodes) < 2 || class.VolumeBindingMode == nil || *class.VolumeBindingMode != storagev1.VolumeBindingImmediate {
		return nil
	}
	isLocalDisk := func(pv *corev1.PersistentVolume) bool {
		return pv.Spec.Local != nil && pv.Spec.StorageClassName == class.Name
	}
	if !slices.Contains(localProvisioners, class.Provisioner) &&
		(class.Provisioner != storage.NotSupportedProvisioner || !slices.ContainsFunc(e.PVs, isLocalDisk)) {
		return nil
	}
	fixed := class.DeepCopy()
	fixed.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
	return &Finding{
		Code: ImmediateBinding, What: "binds node-local volumes before their pods are scheduled",
		Why:   "A volume can land on a node where its pod cannot run, or away from the pod's other volumes.",
		Fixes: []Fix{replaceClass(fixed)},
	}
}

func (e *exam) provisionerFinding(class *storagev1.StorageClass) *Finding {
	switch {
	case class.Provisioner == volume.DriverName && !slices.ContainsFunc(e.Nodes, func(node *survey.Node) bool { return node.Driver != nil }):
		return &Finding{
			Code: DriverMissing, What: "is Berth's, and no node runs Berth's driver", Why: "Its claims stay Pending, with nothing to make their volumes.",
			Fixes: []Fix{{Advice: "Install Berth. If it is installed, the events of its DaemonSet say why it has no pods."}},
		}
	case class.Provisioner != volume.DriverName && strings.Contains(strings.ToLower(class.Provisioner), "berth"):
		fixed := class.DeepCopy()
		fixed.Provisioner = volume.DriverName
		return &Finding{
			Code: UnknownProvisioner, What: fmt.Sprintf("names the provisioner %q", class.Provisioner),
			Why: "Berth's name is " + volume.DriverName + ", so nothing makes this class's volumes.", Fixes: []Fix{replaceClass(fixed)},
		}
	}
	return nil
}

func (e *exam) parameterFinding(class *storagev1.StorageClass) *Finding {
	if class.Provisioner != volume.DriverName {
		return nil
	}
	parsed, err := volume.ParseClass(class.Parameters)
	if err == nil {
		return e.poolNameFinding(class, parsed.Pools)
	}
	fixed := class.DeepCopy()
	fixed.Parameters = respell(class.Parameters)
	fix := replaceClass(fixed)
	if _, err := volume.ParseClass(fixed.Parameters); err != nil {
		fix = Fix{Advice: "Delete the class and create it again with that corrected. Its volumes are not affected."}
	}
	return &Finding{Code: BadParameter, What: "has a parameter that Berth refuses", Why: sentence(err.Error()), Fixes: []Fix{fix}}
}

// respell corrects the names and values that are close to a valid one.
func respell(parameters map[string]string) map[string]string {
	const fsType = "csi.storage.k8s.io/fstype"
	valid := map[string][]string{
		"backend": {string(volume.Loop), string(volume.Directory)}, "pool": nil, "enforceSize": {"true", "false"},
		fsType: {string(volume.Ext4), string(volume.XFS)},
	}
	fixed := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		value := parameters[key]
		if near, ok := nearest(key, []string{"backend", "pool", "enforceSize", "fstype"}); ok {
			key = strings.Replace(near, "fstype", fsType, 1)
		}
		if near, ok := nearest(value, valid[key]); ok {
			value = near
		}
		fixed[key] = value
	}
	return fixed
}

func (e *exam) poolNameFinding(class *storagev1.StorageClass, wanted []string) *Finding {
	var existing []string
	for _, node := range e.Nodes {
		if node.Driver != nil && node.Report == nil {
			return nil
		}
		for _, pool := range node.Pools() {
			if slices.Contains(wanted, pool.Name) {
				return nil
			}
			if !slices.Contains(existing, pool.Name) {
				existing = append(existing, pool.Name)
			}
		}
	}
	if len(existing) == 0 {
		return nil
	}
	finding := &Finding{
		Code: UnknownPool, What: fmt.Sprintf("takes its volumes from pool %q, which no node has", strings.Join(wanted, ",")),
		Why:   "It has no capacity anywhere. The nodes' pools are " + Listed(existing, ", ") + ".",
		Fixes: []Fix{{Advice: "Add the pool to the chart's values:", YAML: under("pools", map[string]map[string]string{wanted[0]: {"path": "/mnt/DISK/berth"}})}},
	}
	if near, ok := nearest(wanted[0], existing); ok && class.Parameters["pool"] != "" {
		fixed := class.DeepCopy()
		fixed.Parameters["pool"] = near
		finding.Fixes = slices.Insert(finding.Fixes, 0, replaceClass(fixed))
	}
	return finding
}

func replaceClass(fixed *storagev1.StorageClass) Fix {
	fixed.TypeMeta = metav1.TypeMeta{APIVersion: storagev1.SchemeGroupVersion.String(), Kind: "StorageClass"}
	fixed.ObjectMeta = metav1.ObjectMeta{Name: fixed.Name, Labels: fixed.Labels, Annotations: fixed.Annotations}
	delete(fixed.Annotations, corev1.LastAppliedConfigAnnotation)
	return Fix{
		Advice: "A class cannot be edited. Pass this to `kubectl replace --force -f -`, which does not affect its volumes:",
		YAML:   toYAML(fixed),
	}
}
