package cluster_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/cluster"
	"github.com/berth-csi/berth/test/harness/postgres"
)

// A busy machine can take longer than the default pause to copy even a small database.
const patientSnapshotClass = `
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata: {name: %s}
driver: csi.berth.local
deletionPolicy: Delete
parameters: {maxPause: 2m}
`

func TestPostgresSnapshottedUnderLoadRecoversWhole(t *testing.T) {
	t.Parallel()
	for pool, node := range map[string]string{"XFS pool": "worker-1", "ext4 pool": "worker-2"} {
		t.Run(pool, func(t *testing.T) {
			t.Parallel()
			c := shared(t)
			c.LoadImage(t, "postgres")
			ns := c.Namespace(t)
			c.Apply(t, fmt.Sprintf(patientSnapshotClass, ns.Name))
			ns.CreatePod(postgres.Pod("live", node, ns.CreateClaim(cluster.Claim("data", "berth", "500M"))))
			live := postgres.Await(t, ns, "live")
			live.CreateBank(1)
			live.StartLoad()

			committed := live.Transfers()
			ns.CreateSnapshot("snap", ns.Name, "data")
			ns.WaitSnapshot("snap")
			live.AwaitTransfers(20)

			pod := postgres.Pod("restored", "", ns.CreateClaim(cluster.RestoreOf("snap", cluster.Claim("restore", "berth", "500M"))))
			assert.Equal(t, node, ns.Run(preferring("worker-3", pod)).Spec.NodeName)
			restored := postgres.Await(t, ns, "restored")
			assert.Contains(t, ns.Kubectl("logs", "restored"), "automatic recovery in progress")
			restored.RequireBalanced()
			assert.GreaterOrEqual(t, restored.Transfers(), committed)
			assert.Less(t, restored.Transfers(), live.Transfers())
		})
	}
}

func TestRefusedSnapshotSaysWhyAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	c := shared(t)
	ns := c.Namespace(t)
	ns.Run(cluster.Pod("app", "", ns.CreateClaim(cluster.Claim("data", "berth-directory-unenforced", "32Mi"))))
	ns.CreateSnapshot("snap", "berth", "data")
	status := func(field string) string {
		return ns.Kubectl("get", "volumesnapshot", "snap", "--output=jsonpath={.status."+field+"}")
	}
	cluster.Wait(t, "the snapshot to be refused", func(context.Context) error {
		message := status("error.message")
		return cluster.Expect(strings.Contains(message, "FailedPrecondition") && strings.Contains(message, "stop the pod"), "its error is %q", message)
	})
	content := status("boundVolumeSnapshotContentName")

	ns.Kubectl("delete", "volumesnapshot", "snap", "--timeout="+cluster.Patience.String())

	c.Kubectl(t, "wait", "--for=delete", "volumesnapshotcontent/"+content, "--timeout="+cluster.Patience.String())
}

// The steps are those of Velero's data mover (pkg/exposer/csi_snapshot.go), but for the node's label,
// which only its newer releases copy.
func TestBackupToolsCopyOutlivesTheNode(t *testing.T) {
	t.Parallel()
	c := private(t, cluster.Config{Snapshots: true, Workers: []cluster.Worker{{Name: "survivor"}, {Name: "doomed"}}})
	doomed := c.Node("doomed")
	app, tool := c.Namespace(t), c.Namespace(t)
	app.Run(cluster.Pod("app", "doomed", app.CreateClaim(cluster.Claim("data", "berth", "50M"))))
	checksum := app.Sh("app", "head -c 1000000 /dev/urandom >/data/file; sha256sum /data/file")

	app.CreateSnapshot("snap", "berth", "data")
	first := app.WaitSnapshot("snap")
	app.Sh("app", "echo later >/data/file")
	importSnapshot(tool, "backup", *first.Status.SnapshotHandle, "Delete")
	c.Kubectl(t, "patch", "volumesnapshotcontent", first.Name, "--type=merge", "--patch", `{"spec": {"deletionPolicy": "Retain"}}`)
	app.Kubectl("delete", "volumesnapshot", "snap")
	c.Kubectl(t, "delete", "volumesnapshotcontent", first.Name)

	claim := cluster.RestoreOf("backup", cluster.Claim("data", "berth", fmt.Sprint(*first.Status.RestoreSize)))
	tool.Run(cluster.Pod("reader", "", tool.CreateClaim(claim)))
	assert.Equal(t, "doomed", tool.WaitSnapshot("backup").Labels["snapshot.storage.kubernetes.io/managed-by"])
	archive := tool.Sh("reader", "tar -C /data -c . | base64")

	id, err := volume.ParseSnapshotID(*first.Status.SnapshotHandle)
	require.NoError(t, err)
	stored := doomed.Path(filepath.Join(cluster.DefaultPool, "snapshots", string(id.Key)))
	require.DirExists(t, stored)
	tool.DeletePod("reader")
	tool.Kubectl("delete", "pvc/data", "volumesnapshot/backup")
	c.Kubectl(t, "wait", "--for=delete", "volumesnapshotcontent/"+tool.Name+"-backup", "--timeout="+cluster.Patience.String())
	require.NoDirExists(t, stored)
	assert.Zero(t, policyDenials(t, c))

	doomed.Stop(t)
	c.Kubectl(t, "delete", "node", "doomed")

	restored := c.Namespace(t)
	pod := restored.Run(cluster.Pod("app", "", restored.CreateClaim(cluster.Claim("data", "berth", "50M"))))
	assert.Equal(t, "survivor", pod.Spec.NodeName)
	upload := restored.Command("exec", "--stdin", "app", "--", "sh", "-ec", "base64 -d | tar -C /data -x; sha256sum /data/file")
	upload.Stdin = strings.NewReader(archive)
	assert.Equal(t, checksum, cluster.Output(t, upload))
}
