// Package cluster_test holds what Berth promises on a real cluster.
//
// Tests share one cluster. Go runs those that do not call t.Parallel first, one at a time: only they
// may disturb it, or count its space, and they put it back as it was.
package cluster_test

import (
	"log"
	"os"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/cluster"
)

var standard struct {
	start   sync.Once
	cluster *cluster.Cluster
}

func TestMain(m *testing.M) {
	m.Run()
	if standard.cluster != nil && os.Getenv(cluster.DirVariable) == "" {
		if err := standard.cluster.Close(); err != nil {
			log.Fatal(err)
		}
	}
}

// shared returns the standard cluster. Under bin/in-cluster that is the one that is already up.
func shared(t *testing.T) *cluster.Cluster {
	t.Helper()
	needRoot(t)
	standard.start.Do(func() {
		if dir := os.Getenv(cluster.DirVariable); dir != "" {
			standard.cluster = cluster.Resume(t, dir)
		} else {
			standard.cluster = cluster.Open(t, cluster.Dir(t, "test-"+strconv.Itoa(os.Getpid())), cluster.Standard())
		}
	})
	require.NotNil(t, standard.cluster, "the shared cluster did not start")
	return standard.cluster
}

// private returns a cluster for this test alone.
func private(t *testing.T, config cluster.Config) *cluster.Cluster {
	t.Helper()
	needRoot(t)
	return cluster.Start(t, config)
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("a test cluster needs root")
	}
}
