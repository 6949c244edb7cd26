package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/berth-csi/berth/test/harness/cluster"
)

func preferring(node string, pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 100,
			Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
			}},
		}},
	}}
	return pod
}

func TestClaimsWaitForTheirPodAndAvoidATaintedNode(t *testing.T) {
	c := shared(t)
	c.Kubectl(t, "taint", "node", "worker-1", "reserved:NoSchedule")
	t.Cleanup(func() { c.Kubectl(t, "taint", "node", "worker-1", "reserved-") })
	ns := c.Namespace(t)
	first := ns.CreateClaim(cluster.Claim("first", "berth", "100M"))
	second := ns.CreateClaim(cluster.Claim("second", "berth-directory-unenforced", "100M"))
	ns.WaitEvent("first", "waiting for first consumer")

	node := ns.Run(preferring("worker-1", cluster.Pod("both", "", first, second))).Spec.NodeName

	assert.NotEqual(t, "worker-1", node)
	assert.Equal(t, node, cluster.NodeOf(ns.WaitBound("first")))
	assert.Equal(t, node, cluster.NodeOf(ns.WaitBound("second")))
}

// The bulk pools hold a little under 8, 6 and 4Gi.
func TestClaimsGoWhereTheyFit(t *testing.T) {
	c := shared(t)
	c.Settle(t)
	class := c.Class(t, "pool: bulk")
	for node, room := range map[string]int64{"worker-1": 7, "worker-2": 5, "worker-3": 3} {
		cluster.Wait(t, "an empty pool on "+node, func(context.Context) error {
			free := c.Node(node).Capacity(t, class)
			return cluster.Expect(free/cluster.Gi == room, "%d bytes are free", free)
		})
	}
	ns := c.Namespace(t)
	start := func(name, size string) {
		ns.CreatePod(preferring("worker-3", cluster.Pod(name, "", ns.CreateClaim(cluster.Claim(name, class, size)))))
	}

	start("large", "7Gi")
	assert.Equal(t, "worker-1", ns.WaitReady("large").Spec.NodeName)

	for i := range 8 {
		start(fmt.Sprint("burst-", i), "1Gi")
	}
	landed := map[string]int{}
	for _, pod := range ns.WaitPods(9) {
		landed[pod.Spec.NodeName]++
	}
	assert.Equal(t, map[string]int{"worker-1": 1, "worker-2": 5, "worker-3": 3}, landed)

	start("late", "2Gi")
	ns.WaitEvent("late", "3 node(s) did not have enough free storage")
	ns.DeletePod("large")
	ns.Kubectl("delete", "persistentvolumeclaim", "large")
	assert.Equal(t, "worker-1", ns.WaitReady("late").Spec.NodeName)
}

func TestAFullPoolOnTheNodesOwnDiskCausesNoDiskPressure(t *testing.T) {
	t.Parallel()
	c := private(t, cluster.Config{Workers: []cluster.Worker{{Name: "shipped", RootSize: 4 * cluster.Gi}}})
	node, ns := c.Workers[0], c.Namespace(t)
	pressure := func() corev1.NodeCondition {
		object, err := c.Client.CoreV1().Nodes().Get(t.Context(), node.Name, metav1.GetOptions{})
		require.NoError(t, err)
		return cluster.Condition(object, corev1.NodeDiskPressure)
	}
	before := pressure()

	// The node's own logs take a little of what is advertised.
	const slack = 16 * cluster.Mi
	cluster.Wait(t, "the class's capacity", func(context.Context) error { return cluster.Expect(node.Capacity(t, "berth") > 0, "there is none") })
	half := fmt.Sprint((node.Capacity(t, "berth") - slack) / 2)
	ns.Run(cluster.Pod("full", "", ns.CreateClaim(cluster.Claim("a", "berth", half)), ns.CreateClaim(cluster.Claim("b", "berth", half))))
	ns.Sh("full", "dd if=/dev/zero of=/a/data bs=1M count=64 conv=fsync")
	cluster.Wait(t, "a full pool", func(context.Context) error {
		free := node.Capacity(t, "berth")
		return cluster.Expect(free < 2*slack, "%d bytes are free", free)
	})

	var free float64
	cluster.Wait(t, "kubelet to see the disk filled", func(context.Context) error {
		var summary stats.Summary
		require.NoError(t, json.Unmarshal([]byte(c.Kubectl(t, "get", "--raw", "/api/v1/nodes/shipped/proxy/stats/summary")), &summary))
		free = float64(*summary.Node.Fs.AvailableBytes) / float64(*summary.Node.Fs.CapacityBytes)
		return cluster.Expect(free < 0.25, "it sees %.2f free", free)
	})
	assert.Contains(t, c.Kubectl(t, "get", "--raw", "/api/v1/nodes/shipped/proxy/configz"), `"imagefs.available":"15%"`)
	assert.Greater(t, free, 0.18, "the share of the disk that kubelet sees free")
	assert.Equal(t, corev1.ConditionFalse, pressure().Status)
	assert.Equal(t, before.LastTransitionTime, pressure().LastTransitionTime)
}
