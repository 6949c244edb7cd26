package cluster_test

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/doctor"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/cluster"
)

const faultyClasses = `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: eager}, provisioner: csi.berth.local}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: misnamed}, provisioner: csi.berth.io, volumeBindingMode: WaitForFirstConsumer}
`

func doctorExplainsClassesAndClaims(o *operator) {
	o.c.Apply(o.t, "---"+faultyClasses)
	misspelt, poolless := o.c.Class(o.t, "bakend: Directroy", `enforcesize: "false"`), o.c.Class(o.t, "pool: bluk")
	bulk := o.c.Class(o.t, "pool: bulk")
	o.ns.CreateClaim(cluster.Claim("typo", "breth", "32Mi"))
	many := cluster.Claim("many", "berth", "32Mi")
	many.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	o.ns.CreateClaim(many)
	o.ns.CreatePod(cluster.Pod("greedy", "", o.ns.CreateClaim(cluster.Claim("huge", bulk, "1Ti"))))
	o.ns.CreatePod(cluster.Pod("limited", "", o.ns.CreateClaim(cluster.Claim("quota", "berth-directory", "32Mi"))))
	o.ns.CreateClaim(onNode("worker-1", cluster.BlockClaim("rawdir", "berth-directory-unenforced", "32Mi")))

	// Each fits on worker-2 alone, so the scheduler takes the pair.
	o.ns.CreatePod(preferring("worker-2", cluster.Pod("pair", "",
		o.ns.CreateClaim(cluster.Claim("one", bulk, "300Mi")), o.ns.CreateClaim(cluster.Claim("two", bulk, "300Mi")))))
	var loser string
	cluster.Wait(o.t, "one of the pair to be bound", func(context.Context) error {
		for first, second := range map[string]string{"one": "two", "two": "one"} {
			if o.claim(first).Spec.VolumeName != "" {
				loser = second
			}
		}
		return cluster.Expect(loser != "", "neither is")
	})

	claims := []symptom{
		expect(doctor.UnknownClass, "typo", "storageClassName: berth\n"),
		expect(doctor.ReadWriteMany, "many", "- ReadWriteOnce"),
		expect(doctor.FitsNowhere, "huge", "needs 1Ti", "worker-1 has room for 1."),
		expect(doctor.NoQuotas, "quota", "prjquota"),
		expect(doctor.ProvisioningFails, "rawdir", "InvalidArgument"),
		expect(doctor.SecondClaimDoesNotFit, loser, "worker-2 has room for 1", "kubernetes.io/hostname: worker-1"),
	}
	classes := []symptom{
		expect(doctor.ImmediateBinding, "eager"),
		expect(doctor.UnknownProvisioner, "misnamed"),
		expect(doctor.BadParameter, misspelt, `"bakend"`, "backend: directory", `enforceSize: "false"`),
		expect(doctor.UnknownPool, poolless, "pool: bulk"),
	}
	for _, finding := range o.diagnoses(append(classes, claims...)...)[:len(classes)] {
		replace := o.c.Command("kubectl", "replace", "--force", "-f", "-")
		replace.Stdin = strings.NewReader(finding.Fixes[0].YAML)
		cluster.Output(o.t, replace)
	}
	o.diagnoses(claims...)
}

func doctorExplainsPlacement(o *operator) {
	on := func(node string) string { return "nodeSelector: {kubernetes.io/hostname: " + node + "}" }
	o.claimOn("worker-1", "data-huddle-0", "berth")
	o.claimOn("worker-1", "data-huddle-1", "berth")
	o.ns.Apply(statefulSet("huddle", 2, "berth", "") + "\n---" + statefulSet("running", 1, "berth", on("worker-2")))
	claims := map[string]*corev1.PersistentVolumeClaim{}
	for name, node := range map[string]string{"cordoned": "worker-2", "tainted": "worker-3", "picky": "worker-1", "left": "worker-1", "right": "worker-2"} {
		claims[name] = o.claimOn(node, name, "berth")
	}
	for name := range claims {
		o.ns.WaitBound(name)
	}
	o.ns.WaitPods(3)
	o.diagnoses(expect(doctor.ReplicasOnOneNode, "huddle", "2 replicas on worker-1", "topologySpreadConstraints:", "app: huddle"))

	o.c.Kubectl(o.t, "cordon", "worker-2")
	o.c.Kubectl(o.t, "taint", "node", "worker-3", "team=ml:NoSchedule")
	o.ns.CreatePod(cluster.Pod("cordoned", "", claims["cordoned"]))
	o.ns.CreatePod(cluster.Pod("tainted", "", claims["tainted"]))
	o.ns.CreatePod(cluster.Pod("torn", "", claims["left"], claims["right"]))
	picky := cluster.Pod("picky", "", claims["picky"])
	picky.Spec.NodeSelector = map[string]string{"disks": "fast"}
	o.ns.CreatePod(picky)

	// The huddle has nowhere else to go now.
	found := o.diagnoses(
		expect(doctor.NodeCordoned, "cordoned", "cannot be scheduled", "worker-2"),
		expect(doctor.NodeTainted, "tainted", "team=ml:NoSchedule", "key: team"),
		expect(doctor.NodeExcluded, "picky", "worker-1"),
		expect(doctor.NodeCordoned, "running-0", "if it were deleted"),
		expect(doctor.VolumesApart, "torn", "left is on worker-1", "right is on worker-2"),
	)
	o.follow(found[0].Fixes[0])
	o.follow(found[1].Fixes[1])
	o.follow(found[2].Fixes[1])
	for _, pod := range []string{"cordoned", "tainted", "picky"} {
		o.ns.WaitReady(pod)
	}
}

func doctorExplainsVolumes(o *operator) {
	node, bulk := o.c.Node("worker-2"), o.c.Class(o.t, "pool: bulk")
	pvs := map[string]*corev1.PersistentVolume{}
	names := []string{"full", "files", "thinned", "vanished", "greedy", "forgotten"}
	for _, name := range names {
		o.claimOn(node.Name, name, bulk)
	}
	for _, name := range names {
		pvs[name] = o.ns.WaitBound(name)
	}
	o.ns.Run(cluster.Pod("writer", "", o.claim("full"), o.claim("files")))
	o.ns.Sh("writer", `cat /dev/zero >/full/zeros || sync /full/zeros
		cd /files; seq $(df -i . | awk 'END {print $(NF-2)}') | xargs touch`)
	requestSize(o.ns, "greedy", "1000Gi")
	o.orphan("forgotten")
	node.Sh(o.t, "fallocate --punch-hole --offset 16M --length 16M "+fileOf(o.t, pvs["thinned"], "image"))
	require.NoError(o.t, os.RemoveAll(node.Path(fileOf(o.t, pvs["vanished"], ""))))
	// A record comes from a disk, where anything can be written.
	record := node.Path(fileOf(o.t, pvs["forgotten"], "record.json"))
	data, err := os.ReadFile(record)
	require.NoError(o.t, err)
	require.NoError(o.t, os.WriteFile(record, []byte(strings.Replace(string(data), `"forgotten"`, `"\u001b[2J\n\u009b$(id)"`, 1)), 0o600))
	o.restartDriver(node)

	forgotten := handleOf(pvs["forgotten"])
	found := o.diagnoses(
		expect(doctor.VolumeUnhealthy, "thinned", "no longer reserved"),
		expect(doctor.ResizeStuck, "greedy", "from 32Mi to 1000Gi"),
		expect(doctor.PVWithoutVolume, pvs["vanished"].Name),
		expect(doctor.VolumeWithoutPV, forgotten, "kubectl berth adopt "+forgotten),
		expect(doctor.VolumeNearlyFull, "full", "% full", `"storage":"64Mi"`),
		expect(doctor.VolumeNearlyFull, "files", "inodes"),
	)
	volumes := o.succeeds("volumes", "-n", o.ns.Name)
	for _, row := range []string{`thinned .* ReservationLost\n`, `vanished .* NoVolume\n`, `\(\\x1b\[2J\\n\\u009b\$\(id\)\) .* NoPV\n`} {
		assert.Regexp(o.t, row, volumes)
	}
	for _, printed := range []string{
		volumes, o.exits(1, "doctor"), o.exits(1, "doctor", "-o", "json"), o.exits(1, "doctor", "-o", "yaml"),
		o.succeeds("prune", forgotten, "--dry-run"), o.exits(2, "adopt", "--yes"),
	} {
		assert.False(o.t, strings.ContainsAny(printed, "\x1b\u009b"), printed)
	}

	o.ns.Run(cluster.Pod("mounter", "", o.claim("thinned")))
	o.follow(found[1].Fixes[0])
	o.follow(found[2].Fixes[1])
	o.follow(found[3].Fixes[1])
	o.ns.Sh("writer", "rm /full/zeros; cd /files; ls | xargs rm; sync /full /files")
	o.diagnoses()
	o.ns.WaitEvent("greedy", "Require file system resize")
}

func (o *operator) restartDriver(node *cluster.Node) {
	o.c.Kubectl(o.t, "delete", "pod", "-n", cluster.BerthNamespace, node.DriverPod(o.t).Name)
	o.c.WaitForBerth(o.t)
}

func doctorExplainsDriversAndPools(o *operator) {
	o.ns.WaitBound(o.claimOn("worker-3", "unserved", "berth").Name)
	o.ns.WaitBound(o.claimOn("worker-1", "growing", "berth").Name)
	o.c.Kubectl(o.t, "label", "node", "worker-3", "storage-")
	o.c.Kubectl(o.t, "label", "node", "worker-2", volume.TopologyKey+"-")
	o.c.Kubectl(o.t, "scale", "deployment", "-n", cluster.BerthNamespace, "berth-controller", "--replicas=0")
	o.c.Kubectl(o.t, "wait", "pods", "-n", cluster.BerthNamespace, "-l", "app.kubernetes.io/component=controller", "--for=delete", "--timeout="+cluster.Patience.String())
	requestSize(o.ns, "growing", "64Mi")
	first, filler := o.c.Node("worker-1"), cluster.BulkMount+"/filler"
	first.Sh(o.t, fmt.Sprintf(`fallocate --length $(($(df --output=avail -B1 %s | tail -1) - 4194304)) %s`, cluster.BulkMount, filler))

	others := []symptom{
		expect(doctor.DriverUnregistered, "worker-2", volume.TopologyKey),
		expect(doctor.DriverMissing, "worker-3", "unserved"),
		expect(doctor.ResizeStuck, "growing", "berth-controller"),
	}
	found := o.diagnoses(append(others, expect(doctor.PoolFull, "worker-1", `"bulk"`))...)
	first.Sh(o.t, "rm "+filler+"; mount -o remount,ro "+cluster.BulkMount)
	o.diagnoses(append(others, expect(doctor.PoolUnhealthy, "worker-1", "read-only"))...)
	o.isRefused("is not missing", "release", "worker-1", "--pool", "bulk", "--yes")

	first.Sh(o.t, "mount -o remount,rw "+cluster.BulkMount)
	o.c.Kubectl(o.t, "label", "node", "worker-3", "storage=berth")
	o.c.Kubectl(o.t, "scale", "deployment", "-n", cluster.BerthNamespace, "berth-controller", "--replicas=1")
	o.follow(found[0].Fixes[0])
	o.c.WaitForBerth(o.t)
	o.diagnoses()
}

func doctorExplainsSnapshotController(o *operator) {
	const namespace, name = "kube-system", "snapshot-controller"
	o.ns.WaitBound(o.claimOn("worker-1", "data", "berth").Name)
	controller := func(args ...string) string { return o.c.Kubectl(o.t, append(args, "-n", namespace)...) }
	controller("patch", "deployment", name, "--type=json", "-p", `[{"op":"remove","path":"/spec/template/spec/containers/0/args"}]`)
	controller("rollout", "status", "deployment", name, "--timeout="+cluster.Patience.String())
	o.ns.CreateSnapshot("nightly", "berth", "data")
	found := o.diagnoses(expect(doctor.SnapshotsNotDistributed, name, "nightly"))

	// With the flag in place only the effect is left to see, as on a cluster that hides its controllers.
	o.follow(found[0].Fixes[0])
	found = o.diagnoses(expect(doctor.SnapshotsNotDistributed, "nightly"))
	o.follow(found[0].Fixes[0])
	o.ns.WaitSnapshot("nightly")
	o.ns.Kubectl("delete", "volumesnapshot", "nightly")
}
