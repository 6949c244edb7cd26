package doctor

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/volume"
)

// evidence is what the doctor reads besides the survey.
type evidence struct {
	statefulSets []*appsv1.StatefulSet
	// deployments are those of all namespaces, for the sake of the controllers among them.
	deployments []*appsv1.Deployment
	capacities  []*storagev1.CSIStorageCapacity
	contents    []*unstructured.Unstructured
	// registered holds the nodes whose CSINode lists Berth.
	registered map[string]bool
	// failures are the events of failed mounts and provisioning, by object, oldest first.
	failures map[types.UID][]*corev1.Event
}

func gather(ctx context.Context, cluster *remote.Cluster, namespace string) (*evidence, error) {
	e, all := &evidence{}, metav1.ListOptions{}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		e.statefulSets, err = survey.List[*appsv1.StatefulSet](ctx, cluster.AppsV1().StatefulSets(namespace).List, all)
		return err
	})
	group.Go(func() (err error) {
		e.deployments, err = survey.List[*appsv1.Deployment](ctx, cluster.AppsV1().Deployments("").List, all)
		return err
	})
	group.Go(func() (err error) {
		e.capacities, err = survey.List[*storagev1.CSIStorageCapacity](ctx, cluster.StorageV1().CSIStorageCapacities("").List, all)
		return err
	})
	group.Go(func() error { return e.readContents(ctx, cluster) })
	group.Go(func() error { return e.readRegistrations(ctx, cluster) })
	group.Go(func() error { return e.readFailures(ctx, cluster) })
	return e, group.Wait()
}

func (e *evidence) readContents(ctx context.Context, cluster *remote.Cluster) (err error) {
	resource := schema.GroupVersionResource{Group: "snapshot.storage.k8s.io", Version: "v1", Resource: "volumesnapshotcontents"}
	e.contents, err = survey.List(ctx, cluster.Dynamic.Resource(resource).List, metav1.ListOptions{}, func(content *unstructured.Unstructured) bool {
		return field(content, "spec", "driver") == volume.DriverName
	})
	if apierrors.IsNotFound(err) {
		return nil // The snapshot CRDs are optional.
	}
	return err
}

func field(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

func (e *evidence) readRegistrations(ctx context.Context, cluster *remote.Cluster) error {
	nodes, err := survey.List[*storagev1.CSINode](ctx, cluster.StorageV1().CSINodes().List, metav1.ListOptions{})
	e.registered = map[string]bool{}
	for _, node := range nodes {
		e.registered[node.Name] = slices.ContainsFunc(node.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == volume.DriverName })
	}
	return err
}

func (e *evidence) readFailures(ctx context.Context, cluster *remote.Cluster) error {
	var failures []*corev1.Event
	for _, reason := range []string{"FailedMount", "FailedMapVolume", "ProvisioningFailed"} {
		events, err := survey.List[*corev1.Event](ctx, cluster.CoreV1().Events("").List, metav1.ListOptions{FieldSelector: "reason=" + reason})
		if err != nil {
			return err
		}
		failures = append(failures, events...)
	}
	slices.SortStableFunc(failures, func(a, b *corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	e.failures = groupBy(failures, func(event *corev1.Event) types.UID { return event.InvolvedObject.UID })
	return nil
}
