package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/test/harness/cluster"
)

// writers is a pod with a test/cmd/writer on each kind of volume.
type writers struct {
	ns  *cluster.Namespace
	pod *corev1.Pod
	// durable is the number of blocks that each container was last seen to have synced.
	durable map[string]int
}

func startWriters(t *testing.T, c *cluster.Cluster) *writers {
	t.Helper()
	c.LoadImage(t, "writer")
	ns := c.Namespace(t)
	w := &writers{ns: ns, pod: cluster.Pod("writers", ""), durable: map[string]int{}}
	w.pod.Spec.Containers = nil
	for file, claim := range map[string]*corev1.PersistentVolumeClaim{
		"/ext4/file":      cluster.Claim("ext4", "berth", "128Mi"),
		"/xfs/file":       cluster.Claim("xfs", c.Class(t, "csi.storage.k8s.io/fstype: xfs"), "300Mi"),
		"/directory/file": cluster.Claim("directory", "berth-directory-unenforced", "128Mi"),
		"/block":          cluster.BlockClaim("block", "berth", "128Mi"),
	} {
		single := cluster.Pod("", "", ns.CreateClaim(claim)).Spec
		container := single.Containers[0]
		container.Name, container.Image, container.Command = claim.Name, cluster.Writer, []string{"writer", file}
		w.pod.Spec.Containers = append(w.pod.Spec.Containers, container)
		w.pod.Spec.Volumes = append(w.pod.Spec.Volumes, single.Volumes...)
	}
	ns.Run(w.pod)
	w.requireProgress(t)
	return w
}

// read returns the blocks that a container's current process found at its start, and has by now.
func (w *writers) read(ctx context.Context, container string) (found, durable int, err error) {
	log, err := w.ns.Pods.GetLogs(w.pod.Name, &corev1.PodLogOptions{Container: container}).DoRaw(ctx)
	if err != nil {
		return 0, 0, err
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	_, err = fmt.Sscanf(lines[0]+" "+lines[len(lines)-1], "found %d wrote %d", &found, &durable)
	return found, durable, err
}

// requireProgress waits until every writer has synced more, and returns what each found at its start.
func (w *writers) requireProgress(t *testing.T) map[string]int {
	t.Helper()
	found := map[string]int{}
	for _, container := range w.pod.Spec.Containers {
		name, first := container.Name, 0
		cluster.Wait(t, "the writer on "+name, func(ctx context.Context) (err error) {
			var durable int
			if found[name], durable, err = w.read(ctx, name); err != nil {
				return err
			}
			if first == 0 {
				first = durable
			}
			w.durable[name] = durable
			return cluster.Expect(durable > first, "it stays at block %d", durable)
		})
	}
	return found
}

func (w *writers) containers(t *testing.T) (ids []string) {
	t.Helper()
	for _, status := range w.ns.WaitReady(w.pod.Name).Status.ContainerStatuses {
		ids = append(ids, status.ContainerID)
	}
	return ids
}

// neverNotice requires that the same processes write on. Any I/O error would have ended them.
func (w *writers) neverNotice(t *testing.T, disrupt func()) {
	t.Helper()
	before := w.containers(t)
	disrupt()
	w.requireProgress(t)
	require.Equal(t, before, w.containers(t))
}

// loseNothing requires that, after a disruption that ends the writers, new ones find all that was synced.
func (w *writers) loseNothing(t *testing.T, disrupt func()) {
	t.Helper()
	before := w.containers(t)
	w.requireProgress(t)
	synced := w.durable
	w.durable = map[string]int{}
	disrupt()
	cluster.Wait(t, "new writers", func(context.Context) error {
		for i, id := range w.containers(t) {
			if id == before[i] {
				return fmt.Errorf("%s is still listed", id)
			}
		}
		return nil
	})
	for name, found := range w.requireProgress(t) {
		require.GreaterOrEqual(t, found, synced[name], "blocks on %s", name)
	}
}

// requireNothingLeft waits until a cluster with only default pools has no trace of a volume.
func requireNothingLeft(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	cluster.Wait(t, "every PersistentVolume to go", func(ctx context.Context) error {
		volumes, err := c.Client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return cluster.Expect(len(volumes.Items) == 0, "%d are left", len(volumes.Items))
	})
	for _, node := range c.Workers {
		cluster.Wait(t, "no file, mount or loop device on "+node.Name, func(context.Context) error {
			left := node.Sh(t, "find "+cluster.DefaultPool+" -mindepth 2; sed -n /kubernetes.io.csi/p /proc/mounts")
			for _, disk := range node.Disks(t) {
				left += strings.Join(disk.Loops(), " ")
			}
			return cluster.Expect(left == "", "left: %s", left)
		})
	}
}
