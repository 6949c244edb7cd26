package cluster_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/test/harness/cluster"
)

func TestEachReplicaHasItsOwnVolumeAndComesBackToIt(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	before := ns.RunLockers()[0]
	ns.Sh(before.Name, "echo mine >/data/note")

	ns.DeletePod(before.Name)

	after := ns.WaitReady(before.Name)
	assert.NotEqual(t, before.UID, after.UID)
	assert.Equal(t, before.Spec.NodeName, after.Spec.NodeName)
	assert.Equal(t, "mine", ns.Sh(before.Name, "cat /data/note"))
	assert.Equal(t, "repo.lock", ns.Sh("repo-1", "ls -A /data"))
}

func TestEphemeralVolumesHoldTheirLimitAndGoWithTheirPods(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	ns.ApplyExample("ephemeral.yaml")
	ns.WaitPods(1)
	ns.Kubectl("scale", "deployment/scratch", "--replicas=6")
	pods := ns.WaitPods(6)
	volumes := map[string]*corev1.PersistentVolume{}
	for _, pod := range pods {
		volumes[pod.Name] = ns.WaitBound(pod.Name + "-scratch")
	}

	greedy := pods[0].Name
	assert.Contains(t, ns.TrySh(greedy, "dd if=/dev/zero of=/scratch/big bs=1M count=200 conv=fsync").Stderr, "No space left on device")
	assert.InDelta(t, 100*cluster.Mi, spaceHeld(t, c, volumes[greedy]), float64(cluster.Mi), "what it takes from the node")
	for _, pod := range pods[1:] {
		assert.Equal(t, "small", ns.Sh(pod.Name, "dd if=/dev/zero of=/scratch/small bs=1M count=5 conv=fsync; ls -A /scratch"))
	}

	ns.Kubectl("scale", "deployment/scratch", "--replicas=1")
	delete(volumes, ns.WaitPods(1)[0].Name)
	for _, volume := range volumes {
		cluster.Wait(t, "the space of "+volume.Name, func(context.Context) error {
			held := spaceHeld(t, c, volume)
			trash := c.Node(cluster.NodeOf(volume)).Sh(t, "ls "+cluster.DefaultPool+"/trash")
			return cluster.Expect(held == 0 && trash == "", "it holds %d bytes, and the trash %q", held, trash)
		})
	}
}

// spaceHeld is what a volume's files take in the default pool.
func spaceHeld(t *testing.T, c *cluster.Cluster, volume *corev1.PersistentVolume) (bytes int64) {
	t.Helper()
	handle := volume.Spec.CSI.VolumeHandle
	key := handle[strings.LastIndex(handle, "-")+1:]
	du := fmt.Sprintf("du --total --summarize --block-size=1 %s/volumes/%s | tail -1", cluster.DefaultPool, key)
	_, err := fmt.Sscan(c.Node(cluster.NodeOf(volume)).Sh(t, du), &bytes)
	require.NoError(t, err)
	return bytes
}

func TestSpreadReplicasLandTwoToAWorker(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.ApplyExample("spread.yaml")

	volumes := map[string]int{}
	for _, pod := range ns.WaitPods(6) {
		volumes[cluster.NodeOf(ns.WaitBound("data-"+pod.Name))]++
	}
	assert.Equal(t, map[string]int{"worker-1": 2, "worker-2": 2, "worker-3": 2}, volumes)
}

func TestTenReplicasStartAtOnceBesideAnotherProgramsLoopDevice(t *testing.T) {
	t.Parallel()
	c := shared(t)
	foreign := c.NewDisk(t, cluster.DiskSpec{Filesystem: "ext4", Size: 32 * cluster.Mi})
	look := func() string {
		sys := filepath.Join("/sys/block", filepath.Base(foreign.Device(t)))
		return cluster.Output(t, c.Command("sh", "-ec", `cd "$0"; cat loop/* queue/discard_max_bytes ro size; sha256sum "$1"`, sys, string(foreign)))
	}
	before := look()

	example, err := os.ReadFile(cluster.Source(t, "deploy/examples/statefulset.yaml"))
	require.NoError(t, err)
	var sets []string
	for name, replicas := range map[string]string{"a": "3", "b": "3", "c": "4"} {
		sets = append(sets, strings.NewReplacer("notes", name, "replicas: 3", "replicas: "+replicas).Replace(string(example)))
	}
	ns := c.Namespace(t)
	ns.Apply(strings.Join(sets, "---\n"))
	ns.WaitPods(10)

	attachments, err := c.Client.StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, attachments.Items)
	assert.Equal(t, before, look())
}
