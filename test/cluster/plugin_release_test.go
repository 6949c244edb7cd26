package cluster_test

import (
	"context"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/doctor"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/test/harness/cluster"
)

func (o *operator) awaitNewVolume(claim, pod string, old *corev1.PersistentVolume) {
	o.t.Helper()
	assert.NotEqual(o.t, old.Name, o.ns.WaitBound(claim).Name)
	o.ns.WaitReady(pod)
	assert.Empty(o.t, o.ns.Sh(pod, "ls /data"))
}

func releaseOfALostDisk(o *operator) {
	o.c.Settle(o.t)
	node, bulk := o.c.Node("worker-2"), o.c.Class(o.t, "pool: bulk")
	o.ns.Apply(statefulSet("db", 1, bulk, "nodeSelector: {kubernetes.io/hostname: worker-2}"))
	bystander := o.ns.WaitBound(o.claimOn(node.Name, "bystander", "berth").Name)
	o.ns.WaitPods(1)
	o.ns.Sh("db-0", "echo precious >/data/file; sync /data/file")
	old := o.ns.WaitBound("data-db-0")
	o.isRefused("is Ready", "release", node.Name, "--yes")
	o.isRefused("not a pool name", "release", node.Name, "--pool=", "--yes")
	o.isRefused("is not missing", "release", node.Name, "--pool", "bulk", "--yes")
	o.isRefused("its pools are bulk, default", "release", node.Name, "--pool", "blk", "--yes")

	// A disk that is back by the time the user agrees is not released.
	disk := node.Unmount(o.t, cluster.BulkMount)
	missing := expect(doctor.PoolMissing, node.Name, "data-db-0", "kubectl berth release worker-2 --pool bulk")
	o.diagnoses(missing)
	printed, code := o.answers("yes", func() {
		node.Mount(o.t, cluster.BulkMount, disk)
		o.diagnoses()
	}, "release", node.Name, "--pool", "bulk")
	require.Equal(o.t, 2, code, printed)

	node.SetDisk(o.t, cluster.BulkMount, "")
	node.Reboot(o.t)
	found := o.diagnoses(missing)
	assert.Regexp(o.t, `worker-2 +bulk .* PoolMissing\n`, o.succeeds("status"))
	o.isRefused("cannot read pool bulk", "adopt", "--yes")
	o.succeeds("release", node.Name, "--pool", "bulk", "--dry-run")
	require.Nil(o.t, o.claim("data-db-0").DeletionTimestamp)
	o.follow(found[0].Fixes[1])
	assert.Contains(o.t, o.succeeds("release", "node/Worker-2", "--pool", "Bulk", "--yes"), "Nothing to do")
	assert.Equal(o.t, bystander.Name, o.claim("bystander").Spec.VolumeName)

	node.Mount(o.t, cluster.BulkMount, o.c.NewDisk(o.t, cluster.DiskSpec{Filesystem: "ext4", Size: 512 * cluster.Mi}))
	o.awaitNewVolume("data-db-0", "db-0", old)

	// The old disk turns up again, and another node takes it in.
	other := o.c.Node("worker-1")
	other.Unmount(o.t, cluster.BulkMount)
	other.Mount(o.t, cluster.BulkMount, disk)
	o.follow(o.diagnoses(expect(doctor.PoolMissing, other.Name, "another pool"))[0].Fixes[1])
	o.diagnoses(expect(doctor.VolumeWithoutPV, handleOf(old), "on worker-1"))
	o.recovers(old, bulk)
}

// recovers adopts a released volume under a new name, and finds its data.
func (o *operator) recovers(old *corev1.PersistentVolume, class string) {
	o.t.Helper()
	o.isRefused("never replaces a bound claim", "adopt", old.Name, "--yes")
	o.succeeds("adopt", old.Name+"=old", "--yes")
	o.ns.Run(cluster.Pod("reader", "", o.ns.CreateClaim(cluster.Claim("old", class, "32Mi"))))
	assert.Equal(o.t, "precious", o.ns.Sh("reader", "cat /old/file"))
	o.setPolicy(old.Name, corev1.PersistentVolumeReclaimDelete)
}

func deadNodeIsReleased(o *operator) {
	o.c.Settle(o.t)
	dead, heir, bulk := o.c.Node("worker-3"), o.c.Node("worker-1"), o.c.Class(o.t, "pool: bulk")
	for claim, class := range map[string]string{"data-db-0": "berth", "data-idle-0": "berth", "data-files-0": bulk} {
		o.ns.WaitBound(o.claimOn(dead.Name, claim, class).Name)
	}
	o.ns.Apply(statefulSet("db", 1, "berth", "") + "\n---" + statefulSet("files", 1, bulk, ""))
	for _, pod := range o.ns.WaitPods(2) {
		o.ns.Sh(pod.Name, "echo precious >/data/file; sync /data/file")
	}
	db, idle, files, filesUID := o.ns.WaitBound("data-db-0"), o.ns.WaitBound("data-idle-0"), o.ns.WaitBound("data-files-0"), o.claim("data-files-0").UID
	o.diagnoses()

	dead.Stop(o.t)
	o.claimOn(dead.Name, "unborn", "berth")
	o.ns.CreateSnapshot("too-late", "berth", "data-db-0")
	cluster.Wait(o.t, "the snapshot to hold its claim", func(context.Context) error {
		return cluster.Expect(len(o.claim("data-db-0").Finalizers) > 1, "it does not")
	})
	o.c.Kubectl(o.t, "wait", "node/"+dead.Name, "--for=condition=Ready=Unknown", "--timeout="+cluster.Patience.String())
	o.c.Kubectl(o.t, "wait", "node/"+dead.Name, "--for=jsonpath={.spec.taints[0].key}", "--timeout="+cluster.Patience.String())
	o.ns.Apply(statefulSet("idle", 1, "berth", ""))
	o.ns.WaitEvent("idle-0", "0/3 nodes are available")
	down := expect(doctor.NodeDown, dead.Name, "data-db-0", "unborn", "kubectl berth release worker-3")
	o.diagnoses(down)
	assert.Regexp(o.t, `worker-3 .* Unreachable\n`, o.succeeds("status"))

	// One of its disks goes into another node.
	heir.Unmount(o.t, cluster.BulkMount)
	heir.Mount(o.t, cluster.BulkMount, dead.Disks(o.t)[cluster.BulkMount])
	dead.SetDisk(o.t, cluster.BulkMount, "")
	o.follow(o.diagnoses(expect(doctor.PoolMissing, heir.Name), down)[0].Fixes[1])
	moved := o.diagnoses(expect(doctor.DiskMoved, files.Name, "is on worker-1"), down)[0]
	o.isRefused("is not lost", "release", dead.Name, "--dry-run")
	o.follow(moved.Fixes[0])
	assert.Equal(o.t, filesUID, o.claim("data-files-0").UID)
	assert.Equal(o.t, heir.Name, cluster.NodeOf(o.ns.WaitBound("data-files-0")))

	o.interruptRelease(dead.Name, "data-idle-0")
	o.succeeds("release", dead.Name, "--yes")
	assert.Contains(o.t, o.succeeds("release", dead.Name, "--yes"), "Nothing to do")
	assert.Empty(o.t, o.claim("unborn").Annotations[objects.SelectedNode])
	o.awaitNewVolume("data-db-0", "db-0", db)
	o.awaitNewVolume("data-idle-0", "idle-0", idle)
	assert.Equal(o.t, heir.Name, o.ns.WaitReady("files-0").Spec.NodeName)
	assert.Equal(o.t, "precious", o.ns.Sh("files-0", "cat /data/file"))

	dead.Reboot(o.t)
	// The late snapshot keeps its volume busy for a moment.
	o.c.Kubectl(o.t, "wait", "volumesnapshotcontents", "--all", "--for=jsonpath={.status.readyToUse}=true", "--timeout="+cluster.Patience.String())
	o.diagnoses(expect(doctor.VolumeWithoutPV, handleOf(db)), expect(doctor.VolumeWithoutPV, handleOf(idle)), expect(doctor.PoolMissing, dead.Name))
	o.recovers(db, "berth")

	// It comes back blank under the same name, and then leaves the cluster.
	o.succeeds("adopt", idle.Name+"=spare", "--yes")
	dead.Replace(o.t)
	o.diagnoses(expect(doctor.PVWithoutVolume, dead.Name, "kubectl berth release worker-3 --pool default"))
	assert.Contains(o.t, o.succeeds("release", dead.Name, "--pool", "default", "--dry-run"), "Delete PV "+db.Name)
	dead.Stop(o.t)
	o.c.Kubectl(o.t, "delete", "node", dead.Name)
	o.follow(o.diagnoses(expect(doctor.NodeGone, dead.Name, "old"))[0].Fixes[2])
	o.diagnoses()
}

// interruptRelease kills a release while it waits for a claim that cannot go.
func (o *operator) interruptRelease(node, claim string) {
	o.t.Helper()
	o.ns.Kubectl("patch", "pvc", claim, "--type=json", "-p", `[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/hold"}]`)
	pv := o.ns.WaitBound(claim)
	release := o.command("release", node, "--yes")
	require.NoError(o.t, release.Start())
	cluster.Wait(o.t, "the release to reach "+claim, func(context.Context) error {
		return cluster.Expect(o.claim(claim).DeletionTimestamp != nil, "it has not")
	})
	require.NoError(o.t, release.Process.Kill())
	require.Error(o.t, release.Wait())
	assert.Equal(o.t, "Retain", o.c.Kubectl(o.t, "get", "pv", pv.Name, "-o", "jsonpath={.spec.persistentVolumeReclaimPolicy}"))
	o.ns.Kubectl("patch", "pvc", claim, "-p", `{"metadata":{"finalizers":null}}`)
}
