package driver_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// bulk takes long enough to copy that a test can step in.
var bulk = pod.Noise(5, 48*MiB)

func withBulk(t *testing.T, d node, spec driver.Spec) *driver.Volume {
	v := d.Mounted(sized(spec, 128*MiB))
	require.NoError(t, pod.Write(v, bulk))
	return v
}

func snapshotWithin(ctx context.Context, d node, v *driver.Volume, name string, maxPause time.Duration) error {
	return failure(d.Controller.CreateSnapshot(ctx, &csi.CreateSnapshotRequest{
		Name: name, SourceVolumeId: v.ID, Parameters: map[string]string{"maxPause": maxPause.String()},
	}))
}

// frozen looks at the node's only volume, a mounted ext4, without disturbing it. While ext4 is frozen
// its superblock says that the journal needs no recovery.
func frozen(t *testing.T, d node) func() bool {
	const incompatibleFeatures, needsRecovery = 1024 + 0x60, 0x4
	device := d.Loops()[0].Device
	return func() bool {
		var features [1]byte
		require.NoError(t, pod.With(device, os.O_RDONLY, func(file *os.File) error { return failure(file.ReadAt(features[:], incompatibleFeatures)) }))
		return features[0]&needsRecovery == 0
	}
}

// suspendDuring repeats a snapshot until it has stopped the driver with SIGSTOP in the wanted state.
// It returns that snapshot's name, and a function that waits for its call.
func suspendDuring(t *testing.T, d node, state func() bool, snapshot func(name string) error) (name string, outcome func() error) {
	t.Helper()
	attempt := 0
	await(t, "the driver is caught", func() bool {
		attempt++
		name = "attempt-" + strconv.Itoa(attempt)
		var done atomic.Bool
		outcome = inBackground(func() error {
			defer done.Store(true)
			return snapshot(name)
		})
		for !done.Load() && !state() {
			time.Sleep(time.Millisecond)
		}
		d.Signal(syscall.SIGSTOP)
		await(t, "the driver has stopped", func() bool { return strings.Trim(threadStates(d), "T") == "" })
		if state() {
			return true
		}
		d.Signal(syscall.SIGCONT)
		_ = outcome()
		deleteSnapshots(t, d)
		return false
	})
	return name, outcome
}

// threadStates has a letter for each of the driver's threads: T if stopped, D if stuck in the kernel.
func threadStates(d node) string {
	var states strings.Builder
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", d.PID())) // The pattern is valid.
	for _, thread := range threads {
		if status, err := os.ReadFile(thread); err == nil {
			states.WriteString(strings.Fields(string(status))[2])
		}
	}
	return states.String()
}

func deleteSnapshots(t *testing.T, d node) {
	for _, snapshot := range d.Report().Snapshots {
		require.NoError(t, d.DeleteSnapshot(snapshot.ID))
	}
}

func TestALiveSnapshotIsOneMomentAndHoldsEveryEarlierWrite(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		for _, spec := range []driver.Spec{sized(ext4, 128*MiB), xfs} {
			source := d.Mounted(spec)
			// The writer never syncs. It counts in one file and then in another, with other data between them.
			count := func(name string, n int64) error {
				return pod.With(filepath.Join(source.Path, name), os.O_WRONLY|os.O_CREATE, func(file *os.File) error {
					return failure(fmt.Fprintf(file, "%019d", n))
				})
			}
			require.NoError(t, count("first", 0))
			put(t, pod.File(source), bulk[:16*MiB])
			var written atomic.Int64
			ctx, stop := context.WithCancel(t.Context())
			writer := inBackground(func() (err error) {
				for n := int64(1); err == nil && ctx.Err() == nil; n++ {
					if err = count("first", n); err == nil {
						err = count("second", n)
					}
					written.Store(n)
					time.Sleep(time.Millisecond)
				}
				return err
			})
			await(t, "the writer is under way", func() bool { return written.Load() > 0 })
			beforeCall := written.Load()
			snapshot, err := source.Snapshot(string(spec.Kind))
			stop()
			require.NoError(t, writer())
			require.NoError(t, err)

			restored := d.Mounted(restoreOf(spec, snapshot))
			read := func(name string) int64 {
				return must(strconv.ParseInt(string(contents(t, filepath.Join(restored.Path, name))), 10, 64))(t)
			}
			assert.GreaterOrEqual(t, read("second"), beforeCall)
			assert.Contains(t, []int64{0, 1}, read("first")-read("second"))
			requireHolds(t, restored, bulk[:16*MiB])
		}
	})
}

// requireNoFreeze relies on a freeze being recorded before it is made.
func requireNoFreeze(t *testing.T, v *driver.Volume, during func()) {
	t.Helper()
	before := stat(t, recordOf(v)).Ctim
	during()
	require.Equal(t, before, stat(t, recordOf(v)).Ctim, "the record was written")
}

func TestACopyThatCannotMakeItsBoundIsRefusedWithoutAFreeze(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := withBulk(t, d, ext4)
	requireNoFreeze(t, v, func() {
		requireCode(t, snapshotWithin(t.Context(), d, v, "s", time.Millisecond), codes.FailedPrecondition, "reflink", "pod", "maxPause")
	})
	require.NoError(t, v.Unmount())
	require.NoError(t, snapshotWithin(t.Context(), d, v, "s", time.Millisecond))
}

func TestAPassedBoundThawsFailsAndIsRemembered(t *testing.T) {
	t.Parallel()
	const bound = 2 * time.Second
	d := start(t)
	v := withBulk(t, d, ext4)
	isFrozen := frozen(t, d)
	snapshot := func(name string) error { return snapshotWithin(t.Context(), d, v, name, bound) }
	var name string
	var err error
	// The driver can also be caught between the end of its copy and the thaw.
	await(t, "a copy passes its bound", func() bool {
		deleteSnapshots(t, d)
		var outcome func() error
		name, outcome = suspendDuring(t, d, isFrozen, snapshot)
		time.Sleep(bound)
		d.Signal(syscall.SIGCONT)
		err = outcome()
		return err != nil
	})
	requireCode(t, err, codes.FailedPrecondition, "maxPause")
	require.False(t, isFrozen())

	d.Restart()
	requireNoFreeze(t, v, func() { requireCode(t, snapshot(name), codes.FailedPrecondition, "maxPause") })
	require.Empty(t, d.Report().Snapshots)
	require.NoError(t, snapshotWithin(t.Context(), d, v, name, sandbox.Patience), "a longer bound is a way out")
}

func TestNothingLeavesAVolumeFrozen(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*testing.T, node, *driver.Volume, context.CancelFunc){
		"deadline": func(_ *testing.T, d node, _ *driver.Volume, giveUp context.CancelFunc) {
			giveUp()
			d.Signal(syscall.SIGCONT)
		},
		"SIGTERM": func(t *testing.T, d node, _ *driver.Volume, _ context.CancelFunc) {
			d.Signal(syscall.SIGTERM)
			d.Signal(syscall.SIGCONT)
			require.NoError(t, d.Wait())
			require.False(t, frozen(t, d)())
			d.Start()
		},
		"SIGKILL": func(_ *testing.T, d node, _ *driver.Volume, _ context.CancelFunc) {
			d.Kill()
			d.Start()
		},
		"SIGKILL and an unmount": func(t *testing.T, d node, v *driver.Volume, _ context.CancelFunc) {
			d.Kill()
			require.NoError(t, unix.Unmount(v.Path, 0))
			require.NoError(t, unix.Unmount(v.StagingPath, 0))
			d.Start()
			await(t, "the filesystem lets go of its device", func() bool { return len(d.Loops()) == 0 })
			require.NoError(t, whileAborted(t, v.Mount))
		},
	} {
		inParallel(t, name, func(t *testing.T) {
			d := start(t)
			v := withBulk(t, d, ext4)
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			name, outcome := suspendDuring(t, d, frozen(t, d), func(name string) error { return snapshotWithin(ctx, d, v, name, sandbox.Patience) })
			interrupt(t, d, v, giveUp)
			_ = outcome()
			isFrozen := frozen(t, d)
			await(t, "the volume is thawed", func() bool { return !isFrozen() })

			require.NoError(t, whileAborted(t, func() error { return snapshotWithin(t.Context(), d, v, name, sandbox.Patience) }))
			require.NoError(t, pod.Write(v, other))
			requireHolds(t, d.Mounted(restoreOf(v.Spec, d.Report().Snapshots[0].ID)), bulk)
			d.AwaitReclaim()
		})
	}
}

func TestAPodWinsOverACopyOfItsVolume(t *testing.T) {
	t.Parallel()
	forEach(t, publishKinds, func(t *testing.T, d node, spec driver.Spec) {
		v := withBulk(t, d, spec)
		copying := func() bool { return len(must(os.ReadDir(d.pool("drafts")))(t)) > 0 }
		// The copy may also end before the pod's call is in, and must then be of the old data.
		await(t, "a copy is discarded", func() bool {
			require.NoError(t, pod.Write(v, bulk))
			require.NoError(t, v.Unmount())
			var snapshot string
			_, outcome := suspendDuring(t, d, copying, func(name string) (err error) {
				snapshot, err = v.Snapshot(name)
				return err
			})
			mount := inBackground(v.Mount)
			d.Signal(syscall.SIGCONT)
			require.NoError(t, mount())
			require.NoError(t, pod.Write(v, append(bulk[MiB:len(bulk):len(bulk)], other...)))
			if outcome() != nil {
				return true
			}
			restored := d.Mounted(restoreOf(v.Spec, snapshot))
			requireHolds(t, restored, bulk)
			require.NoError(t, restored.Remove())
			deleteSnapshots(t, d)
			return false
		})
		require.NoError(t, v.Remove())
		d.RequireEmpty()
	})
}
