// Package postgres runs a real PostgreSQL under pgbench on a claim of the test cluster, and checks
// that what it committed is whole. Call Cluster.LoadImage with "postgres" first.
package postgres

import (
	"context"
	"strconv"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/test/harness/cluster"
)

const serve = `
[ -e "$PGDATA/PG_VERSION" ] || initdb --auth=trust --data-checksums --wal-segsize=1
exec postgres -k /tmp -c shared_buffers=16MB`

// Pod is cluster.Pod for a server that keeps its data on the claim, and makes a database if there is none.
func Pod(name, node string, claim *corev1.PersistentVolumeClaim) *corev1.Pod {
	pod := cluster.Pod(name, node, claim)
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(999))}
	container := &pod.Spec.Containers[0]
	container.Image = cluster.Postgres
	container.Command = []string{"sh", "-ec", serve}
	container.Env = []corev1.EnvVar{{Name: "PGDATA", Value: "/data/postgres"}, {Name: "PGHOST", Value: "/tmp"}}
	container.VolumeMounts[0].MountPath = "/data"
	return pod
}

// Server is PostgreSQL in the pod of one name, which may be replaced meanwhile.
type Server struct {
	t   cluster.T
	ns  *cluster.Namespace
	pod string
}

// Await returns the server in a pod that Pod described, once it takes queries.
func Await(t cluster.T, ns *cluster.Namespace, pod string) Server {
	t.Helper()
	ns.WaitReady(pod)
	cluster.Wait(t, "PostgreSQL in "+pod, func(context.Context) error {
		result := ns.TrySh(pod, "timeout 20 sh -c 'until pg_isready --quiet; do sleep 0.2; done'")
		return cluster.Expect(result.Code == 0, "it takes no connection: %s", result.Stderr)
	})
	return Server{t, ns, pod}
}

// CreateBank makes pgbench's tables, about 15 MiB for each step of scale.
func (s Server) CreateBank(scale int) {
	s.t.Helper()
	s.ns.Sh(s.pod, "pgbench --initialize --quiet --scale="+strconv.Itoa(scale))
}

// StartLoad runs transfers until the pod ends, and returns once some more have been committed.
func (s Server) StartLoad() {
	s.t.Helper()
	// The rate leaves the machine to other tests. A vacuum would empty the history.
	s.ns.Sh(s.pod, "nohup pgbench --no-vacuum --client=4 --rate=100 --time=86400 >/tmp/pgbench.log 2>&1 &")
	s.AwaitTransfers(100)
}

// Transfers counts the transfers committed so far.
func (s Server) Transfers() int {
	s.t.Helper()
	count, err := strconv.Atoi(s.Query("SELECT count(*) FROM pgbench_history"))
	require.NoError(s.t, err)
	return count
}

// AwaitTransfers waits until that many more have been committed.
func (s Server) AwaitTransfers(more int) {
	s.t.Helper()
	goal := s.Transfers() + more
	cluster.Wait(s.t, "pgbench to commit", func(context.Context) error {
		count := s.Transfers()
		return cluster.Expect(count >= goal, "it has %d of %d", count, goal)
	})
}

// RequireBalanced fails unless accounts, tellers, branches and history all add up to one sum.
func (s Server) RequireBalanced() {
	s.t.Helper()
	require.Equal(s.t, "1", s.Query(`SELECT count(*) FROM (
		SELECT sum(abalance) FROM pgbench_accounts UNION SELECT sum(tbalance) FROM pgbench_tellers UNION
		SELECT sum(bbalance) FROM pgbench_branches UNION SELECT sum(delta) FROM pgbench_history) AS sums`), "distinct sums")
}

// Query returns a statement's rows, with no heading.
func (s Server) Query(sql string) string {
	s.t.Helper()
	return s.ns.Kubectl("exec", s.pod, "--", "psql", "--no-align", "--tuples-only", "--command", sql)
}
