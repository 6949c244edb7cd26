package driver_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// requireOnlyUnhealthy asks each of the three calls that report on volumes.
func requireOnlyUnhealthy(t *testing.T, d node, v *driver.Volume, reason volume.Reason) {
	t.Helper()
	require.Contains(t, must(v.Problems())(t), reason)
	listed := must(d.Controller.ControllerListVolumeHealth(t.Context(), &csi.ControllerListVolumeHealthRequest{}))(t).GetEntries()
	require.Len(t, listed, 1)
	onNode := must(d.Node.NodeGetVolumeHealth(t.Context(), &csi.NodeGetVolumeHealthRequest{VolumeId: v.ID}))(t).GetVolumeHealth()
	for _, health := range []*csi.VolumeHealth{listed[0], onNode} {
		require.Equal(t, v.ID, health.GetVolumeId())
		require.True(t, slices.ContainsFunc(health.GetHealthStatuses(), func(entry *csi.VolumeHealth_VolumeHealthEntry) bool {
			return entry.GetReason() == string(reason) && entry.GetMessage() != "" && entry.GetStatus() != 0
		}), "%v", health)
	}
}

func TestADamagedVolumeIsReportedRefusedAndNeverTidiedAway(t *testing.T) {
	t.Parallel()
	truncate := func(size int64) func(*testing.T, string) {
		return func(t *testing.T, path string) { require.NoError(t, os.Truncate(path, size)) }
	}
	remove := func(t *testing.T, path string) { require.NoError(t, os.RemoveAll(path)) }
	overwrite := func(t *testing.T, path string) { patch(t, path, 0, make([]byte, 4096)) }
	for name, c := range map[string]struct {
		spec   driver.Spec
		file   string
		spoil  func(*testing.T, string)
		reason volume.Reason
	}{
		"empty record":     {ext4, "record.json", truncate(0), volume.RecordDamaged},
		"truncated record": {directory, "record.json", truncate(40), volume.RecordDamaged},
		"zeroed record":    {block, "record.json", overwrite, volume.RecordDamaged},
		"huge record":      {ext4, "record.json", truncate(1000 * GiB), volume.RecordDamaged},
		"no record":        {ext4, "record.json", remove, volume.RecordDamaged},
		"no image":         {ext4, "image", remove, volume.DataMissing},
		"no directory":     {directory, "data", remove, volume.DataMissing},
		"short ext4":       {ext4, "image", truncate(16 * MiB), volume.ImageShort},
		"short block":      {block, "image", truncate(16 * MiB), volume.ImageShort},
		"ext4 superblock":  {ext4, "image", overwrite, volume.SuperblockDamaged},
		"XFS superblock":   {xfs, "image", overwrite, volume.SuperblockDamaged},
	} {
		inParallel(t, name, func(t *testing.T) {
			d := start(t)
			v, neighbour := atRest(t, d, c.spec), atRest(t, d, ext4)
			d.reboot(func() { c.spoil(t, v.Home()+"/"+c.file) })
			// No byte can be written without a change of time.
			state := func() string { return sandbox.Command(t, "find", v.Home(), "-printf", `%P %s %C@\n`) }
			before := state()

			requireOnlyUnhealthy(t, d, v, c.reason)
			require.Error(t, v.Mount())
			require.Empty(t, mountsAt(t, v.Path))
			// A repeated create may answer either way, but must make nothing anew.
			_, _ = d.Create(v.Spec)
			requireKept(t, neighbour, precious)
			d.Restart()
			assert.Equal(t, before, state())

			require.NoError(t, v.Remove(), "its owner can still delete it")
			require.NoError(t, neighbour.Remove())
			d.RequireEmpty()
		})
	}
}

func TestAVolumeInUseWithADamagedRecordIsNotDeletedAndLetsItsPodGo(t *testing.T) {
	t.Parallel()
	forEach(t, publishKinds, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		record := contents(t, recordOf(v))
		d.Kill()
		put(t, recordOf(v), record[:len(record)/2])
		d.Start()
		require.ErrorContains(t, v.Delete(), "in use")
		require.NoError(t, v.Unmount())
		await(t, "no device is left", func() bool { return len(d.Loops()) == 0 })

		put(t, recordOf(v), record)
		d.Restart()
		requireKept(t, v, precious)
	})
}

func TestADamagedSnapshotRestoresNothingAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"record.json", "image"} {
		inParallel(t, file, func(t *testing.T) {
			d := start(t)
			source := atRest(t, d, block)
			snapshot := must(source.Snapshot("s"))(t)
			d.reboot(func() { require.NoError(t, os.Truncate(d.pool("snapshots", string(volume.KeyOf("s")), file), 10)) })
			require.Error(t, failure(d.Create(restoreOf(block, snapshot))))
			require.NoError(t, d.DeleteSnapshot(snapshot))
			require.NoError(t, source.Delete())
			d.RequireEmpty()
		})
	}
}

func TestAnAbortedFilesystemIsReportedAndRecoversAtItsNextMount(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, xfs}, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		require.Empty(t, must(v.Problems())(t))
		require.NoError(t, scratch.Shutdown(v.StagingPath))
		requireOnlyUnhealthy(t, d, v, volume.FilesystemAborted)
		requireKept(t, v, precious)
		require.Empty(t, must(v.Problems())(t))
	})
}

// miscount gives an ext4 volume's file a wrong link count, and marks the filesystem as having errors.
func miscount(t *testing.T, v *driver.Volume) {
	for _, request := range []string{"set_inode_field file links_count 3", "set_super_value state 3", "set_super_value error_count 1"} {
		sandbox.Command(t, "debugfs", "-w", "-R", request, imageOf(v))
	}
}

func TestAFilesystemWithErrorsIsReportedAndNotRepairedUnasked(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := atRest(t, d, ext4)
	miscount(t, v)
	requireOnlyUnhealthy(t, d, v, volume.FilesystemErrors)
	requireKept(t, v, precious)
	requireOnlyUnhealthy(t, d, v, volume.FilesystemErrors)
	assert.EqualValues(t, 3, stat(t, pod.File(v)).Nlink)
}

func TestALostReservationIsReportedAndNotPromisedToAnother(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		v := atRest(t, d, sized(block, 256*MiB))
		before := d.Capacity(block)
		// As a restore from a backup that keeps files sparse would leave it.
		d.reboot(func() { sandbox.Command(t, "fallocate", "--punch-hole", "--offset=1M", "--length=255M", imageOf(v)) })
		requireOnlyUnhealthy(t, d, v, volume.ReservationLost)
		assert.Less(t, d.Capacity(block), before+int64(slack))
		requireKept(t, v, append(bytes.Clone(precious), 0))
	})
}
