package vm_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/scratch"
)

const volumeSize = 8 * mib

var small = driver.Spec{Kind: driver.Quota, Size: volumeSize}

func onEachQuotaPool(t *testing.T, test func(*testing.T, quotaDisk, *driver.Driver)) {
	onEachQuotaDisk(t, func(t *testing.T, disk quotaDisk) { test(t, disk, driver.StartOn(t, disk.Filesystem)) })
}

// requireLimit has a pod fill the volume, and checks that it was stopped when that held size bytes.
func (d quotaDisk) requireLimit(t *testing.T, v *driver.Volume, size int64) {
	t.Helper()
	require.ErrorContains(t, ordinaryPod.write(v.Path, "data", size+mib), d.full)
	assert.LessOrEqual(t, sizeOf(t, v.Path, "data"), size)
	assert.GreaterOrEqual(t, sizeOf(t, v.Path, "data"), size-mib)
}

func TestPodIsStoppedAtItsOwnLimits(t *testing.T) {
	onEachQuotaPool(t, func(t *testing.T, disk quotaDisk, d *driver.Driver) {
		bytes, inodes := d.Mounted(small), d.Mounted(small)

		disk.requireLimit(t, bytes, volumeSize)
		require.NoError(t, ordinaryPod.write(inodes.Path, "data", 2*mib))
		require.ErrorContains(t, ordinaryPod.run(inodes.Path, `i=0; while [ $i -lt 1100 ]; do : >$i; i=$((i+1)); done`), disk.full)

		seen := df(t, inodes.Path)
		assert.Equal(t, volumeSize, seen.Bytes.Total)
		assert.InDelta(t, 2*mib, seen.Bytes.Used, 128<<10)
		assert.EqualValues(t, 1024, seen.Inodes.Total)
		assert.Zero(t, seen.Inodes.Available)
		statistics, err := inodes.Usage()
		require.NoError(t, err)
		assert.Equal(t, seen, statistics)
	})
}

func TestLimitFollowsGrowthAndCopies(t *testing.T) {
	onEachQuotaPool(t, func(t *testing.T, disk quotaDisk, d *driver.Driver) {
		source := d.Mounted(small)
		disk.requireLimit(t, source, volumeSize)
		require.NoError(t, source.Expand(2*volumeSize))
		disk.requireLimit(t, source, 2*volumeSize)
		require.ErrorContains(t, ordinaryPod.run(source.Path, "dd if=/dev/zero of=data bs=4k oflag=append conv=notrunc"), disk.full)
		written := sizeOf(t, source.Path, "data")

		// The source is full to its last block, and must still fit in a volume of its own size.
		require.NoError(t, source.Unmount())
		snapshot, err := source.Snapshot("full")
		require.NoError(t, err)
		clone := d.Mounted(driver.Spec{Kind: driver.Quota, Size: 3 * volumeSize, FromVolume: source.ID})
		require.NoError(t, source.Delete())
		restored := d.Mounted(driver.Spec{Kind: driver.Quota, Size: 2 * volumeSize, FromSnapshot: snapshot})

		for _, v := range []*driver.Volume{clone, restored} {
			assert.Equal(t, written, sizeOf(t, v.Path, "data"))
			disk.requireLimit(t, v, v.Size)
			require.NoError(t, v.Remove())
		}
		require.NoError(t, d.DeleteSnapshot(snapshot))
		d.RequireEmpty()
		disk.awaitProjects(t, nil)
	})
}

// The docs' table of which class holds against which pod rests on this test.
func TestWhichPodsAQuotaHolds(t *testing.T) {
	const leaveProject = "touch data; chattr -p 0 data"
	mapping := []syscall.SysProcIDMap{{ContainerID: 0, HostID: podUser, Size: 1}}
	inUserNamespace := identity{
		Cloneflags: syscall.CLONE_NEWUSER, UidMappings: mapping, GidMappings: mapping,
		Credential: &syscall.Credential{NoSetGroups: true},
	}

	onEachQuotaPool(t, func(t *testing.T, disk quotaDisk, d *driver.Driver) {
		v := d.Mounted(small)
		require.NoError(t, ordinaryPod.run(v.Path, leaveProject))
		require.NoError(t, ordinaryPod.write(v.Path, "data", 2*volumeSize), "a file's owner can take it out of the project")

		v = d.Mounted(small)
		require.ErrorContains(t, inUserNamespace.run(v.Path, leaveProject), "Invalid argument")
		require.ErrorContains(t, inUserNamespace.run(v.Path, "mkdir dir; chattr -P dir"), "Invalid argument")
		require.ErrorContains(t, inUserNamespace.write(v.Path, "data", 2*volumeSize), disk.full)

		if err := privilegedPod.write(v.Path, "data", 2*volumeSize); disk.Type == scratch.Ext4 {
			require.NoError(t, err, "ext4 lets CAP_SYS_RESOURCE pass a limit")
		} else {
			require.ErrorContains(t, err, disk.full)
		}

		v = d.Mounted(driver.Spec{Kind: driver.Ext4, Size: 2 * volumeSize})
		require.ErrorContains(t, privilegedPod.write(v.Path, "data", 2*volumeSize), "No space left on device")
	})
}
