package driver_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// intercept makes the driver run some shell commands before a real program, and returns the script's path.
func intercept(t *testing.T, d node, program, commands string) string {
	script := filepath.Join(sandbox.Dir(t), program)
	put(t, script, fmt.Appendf(nil, "#!/bin/sh\n%s\nexec %s \"$@\"\n", commands, must(exec.LookPath(program))(t)))
	require.NoError(t, os.Chmod(script, 0o755))
	d.Env = []string{"PATH=" + filepath.Dir(script) + ":" + os.Getenv("PATH")}
	d.Restart()
	return script
}

// A gate holds up each run of a program, and with it the driver's call, until it is opened.
type gate struct {
	t      *testing.T
	script string
}

func newGate(t *testing.T, d node, program string) gate {
	g := gate{t, intercept(t, d, program, `printf . >> "$0.runs"; until [ -e "$0.open" ]; do sleep 0.05; done`)}
	put(t, g.script+".runs", nil)
	t.Cleanup(g.open)
	return g
}

func (g gate) runs() int     { return len(contents(g.t, g.script+".runs")) }
func (g gate) awaitArrival() { await(g.t, "the program runs", func() bool { return g.runs() > 0 }) }
func (g gate) open()         { put(g.t, g.script+".open", nil) }

// whileAborted repeats a call as the sidecars do.
func whileAborted(t *testing.T, call func() error) (err error) {
	t.Helper()
	await(t, "the volume is not busy", func() bool {
		err = call()
		return status.Code(err) != codes.Aborted
	})
	return err
}

func TestACreateThatOutlivesItsCallIsFoundByTheRetryAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	d := start(t)
	mkfs := newGate(t, d, "mkfs.xfs")
	spec, before := named(sized(xfs, GiB), "slow"), d.Capacity(ext4)
	ctx, giveUp := context.WithCancel(t.Context())
	first := inBackground(func() error { return failure(d.Controller.CreateVolume(ctx, spec.Request())) })
	mkfs.awaitArrival()
	giveUp()
	requireCode(t, first(), codes.Canceled)

	requireCode(t, failure(d.Create(spec)), codes.Aborted)
	assert.InDelta(t, before-GiB, d.Capacity(ext4), slack)
	for _, neighbour := range []driver.Spec{block, directory} {
		require.NoError(t, inUse(t, d, neighbour).Remove())
	}

	mkfs.open()
	require.NoError(t, whileAborted(t, func() error { return failure(d.Create(spec)) }))
	assert.Equal(t, 1, mkfs.runs())
	assert.Len(t, d.Report().Volumes, 1)
}

func TestABusyVolumeAbortsChangesButAnswersQuestions(t *testing.T) {
	t.Parallel()
	d := start(t)
	fsck := newGate(t, d, "e2fsck")
	v := atRest(t, d, ext4)
	check := inBackground(func() error { return failure(d.Admin("fsck", v.ID)) })
	fsck.awaitArrival()

	for _, err := range []error{v.Stage(), v.Unstage(), v.Delete(), failure(v.Snapshot("s"))} {
		requireCode(t, err, codes.Aborted)
	}
	requireExit(t, failure(d.Admin("delete", v.ID)), 1)
	assert.Empty(t, must(v.Problems())(t))
	requireCode(t, failure(v.Usage()), codes.NotFound)
	assert.True(t, d.Report().Volumes[0].Busy)

	fsck.open()
	require.NoError(t, check())
	requireKept(t, v, precious)
}

func TestRacingCreatesOfOneNameMakeOneVolume(t *testing.T) {
	t.Parallel()
	d := startTwoPools(t)
	var racers sync.WaitGroup
	for range 16 {
		racers.Go(func() {
			err := failure(d.Create(named(inPool(ext4, "default,second"), "contested")))
			assert.Contains(t, []codes.Code{codes.OK, codes.Aborted}, status.Code(err), "%v", err)
		})
	}
	racers.Wait()
	assert.Len(t, d.Report().Volumes, 1)
}

// A question holds a mount or a device for an instant, and a child holds all descriptors until its exec.
func TestNeitherQuestionsNorOtherVolumesMakeACallFail(t *testing.T) {
	t.Parallel()
	d := start(t)
	var pods sync.WaitGroup
	for _, spec := range slices.Concat(publishKinds, publishKinds) {
		v := d.Created(spec)
		ctx, done := context.WithCancel(t.Context())
		pods.Go(func() {
			for ctx.Err() == nil {
				assert.Contains(t, []codes.Code{codes.OK, codes.NotFound}, status.Code(failure(v.Usage())))
				problems, _ := v.Problems()
				assert.Empty(t, problems)
			}
		})
		pods.Go(func() {
			defer done()
			create := func() error { return failure(d.Create(v.Spec)) }
			for _, call := range slices.Repeat([]func() error{v.Mount, v.Unmount, v.Mount, v.Remove, create}, 5) {
				if !assert.NoError(t, call(), spec.Kind) {
					return
				}
			}
			assert.NoError(t, v.Delete())
		})
	}
	pods.Wait()
	require.False(t, t.Failed())
	d.RequireEmpty()
}

func TestSIGTERMDuringACreateIsACleanStopThatTheRetryMakesGood(t *testing.T) {
	t.Parallel()
	d := start(t)
	mkfs := newGate(t, d, "mkfs.xfs")
	spec := named(xfs, "interrupted")
	create := inBackground(func() error { return failure(d.Create(spec)) })
	mkfs.awaitArrival()
	d.Signal(syscall.SIGTERM)
	await(t, "the socket is gone", func() bool { return failure(os.Stat(strings.TrimPrefix(d.Endpoint(), "unix://"))) != nil })
	mkfs.open()
	// After any other code csi-provisioner would take it that no volume was made.
	require.Contains(t, []codes.Code{codes.OK, codes.Canceled, codes.Unavailable, codes.Aborted}, status.Code(create()))
	require.NoError(t, d.Wait())

	d.Start()
	require.NoError(t, inUse(t, d, spec).Remove())
	d.RequireEmpty()
}

func TestAFailedFormatIsReportedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	d := start(t)
	intercept(t, d, "mkfs.xfs", "echo 'the reason' >&2; exit 1")
	before := d.Capacity(ext4)
	require.ErrorContains(t, failure(d.Create(xfs)), "the reason")
	d.RequireEmpty()
	await(t, "the space is back", func() bool { return d.Capacity(ext4) > before-MiB })
}
