package driver_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestAVolumeThatKubeletNeverUnstagedCanBeDeleted(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{block, directory}, func(t *testing.T, d node, spec driver.Spec) {
		v := d.Created(spec)
		require.NoError(t, v.Stage())
		require.ErrorContains(t, v.Delete(), "in use")
		require.NoError(t, os.Remove(v.StagingPath))
		require.NoError(t, v.Delete())
		d.RequireEmpty()
	})
}

func TestAFreezeThatAPodLeftBehindEndsWithItsLastMount(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, xfs}, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		sandbox.Command(t, "fsfreeze", "--freeze", v.Path)
		require.NoError(t, v.Unmount())
		await(t, "no device is left", func() bool { return len(d.Loops()) == 0 })
		requireKept(t, v, precious)
		assert.False(t, sandbox.ThawOne(v.Path))
	})
}

func TestARestartThawsTheVolumesOfAPoolThatDoesNotOpen(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, xfs}, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		sandbox.Command(t, "fsfreeze", "--freeze", v.Path)
		d.Kill()
		put(t, d.pool("berth-pool.json"), nil)
		d.Start()
		await(t, "the pool is refused", func() bool { return strings.Contains(d.Pool("default").Refusals.All, "damaged") })
		assert.False(t, sandbox.ThawOne(v.Path))
	})
}

func TestAPoolThatNeedsItsOwnDiskShunsTheRootFilesystemBesideASeparateVar(t *testing.T) {
	t.Parallel()
	// As in the driver's pod, the directory above the mount point is mounted at its own path.
	root, separate := scratch.New(t, scratch.Options{}), scratch.New(t, scratch.Options{})
	above := sandbox.Dir(t)
	require.NoError(t, os.MkdirAll(root.Join(above, "nvme"), 0o755))
	require.NoError(t, unix.Mount(root.Join(above), above, "", unix.MS_BIND, ""))
	t.Cleanup(func() { sandbox.Await(t, func() error { return unix.Unmount(above, 0) }) })

	d := driver.Start(t, driver.Config{
		Pools: map[string]string{"default": filepath.Join(above, "nvme", "berth")}, StateDir: separate.Join("s"), Args: []string{"--own-disk", "default"},
	})
	require.ErrorContains(t, failure(d.Create(block)), "mount its disk")
	assert.Equal(t, []string{"nvme"}, listing(t, above))
}

func TestACopyWhoseSourceSomethingElseThawedIsDiscarded(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := withBulk(t, d, ext4)
	name, outcome := suspendDuring(t, d, frozen(t, d), func(name string) error { return snapshotWithin(t.Context(), d, v, name, time.Hour) })
	require.True(t, sandbox.ThawOne(v.Path))
	d.Signal(syscall.SIGCONT)
	requireCode(t, outcome(), codes.FailedPrecondition, "thawed")
	assert.Empty(t, d.Report().Snapshots)
	require.NoError(t, snapshotWithin(t.Context(), d, v, name, time.Hour))
}
