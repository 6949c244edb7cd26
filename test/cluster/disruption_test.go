package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/berth-csi/berth/test/harness/cluster"
)

func oneWorkerWithADisk() cluster.Config {
	disks := map[string]cluster.DiskSpec{cluster.DefaultPool: {Filesystem: "ext4", Size: 4 * cluster.Gi}}
	return cluster.Config{Workers: []cluster.Worker{{Name: "worker", Disks: disks}}}
}

// The steps follow one another on the same volumes, so each also shows that the last left them sound.
func TestWritersComeThroughEveryDisruption(t *testing.T) {
	t.Parallel()
	c := private(t, oneWorkerWithADisk())
	node := c.Workers[0]
	w := startWriters(t, c)
	mounts := func() string {
		return node.Sh(t, "awk '/kubernetes.io.csi/ { print $2 }' /proc/mounts | sort")
	}
	// unseen also requires that no mount is stacked or lost, and that a new volume works afterwards.
	unseen := func(name string, disrupt func()) {
		t.Log(name)
		before := mounts()
		w.neverNotice(t, func() {
			disrupt()
			c.WaitForBerth(t)
			w.ns.Run(cluster.Pod(name, "", w.ns.CreateClaim(cluster.Claim(name, "berth", "32Mi"))))
			w.ns.DeletePod(name)
		})
		cluster.Wait(t, "the same mounts", func(context.Context) error {
			now := mounts()
			return cluster.Expect(now == before, "they were\n%s\nand are\n%s", before, now)
		})
	}

	unseen("driver-killed", func() { node.KillDriver(t) })
	unseen("chart-upgraded", func() {
		old := node.DriverPod(t).UID
		c.Install(t, "logLevel: 2")
		require.NotEqual(t, old, node.DriverPod(t).UID)
	})
	unseen("kubelet-restarted", func() {
		node.StopKubelet(t)
		node.StartKubelet(t)
	})
	unseen("api-server-away", func() {
		c.StopAPIServer(t)
		time.Sleep(time.Minute)
		c.StartAPIServer(t)
	})

	t.Log("pod force-deleted")
	w.loseNothing(t, func() {
		require.NoError(t, w.ns.Pods.Delete(t.Context(), w.pod.Name, *metav1.NewDeleteOptions(0)))
		w.ns.CreatePod(w.pod)
	})

	t.Log("node rebooted")
	w.loseNothing(t, func() { node.Reboot(t) })

	w.ns.Delete()
	requireNothingLeft(t, c)
}

func TestANodeThatBootsWithoutItsDiskStartsNoPodOnAnEmptyVolume(t *testing.T) {
	t.Parallel()
	config := oneWorkerWithADisk()
	config.Workers[0].Disks = map[string]cluster.DiskSpec{"/mnt/disk": {Filesystem: "xfs", Size: 4 * cluster.Gi}}
	config.Values = "pools: {default: {path: /mnt/disk/berth}}"
	c := private(t, config)
	node := c.Workers[0]
	w := startWriters(t, c)

	w.loseNothing(t, func() {
		disk := node.Disks(t)["/mnt/disk"]
		node.Stop(t)
		node.SetDisk(t, "/mnt/disk", "")
		node.Reboot(t)
		w.ns.WaitEvent(w.pod.Name, `pool "default" is missing`)
		assert.Empty(t, node.Sh(t, "ls -A /mnt/disk"))
		node.Mount(t, "/mnt/disk", disk)
	})
}

// Not parallel, because it stops a driver.
func TestAClaimDeletedDuringItsCreationLeavesNothing(t *testing.T) {
	c := shared(t)
	node, ns := c.Node("worker-2"), c.Namespace(t)
	claim := cluster.Claim("fleeting", "berth", "32Mi")
	claim.Annotations = map[string]string{"volume.kubernetes.io/selected-node": node.Name}

	node.SignalDriver(t, "SIGSTOP")
	t.Cleanup(func() {
		node.SignalDriver(t, "SIGCONT")
		c.WaitForBerth(t)
	})
	name := "pvc-" + string(ns.CreateClaim(claim).UID)
	changes, err := c.Client.CoreV1().PersistentVolumes().Watch(t.Context(),
		metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: "0"})
	require.NoError(t, err)
	ns.WaitEvent(claim.Name, "External provisioner is provisioning")
	ns.Kubectl("delete", "persistentvolumeclaim", claim.Name)
	node.SignalDriver(t, "SIGCONT")

	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	_, err = watchtools.UntilWithoutRetry(ctx, changes, func(change watch.Event) (bool, error) { return change.Type == watch.Deleted, nil })
	require.NoError(t, err, "the volume is made, and then deleted")
	assert.Empty(t, cluster.Try(t, node.Command("grep", "--recursive", "--include=record.json", name, cluster.DefaultPool+"/volumes")).Stdout)
}
