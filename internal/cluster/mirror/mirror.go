// Package mirror keeps berth-controller's copy of the API objects that it reads.
package mirror

import (
	"context"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/volume"
)

// Cluster is the copy. It is empty until Start, and has no snapshots or contents until StartSnapshots.
type Cluster struct {
	Claims       Store[*corev1.PersistentVolumeClaim]
	Volumes      Store[*corev1.PersistentVolume]
	Classes      Store[*storagev1.StorageClass]
	Nodes        Store[*corev1.Node]
	PendingPods  Store[*corev1.Pod]
	DriverPods   Store[*corev1.Pod]
	StatefulSets Store[*appsv1.StatefulSet]
	Snapshots    Store[*snapshotv1.VolumeSnapshot]
	Contents     Store[*snapshotv1.VolumeSnapshotContent]
}

// New returns the copy of a cluster whose driver pods are in the given namespace.
func New(client kubernetes.Interface, snapshots cache.Getter, namespace string) *Cluster {
	core := client.CoreV1().RESTClient()
	all := func(api cache.Getter, resource string) cache.ListerWatcher {
		return cache.NewListWatchFromClient(api, resource, metav1.NamespaceAll, fields.Everything())
	}
	return &Cluster{
		Claims: kind[*corev1.PersistentVolumeClaim]{
			source: all(core, "persistentvolumeclaims"), empty: &corev1.PersistentVolumeClaim{}, index: namespaceOfCopy,
		}.store(),
		Volumes: kind[*corev1.PersistentVolume]{
			source: all(core, "persistentvolumes"), empty: &corev1.PersistentVolume{}, index: poolOfVolume,
		}.store(),
		Classes: kind[*storagev1.StorageClass]{
			source: all(client.StorageV1().RESTClient(), "storageclasses"), empty: &storagev1.StorageClass{},
		}.store(),
		Nodes: kind[*corev1.Node]{
			source: all(core, "nodes"), empty: &corev1.Node{},
			index: func(node *corev1.Node) []string { return []string{volume.TopologyValue(node.Name)} },
			trim:  func(node *corev1.Node) { node.Status = corev1.NodeStatus{} },
		}.store(),
		PendingPods: kind[*corev1.Pod]{
			source: cache.NewListWatchFromClient(core, "pods", metav1.NamespaceAll, fields.OneTermEqualSelector("status.phase", string(corev1.PodPending))),
			empty:  &corev1.Pod{}, index: claimsOfPod,
			trim: func(pod *corev1.Pod) { pod.Spec.Containers, pod.Spec.InitContainers = nil, nil },
		}.store(),
		DriverPods: kind[*corev1.Pod]{
			source: cache.NewFilteredListWatchFromClient(core, "pods", namespace, func(options *metav1.ListOptions) {
				options.LabelSelector = objects.DriverSelector
			}),
			empty: &corev1.Pod{},
			index: func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} },
		}.store(),
		StatefulSets: kind[*appsv1.StatefulSet]{
			source: all(client.AppsV1().RESTClient(), "statefulsets"), empty: &appsv1.StatefulSet{}, index: claimStemsOfSet,
			trim: func(set *appsv1.StatefulSet) { set.Annotations, set.Spec.Template = nil, corev1.PodTemplateSpec{} },
		}.store(),
		Snapshots: kind[*snapshotv1.VolumeSnapshot]{
			source: all(snapshots, "volumesnapshots"), empty: &snapshotv1.VolumeSnapshot{},
		}.store(),
		Contents: kind[*snapshotv1.VolumeSnapshotContent]{
			source: all(snapshots, "volumesnapshotcontents"), empty: &snapshotv1.VolumeSnapshotContent{},
		}.store(),
	}
}

// Start returns once the copy is complete, or with false if ctx ends first. It is kept current until then.
func (c *Cluster) Start(ctx context.Context) bool {
	var synced []cache.InformerSynced
	for _, informer := range []cache.SharedIndexInformer{
		c.Claims.informer, c.Volumes.informer, c.Classes.informer, c.Nodes.informer,
		c.PendingPods.informer, c.DriverPods.informer, c.StatefulSets.informer,
	} {
		go informer.RunWithContext(ctx)
		synced = append(synced, informer.HasSynced)
	}
	return cache.WaitForCacheSync(ctx.Done(), synced...)
}

// StartSnapshots does not wait, so that missing snapshot CRDs hold up nothing else.
func (c *Cluster) StartSnapshots(ctx context.Context) {
	go c.Snapshots.informer.RunWithContext(ctx)
	go c.Contents.informer.RunWithContext(ctx)
}
