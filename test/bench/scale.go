package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/cluster"
)

// The claims arrive in this many waves, and memory is read after each.
const waves = 4

// requests counts what the API server has served, by verb and resource.
type requests map[string]float64

// Only the provisioners use a service account. The control plane is the cluster's admin.
const byProvisioners = "all by csi-provisioner"

func scaleSuite(b bench) {
	c := cluster.Start(b, cluster.Config{
		Values:        usualPolling,
		SchedulerArgs: unthrottled,
		// Nodes with no kubelet would be tainted as not ready.
		APIServerArgs:         []string{"--disable-admission-plugins=TaintNodesByCondition"},
		ControllerManagerArgs: slices.Concat(unthrottled, []string{"--controllers=*,-node-lifecycle-controller"}),
	})
	nodes, ns := b.simulateNodes(c), c.Namespace(b)
	seen := b.census(c, ns)

	b.Say("This suite runs once. The spread of memory is that across the %d nodes.", b.nodes)
	b.Table("Claims", "Bound a second", "csi-provisioner, MiB", "Of that, private", "Driver, MiB", "A node's CPU for each claim, ms")
	busy := b.scaleRow(0, nil, nodes, nil)
	before := b.requests(c)
	for wave := range waves {
		from, to := b.claims*wave/waves, b.claims*(wave+1)/waves
		start := time.Now()
		b.inParallel(to-from, func(i int) error { return createPodWithClaim(ns, fmt.Sprint("claim-", from+i)) })
		seconds := seen.await(start, "bound claims", seen.bound, to)
		seen.await(start, "scheduled pods", seen.scheduled, to)
		busy = b.scaleRow(to, figure.Sample{float64(to-from) / seconds}, nodes, busy)
	}
	bound := b.requests(c)

	// The plugin reports that it cannot reach these nodes.
	b.timePlugin(c, fmt.Sprintf("%d volumes on %d nodes that have no kubelet", b.claims, b.nodes), b.claims, 1)
	b.Say("%s claims a second were deleted.", figure.Number(float64(b.claims)/seen.deleteAll(time.Now(), 0)))
	gone := b.requests(c)

	b.Table("API requests for each claim", "To bind", "To delete")
	for _, kind := range slices.Sorted(maps.Keys(gone)) {
		binding, deleting := (bound[kind]-before[kind])/float64(b.claims), (gone[kind]-bound[kind])/float64(b.claims)
		if max(binding, deleting) >= 0.2 {
			b.Row(kind, figure.Sample{binding}, figure.Sample{deleting})
		}
	}
}

func (b bench) scaleRow(claims int, rate figure.Sample, nodes []simulatedNode, busyBefore []time.Duration) (busy []time.Duration) {
	var provisioners, caches, drivers, cost figure.Sample
	for i, n := range nodes {
		resident, private := b.memory(n.provisionerPID)
		provisioners.Add(resident)
		caches.Add(private)
		resident, _ = b.memory(n.driverPID)
		drivers.Add(resident)
		busy = append(busy, b.cpuTime(n.provisionerPID)+b.cpuTime(n.driverPID))
		if busyBefore != nil {
			cost.Add((busy[i] - busyBefore[i]).Seconds() * 1000 * waves / float64(b.claims))
		}
	}
	b.Row(fmt.Sprint(claims), rate, provisioners, caches, drivers, cost)
	return busy
}

func createPodWithClaim(ns *cluster.Namespace, name string) error {
	claim, err := ns.Claims.Create(context.Background(), cluster.Claim(name, loopClass, "16Mi"), metav1.CreateOptions{})
	if err == nil {
		_, err = ns.Pods.Create(context.Background(), cluster.Pod(name, "", claim), metav1.CreateOptions{})
	}
	return err
}

func (b bench) requests(c *cluster.Cluster) requests {
	text, err := c.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(context.Background())
	require.NoError(b, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	require.NoError(b, err)
	counters := func(name string) model.Vector {
		vector, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, families[name])
		require.NoError(b, err)
		return vector
	}

	served := requests{}
	for _, counter := range counters("apiserver_request_total") {
		served["all"] += float64(counter.Value)
		served[fmt.Sprint(counter.Metric["resource"], " ", counter.Metric["verb"])] += float64(counter.Value)
	}
	for _, counter := range counters("apiserver_flowcontrol_dispatched_requests_total") {
		if counter.Metric["flow_schema"] == "service-accounts" {
			served[byProvisioners] += float64(counter.Value)
		}
	}
	return served
}
