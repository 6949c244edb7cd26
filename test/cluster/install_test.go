package cluster_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/cluster"
)

// The second plugin is set as GKE sets it.
const strictAdmission = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline}
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]
`

func TestThePlainManifestInstallsUnderStrictAdmissionAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	admission := filepath.Join(t.TempDir(), "admission.yaml")
	require.NoError(t, os.WriteFile(admission, []byte(strictAdmission), 0o600))
	c := private(t, cluster.Config{
		Workers: []cluster.Worker{{Name: "worker"}}, WithoutBerth: true,
		APIServerArgs: []string{"--admission-control-config-file=" + admission},
	})
	ns := c.Namespace(t)
	require.Contains(t, cluster.Try(t, ns.Command("run", "privileged", "--image=busybox", "--privileged")).Stderr, "violates PodSecurity")

	c.Kubectl(t, "apply", "--filename", cluster.Source(t, "deploy/berth.yaml"))
	c.WaitForBerth(t)
	ns.ApplyExample("statefulset.yaml")
	ns.WaitPods(3)
	require.Len(t, c.Workers[0].Disks(t)["/"].Loops(), 3)

	ns.Delete()
	requireNothingLeft(t, c)
}

func TestThePackagedChartServesAnotherKubeletDirectoryAndSurvivesAReinstall(t *testing.T) {
	t.Parallel()
	config := oneWorkerWithADisk()
	config.KubeletDir, config.WithoutBerth = "/var/lib/k0s/kubelet", true
	c := private(t, config)
	dist := t.TempDir()
	cluster.Output(t, exec.Command("make", "-C", cluster.Source(t), "dist", "DIST="+dist, "PLATFORM=linux/"+runtime.GOARCH))
	charts, err := filepath.Glob(filepath.Join(dist, "berth-*.tgz"))
	require.NoError(t, err)
	require.Len(t, charts, 1)
	outside := func(name string, args ...string) string {
		cmd := c.Command(name, args...)
		cmd.Dir = dist
		return cluster.Output(t, cmd)
	}
	install := func() {
		outside("helm", "upgrade", "--install", "berth", charts[0], "--set", "kubeletDir="+config.KubeletDir+"/")
		c.WaitForBerth(t)
	}

	outside("helm", "install", "berth", charts[0])
	c.Kubectl(t, "wait", "--namespace", cluster.BerthNamespace, "pod", c.Workers[0].DriverPod(t).Name,
		"--for=jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}", "--timeout="+cluster.Patience.String())
	assert.Contains(t, c.Workers[0].DriverPod(t).Status.ContainerStatuses[0].LastTerminationState.Terminated.Message, "kubeletDir")

	install()
	w := startWriters(t, c)
	assert.Contains(t, outside("./linux-"+runtime.GOARCH+"/kubectl-berth", "volumes", "--namespace", w.ns.Name), "xfs")

	w.neverNotice(t, func() {
		outside("helm", "uninstall", "berth", "--wait")
		c.Kubectl(t, "wait", "--for=delete", "namespace", cluster.BerthNamespace, "--timeout="+cluster.Patience.String())
	})
	w.loseNothing(t, func() {
		install()
		w.ns.DeletePod(w.pod.Name)
		w.ns.CreatePod(w.pod)
	})
}
