package cluster_test

import (
	"context"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/test/harness/cluster"
	"github.com/berth-csi/berth/test/harness/postgres"
)

var long = flag.Bool("long", false, "also run the slow cases")

// Volumes start on origin, and go to destination.
const origin, destination = "worker-2", "worker-1"

// A drain takes whatever is on its node, so these tests have a cluster of their own.
func TestMoves(t *testing.T) {
	disk := func(filesystem string) map[string]cluster.DiskSpec {
		return map[string]cluster.DiskSpec{cluster.DefaultPool: {Filesystem: filesystem, Size: 4 * cluster.Gi}}
	}
	c := private(t, cluster.Config{Snapshots: true, Workers: []cluster.Worker{{Name: destination, Disks: disk("xfs")}, {Name: origin, Disks: disk("ext4")}}})

	t.Run("a drain loses no row and no byte", func(t *testing.T) { testDrain(t, c) })
	cases := interruptionCases(c)
	cases["what cannot be moved safely is refused untouched"] = func(t *testing.T) { testMoveRefusals(t, c) }
	cases["doctor's move reunites a Deployment's volumes"] = func(t *testing.T) { testReunion(t, c) }
	cases["an unfinished move is shown and left alone"] = func(t *testing.T) { testUnfinishedMove(t, c) }
	// These mostly wait, so they do not count against -parallel.
	var running sync.WaitGroup
	slots := make(chan struct{}, 5)
	for name, test := range cases {
		slots <- struct{}{}
		running.Go(func() { defer func() { <-slots }(); t.Run(name, test) })
	}
	running.Wait()
	for name, test := range disruptionCases(c) {
		t.Run(name, test)
	}

	if !t.Failed() {
		requireNothingLeft(t, c)
		assert.NotContains(t, c.Kubectl(t, "get", "configmaps", "-n", cluster.BerthNamespace), "move-")
	}
}

// A tenant is a pod with a log on each of its filesystems, which shows whether its last write was kept.
type tenant struct {
	*cluster.Namespace
	t      *testing.T
	c      *cluster.Cluster
	pod    string
	claims []*corev1.PersistentVolumeClaim
	// sums and identity are what a move must not change.
	sums, identity string
}

// loggingPod does not stop while it has the file /tmp/hold.
func loggingPod(claims ...*corev1.PersistentVolumeClaim) *corev1.Pod {
	pod := cluster.Pod("app", "", claims...)
	var logs string
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		logs += " " + mount.MountPath + "/log"
	}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(120))
	pod.Spec.Containers[0].Command[2] = fmt.Sprintf("trap 'while [ -e /tmp/hold ]; do sleep 0.2; done; echo stopped | tee -a %[1]s; exit' TERM; echo started | tee -a %[1]s; sleep 2147483647 & wait", logs)
	return pod
}

func newTenant(t *testing.T, c *cluster.Cluster, claims ...*corev1.PersistentVolumeClaim) *tenant {
	if len(claims) == 0 {
		claims = append(claims, cluster.Claim("data", "berth", "64Mi"), cluster.Claim("files", "berth-directory-unenforced", "64Mi"))
	}
	a := &tenant{Namespace: c.Namespace(t), t: t, c: c, claims: claims}
	for _, claim := range claims {
		a.CreateClaim(onNode(origin, claim))
	}
	a.pod = a.KeepRunning(loggingPod(claims...))
	a.WaitReady(a.pod)
	a.Sh(a.pod, "mkdir -p /tmp; for file in "+a.files()+"; do dd if=/dev/urandom of=$file bs=1M count=8 iflag=fullblock conv=fsync; done")
	a.Kubectl("label", "pv", a.WaitBound(claims[0].Name).Name, "team=shop")
	a.Kubectl("annotate", "pv", a.WaitBound(claims[0].Name).Name, "example.com/note=kept")
	a.sums, a.identity = a.Sh(a.pod, "sha256sum "+a.files()), a.identify()
	return a
}

func isBlock(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeMode != nil && *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock
}

func (a *tenant) files() (paths string) {
	for _, claim := range a.claims {
		if paths += " /" + claim.Name; !isBlock(claim) {
			paths += "/noise"
		}
	}
	return paths
}

func (a *tenant) identify() (text string) {
	for _, wanted := range a.claims {
		pv := a.WaitBound(wanted.Name)
		claim, err := a.Claims.Get(context.Background(), wanted.Name, metav1.GetOptions{})
		require.NoError(a.t, err)
		text += fmt.Sprintln(claim.UID, claim.Labels, claim.Annotations, pv.Name, pv.Labels, pv.Annotations, pv.Spec.PersistentVolumeReclaimPolicy)
	}
	return text
}

func (a *tenant) berth(args ...string) cluster.Result {
	return cluster.Try(a.t, a.c.Plugin(a.t, append(args, "-n", a.Name)...))
}

func (a *tenant) move(args ...string) cluster.Result {
	return a.berth(append([]string{"move", a.claims[0].Name, "--yes"}, args...)...)
}

func requireSucceeded(t *testing.T, result cluster.Result) string {
	t.Helper()
	require.Zero(t, result.Code, "%s%s", result.Stdout, result.Stderr)
	return result.Stdout
}

func requireMoveRefused(t *testing.T, result cluster.Result, why string) {
	t.Helper()
	require.NotZero(t, result.Code, result.Stdout)
	require.Contains(t, result.Stdout+result.Stderr, why)
}

// requireOn finds the pod and all its data on a node, and nothing of it on the other.
func (a *tenant) requireOn(node string) {
	a.t.Helper()
	require.Equal(a.t, node, a.WaitReady(a.pod).Spec.NodeName)
	require.Equal(a.t, a.sums, a.Sh(a.pod, "sha256sum "+a.files()))
	require.Equal(a.t, a.identity, a.identify())
	for _, claim := range a.claims {
		require.Equal(a.t, node, cluster.NodeOf(a.WaitBound(claim.Name)))
		if !isBlock(claim) {
			cluster.Wait(a.t, "every start in the log to have its stop", func(context.Context) error {
				log := a.Sh(a.pod, "cat /"+claim.Name+"/log")
				return cluster.Expect(regexp.MustCompile(`^(started\nstopped\n)*started$`).MatchString(log), "it is %q", log)
			})
		}
	}
	for _, worker := range a.c.Workers {
		var marked, own int
		for record := range strings.Lines(worker.Sh(a.t, "for r in "+cluster.DefaultPool+"/volumes/*/record.json; do cat $r | tr -d '\\n'; echo; done")) {
			if strings.Contains(record, `"`+a.Name+`"`) {
				own, marked = own+1, marked+strings.Count(record, `"move"`)
			}
		}
		require.Zero(a.t, marked, "marks on %s", worker.Name)
		require.Equal(a.t, map[string]int{node: len(a.claims)}[worker.Name], own, "volumes on %s", worker.Name)
	}
}

// commitForever logs the number of each row once PostgreSQL has acknowledged it, on a volume that is not the database's.
const commitForever = `
until pg_isready --quiet; do sleep 0.2; done
psql --command 'CREATE TABLE IF NOT EXISTS acknowledged (id serial)'
while id=$(psql --quiet --no-align --tuples-only --command 'INSERT INTO acknowledged DEFAULT VALUES RETURNING id'); do
	echo $id >>/acks/log
	sleep 0.1
done`

func testDrain(t *testing.T, c *cluster.Cluster) {
	c.LoadImage(t, "postgres")
	t.Cleanup(func() { c.Kubectl(t, "uncordon", origin) })
	ns := c.Namespace(t)
	data, acks := ns.CreateClaim(onNode(origin, cluster.Claim("data", "berth", "512Mi"))), ns.CreateClaim(onNode(origin, cluster.Claim("acks", "berth", "16Mi")))
	server, withAcks := postgres.Pod("db", "", data), cluster.Pod("", "", data, acks)
	server.Spec.Volumes, server.Spec.Containers[0].VolumeMounts = withAcks.Spec.Volumes, withAcks.Spec.Containers[0].VolumeMounts
	pod := ns.KeepRunning(server)
	other := newTenant(t, c, cluster.Claim("files", "berth-directory-unenforced", "64Mi"), cluster.BlockClaim("raw", "berth", "16Mi"))
	ns.CreateClaim(onNode(origin, cluster.Claim("idle", "berth-retain", "16Mi")))
	retained := ns.WaitBound("idle").Name
	ns.CreateSnapshot("nightly", "berth", "acks")
	ns.WaitSnapshot("nightly")
	ns.Kubectl("delete", "pvc", "idle")
	db := postgres.Await(t, ns, pod)
	db.CreateBank(1)
	db.StartLoad()
	ns.Sh(pod, "(\n"+commitForever+"\n) >/dev/null 2>&1 &\nuntil [ -s /acks/log ]; do sleep 0.1; done")
	transfers := db.Transfers()

	assert.Contains(t, cluster.Output(t, c.Plugin(t, "drain", origin, "--dry-run")), "evicting pod db-0")
	assert.Empty(t, c.Kubectl(t, "get", "node", origin, "-o", "jsonpath={.spec.unschedulable}"))
	output := cluster.Output(t, c.Plugin(t, "drain", origin, "--yes"))
	assert.Contains(t, output, "Snapshot "+ns.Name+"/nightly stays on "+origin)
	assert.Equal(t, "true", c.Kubectl(t, "get", "node", origin, "-o", "jsonpath={.spec.unschedulable}"))

	assert.Equal(t, destination, ns.WaitReady(pod).Spec.NodeName)
	db = postgres.Await(t, ns, pod)
	db.RequireBalanced()
	assert.Greater(t, db.Transfers(), transfers)
	acknowledged := strings.Fields(ns.Sh(pod, "cat /acks/log"))
	assert.NotEmpty(t, acknowledged)
	assert.Subset(t, strings.Fields(db.Query("SELECT id FROM acknowledged")), acknowledged)
	other.requireOn(destination)
	assert.Equal(t, "Retain "+destination, c.Kubectl(t, "get", "pv", retained, "-o", "jsonpath={.spec.persistentVolumeReclaimPolicy} {..values[0]}"))

	source := c.Node(origin)
	cluster.Wait(t, "nothing but the snapshot on "+origin, func(context.Context) error {
		left := source.Sh(t, "cd "+cluster.DefaultPool+"; find volumes drafts trash -mindepth 1; sed -n /kubernetes.io.csi/p /proc/mounts")
		left += strings.Join(source.Disks(t)[cluster.DefaultPool].Loops(), " ")
		return cluster.Expect(left == "", "left: %s", left)
	})
	assert.Contains(t, cluster.Output(t, c.Plugin(t, "drain", origin, "--yes")), "Nothing to do")

	c.Kubectl(t, "patch", "pv", retained, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
	ns.Kubectl("delete", "volumesnapshot", "nightly")
}

func testMoveRefusals(t *testing.T, c *cluster.Cluster) {
	a := newTenant(t, c)
	before := a.WaitReady(a.pod).UID
	requireMoveRefused(t, a.move("--to", "worker-9"), `no node is called "worker-9"`)
	requireMoveRefused(t, a.berth("move", "nothing"), "there is no claim")
	assert.Contains(t, requireSucceeded(t, a.move("--to", " Node/Worker-2 ")), "is on worker-2 already")
	assert.Contains(t, requireSucceeded(t, a.move("--dry-run")), a.Name+"/files (64Mi, on worker-2)")

	a.Kubectl("create", "poddisruptionbudget", "app", "--selector=app=app", "--min-available=1")
	requireMoveRefused(t, a.move(), "a disruption budget does not let pod")
	a.Kubectl("delete", "poddisruptionbudget", "app")

	a.Run(cluster.Pod("bare", origin, a.claims[1]))
	requireMoveRefused(t, a.move(), "has no controller")
	a.requireOn(origin)
	assert.Equal(t, before, a.WaitReady(a.pod).UID)

	assert.Contains(t, requireSucceeded(t, a.move("--force")), "Evicted pod bare")
	a.requireOn(destination)
}

// A Deployment starts its next pod while the last one is still stopping.
func testReunion(t *testing.T, c *cluster.Cluster) {
	ns := c.Namespace(t)
	a := &tenant{Namespace: ns, t: t, c: c}
	ns.CreateClaim(onNode(origin, cluster.Claim("small", "berth", "16Mi")))
	ns.CreateClaim(onNode(destination, cluster.Claim("large", "berth", "32Mi")))
	ns.WaitBound("small")
	staying := ns.WaitBound("large").UID
	ns.Apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: busybox:latest
          imagePullPolicy: Never
          command: [sh, -c, "trap 'sleep 1; echo stopped >/small/state; exit' TERM; cp /small/state /large/found; touch /tmp/up; sleep 2147483647 & wait"]
          volumeMounts: [{name: small, mountPath: /small}, {name: large, mountPath: /large}]
      volumes:
        - {name: small, persistentVolumeClaim: {claimName: small}}
        - {name: large, persistentVolumeClaim: {claimName: large}}`)
	fix := []string{"move", "-n", ns.Name, "small", "--to", destination}
	cluster.Wait(t, "doctor to offer a move", func(context.Context) error {
		output := a.berth("doctor").Stdout
		return cluster.Expect(strings.Contains(output, "kubectl berth "+strings.Join(fix, " ")), "it says: %s", output)
	})
	cluster.Output(t, c.Plugin(t, append(fix, "--yes")...))
	first := ns.WaitPods(1)[0]
	assert.Equal(t, destination, first.Spec.NodeName)
	assert.Equal(t, staying, ns.WaitBound("large").UID)

	ns.Sh(first.Name, "until [ -e /tmp/up ]; do sleep 0.1; done")
	requireSucceeded(t, a.berth("move", "pvc/large", "--yes"))
	second := ns.WaitPods(1)[0]
	assert.Equal(t, origin, second.Spec.NodeName)
	assert.Equal(t, "stopped", ns.Sh(second.Name, "until [ -e /tmp/up ]; do sleep 0.1; done; cat /large/found"))
}
