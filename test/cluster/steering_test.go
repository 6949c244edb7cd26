package cluster_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/test/harness/cluster"
)

func TestCloneRunsBesideItsSourceWithNoSelector(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Run(cluster.Pod("source", "worker-3", ns.CreateClaim(cluster.Claim("data", "berth", "32Mi"))))
	ns.Sh("source", "echo original >/data/file")

	clone := cluster.Pod("clone", "", ns.CreateClaim(cluster.CloneOf("data", cluster.Claim("copy", "berth", "64Mi"))))

	assert.Equal(t, "worker-3", ns.Run(preferring("worker-1", clone)).Spec.NodeName)
	assert.Equal(t, "original", ns.Sh("clone", "cat /copy/file; echo changed >/copy/file"))
	assert.Equal(t, "original", ns.Sh("source", "cat /data/file"))
	assert.Greater(t, filesystemBytes(t, ns, "clone", "/copy"), 32*cluster.Mi)
}

func TestPodsOtherClaimsFollowItsRestore(t *testing.T) {
	t.Parallel()
	ns := snapshotOn(t, "worker-3")
	restore := cluster.RestoreOf("snap", cluster.Claim("restore", "berth", "32Mi"))
	pod := cluster.Pod("app", "", ns.CreateClaim(cluster.Claim("scratch", "berth", "32Mi")), restore)
	// The gate keeps the scheduler out, so whatever places the claims is berth-controller.
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "test"}}
	ns.CreatePod(pod)
	ns.CreateClaim(restore)

	assert.Equal(t, "worker-3", cluster.NodeOf(ns.WaitBound("scratch")))
	ns.WaitEvent("scratch", `the volume goes on worker-3 because pod "app" also uses claim "restore"`)
	ns.Kubectl("patch", "pod", "app", "--type=merge", "--patch", `{"spec": {"schedulingGates": null}}`)
	assert.Equal(t, "worker-3", ns.WaitReady("app").Spec.NodeName)
}

func TestReplicasOtherClaimsFollowItsCopyBeforeItsPodExists(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Apply(fmt.Sprintf(twoClaimStatefulSet, 0, "berth"))
	ns.CreateClaim(onNode("worker-3", cluster.Claim("source", "berth", "32Mi")))
	ns.CreateClaim(cluster.Claim("log-db-1", "berth", "32Mi"))
	ns.CreateClaim(cluster.Claim("log-db-11", "berth", "32Mi"))
	ns.CreateClaim(cluster.CloneOf("source", cluster.Claim("data-db-11", "berth", "32Mi")))

	assert.Equal(t, "worker-3", cluster.NodeOf(ns.WaitBound("log-db-11")))
	assert.NotContains(t, ns.Kubectl("get", "pvc", "log-db-1", "--output=yaml"), "selected-node")
}

func TestRestoresSayWhatStandsInTheirWay(t *testing.T) {
	t.Parallel()
	ns := snapshotOn(t, "worker-2")
	restore := func(name string) *corev1.PersistentVolumeClaim {
		return ns.CreateClaim(cluster.RestoreOf("snap", cluster.Claim(name, "berth", "32Mi")))
	}
	ns.CreatePod(cluster.Pod("picky", "worker-1", restore("first")))
	elsewhere := ns.CreateClaim(onNode("worker-1", cluster.Claim("elsewhere", "berth", "32Mi")))
	ns.WaitBound("elsewhere")
	ns.CreatePod(cluster.Pod("torn", "", restore("second"), elsewhere))
	pinned := cluster.Pod("pinned", "", restore("third"))
	pinned.Spec.NodeName = "worker-3"
	ns.CreatePod(pinned)

	ns.WaitEvent("first", `pod "picky" must run on worker-2, where this copy is made, but that node does not match the pod's nodeSelector`)
	ns.WaitEvent("second", `pod "torn" cannot start: this copy is made on worker-2, and its claim "elsewhere" belongs to another node`)
	ns.WaitEvent("third", `pod "pinned" must run on worker-2, where this copy is made, but its nodeName is worker-3`)
}

const restoredStatefulSet = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: busybox:latest, imagePullPolicy: Never, command: [sleep, "86400"], volumeMounts: [{name: data, mountPath: /data}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: berth
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 32Mi}}
        dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: snap}
`

func TestReplicasRestoredFromOneSnapshotRunOnItsNodeAndAreWarned(t *testing.T) {
	t.Parallel()
	ns := snapshotOn(t, "worker-3")
	ns.Apply(restoredStatefulSet)

	for _, pod := range ns.WaitPods(3) {
		assert.Equal(t, "worker-3", pod.Spec.NodeName)
		ns.WaitEvent("data-"+pod.Name, `this and other copies of snapshot "snap" are all on worker-3`)
	}
}

func TestRestoreThatTheSchedulerMisplacedStillArrives(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	// A directory in use cannot be snapshotted, and until it is the restore stays on the wrong node.
	ns.Run(cluster.Pod("source", "worker-3", ns.CreateClaim(cluster.Claim("data", "berth-directory-unenforced", "32Mi"))))
	ns.Sh("source", "echo kept >/data/file")
	// Made before its snapshot, the claim is on its way to the wrong node before anything can steer it.
	restore := ns.CreateClaim(onNode("worker-1", cluster.RestoreOf("snap", cluster.Claim("restore", "berth-directory-unenforced", "32Mi"))))
	ns.WaitEvent("restore", "error getting snapshot")
	ns.CreateSnapshot("snap", "berth", "data")
	ns.WaitEvent("restore", `the scheduler chose worker-1 first, but the volume belongs on worker-3 because snapshot "snap" is there`)

	ns.DeletePod("source")

	assert.Equal(t, "worker-3", ns.Run(cluster.Pod("app", "", restore)).Spec.NodeName)
	assert.Equal(t, "kept", ns.Sh("app", "cat /restore/file"))
}

func TestRestoreWithoutRoomWaitsOnItsNodeUntilThereIsSome(t *testing.T) {
	c := shared(t)
	class := emptyBulkClass(t, c)
	ns := snapshotOn(t, "worker-3")
	ns.CreateClaim(onNode("worker-3", cluster.BlockClaim("rival", class, "3Gi")))
	ns.WaitBound("rival")
	created := time.Now()
	restore := ns.CreateClaim(cluster.RestoreOf("snap", cluster.Claim("restore", class, "1Gi")))

	ns.WaitEvent("restore", `the volume can only go on worker-3 because snapshot "snap" is there, and it needs 1Gi where`)
	cluster.Wait(t, "a third refusal", func(ctx context.Context) error {
		events, err := c.Client.CoreV1().Events(ns.Name).List(ctx, metav1.ListOptions{FieldSelector: "reason=ProvisioningFailed"})
		require.NoError(t, err)
		refusals := int32(0)
		for _, event := range events.Items {
			refusals += event.Count
		}
		return cluster.Expect(refusals >= 3, "there are %d", refusals)
	})
	// A slow machine only makes this longer.
	assert.Greater(t, time.Since(created), time.Second, "the claim is sent back with no pause")

	// The other workers have the room, so the scheduler now keeps offering them.
	ns.CreatePod(cluster.Pod("app", "", restore))
	ns.WaitEvent("app", "provisioning failed")
	ns.Kubectl("delete", "pvc", "rival")

	assert.Equal(t, "worker-3", ns.WaitReady("app").Spec.NodeName)
	ns.Kubectl("delete", "volumesnapshot", "snap")
}

func TestPreProvisionedSnapshotsThatNoNodeHasSaySo(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	importSnapshot(ns, "lost", "s-0123456789abcdef-0123456789abcdef0123456789abcdef-worker-9", "Retain")
	importSnapshot(ns, "typo", "snapshot-1", "Retain")
	ns.CreateClaim(cluster.RestoreOf("lost", cluster.Claim("restore", "berth", "32Mi")))

	ns.WaitEvent("restore", `snapshot "lost" is on worker-9, which is not in the cluster`)
	cluster.Wait(t, "an event on the content", func(ctx context.Context) error {
		events, err := c.Client.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: "reason=BadHandle,involvedObject.name=" + ns.Name + "-typo"})
		require.NoError(t, err)
		return cluster.Expect(len(events.Items) > 0, "there is none")
	})
	// No node's csi-snapshotter will ever let these go.
	for _, name := range []string{"lost", "typo"} {
		ns.Kubectl("delete", "pvc", "restore", "--ignore-not-found")
		ns.Kubectl("delete", "volumesnapshot", name)
		c.Kubectl(t, "delete", "volumesnapshotcontent", ns.Name+"-"+name, "--wait=false")
		cluster.Try(t, c.Command("kubectl", "patch", "volumesnapshotcontent", ns.Name+"-"+name, "--type=merge", "--patch", `{"metadata": {"finalizers": null}}`))
	}
}

// snapshotOn returns a namespace with the snapshot "snap" of an empty 32Mi volume.
func snapshotOn(t *testing.T, node string) *cluster.Namespace {
	t.Helper()
	ns := shared(t).Namespace(t)
	ns.CreateClaim(onNode(node, cluster.Claim("source", "berth", "32Mi")))
	ns.WaitBound("source")
	ns.CreateSnapshot("snap", "berth", "source")
	ns.WaitSnapshot("snap")
	return ns
}

const preProvisionedSnapshot = `
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  volumeSnapshotClassName: berth
  source: {volumeSnapshotContentName: %[1]s-%[2]s}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: %[1]s-%[2]s}
spec:
  driver: csi.berth.local
  volumeSnapshotClassName: berth
  volumeSnapshotRef: {namespace: %[1]s, name: %[2]s}
  source: {snapshotHandle: %[3]s}
  deletionPolicy: %[4]s
`

// importSnapshot makes a VolumeSnapshot from a handle. Its content is named NAMESPACE-NAME, and has no label.
func importSnapshot(ns *cluster.Namespace, name, handle, deletionPolicy string) {
	ns.Apply(fmt.Sprintf(preProvisionedSnapshot, ns.Name, name, handle, deletionPolicy))
}
