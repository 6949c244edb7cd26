package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/internal/cluster/doctor"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/cluster"
)

// TestPlugin has a cluster of its own, because doctor sees all of one, and the repairs need nodes to fail.
func TestPlugin(t *testing.T) {
	t.Parallel()
	bulk := func(size int64) map[string]cluster.DiskSpec {
		return map[string]cluster.DiskSpec{cluster.BulkMount: {Filesystem: "ext4", Size: size}}
	}
	config := cluster.Standard()
	config.WithoutBerth = true
	config.Values += "\nnode: {nodeSelector: {storage: berth}}"
	config.Workers = []cluster.Worker{
		{Name: "worker-1", Disks: bulk(2 * cluster.Gi)}, {Name: "worker-2", Disks: bulk(512 * cluster.Mi)}, {Name: "worker-3", Disks: bulk(cluster.Gi)},
	}
	c := private(t, config)
	c.Kubectl(t, "label", "nodes", "--all", "storage=berth")
	run := func(name string, test func(*operator)) {
		// A step that fails leaves its trouble behind, and the rest would only wait for that to pass.
		if !t.Run(name, func(t *testing.T) { test(&operator{t: t, c: c, ns: c.Namespace(t)}) }) {
			t.FailNow()
		}
	}

	run("DoctorWorksOnOtherVolumesBeforeBerthIsInstalled", doctorWorksOnOtherVolumes)
	run("DoctorExplainsAFailedInstallation", doctorExplainsAFailedInstallation)
	c.Install(t)
	run("HealthyClusterGivesNoFinding", healthyClusterGivesNoFinding)
	run("DoctorExplainsClassesAndClaims", doctorExplainsClassesAndClaims)
	run("DoctorExplainsPlacement", doctorExplainsPlacement)
	run("DoctorExplainsVolumes", doctorExplainsVolumes)
	run("DoctorExplainsDriversAndPools", doctorExplainsDriversAndPools)
	run("SilentNodeHangsNothing", silentNodeHangsNothing)
	run("FsckOnlyReadsUnlessAsked", fsckOnlyReadsUnlessAsked)
	run("PruneDeletesOnlyNamedOrphans", pruneDeletesOnlyNamedOrphans)
	run("AdoptBindsOldNamesToOldData", adoptBindsOldNamesToOldData)
	run("ReleaseOfALostDiskLetsAnotherReplaceIt", releaseOfALostDisk)
	run("DoctorExplainsSnapshotController", doctorExplainsSnapshotController)
	run("DeadNodeIsReleasedAndItsDataSurvives", deadNodeIsReleased)
}

// operator is someone with the plugin, a cluster and a namespace.
type operator struct {
	t  *testing.T
	c  *cluster.Cluster
	ns *cluster.Namespace
}

func (o *operator) command(args ...string) *exec.Cmd {
	return o.c.Plugin(o.t, append([]string{"--node-timeout=" + cluster.Patience.String()}, args...)...)
}

// exits runs the plugin, and returns all that it printed.
func (o *operator) exits(code int, args ...string) string {
	o.t.Helper()
	result := cluster.Try(o.t, o.command(args...))
	printed := result.Stdout + result.Stderr
	o.t.Logf("$ kubectl berth %s\n%s", strings.Join(args, " "), printed)
	require.Equal(o.t, code, result.Code, printed)
	return printed
}

func (o *operator) succeeds(args ...string) string {
	o.t.Helper()
	return o.exits(0, args...)
}

func (o *operator) isRefused(because string, args ...string) {
	o.t.Helper()
	require.Contains(o.t, o.exits(2, args...), because)
}

func pluginItems[Item any](o *operator, args ...string) (items []Item, code int) {
	o.t.Helper()
	result := cluster.Try(o.t, o.command(append(args, "-o", "json")...))
	var list struct{ Items []Item }
	require.NoError(o.t, json.Unmarshal([]byte(result.Stdout), &list), result.Stderr)
	return list.Items, result.Code
}

func (o *operator) findings(args ...string) []doctor.Finding {
	o.t.Helper()
	findings, code := pluginItems[doctor.Finding](o, append([]string{"doctor"}, args...)...)
	require.Equal(o.t, min(len(findings), 1), code)
	return findings
}

// symptom is a finding that a test has caused: its code, its object's name, and words that it must have.
type symptom struct {
	code doctor.Code
	name string
	says []string
}

func expect(code doctor.Code, name string, says ...string) symptom { return symptom{code, name, says} }

func (s symptom) matches(finding doctor.Finding) bool {
	text := fmt.Sprint(finding)
	return finding.Code == s.code && finding.Object.Name == s.name &&
		!slices.ContainsFunc(s.says, func(words string) bool { return !strings.Contains(text, words) })
}

// diagnoses waits until the cluster has these findings and no other, and returns them in the same order.
func (o *operator) diagnoses(symptoms ...symptom) []doctor.Finding {
	o.t.Helper()
	var matched []doctor.Finding
	cluster.Wait(o.t, "doctor's findings", func(context.Context) error {
		findings := o.findings()
		matched = nil
		for _, s := range symptoms {
			i := slices.IndexFunc(findings, s.matches)
			if i < 0 {
				return fmt.Errorf("%v is not among %+v", s, findings)
			}
			matched, findings = append(matched, findings[i]), slices.Delete(findings, i, i+1)
		}
		return cluster.Expect(len(findings) == 0, "there are also %+v", findings)
	})
	for _, finding := range matched {
		require.NotEmpty(o.t, finding.Why, finding.Code)
		require.NotEmpty(o.t, finding.Fixes, finding.Code)
	}
	if testing.Verbose() && len(matched) > 0 {
		o.t.Log(cluster.Try(o.t, o.command("doctor")).Stdout)
	}
	return matched
}

// follow pastes a fix's command into a shell.
func (o *operator) follow(fix doctor.Fix) {
	o.t.Helper()
	require.NotEmpty(o.t, fix.Command, fix.Advice)
	patient := "kubectl berth --node-timeout=" + cluster.Patience.String() + " "
	cmd := o.c.Command("sh", "-c", strings.Replace(fix.Command, "kubectl berth ", patient, 1))
	cmd.Stdin = strings.NewReader("yes\n")
	cluster.Output(o.t, cmd)
}

func (o *operator) claimOn(node, name, class string) *corev1.PersistentVolumeClaim {
	o.t.Helper()
	return o.ns.CreateClaim(onNode(node, cluster.Claim(name, class, "32Mi")))
}

func (o *operator) claim(name string) *corev1.PersistentVolumeClaim {
	o.t.Helper()
	claim, err := o.ns.Claims.Get(o.t.Context(), name, metav1.GetOptions{})
	require.NoError(o.t, err)
	return claim
}

func (o *operator) awaitNoPV(name string) {
	o.t.Helper()
	cluster.Wait(o.t, "PV "+name+" to go", func(ctx context.Context) error {
		_, err := o.c.Client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
		return cluster.Expect(apierrors.IsNotFound(err), "it is there (%v)", err)
	})
}

// orphan deletes claims and their PVs, and leaves their volumes, as the loss of a cluster does.
func (o *operator) orphan(claims ...string) (pvs []*corev1.PersistentVolume) {
	o.t.Helper()
	for _, name := range claims {
		pv := o.ns.WaitBound(name)
		o.setPolicy(pv.Name, corev1.PersistentVolumeReclaimRetain)
		require.NoError(o.t, o.ns.Claims.Delete(o.t.Context(), name, metav1.DeleteOptions{}))
		require.NoError(o.t, o.c.Client.CoreV1().PersistentVolumes().Delete(o.t.Context(), pv.Name, metav1.DeleteOptions{}))
		pvs = append(pvs, pv)
	}
	for _, pv := range pvs {
		o.awaitNoPV(pv.Name)
	}
	return pvs
}

func (o *operator) setPolicy(pv string, policy corev1.PersistentVolumeReclaimPolicy) {
	o.t.Helper()
	o.c.Kubectl(o.t, "patch", "pv", pv, "-p", fmt.Sprintf(`{"spec":{"persistentVolumeReclaimPolicy":%q}}`, policy))
}

// awaitUnmounted waits for kubelet, which unstages a volume a moment after its pod is gone.
func (o *operator) awaitUnmounted(pv *corev1.PersistentVolume) {
	o.t.Helper()
	image := fileOf(o.t, pv, "image")
	cluster.Wait(o.t, pv.Name+" to be unmounted", func(context.Context) error {
		free := cluster.Try(o.t, o.c.Node(cluster.NodeOf(pv)).Command("flock", "--nonblock", image, "true")).Code == 0
		return cluster.Expect(free, "its image is attached")
	})
}

func handleOf(pv *corev1.PersistentVolume) string { return pv.Spec.CSI.VolumeHandle }

// fileOf returns the path on its node of one of a volume's files.
func fileOf(t *testing.T, pv *corev1.PersistentVolume, name string) string {
	t.Helper()
	id, err := volume.ParseID(handleOf(pv))
	require.NoError(t, err)
	pool := map[string]string{"default": cluster.DefaultPool, "bulk": cluster.BulkPool}[pv.Spec.CSI.VolumeAttributes["pool"]]
	return path.Join(pool, "volumes", string(id.Key), name)
}

// statefulSet is a manifest whose pods mount the volume "data". Spec is YAML for the pod template's spec.
func statefulSet(name string, replicas int, class, spec string) string {
	manifest := workload("StatefulSet", name, replicas, spec)
	return manifest + fmt.Sprintf(`
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 32Mi}}}`, class)
}

func workload(kind, name string, replicas int, spec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: busybox
          imagePullPolicy: Never
          command: [sh, -c, "trap exit TERM; sleep 2147483647 & wait"]
          volumeMounts: [{name: data, mountPath: /data}]
      %[4]s`, kind, name, replicas, spec)
}
