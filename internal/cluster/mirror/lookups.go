package mirror

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/volume"
)

// Copies returns a namespace's claims that have a data source.
func (c *Cluster) Copies(namespace string) []*corev1.PersistentVolumeClaim {
	return c.Claims.indexed(namespace)
}

func namespaceOfCopy(claim *corev1.PersistentVolumeClaim) []string {
	if claim.Spec.DataSource == nil {
		return nil
	}
	return []string{claim.Namespace}
}

// VolumesIn returns the PVs of a pool.
func (c *Cluster) VolumesIn(pool volume.PoolID) []*corev1.PersistentVolume {
	return c.Volumes.indexed(string(pool))
}

func poolOfVolume(pv *corev1.PersistentVolume) []string {
	if !objects.IsBerth(pv) {
		return nil
	}
	id, err := volume.ParseID(pv.Spec.CSI.VolumeHandle)
	if err != nil {
		return nil
	}
	return []string{string(id.Pool)}
}

// PodsWaitingFor returns the pending pods that use a claim.
func (c *Cluster) PodsWaitingFor(claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	return c.PendingPods.indexed(cache.MetaObjectToName(claim).String())
}

func claimsOfPod(pod *corev1.Pod) []string {
	keys := objects.ClaimNames(pod)
	for i, name := range keys {
		keys[i] = cache.NewObjectName(pod.Namespace, name).String()
	}
	return keys
}

// ReplicaOf returns the StatefulSet pod that a claim is named for, and all of that pod's claims from
// templates. Neither the pod nor the other claims need exist.
func (c *Cluster) ReplicaOf(claim *corev1.PersistentVolumeClaim) (pod string, claims []string) {
	stem := strings.TrimRight(claim.Name, "0123456789")
	sets := c.StatefulSets.indexed(cache.NewObjectName(claim.Namespace, stem).String())
	if len(sets) != 1 {
		return "", nil
	}
	pod = sets[0].Name + "-" + claim.Name[len(stem):]
	for _, template := range sets[0].Spec.VolumeClaimTemplates {
		claims = append(claims, template.Name+"-"+pod)
	}
	return pod, claims
}

// claimStemsOfSet returns the keys of a StatefulSet's claims, less the ordinal.
func claimStemsOfSet(set *appsv1.StatefulSet) (stems []string) {
	for _, template := range set.Spec.VolumeClaimTemplates {
		stems = append(stems, cache.NewObjectName(set.Namespace, template.Name+"-"+set.Name+"-").String())
	}
	return stems
}

// NodeAt returns the node that a volume.TopologyValue stands for, or nil.
func (c *Cluster) NodeAt(topology string) *corev1.Node {
	if nodes := c.Nodes.indexed(topology); len(nodes) > 0 {
		return nodes[0]
	}
	return nil
}

// DriverOn returns a node's driver pod, or nil.
func (c *Cluster) DriverOn(node string) *corev1.Pod {
	return objects.DriverPods(c.DriverPods.indexed(node))[node]
}

// ClassToProvision returns the class of a claim that waits for Berth to make its volume, or nil.
func (c *Cluster) ClassToProvision(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	// A claim with a selector asks for a PV that exists already.
	if claim.Spec.VolumeName != "" || claim.Spec.Selector != nil || claim.DeletionTimestamp != nil {
		return nil
	}
	class := c.Classes.Get("", objects.ClassName(claim))
	if class == nil || class.Provisioner != volume.DriverName {
		return nil
	}
	return class
}
