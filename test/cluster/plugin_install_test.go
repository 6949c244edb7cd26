package cluster_test

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/doctor"
	"github.com/berth-csi/berth/test/harness/cluster"
)

const otherClasses = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disks}
provisioner: kubernetes.io/no-provisioner
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lvm}
provisioner: topolvm.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: lvm, namespace: default}
storageClassName: lvm
nodeTopology: {matchLabels: {kubernetes.io/hostname: worker-2}}
capacity: 3Gi
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: too-early}
provisioner: csi.berth.local
volumeBindingMode: WaitForFirstConsumer
---
# A network disk in a zone that has no node just now is not lost.
apiVersion: v1
kind: PersistentVolume
metadata: {name: zonal}
spec:
  storageClassName: network
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: disks.example.com, volumeHandle: disk-1}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [west]}]}]}}
`

// localClaim is bound to a static local PV.
func (o *operator) localClaim(name, node, directory string) *corev1.PersistentVolumeClaim {
	o.c.Apply(o.t, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec:
  storageClassName: disks
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: %[2]s, name: %[1]s}
  local: {path: %[3]s}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[4]s]}]}]}}
`, name, o.ns.Name, directory, node))
	claim := o.ns.CreateClaim(cluster.Claim(name, "disks", "1Gi"))
	o.ns.WaitBound(name)
	return claim
}

// losePV deletes a bound PV as people do when it stays Terminating.
func (o *operator) losePV(name string) {
	o.c.Kubectl(o.t, "delete", "pv", name, "--wait=false")
	o.c.Kubectl(o.t, "patch", "pv", name, "-p", `{"metadata":{"finalizers":null}}`)
	o.awaitNoPV(name)
}

func doctorWorksOnOtherVolumes(o *operator) {
	assert.Contains(o.t, o.succeeds("doctor"), "No problems found in the cluster")
	assert.Contains(o.t, o.succeeds("status"), "No node runs Berth's driver")

	o.c.Apply(o.t, otherClasses)
	o.ns.CreatePod(cluster.Pod("no-disk", "", o.localClaim("unplugged", "worker-2", "/no/such/disk")))
	o.ns.CreatePod(cluster.Pod("torn", "", o.localClaim("left", "worker-1", "/tmp"), o.localClaim("right", "worker-2", "/tmp")))
	o.ns.CreatePod(cluster.Pod("stranded", "", o.localClaim("far", "retired", "/tmp")))
	o.losePV(o.localClaim("lost", "worker-1", "/tmp").Name)
	o.ns.CreateClaim(cluster.Claim("hopeful", "berth", "1Gi"))
	o.ns.CreateClaim(cluster.Claim("large", "lvm", "4Gi"))
	o.ns.CreateClaim(cluster.Claim("small", "lvm", "3Gi"))
	o.ns.CreatePod(cluster.Pod("slip", "", cluster.Claim("smal", "", "1")))
	classless := cluster.Claim("classless", "", "1Gi")
	classless.Spec.StorageClassName = nil
	o.ns.CreateClaim(classless)
	o.localClaim("repo", "worker-3", "/tmp")
	sharing := "volumes: [{name: data, persistentVolumeClaim: {claimName: repo}}]\n      schedulingGates: [{name: held}]"
	o.ns.Apply(workload("StatefulSet", "peers", 3, sharing) + "\n---" + workload("Deployment", "web", 2, sharing))
	o.ns.Apply(workload("Deployment", "readers", 2, strings.Replace(sharing, "repo", "repo, readOnly: true", 1)))

	found := o.diagnoses(
		expect(doctor.SharedClaim, "peers", "3 replicas", "volumeClaimTemplates:"),
		expect(doctor.SharedClaim, "web", "2 replicas", "ephemeral:"),
		expect(doctor.ImmediateBinding, "disks", "volumeBindingMode: WaitForFirstConsumer"),
		expect(doctor.DriverMissing, "too-early"),
		expect(doctor.MountFails, "no-disk", "/no/such/disk"),
		expect(doctor.VolumesApart, "torn", "left is on worker-1", "right is on worker-2"),
		expect(doctor.NodeGone, "retired", "kubectl delete pvc -n "+o.ns.Name+" far"),
		expect(doctor.ClaimLost, "lost"),
		expect(doctor.UnknownClass, "hopeful", `"berth"`),
		expect(doctor.FitsNowhere, "large", "worker-2 has room for 3Gi"),
		expect(doctor.ClaimMissing, "slip", "claimName: small"),
		expect(doctor.NoClass, "classless", "kubectl patch pvc"),
	)

	indent := func(text, by string) string { return strings.ReplaceAll(text, "\n", "\n"+by) }
	for _, fixed := range []string{
		workload("StatefulSet", "own", 3, "\n  "+indent(found[0].Fixes[0].YAML, "  ")),
		workload("Deployment", "own", 2, indent(found[1].Fixes[0].YAML, "      ")),
	} {
		check := o.ns.Command("create", "--dry-run=server", "--output=yaml", "--filename=-")
		check.Stdin = strings.NewReader(fixed)
		assert.Contains(o.t, cluster.Output(o.t, check), "storageClassName: disks")
	}

	for _, target := range []string{"stranded", "far", " PVC/far ", o.ns.Name + "/stranded"} {
		own := o.findings("-n", o.ns.Name, target)
		if assert.Len(o.t, own, 1, target) {
			assert.Equal(o.t, doctor.NodeGone, own[0].Code)
		}
	}
	assert.Empty(o.t, o.findings("-n", "kube-public"))
	o.isRefused("no such pod or claim", "doctor", "-n", o.ns.Name, "pod/far")
}

func doctorExplainsAFailedInstallation(o *operator) {
	// worker-1 cannot start the driver's pod, and worker-2 starts it with a directory that is not kubelet's.
	o.c.Node("worker-2").Sh(o.t, "mkdir -p /srv/kubelet")
	// On worker-3 the directory is one that kubelet used once.
	o.c.Node("worker-3").Sh(o.t, "mkdir -p /srv/kubelet/plugins_registry /srv/kubelet/pods")
	o.c.Upgrade(o.t, "kubeletDir: /srv/kubelet")
	var symptoms []symptom
	for _, node := range o.c.Workers {
		symptoms = append(symptoms, expect(doctor.WrongKubeletDir, node.Name, "/srv/kubelet", "kubeletDir: /var/lib/kubelet"))
	}
	o.diagnoses(symptoms...)

	o.c.Upgrade(o.t, "image: {tag: absent, pullPolicy: Never}")
	for i, node := range o.c.Workers {
		symptoms[i] = expect(doctor.DriverDown, node.Name, "berth:absent")
	}
	o.diagnoses(symptoms...)
}
