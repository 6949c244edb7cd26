package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-csi/berth/internal/cluster/doctor"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/test/harness/cluster"
)

type statusRow struct {
	Node, Health string
	Pool         report.Pool
}

const statusRole = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-status}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-status}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-status}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: operator}]
`

func healthyClusterGivesNoFinding(o *operator) {
	// The last installation's pods and claims are still on their way out.
	o.diagnoses()
	o.c.Apply(o.t, statusRole)

	o.ns.Apply(statefulSet("db", 2, "berth",
		"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
			"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}"))
	o.ns.CreateClaim(cluster.Claim("unused", "berth", "1Gi"))
	o.ns.CreateClaim(onNode("worker-2", cluster.BlockClaim("raw", "berth", "8Mi")))
	o.claimOn("worker-3", "kept", "berth-retain")
	kept := o.ns.WaitBound("kept")
	o.t.Cleanup(func() { o.setPolicy(kept.Name, "Delete") })
	o.ns.Kubectl("delete", "pvc", "kept")
	impostor := cluster.Pod("impostor", "worker-2")
	impostor.Labels = map[string]string{"app.kubernetes.io/name": "berth", "app.kubernetes.io/component": "node"}
	impostor.Spec.Containers[0].Name = "berth"
	impostor.Namespace = "a-tenant"
	o.c.Apply(o.t, "{apiVersion: v1, kind: Namespace, metadata: {name: a-tenant}}\n---\n"+
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: a-tenant}}")
	impostor.Spec.ServiceAccountName = "tenant"
	_, err := o.c.Client.CoreV1().Pods("a-tenant").Create(o.t.Context(), impostor, metav1.CreateOptions{})
	require.NoError(o.t, err)
	pods := o.ns.WaitPods(2)
	o.c.Kubectl(o.t, "wait", "-n", "a-tenant", "pod/impostor", "--for=condition=Ready", "--timeout="+cluster.Patience.String())
	o.ns.Sh("db-0", "head -c 8388608 /dev/urandom >/data/file; sync /data/file")

	assert.Contains(o.t, o.succeeds("doctor"), "No problems found")
	assert.Contains(o.t, o.succeeds("doctor", "-n", o.ns.Name, "db-0"), "No problems found")
	o.findsNothingWhileVolumesComeAndGo()

	status := o.succeeds("status")
	assert.Regexp(o.t, `NODE +POOL +USAGE +SIZE +PROMISED +USED +FREE +HEALTH\n`, status)
	assert.Regexp(o.t, `worker-2 +bulk +\[[#+.]{20}\] +\d+% +4\d\d(\.\d)?Mi .* Healthy\n`, status)
	assert.NotContains(o.t, status, "\x1b")
	assert.Contains(o.t, o.succeeds("status", "-o", "wide"), cluster.BulkPool)
	var document struct{ Items []statusRow }
	require.NoError(o.t, yaml.Unmarshal([]byte(cluster.Output(o.t, o.command("status", "-o", "yaml"))), &document))
	assert.Len(o.t, document.Items, 6)

	volumes := o.succeeds("volumes", "-n", o.ns.Name)
	assert.Regexp(o.t, fmt.Sprintf(`data-db-0 +db-0 +%s +default +berth +32Mi +8(\.\d)?Mi \(\d+%%\) +Healthy\n`, pods[0].Spec.NodeName), volumes)
	assert.Regexp(o.t, `\(kept\) +- +worker-3 +default +berth-retain `, volumes)
	assert.NotContains(o.t, o.succeeds("volumes"), "data-db-0")
	onWorker3 := o.succeeds("volumes", "-A", "--node", "worker-3", "-o", "wide")
	assert.Contains(o.t, onWorker3, handleOf(kept))
	assert.NotContains(o.t, onWorker3, "raw")

	assert.Contains(o.t, cluster.Output(o.t, o.c.Plugin(o.t, "__complete", "fsck", "-n", o.ns.Name, "data")), "data-db-0\ndata-db-1\n")
	o.isRefused("forbidden", "status", "--as", "nobody")
	assert.NotContains(o.t, o.succeeds("status", "--as", "operator"), "Unreachable")
}

// A volume exists a moment before its PV, and a PV a moment after its volume.
func (o *operator) findsNothingWhileVolumesComeAndGo() {
	var churn sync.WaitGroup
	defer churn.Wait()
	done := make(chan struct{})
	churn.Go(func() {
		defer close(done)
		for i := range 12 {
			name := o.claimOn(o.c.Workers[i%3].Name, fmt.Sprint("brief-", i), "berth").Name
			o.ns.WaitBound(name)
			assert.NoError(o.t, o.ns.Claims.Delete(context.Background(), name, metav1.DeleteOptions{}))
		}
	})
	for {
		assert.Empty(o.t, o.findings())
		select {
		case <-done:
			return
		default:
		}
	}
}

func silentNodeHangsNothing(o *operator) {
	held := o.ns.WaitBound(o.claimOn("worker-2", "held", "berth").Name)
	o.diagnoses()
	node := o.c.Node("worker-2")
	node.SignalDriver(o.t, "SIGSTOP")
	defer o.c.WaitForBerth(o.t)
	defer node.SignalDriver(o.t, "SIGCONT")

	const impatient = "--node-timeout=2s"
	cluster.Wait(o.t, "the other nodes to answer", func(context.Context) error {
		rows, _ := pluginItems[statusRow](o, "status", impatient)
		var health []string
		for _, row := range rows {
			health = append(health, row.Node+" "+row.Health)
		}
		want := []string{"worker-1 Healthy", "worker-1 Healthy", "worker-2 Unreachable", "worker-3 Healthy", "worker-3 Healthy"}
		return cluster.Expect(slices.Equal(health, want), "they are %v", health)
	})
	volumes := o.succeeds("volumes", "-n", o.ns.Name, impatient)
	assert.Regexp(o.t, `held .* worker-2 .* Unreachable\n`, volumes)
	assert.NotContains(o.t, volumes, "closed network connection")
	findings := o.findings("-n", o.ns.Name, impatient)
	require.Len(o.t, findings, 1)
	assert.True(o.t, expect(doctor.DriverUnreachable, "worker-2", "No answer in 2s", "held").matches(findings[0]), findings)
	o.isRefused("cannot confirm", "release", "worker-2", "--pool", "default", "--yes", impatient)
	o.isRefused("did not answer", "adopt", "--yes", impatient)
	o.isRefused("was not found, but could be on", "prune", handleOf(held), "--yes", impatient)
}
