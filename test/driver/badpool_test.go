package driver_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// startWithSpare adds the pool "spare" on a disk of its own.
func startWithSpare(t *testing.T, options scratch.Options, args ...string) node {
	return startOn(t, options, append(args, "--pool", "spare="+scratch.New(t, scratch.Options{}).Join("pool"))...)
}

func requireSpareServes(t *testing.T, d node) {
	t.Helper()
	require.Positive(t, d.Capacity(inPool(ext4, "spare")))
	require.NoError(t, inUse(t, d, inPool(ext4, "spare")).Remove())
}

func storageProblems(t *testing.T, d node) (reasons []volume.Reason) {
	t.Helper()
	for _, problem := range must(d.Node.NodeGetStorageHealth(t.Context(), &csi.NodeGetStorageHealthRequest{}))(t).GetBackendHealth() {
		require.Contains(t, problem.GetMessage(), `"default"`)
		reasons = append(reasons, volume.Reason(problem.GetReason()))
	}
	return reasons
}

// requireOutOfService checks that the default pool takes no volumes, says why, and stops no other.
func requireOutOfService(t *testing.T, d node, reason volume.Reason, says string) {
	t.Helper()
	await(t, "the problem is reported", func() bool { return slices.Contains(storageProblems(t, d), reason) })
	require.Zero(t, d.Capacity(ext4))
	require.Zero(t, d.Capacity(directory))
	requireCode(t, failure(d.Create(ext4)), codes.ResourceExhausted, says)
	requireSpareServes(t, d)
	require.NoError(t, d.Created(inPool(block, "default,spare")).Delete())
}

func requireBackInService(t *testing.T, d node, v *driver.Volume) {
	t.Helper()
	await(t, "the pool is back", func() bool { return d.Capacity(ext4) > 0 })
	require.Empty(t, storageProblems(t, d))
	requireKept(t, v, precious)
	require.NoError(t, d.Created(ext4).Delete())
}

func TestAMissingPoolIsLeftAloneAndRecoversOnceMounted(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, node){
		"at boot": func(_ *testing.T, d node) { d.reboot(d.disk.Unmount) },
		// The driver's lock keeps the disk from being unmounted.
		"while running": func(t *testing.T, d node) {
			require.NoError(t, unix.Mount(d.disk.Path, sandbox.Dir(t), "", unix.MS_MOVE, ""))
		},
	} {
		inParallel(t, name, func(t *testing.T) {
			d := startWithSpare(t, scratch.Options{}, anyPort)
			v, folder := atRest(t, d, ext4), atRest(t, d, directory)
			snapshot := must(v.Snapshot("s"))(t)
			lose(t, d)

			requireOutOfService(t, d, volume.PoolMissing, `"default" is missing.*mount`)
			unknown := *v
			unknown.ID = volume.ID{Pool: volume.NewPoolID(), Key: volume.KeyOf("")}.String()
			for _, err := range []error{v.Stage(), folder.Mount(), v.Delete(), d.DeleteSnapshot(snapshot), unknown.Delete()} {
				requireCode(t, err, codes.Unavailable)
			}
			requireCode(t, v.Expand(GiB), codes.FailedPrecondition)
			require.NoError(t, v.Unmount())
			assert.Equal(t, []volume.Reason{volume.PoolMissing}, must(v.Problems())(t))
			code, _ := get(t, d, "/healthz")
			assert.Equal(t, http.StatusOK, code, "a restart would not help")
			assert.Empty(t, listing(t, d.disk.Path))

			d.disk.Mount()
			requireBackInService(t, d, v)
		})
	}
}

func TestAPoolThatNeedsItsOwnDiskWaitsForIt(t *testing.T) {
	t.Parallel()
	disk := scratch.New(t, scratch.Options{})
	disk.Unmount()
	d := driver.StartOn(t, disk, "--own-disk", "default")
	require.Zero(t, d.Capacity(ext4))
	require.Empty(t, listing(t, disk.Path))
	disk.Mount()
	await(t, "the pool is made", func() bool { return d.Capacity(ext4) > 0 })
	d.Mounted(ext4)
}

func TestALostStateDirectoryLosesNoVolume(t *testing.T) {
	t.Parallel()
	d := start(t)
	v, id := inUse(t, d, ext4), d.Pool("default").ID
	d.Kill()
	require.NoError(t, os.RemoveAll(d.StateDir))
	d.Start()
	assert.Equal(t, id, d.Pool("default").ID)
	requireCode(t, v.Delete(), codes.FailedPrecondition)
	requireBackInService(t, d, v)

	require.NoError(t, v.Unmount())
	d.reboot(d.disk.Unmount)
	assert.Zero(t, d.Capacity(ext4), "the pool is remembered again")
}

func TestAPoolWithABadMarkerIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	rewrite := func(content string) func(*testing.T, node) {
		return func(t *testing.T, d node) { put(t, d.pool("berth-pool.json"), []byte(content)) }
	}
	for name, c := range map[string]struct {
		spoil func(*testing.T, node)
		says  string
	}{
		"newer":     {rewrite(`{"format":2,"id":"0123456789abcdef"}`), "newer|upgrade"},
		"empty":     {rewrite(""), "berth-pool.json"},
		"truncated": {rewrite(`{"format":1,"id":"0123`), "berth-pool.json"},
		"bad ID":    {rewrite(`{"format":1,"id":"../../etc"}`), "berth-pool.json"},
		"gone with the state": {func(t *testing.T, d node) {
			require.NoError(t, errors.Join(os.Remove(d.pool("berth-pool.json")), os.RemoveAll(d.StateDir)))
		}, "berth-pool.json"},
	} {
		inParallel(t, name, func(t *testing.T) {
			d := startWithSpare(t, scratch.Options{})
			v, marker := atRest(t, d, ext4), contents(t, d.pool("berth-pool.json"))
			d.Stop()
			c.spoil(t, d)
			put(t, d.pool("trash", "unknown to this version"), nil)
			before := listing(t, d.pool())
			d.Start()

			requireOutOfService(t, d, volume.PoolUnusable, c.says)
			requireCode(t, v.Delete(), codes.Unavailable)
			assert.Equal(t, before, listing(t, d.pool()))

			put(t, d.pool("berth-pool.json"), marker)
			requireBackInService(t, d, v)
		})
	}
}

func TestAnotherPoolInAPoolsPlaceIsNotTakenForIt(t *testing.T) {
	t.Parallel()
	d, stranger := startWithSpare(t, scratch.Options{}), start(t)
	v := atRest(t, d, ext4)
	stranger.Created(v.Spec)
	stranger.Stop()
	require.NoError(t, unix.Mount(stranger.pool(), d.pool(), "", unix.MS_BIND, ""))
	requireOutOfService(t, d, volume.PoolMissing, "another pool")
	requireCode(t, v.Mount(), codes.Unavailable)
	requireCode(t, v.Delete(), codes.Unavailable)

	sandbox.Await(t, func() error { return unix.Unmount(d.pool(), 0) })
	requireBackInService(t, d, v)
}

func TestACopyOfAPoolIsRefusedBesideItsOriginal(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := atRest(t, d, ext4)
	d.Stop()
	d.Pools["backup"] = d.disk.Join("backup")
	sandbox.Command(t, "cp", "--archive", d.pool(), d.Pools["backup"])
	d.Start()
	requireCode(t, failure(d.Create(inPool(ext4, "backup"))), codes.ResourceExhausted, "copy")
	require.NoError(t, v.Delete())
	assert.NoDirExists(t, v.Home())
	assert.NotEmpty(t, listing(t, d.disk.Join("backup", "volumes")))
}

func TestOneDriverHoldsAPoolUntilItDies(t *testing.T) {
	t.Parallel()
	first := start(t)
	v := atRest(t, first, ext4)
	second := node{driver.StartOn(t, first.disk, "--pool", "spare="+first.disk.Join("spare")), first.disk}
	requireOutOfService(t, second, volume.PoolUnusable, "(?i)another")
	requireCode(t, failure(second.Controller.DeleteVolume(t.Context(), &csi.DeleteVolumeRequest{VolumeId: v.ID})), codes.Unavailable)

	first.Kill()
	await(t, "the lock is taken over", func() bool { return second.Capacity(ext4) > 0 })
	requireBackInService(t, second, second.Created(v.Spec))
}

func TestAReadOnlyPoolChangesNothingAndRecovers(t *testing.T) {
	t.Parallel()
	for name, turn := range map[string]func(*testing.T, node){
		"at boot": func(_ *testing.T, d node) { d.reboot(func() { d.disk.Remount("ro") }) },
		"while running": func(t *testing.T, d node) {
			sandbox.Await(t, func() error { return unix.Mount("", d.disk.Path, "", unix.MS_REMOUNT|unix.MS_RDONLY, "") })
		},
	} {
		inParallel(t, name, func(t *testing.T) {
			d := startWithSpare(t, scratch.Options{})
			v := atRest(t, d, ext4)
			turn(t, d)
			requireOutOfService(t, d, volume.PoolReadOnly, "read-only")
			require.ErrorContains(t, v.Delete(), "read-only")
			d.disk.Remount("rw")
			requireBackInService(t, d, v)
		})
	}
}

func TestAPoolWhoseFilesystemAbortedLetsItsPodsGo(t *testing.T) {
	t.Parallel()
	for _, kind := range []scratch.Type{scratch.Ext4, scratch.XFS} {
		inParallel(t, string(kind), func(t *testing.T) {
			d := startWithSpare(t, scratch.Options{Type: kind})
			var volumes []*driver.Volume
			for _, spec := range publishKinds {
				volumes = append(volumes, inUse(t, d, spec))
			}
			d.disk.CutPower()
			await(t, "the problem is reported", func() bool { return len(storageProblems(t, d)) > 0 })
			assert.Zero(t, d.Capacity(ext4))
			requireCode(t, failure(d.Create(ext4)), codes.ResourceExhausted)
			requireSpareServes(t, d)
			for _, v := range volumes {
				assert.NotEmpty(t, must(v.Problems())(t))
				require.NoError(t, v.Unmount(), v.Kind)
				require.Error(t, v.Delete())
			}

			d.disk.Unmount()
			d.disk.Mount()
			for _, v := range volumes {
				requireBackInService(t, d, v)
			}
		})
	}
}

func TestAFullPoolStillStartsMountsAndDeletes(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		v, folder := atRest(t, d, ext4), atRest(t, d, directory)
		snapshot := must(v.Snapshot("s"))(t)
		d.Settle()
		d.disk.Fill()
		d.Restart()
		require.Zero(t, d.Capacity(ext4))
		requireCode(t, failure(d.Create(sized(block, 1))), codes.ResourceExhausted)
		requireKept(t, v, precious)
		requireCode(t, v.Expand(2*ext4.Size), codes.FailedPrecondition)

		for _, remove := range []func() error{folder.Delete, func() error { return d.DeleteSnapshot(snapshot) }, v.Remove} {
			require.NoError(t, remove())
			d.Settle()
			d.disk.Fill()
		}
		d.RequireEmpty()
	})
}

func TestAPoolWithoutInodesRefusesCreatesAndStillDeletes(t *testing.T) {
	t.Parallel()
	d := startOn(t, scratch.Options{MkfsArgs: []string{"-N", "256"}})
	v := inUse(t, d, ext4)
	var fillers []string
	for {
		filler := d.disk.Join(fmt.Sprint("filler", len(fillers)))
		if err := unix.Mknod(filler, unix.S_IFREG, 0); err != nil {
			require.ErrorIs(t, err, unix.ENOSPC)
			break
		}
		fillers = append(fillers, filler)
	}
	assert.Zero(t, d.Capacity(ext4))
	// A volume takes three, so a create can run out at each of its steps.
	for _, filler := range fillers[:3] {
		requireCode(t, failure(d.Create(ext4)), codes.ResourceExhausted)
		d.AwaitReclaim()
		require.NoError(t, os.Remove(filler))
	}
	for _, filler := range fillers[:3] {
		put(t, filler, nil)
	}
	require.NoError(t, v.Remove())
	d.RequireEmpty()
}

func TestStrayFilesInAPoolAreLeftAlone(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := atRest(t, d, ext4)
	d.Stop()
	key := func(digit string) string { return strings.Repeat(digit, 32) }
	strays := []string{"notes.txt", "volumes/notes.txt", "volumes/backup/image", "volumes/" + key("a"), "snapshots/.keep", "snapshots/" + key("b") + "/image"}
	for _, stray := range strays {
		require.NoError(t, os.MkdirAll(filepath.Dir(d.pool(stray)), 0o700))
		put(t, d.pool(stray), []byte("an admin's"))
	}
	require.NoError(t, os.Symlink(v.Home(), d.pool("volumes", key("c"))))
	require.NoError(t, os.Mkdir(d.pool("volumes", key("d")), 0o700))
	require.NoError(t, unix.Mkfifo(d.pool("volumes", key("d"), "record.json"), 0o600))
	before := listing(t, d.pool())
	d.Start()

	requireBackInService(t, d, v)
	require.NoError(t, failure(d.Controller.ListVolumes(t.Context(), &csi.ListVolumesRequest{})))
	for _, entry := range must(d.Controller.ListSnapshots(t.Context(), &csi.ListSnapshotsRequest{}))(t).GetEntries() {
		assert.False(t, entry.GetSnapshot().GetReadyToUse())
	}
	d.AwaitReclaim()
	assert.Equal(t, before, listing(t, d.pool()))
}

func TestAHungPoolBlocksOnlyItsOwnCalls(t *testing.T) {
	t.Parallel()
	d := startWithSpare(t, scratch.Options{}, anyPort)
	doomed, kept := d.Created(ext4), atRest(t, d, ext4)
	d.disk.Freeze()
	stuck := []func() error{inBackground(doomed.Delete), inBackground(func() error { return failure(d.Create(ext4)) })}
	await(t, "calls are stuck", func() bool { return strings.Count(threadStates(d), "D") >= len(stuck) })

	requireSpareServes(t, d)
	require.NoError(t, failure(d.Identity.Probe(t.Context(), &csi.ProbeRequest{})))
	assert.Positive(t, d.Pool("spare").Available)
	for _, path := range []string{"/healthz", "/metrics"} {
		code, _ := get(t, d, path)
		assert.Equal(t, http.StatusOK, code, path)
	}

	d.disk.Thaw()
	for _, outcome := range stuck {
		require.NoError(t, outcome())
	}
	requireBackInService(t, d, kept)
}

func TestTheDriverStartsBesideAHungPool(t *testing.T) {
	t.Parallel()
	d := startWithSpare(t, scratch.Options{})
	v := atRest(t, d, ext4)
	d.Stop()
	require.NoError(t, os.Mkdir(d.pool("trash", "left by a crash"), 0o700))
	d.disk.Freeze()
	d.StartOnHungPool()
	requireSpareServes(t, d)
	d.disk.Thaw()
	requireBackInService(t, d, v)
	d.AwaitReclaim()
}
