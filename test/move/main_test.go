// Package move_test moves volumes between two real drivers, by the orders that the kubectl plugin gives.
package move_test

import (
	"bytes"
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

const MiB = volume.MiB

var (
	long = flag.Bool("long", false, "try every kind of volume on every pool, and with every interruption")

	ext4      = driver.Spec{Kind: driver.Ext4, Size: 64 * MiB}
	xfs       = driver.Spec{Kind: driver.XFS, Size: 300 * MiB}
	block     = driver.Spec{Kind: driver.Block, Size: 64 * MiB}
	directory = driver.Spec{Kind: driver.Unenforced, Size: 64 * MiB}

	allKinds = []driver.Spec{ext4, xfs, block, directory}

	precious = pod.Noise(1, 8*MiB)
	// later differs from precious in its first mebibyte.
	later = append(pod.Noise(2, MiB), precious[MiB:]...)
)

func TestMain(m *testing.M) { sandbox.Main(m) }

type node struct {
	*driver.Driver
	disk *scratch.Filesystem
}

func startNode(t *testing.T, pool scratch.Type) node {
	disk := scratch.New(t, scratch.Options{Type: pool})
	return node{driver.StartOn(t, disk), disk}
}

// A trip is the move of a volume that a pod is using, and that holds precious.
type trip struct {
	*driver.Move
	t        *testing.T
	from, to node
}

func newTrip(t *testing.T, spec driver.Spec) trip {
	return tripBetween(t, spec, scratch.Ext4, scratch.Ext4)
}

func tripBetween(t *testing.T, spec driver.Spec, fromPool, toPool scratch.Type) trip {
	from, to := startNode(t, fromPool), startNode(t, toPool)
	v := from.Mounted(spec)
	require.NoError(t, pod.Write(v, precious))
	return trip{v.MoveTo(to.Driver), t, from, to}
}

func (m trip) must(steps ...report.Step) {
	m.t.Helper()
	for _, step := range steps {
		require.NoError(m.t, m.Take(step))
	}
}

// listen starts a run as the plugin does.
func (m trip) listen() report.Route {
	m.t.Helper()
	require.NoError(m.t, m.Reserve())
	route, err := m.Listen()
	require.NoError(m.t, err)
	return route
}

// copyLive returns when only the last pass is left.
func (m trip) copyLive() *driver.Sending {
	m.t.Helper()
	sending := m.Send(m.listen())
	sending.Await(func(p report.Progress) bool { return p.Activity >= report.Waiting })
	return sending
}

// verify stops the pod, and returns the bytes that the run sent.
func (m trip) verify(sending *driver.Sending) int64 {
	m.t.Helper()
	m.must(report.Fence)
	require.NoError(m.t, m.Source.Unmount())
	require.NoError(m.t, sending.Wait())
	require.Equal(m.t, report.Verified, sending.Progress().Activity)
	return sending.Progress().Sent
}

// requireMoved ends the move, and everything with it.
func (m trip) requireMoved(want []byte) {
	m.t.Helper()
	m.must(report.Open, report.Retire)
	m.from.RequireEmpty()
	requireHolds(m.t, m.Target, want)
	problems, err := m.Target.Problems()
	require.NoError(m.t, err)
	require.Empty(m.t, problems)
	require.Zero(m.t, m.to.Report().Volumes[0].Record.Move)
	require.NoError(m.t, m.Target.Remove())
	m.to.RequireEmpty()
}

// requireAborted undoes the move.
func (m trip) requireAborted(want []byte) {
	m.t.Helper()
	m.must(report.Stay, report.Discard)
	m.to.RequireEmpty()
	requireHolds(m.t, m.Source, want)
	require.Zero(m.t, m.from.Report().Volumes[0].Record.Move)
	require.NoError(m.t, m.Source.Remove())
	m.from.RequireEmpty()
}

// requireHolds mounts the volume afresh, so that no cache can answer for it.
func requireHolds(t *testing.T, v *driver.Volume, want []byte) {
	t.Helper()
	require.NoError(t, v.Unmount())
	require.NoError(t, v.Mount())
	got, err := pod.Read(v, len(want))
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "the volume holds other data")
}

func requireClosed(t *testing.T, v *driver.Volume) {
	t.Helper()
	require.ErrorContains(t, v.Stage(), "is being moved")
	require.ErrorContains(t, v.ForPod("another").Publish(), "is being moved")
}

func inParallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	sandbox.Await(t, func() error {
		if !condition() {
			return fmt.Errorf("still waiting until %s", what)
		}
		return nil
	})
}
