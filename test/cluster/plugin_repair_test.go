package cluster_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/doctor"
	"github.com/berth-csi/berth/test/harness/cluster"
)

// answers runs the plugin until it asks, lets something happen, and answers.
func (o *operator) answers(answer string, meanwhile func(), args ...string) (printed string, code int) {
	o.t.Helper()
	cmd := o.command(args...)
	stdin, err := cmd.StdinPipe()
	require.NoError(o.t, err)
	defer stdin.Close()
	stderr, err := cmd.StderrPipe()
	require.NoError(o.t, err)
	require.NoError(o.t, cmd.Start())
	reader := bufio.NewReader(stderr)
	question, err := reader.ReadString(']')
	require.NoError(o.t, err, question)
	require.Contains(o.t, question, "[y/N]")
	meanwhile()
	_, err = fmt.Fprintln(stdin, answer)
	require.NoError(o.t, err)
	rest, err := io.ReadAll(reader)
	require.NoError(o.t, err)
	_ = cmd.Wait() // The exit code is returned.
	return string(rest), cmd.ProcessState.ExitCode()
}

func fsckOnlyReadsUnlessAsked(o *operator) {
	node, in := o.c.Node("worker-2"), "--namespace="+o.ns.Name
	claim := o.claimOn(node.Name, "data", "berth")
	o.ns.WaitBound(o.claimOn(node.Name, "plain", "berth-directory-unenforced").Name)
	o.ns.Run(cluster.Pod("writer", "", claim))
	o.ns.Sh("writer", "echo precious >/data/file")
	o.isRefused("is mounted on worker-2", "fsck", in, "data", "--repair", "--yes")
	o.isRefused("directory", "fsck", in, "plain")
	o.isRefused("has no claim", "fsck", in, "absent")
	o.ns.DeletePod("writer")
	pv := o.ns.WaitBound("data")
	o.awaitUnmounted(pv)
	assert.Contains(o.t, o.succeeds("fsck", in, "pvc/data"), "is clean")

	image := fileOf(o.t, pv, "image")
	node.Sh(o.t, "printf 'sif /file links_count 5\nssv state 2\n' | debugfs -w -f - "+image+"; sync "+image)
	damaged := node.Sh(o.t, "sha256sum "+image)
	o.diagnoses(expect(doctor.VolumeUnhealthy, "data", "kubectl berth fsck -n "+o.ns.Name+" data"))
	assert.Contains(o.t, o.exits(1, "fsck", in, "data"), "--repair")
	o.succeeds("fsck", in, "data", "--repair", "--dry-run")
	o.isRefused("nothing was changed", "fsck", in, "data", "--repair")
	require.Equal(o.t, damaged, node.Sh(o.t, "sha256sum "+image))

	assert.Contains(o.t, o.succeeds("fsck", in, "data", "--repair", "--yes"), "is clean")
	o.succeeds("fsck", in, "data")
	o.ns.Run(cluster.Pod("reader", "", claim))
	assert.Equal(o.t, "precious", o.ns.Sh("reader", "cat /data/file"))
}

func pruneDeletesOnlyNamedOrphans(o *operator) {
	node := o.c.Node("worker-2")
	for _, name := range []string{"first", "second", "saved", "bound"} {
		o.claimOn(node.Name, name, "berth")
	}
	orphans, bound := o.orphan("first", "second", "saved"), o.ns.WaitBound("bound")
	first, second, saved := orphans[0], orphans[1], orphans[2]
	imageOf := func(pv *corev1.PersistentVolume) string { return node.Path(fileOf(o.t, pv, "image")) }

	// A volume whose PV cannot be written stays in the state of being created.
	o.c.Apply(o.t, denyPVs)
	o.awaitDenial()
	unborn := o.claimOn(node.Name, "unborn", "berth")
	cluster.Wait(o.t, "the volume to be made", func(context.Context) error {
		listed := cluster.Output(o.t, o.command("volumes", "-n", o.ns.Name))
		return cluster.Expect(regexp.MustCompile(`\(unborn\) .* Changing`).MatchString(listed), "%s", listed)
	})
	o.isRefused("is being created", "prune", "pvc-"+string(unborn.UID), "--yes")
	o.isRefused("is being created", "adopt", "pvc-"+string(unborn.UID), "--yes")
	o.diagnoses(expect(doctor.VolumeWithoutPV, handleOf(first)), expect(doctor.VolumeWithoutPV, handleOf(second)), expect(doctor.VolumeWithoutPV, handleOf(saved)))
	o.c.Kubectl(o.t, "delete", "validatingadmissionpolicybinding", "deny-pvs")
	o.ns.WaitBound("unborn")

	o.isRefused("name each volume", "prune", "--yes")
	o.isRefused("unknown flag", "prune", "--all", "--yes")
	o.isRefused("no volume is called", "prune", "all", "--yes")
	o.isRefused("belongs to PV", "prune", first.Name, handleOf(bound), "--yes")
	assert.Contains(o.t, o.succeeds("prune", first.Name, "--dry-run", "--yes"), o.ns.Name+"/first")
	_, code := o.answers("no", func() {}, "prune", first.Name)
	assert.Equal(o.t, 2, code)
	printed, code := o.answers("yes", func() { o.succeeds("adopt", saved.Name, "--yes") }, "prune", first.Name, saved.Name)
	assert.Equal(o.t, 2, code)
	assert.Contains(o.t, printed, "nothing was changed")
	require.FileExists(o.t, imageOf(first))

	_, code = o.answers(" Y ", func() {}, "prune", first.Name)
	assert.Zero(o.t, code)
	assert.NoFileExists(o.t, imageOf(first))
	assert.FileExists(o.t, imageOf(second))
	assert.Contains(o.t, o.succeeds("prune", first.Name, strings.ToUpper(handleOf(second)), "--yes"), "deleted already")
	assert.NoFileExists(o.t, imageOf(second))
	assert.FileExists(o.t, imageOf(saved))
	assert.FileExists(o.t, imageOf(bound))

	// An adopted volume is deleted like any other.
	o.ns.CreateClaim(cluster.Claim("saved", "berth", "32Mi"))
	o.setPolicy(o.ns.WaitBound("saved").Name, corev1.PersistentVolumeReclaimDelete)
	o.ns.Kubectl("delete", "pvc", "saved")
	o.awaitNoPV(saved.Name)
	assert.NoFileExists(o.t, imageOf(saved))
}

const denyPVs = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: deny-pvs}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE]}]
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: deny-pvs}
spec: {policyName: deny-pvs, validationActions: [Deny]}
`

func (o *operator) awaitDenial() {
	cluster.Wait(o.t, "PVs to be denied", func(context.Context) error {
		probe := o.c.Command("kubectl", "create", "--dry-run=server", "--filename=-")
		probe.Stdin = strings.NewReader("---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: probe}, " +
			"spec: {capacity: {storage: 1}, accessModes: [ReadWriteOnce], hostPath: {path: /tmp}}}")
		result := cluster.Try(o.t, probe)
		return cluster.Expect(strings.Contains(result.Stderr, "deny-pvs"), "%+v", result)
	})
}

func adoptBindsOldNamesToOldData(o *operator) {
	const node = "worker-3"
	solo := cluster.Claim("solo", "berth", "32Mi")
	solo.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOncePod}
	claims := []*corev1.PersistentVolumeClaim{
		solo, cluster.BlockClaim("raw", "berth", "8Mi"), cluster.Claim("plain", "berth-directory-unenforced", "32Mi"),
		cluster.Claim("early", "berth", "32Mi"), cluster.Claim("taken", "berth", "32Mi"), cluster.Claim("twin", "berth", "32Mi"),
		cluster.Claim("lost", "berth", "32Mi"),
	}
	for _, claim := range claims {
		o.ns.CreateClaim(claim)
	}
	o.ns.Run(cluster.Pod("writer", node, claims...))
	o.ns.Sh("writer", "for name in solo plain early taken twin lost; do echo $name >/$name/file; done; echo raw | dd of=/raw conv=fsync")
	o.ns.DeletePod("writer")
	lost, lostUID := o.ns.WaitBound("lost"), o.claim("lost").UID
	old := o.orphan("solo", "raw", "plain", "early", "taken", "twin")
	o.claimOn("worker-2", "twin", "berth")
	youngerTwin := o.orphan("twin")[0]
	usurper := o.ns.WaitBound(o.claimOn(node, "taken", "berth").Name)
	o.ns.CreateClaim(cluster.Claim("early", "berth", "1Gi"))
	// This is also what an adopt leaves when it is cut short between a PV's deletion and its creation.
	o.setPolicy(lost.Name, corev1.PersistentVolumeReclaimRetain)
	o.losePV(lost.Name)
	o.isRefused("still names volume", "prune", lost.Name, "--yes")
	for _, pv := range []*corev1.PersistentVolume{old[0], old[1], old[3], old[4], old[5], lost} {
		o.awaitUnmounted(pv)
	}

	before := o.c.Kubectl(o.t, "get", "pv", "-o", "name")
	tenant, theft := o.c.Namespace(o.t), cluster.Claim("theft", "berth", "32Mi")
	theft.Spec.VolumeName = old[0].Name
	tenant.CreateClaim(theft)
	assert.NotContains(o.t, o.exits(2, "adopt", "--dry-run"), "theft")
	tenant.Kubectl("delete", "pvc", "theft")
	o.isRefused("does not choose", "adopt", "--node", node, "--dry-run")
	require.Equal(o.t, before, o.c.Kubectl(o.t, "get", "pv", "-o", "name"))
	printed := o.exits(2, "adopt", "--yes")
	for _, refusal := range []string{"never replaces a bound claim", "does not choose", "asks for more", "4 refused"} {
		assert.Contains(o.t, printed, refusal)
	}
	assert.Equal(o.t, usurper.Name, o.claim("taken").Spec.VolumeName)
	assert.Equal(o.t, lostUID, o.claim("lost").UID)

	o.ns.Kubectl("delete", "pvc", "early")
	o.ns.CreateClaim(claims[3])
	chosen := []string{"adopt", old[3].Name, old[4].Name + "=" + o.ns.Name + "/mapped", handleOf(old[5]), "--yes"}
	o.succeeds(chosen...)
	assert.Contains(o.t, o.succeeds(chosen...), "Nothing to do")
	o.isRefused("already waits for claim", "adopt", "--yes")
	o.isRefused("only that claim can have it", "adopt", old[3].Name+"=other", "--yes")
	o.succeeds("prune", youngerTwin.Name, "--yes")

	claims[4] = cluster.Claim("mapped", "berth", "32Mi")
	for _, i := range []int{0, 1, 2, 4, 5} {
		o.ns.CreateClaim(claims[i])
	}
	o.ns.Run(cluster.Pod("reader", "", claims...))
	assert.Equal(o.t, "solo\nplain\nearly\ntaken\ntwin\nlost\nraw",
		o.ns.Sh("reader", "cat /solo/file /plain/file /early/file /mapped/file /twin/file /lost/file; head -c 3 /raw"))
	for _, claim := range claims {
		pv := o.ns.WaitBound(claim.Name)
		assert.Equal(o.t, corev1.PersistentVolumeReclaimRetain, pv.Spec.PersistentVolumeReclaimPolicy)
		assert.Equal(o.t, *claim.Spec.StorageClassName, pv.Spec.StorageClassName)
		o.setPolicy(pv.Name, corev1.PersistentVolumeReclaimDelete)
	}
	o.diagnoses()

	// The next rebuild goes by the records.
	record := func() string { return o.c.Node(node).Sh(o.t, "cat "+fileOf(o.t, old[4], "record.json")) }
	assert.Contains(o.t, record(), `"mapped"`)
	o.c.Kubectl(o.t, "exec", "-n", cluster.BerthNamespace, o.c.Node(node).DriverPod(o.t).Name, "--", "berth", "set-claim", handleOf(old[4]), "former/name")
	o.succeeds("adopt", "--yes")
	assert.Contains(o.t, record(), `"mapped"`)

	o.c.Apply(o.t, fmt.Sprintf(secondPV, handleOf(old[4])))
	o.isRefused("more than one PV", "adopt", "--yes")
}

const secondPV = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: second}
spec:
  capacity: {storage: 32Mi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: default, name: theft}
  csi: {driver: csi.berth.local, volumeHandle: %s}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.berth.local/node, operator: In, values: [worker-1]}]}]}}
`
