package cluster_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/cluster"
)

const twoClaimStatefulSet = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: %d
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: busybox:latest
          imagePullPolicy: Never
          command: [sh, -ec, 'echo log >/log/file; echo data >/data/file; exec sleep 86400']
          volumeMounts: [{name: log, mountPath: /log}, {name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: log}
      spec: {storageClassName: berth, accessModes: [ReadWriteOnce], resources: {requests: {storage: 32Mi}}}
    - metadata: {name: data}
      spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 32Mi}}}
`

func TestStatefulSetSpansTwoPools(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	ns.Apply(fmt.Sprintf(twoClaimStatefulSet, 2, c.Class(t, "pool: bulk")))

	for _, pod := range ns.WaitPods(2) {
		assert.Equal(t, "log\ndata", ns.Sh(pod.Name, "until [ -s /data/file ]; do sleep 0.1; done; cat /log/file /data/file"))
		requireInPool(t, ns, "log-"+pod.Name, c.Node(pod.Spec.NodeName), cluster.DefaultPool)
		requireInPool(t, ns, "data-"+pod.Name, c.Node(pod.Spec.NodeName), cluster.BulkPool)
	}
}

const nodeGroupValues = `
nodeGroups:
  - name: plain
    nodeSelector: {kubernetes.io/hostname: plain}
  - name: nvme
    nodeSelector: {kubernetes.io/hostname: nvme}
    pools:
      fast: {path: /mnt/nvme/berth}
classes:
  - name: berth
  - name: fast
    parameters: {pool: fast}
`

func TestOneChartGivesGroupsOfNodesTheirOwnPools(t *testing.T) {
	t.Parallel()
	c := private(t, cluster.Config{Values: nodeGroupValues, Workers: []cluster.Worker{
		{Name: "plain"},
		{Name: "nvme", Disks: map[string]cluster.DiskSpec{"/mnt/nvme": {Filesystem: "xfs", Size: cluster.Gi}}},
	}})
	assert.Zero(t, c.Node("plain").Capacity(t, "fast"))
	assert.Zero(t, c.Node("nvme").Capacity(t, "berth"))

	t.Run("a clone is steered with no snapshot CRDs", func(t *testing.T) {
		ns := c.Namespace(t)
		ns.CreateClaim(onNode("nvme", cluster.Claim("source", "fast", "32Mi")))
		ns.CreateClaim(cluster.CloneOf("source", cluster.Claim("clone", "fast", "32Mi")))
		ns.CreateClaim(cluster.CloneOf("source", cluster.Claim("misplaced", "berth", "32Mi")))

		requireInPool(t, ns, "clone", c.Node("nvme"), "/mnt/nvme/berth")
		ns.WaitEvent("misplaced", `can only go on nvme because claim "source" is there, and there is no pool "default"`)
		assert.NotContains(t, c.Kubectl(t, "logs", "--namespace", cluster.BerthNamespace, "deployment/berth-controller"), "VolumeSnapshot")
	})

	t.Run("each class's volumes come and go on its nodes with no berth-controller", func(t *testing.T) {
		c.Kubectl(t, "delete", "deployment", "berth-controller", "--namespace", cluster.BerthNamespace, "--cascade=foreground")
		ns := c.Namespace(t)
		ns.CreatePod(cluster.Pod("ordinary", "", ns.CreateClaim(cluster.Claim("ordinary", "berth", "32Mi"))))
		ns.CreatePod(cluster.Pod("fast", "", ns.CreateClaim(cluster.Claim("fast", "fast", "32Mi"))))

		ns.WaitPods(2)
		requireInPool(t, ns, "ordinary", c.Node("plain"), cluster.DefaultPool)
		requireInPool(t, ns, "fast", c.Node("nvme"), "/mnt/nvme/berth")
		ns.Delete()
		c.Settle(t)
	})
}

func TestClaimSaysWhyNoNodeServesItsClass(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	ns.CreateClaim(cluster.Claim("served", "berth", "32Mi"))
	ns.CreateClaim(cluster.Claim("quota", "berth-directory", "32Mi"))
	ns.CreateClaim(cluster.Claim("typo", c.Class(t, "pool: blk"), "32Mi"))

	for _, node := range c.Workers {
		assert.Regexp(t, `^no node can serve class "berth-directory".*`+node.Name+`: .*prjquota`, ns.WaitEvent("quota", node.Name))
	}
	ns.WaitEvent("typo", `there is no pool "blk": add it to the chart's pools, or correct the class's pool parameter`)
	assert.Empty(t, ns.Kubectl("get", "events", "--output=name", "--field-selector=involvedObject.name=served,type=Warning"))
}

func requireInPool(t *testing.T, ns *cluster.Namespace, claim string, node *cluster.Node, pool string) {
	t.Helper()
	key := volume.KeyOf(ns.WaitBound(claim).Name)
	require.FileExists(t, node.Path(filepath.Join(pool, "volumes", string(key), "image")))
}
