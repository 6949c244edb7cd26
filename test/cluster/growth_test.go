package cluster_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/test/harness/cluster"
)

const (
	xfsParameter   = "csi.storage.k8s.io/fstype: xfs"
	controllerPods = "app.kubernetes.io/component=controller"
)

func TestVolumeGrowsUnderAWritingPod(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	claim := ns.CreateClaim(cluster.Claim("data", c.Class(t, xfsParameter), "300Mi"))
	writer := cluster.Pod("writer", "worker-1", claim)
	writer.Spec.RestartPolicy = corev1.RestartPolicyNever
	writer.Spec.Containers[0].Command = []string{"sh", "-ec", `for i in $(seq 99999); do echo $i >>/data/log; sync /data/log; sleep 0.2; done`}
	ns.Run(writer)
	require.NotZero(t, ns.TrySh("writer", "fallocate -l 400M /data/large").Code, "400Mi must not fit yet")
	ns.Sh("writer", "rm /data/large")

	requestSize(ns, "data", "600Mi")
	awaitGrowth(t, ns, "data", "600Mi", "writer")

	ns.Sh("writer", "fallocate -l 400M /data/large")
	ns.Sh("writer", `before=$(wc -l </data/log); until [ $(wc -l </data/log) -gt $before ]; do sleep 0.1; done
		cp /data/log /tmp/log; seq $(wc -l </tmp/log) | cmp - /tmp/log`)
}

func TestImpossibleGrowthLetsThePodStartAndCanBeCorrected(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	pod := cluster.Pod("app", "worker-1", ns.CreateClaim(cluster.Claim("data", c.Class(t, xfsParameter), "1Gi")))
	ns.Run(pod)
	ns.Sh("app", "echo kept >/data/file")

	requestSize(ns, "data", "1000Gi")
	message := ns.WaitEvent("data", "OutOfRange")
	assert.Contains(t, message, `pool "default" on worker-1`)
	assert.Contains(t, message, "growing from 1Gi to 1000Gi needs 999Gi: lower the claim's request")
	assert.Equal(t, "1Gi", ns.WaitBound("data").Spec.Capacity.Storage().String())

	ns.DeletePod("app")
	ns.Run(pod)
	assert.Equal(t, "kept", ns.Sh("app", "cat /data/file"))

	requestSize(ns, "data", "2Gi")
	awaitGrowth(t, ns, "data", "2Gi", "app")
	ns.Sh("app", "fallocate -l 1500M /data/large")
}

// A driver without CAP_SYS_RESOURCE cannot grow a mounted ext4.
func TestExt4HasGrownByItsNextStart(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	pod := cluster.Pod("app", "worker-2", ns.CreateClaim(cluster.Claim("data", "berth", "32Mi")))
	ns.Run(pod)
	ns.Sh("app", "echo kept >/data/file")

	requestSize(ns, "data", "128Mi")
	awaitNode(t, ns, "data", "app", "be grown, or say why not", func(status corev1.PersistentVolumeClaimStatus) bool {
		return status.Capacity.Storage().Value() == 128*cluster.Mi || nodeResizeError(status) != ""
	})
	ns.DeletePod("app")
	awaitUnstaged(t, c.Node("worker-2"), ns.WaitBound("data"))
	ns.Run(pod)

	awaitGrowth(t, ns, "data", "128Mi", "app")
	assert.Equal(t, "kept", ns.Sh("app", "fallocate -l 90M /data/large; cat /data/file"))
}

func TestTwoGrowthsNeverShareTheSameSpace(t *testing.T) {
	c := shared(t)
	class := emptyBulkClass(t, c)
	ns := c.Namespace(t)
	// With no pod the node grows nothing, so only the cluster knows of the first growth.
	a := ns.CreateClaim(onNode("worker-3", cluster.BlockClaim("a", class, "100Mi")))
	b := ns.CreateClaim(onNode("worker-3", cluster.BlockClaim("b", class, "100Mi")))
	ns.WaitBound("a")
	ns.WaitBound("b")
	ns.Kubectl("patch", "pvc", "a", "b", "--patch", sizePatch("2Gi"))

	var loser string
	cluster.Wait(t, "one growth to be refused", func(context.Context) error {
		loser = ns.Kubectl("get", "pvc", `--output=jsonpath={.items[?(@.status.allocatedResourceStatuses.storage=="ControllerResizeInfeasible")].metadata.name}`)
		return cluster.Expect(loser == "a" || loser == "b", "the refused are %q", loser)
	})
	winner := map[string]string{"a": "b", "b": "a"}[loser]
	awaitApproval(t, ns, winner, "2Gi")

	c.Kubectl(t, "delete", "pods", "--namespace", cluster.BerthNamespace, "--selector", controllerPods)
	requestSize(ns, loser, "2200Mi")
	message := ns.WaitEvent(loser, "less 1.9Gi for other claims that are waiting to grow, and growing from 100Mi to 2.1Gi")
	assert.Equal(t, "100Mi", ns.WaitBound(loser).Spec.Capacity.Storage().String())

	advised := regexp.MustCompile(`at most (\d+Mi)`).FindStringSubmatch(message)
	require.NotNil(t, advised, message)
	requestSize(ns, loser, advised[1])
	awaitApproval(t, ns, loser, advised[1])
	ns.Run(cluster.Pod("app", "", a, b))
	awaitGrowth(t, ns, winner, "2Gi", "app")
	awaitGrowth(t, ns, loser, advised[1], "app")
}

func TestGrowthThatLostItsSpaceLetsThePodStart(t *testing.T) {
	c := shared(t)
	class := emptyBulkClass(t, c)
	ns := c.Namespace(t)
	claim := ns.CreateClaim(onNode("worker-3", cluster.Claim("data", class, "100Mi")))
	ns.WaitBound("data")
	requestSize(ns, "data", "2Gi")
	awaitApproval(t, ns, "data", "2Gi")
	ns.CreateClaim(onNode("worker-3", cluster.BlockClaim("rival", class, "2Gi")))
	ns.WaitBound("rival")

	ns.Run(cluster.Pod("app", "", claim))

	assert.Less(t, filesystemBytes(t, ns, "app", "/data"), 100*cluster.Mi)
	awaitClaim(t, ns, "data", "say why", func(status corev1.PersistentVolumeClaimStatus) bool {
		return strings.Contains(nodeResizeError(status), `pool "bulk" on worker-3`)
	})
}

func TestBlockPodGetsZerosOfExactlyItsSizeAndGrows(t *testing.T) {
	t.Parallel()
	ns := shared(t).Namespace(t)
	ns.Run(cluster.Pod("app", "", ns.CreateClaim(cluster.BlockClaim("disk", "berth", "8Mi"))))
	assert.Equal(t, strconv.FormatInt(8*cluster.Mi, 10), ns.Sh("app", "blockdev --getsize64 /disk"))
	ns.Sh("app", "head -c 8388608 /dev/zero | cmp - /disk; echo kept | dd of=/disk conv=fsync")

	requestSize(ns, "disk", "16Mi")
	awaitGrowth(t, ns, "disk", "16Mi", "app")

	assert.Equal(t, strconv.FormatInt(16*cluster.Mi, 10), ns.Sh("app", "blockdev --getsize64 /disk"))
	assert.Equal(t, "kept", ns.Sh("app", "head -n 1 /disk"))
}

// onNode has a claim's volume made on a node, with no pod.
func onNode(node string, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "volume.kubernetes.io/selected-node", node)
	return claim
}

// emptyBulkClass returns a class for the pool "bulk" once worker-3's, of 4Gi, has its space back.
func emptyBulkClass(t *testing.T, c *cluster.Cluster) string {
	t.Helper()
	c.Settle(t)
	class := c.Class(t, "pool: bulk")
	cluster.Wait(t, "the pool to be empty", func(context.Context) error {
		free := c.Node("worker-3").Capacity(t, class)
		return cluster.Expect(free > 3300*cluster.Mi, "it has %d bytes free", free)
	})
	return class
}

func requestSize(ns *cluster.Namespace, claim, size string) {
	ns.Kubectl("patch", "pvc", claim, "--patch", sizePatch(size))
}

func sizePatch(size string) string {
	return fmt.Sprintf(`{"spec": {"resources": {"requests": {"storage": %q}}}}`, size)
}

// awaitApproval waits until the PV has the size and the rest is up to the node.
func awaitApproval(t *testing.T, ns *cluster.Namespace, claim, size string) {
	t.Helper()
	awaitClaim(t, ns, claim, "be approved for "+size, func(status corev1.PersistentVolumeClaimStatus) bool {
		return status.AllocatedResources.Storage().Equal(resource.MustParse(size)) &&
			(status.Capacity.Storage().Equal(resource.MustParse(size)) ||
				strings.HasPrefix(string(status.AllocatedResourceStatuses[corev1.ResourceStorage]), "NodeResize"))
	})
}

func awaitGrowth(t *testing.T, ns *cluster.Namespace, claim, size, pod string) {
	t.Helper()
	awaitApproval(t, ns, claim, size)
	awaitNode(t, ns, claim, pod, "have "+size, func(status corev1.PersistentVolumeClaimStatus) bool {
		return status.Capacity.Storage().Equal(resource.MustParse(size))
	})
}

// awaitNode is awaitClaim for kubelet, which looks at a pod's claims once a minute or when the pod changes.
func awaitNode(t *testing.T, ns *cluster.Namespace, claim, pod, what string, holds func(corev1.PersistentVolumeClaimStatus) bool) {
	t.Helper()
	awaitClaim(t, ns, claim, what, func(status corev1.PersistentVolumeClaimStatus) bool {
		nudge := fmt.Appendf(nil, `{"metadata": {"annotations": {"nudge": "%d"}}}`, time.Now().Unix())
		_, err := ns.Pods.Patch(t.Context(), pod, types.MergePatchType, nudge, metav1.PatchOptions{})
		require.NoError(t, err)
		return holds(status)
	})
}

func nodeResizeError(status corev1.PersistentVolumeClaimStatus) string {
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PersistentVolumeClaimNodeResizeError {
			return condition.Message
		}
	}
	return ""
}

func awaitClaim(t *testing.T, ns *cluster.Namespace, name, what string, holds func(corev1.PersistentVolumeClaimStatus) bool) {
	t.Helper()
	cluster.Wait(t, "claim "+name+" to "+what, func(ctx context.Context) error {
		claim, err := ns.Claims.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return cluster.Expect(holds(claim.Status), "its status is %v", &claim.Status)
	})
}

// awaitUnstaged waits until kubelet has let go of a volume, which is a moment after its pod is gone.
func awaitUnstaged(t *testing.T, node *cluster.Node, pv *corev1.PersistentVolume) {
	t.Helper()
	staging := fmt.Sprintf("%x/globalmount", sha256.Sum256([]byte(pv.Spec.CSI.VolumeHandle)))
	cluster.Wait(t, pv.Name+" to be unstaged", func(context.Context) error {
		return cluster.Expect(!strings.Contains(node.Sh(t, "cat /proc/mounts"), staging), "it is mounted")
	})
}

func filesystemBytes(t *testing.T, ns *cluster.Namespace, pod, path string) int64 {
	t.Helper()
	size, err := strconv.ParseInt(ns.Sh(pod, "echo $(($(stat -f -c '%b * %S' "+path+")))"), 10, 64)
	require.NoError(t, err)
	return size
}
