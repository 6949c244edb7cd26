package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BerthNamespace holds Berth's pods.
const BerthNamespace = "berth-system"

const driverPods = "app.kubernetes.io/name=berth,app.kubernetes.io/component=node"

// Install installs or upgrades the chart and waits for Berth. Each of values is YAML that is laid
// over the cluster's own, so Install with none puts things back.
func (c *Cluster) Install(t T, values ...string) {
	t.Helper()
	c.Upgrade(t, values...)
	c.WaitForBerth(t)
}

// Upgrade is Install without the wait, for values that are not meant to work.
func (c *Cluster) Upgrade(t T, values ...string) {
	t.Helper()
	config := c.state.Config
	own := fmt.Sprintf("kubeletDir: %q\nsnapshots: {enabled: %t}\n", config.kubeletDir(), config.Snapshots)
	if len(c.Workers) > 0 {
		own += fmt.Sprintf("node: {maxUnavailable: 100%%, capacityPollInterval: 3s}\ncontroller: {nodeSelector: {%s: %q}}", corev1.LabelHostname, c.Workers[0].hostname())
	}
	args := []string{"upgrade", "--install", "--force-conflicts", "berth", Source(t, "deploy/chart")}
	for _, layer := range append([]string{own, config.Values}, values...) {
		file := filepath.Join("values", rand.Text())
		c.write(t, file, layer)
		args = append(args, "--values", c.path(file))
	}
	c.Helm(t, args...)
}

func (c *Cluster) reload(t T) {
	t.Helper()
	c.images = c.baseImages(t)
	if slices.ContainsFunc(c.images, func(archive string) bool { return !c.Workers[0].has(archive) }) {
		c.loadEverywhere(t, c.images...)
		c.Kubectl(t, "delete", "pods", "--namespace", BerthNamespace, "--all", "--wait=false")
	}
	c.Install(t)
}

// WaitForBerth waits until Berth's pods are up to date and ready, and each driver has published its capacity.
func (c *Cluster) WaitForBerth(t T) {
	t.Helper()
	if len(c.Workers) == 0 {
		return
	}
	ready := false
	defer func() {
		if !ready {
			c.describe(t, BerthNamespace)
		}
	}()
	Wait(t, "Berth's rollout", c.rolledOut)
	Wait(t, "Berth's pods", c.serving)
	ready = true
}

func (c *Cluster) rolledOut(ctx context.Context) error {
	sets, err := c.Client.AppsV1().DaemonSets(BerthNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	wanted := int32(0)
	for _, set := range sets.Items {
		status := set.Status
		wanted += status.DesiredNumberScheduled
		if status.ObservedGeneration != set.Generation || min(status.UpdatedNumberScheduled, status.NumberReady) < status.DesiredNumberScheduled {
			return fmt.Errorf("%s: %v", set.Name, &status)
		}
	}
	deployments, err := c.Client.AppsV1().Deployments(BerthNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, deployment := range deployments.Items {
		status := deployment.Status
		if status.ObservedGeneration != deployment.Generation || min(status.UpdatedReplicas, status.ReadyReplicas) < *deployment.Spec.Replicas {
			return fmt.Errorf("%s: %v", deployment.Name, &status)
		}
	}
	return Expect(wanted > 0, "no driver is scheduled")
}

func (c *Cluster) serving(ctx context.Context) error {
	pods, err := c.Client.CoreV1().Pods(BerthNamespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=berth"})
	if err != nil {
		return err
	}
	capacities, err := c.Client.StorageV1().CSIStorageCapacities(BerthNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if !IsReady(&pod) {
			return fmt.Errorf("%s is not ready", pod.Name)
		}
		if pod.Labels["app.kubernetes.io/component"] != "node" {
			continue
		}
		// After a reboot a pod's status is stale for a while, so the driver itself is asked.
		err := c.Client.CoreV1().RESTClient().Get().Namespace(BerthNamespace).
			Resource("pods").Name(pod.Name + ":9808").SubResource("proxy").Suffix("readyz").Do(ctx).Error()
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(capacities.Items, func(capacity storagev1.CSIStorageCapacity) bool {
			return metav1.IsControlledBy(&capacity, &pod)
		}) {
			return fmt.Errorf("%s has published no capacity", pod.Name)
		}
	}
	return c.rolledOut(ctx)
}

// DriverPod returns Berth's pod on the node, once there is exactly one.
func (n *Node) DriverPod(t T) *corev1.Pod {
	t.Helper()
	var pods *corev1.PodList
	Wait(t, "Berth's pod on "+n.Name, func(ctx context.Context) (err error) {
		pods, err = n.cluster.Client.CoreV1().Pods(BerthNamespace).List(ctx,
			metav1.ListOptions{LabelSelector: driverPods, FieldSelector: "spec.nodeName=" + n.Name})
		if err != nil {
			return err
		}
		return Expect(len(pods.Items) == 1, "there are %d", len(pods.Items))
	})
	return &pods.Items[0]
}

// KillDriver sends SIGKILL to the node's driver, and waits until kubelet has started another.
// kubelet delays that by 10 s and more from the second time on for one pod.
func (n *Node) KillDriver(t T) {
	t.Helper()
	killed := n.driverContainer(t)
	n.SignalDriver(t, "SIGKILL")
	Wait(t, "a new driver on "+n.Name, func(context.Context) error { return Expect(n.driverContainer(t) != killed, "there is none") })
}

// SignalDriver sends the node's driver a signal such as SIGSTOP.
func (n *Node) SignalDriver(t T, signal string) {
	t.Helper()
	Output(t, n.Command("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal", signal, n.driverContainer(t)))
}

func (n *Node) driverContainer(t T) string {
	t.Helper()
	statuses := n.DriverPod(t).Status.ContainerStatuses
	i := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == "berth" })
	require.NotEqual(t, -1, i, "the driver has not started")
	return filepath.Base(statuses[i].ContainerID)
}

// Capacity returns what the scheduler is told that the node has left for a class, in bytes.
func (n *Node) Capacity(t T, class string) int64 {
	t.Helper()
	pod := n.DriverPod(t)
	capacities, err := n.cluster.Client.StorageV1().CSIStorageCapacities(BerthNamespace).List(context.Background(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, capacity := range capacities.Items {
		if capacity.StorageClassName == class && metav1.IsControlledBy(&capacity, pod) {
			return capacity.Capacity.Value()
		}
	}
	return 0
}
