package driver_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func restoreOf(spec driver.Spec, snapshot string) driver.Spec {
	spec.Name, spec.FromSnapshot = "", snapshot
	return spec
}

func cloneOf(v *driver.Volume) driver.Spec {
	return driver.Spec{Kind: v.Kind, Size: v.Size, FromVolume: v.ID}
}

func TestCopiesAreIndependentOfTheirSourceAndMountBesideIt(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		for _, spec := range allKinds {
			source := atRest(t, d, spec)
			snapshot := must(source.Snapshot("s"))(t)
			clone := d.Mounted(cloneOf(source))
			require.NoError(t, source.Mount())
			require.NoError(t, pod.Write(source, other))
			require.Equal(t, snapshot, must(source.Snapshot("s"))(t))
			requireHolds(t, clone, precious)
			require.NoError(t, clone.Remove())
			require.NoError(t, source.Remove())
			require.Equal(t, snapshot, must(source.Snapshot("s"))(t), "a retry may come after the source has gone")

			larger := d.Mounted(restoreOf(sized(spec, 2*spec.Size), snapshot))
			requireSize(t, larger, 2*spec.Size)
			require.NoError(t, d.DeleteSnapshot(snapshot))
			require.Equal(t, larger.ID, d.Created(larger.Spec).ID)
			requireKept(t, larger, precious)
			require.NoError(t, larger.Remove())
			d.RequireEmpty()
		}
	})
}

func TestASnapshotFitsTheSizeThatItsSourcesClaimAskedFor(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{sized(ext4, 5_000_000), sized(xfs, 200*MiB), sized(block, 5_000_000)}, func(t *testing.T, d node, spec driver.Spec) {
		source := atRest(t, d, spec)
		id := must(source.Snapshot("s"))(t)
		d.Restart()
		snapshot := must(d.Controller.GetSnapshot(t.Context(), &csi.GetSnapshotRequest{SnapshotId: id}))(t).GetSnapshot()
		assert.Equal(t, spec.Size, snapshot.GetSizeBytes())
		assert.Equal(t, source.ID, snapshot.GetSourceVolumeId())
		assert.True(t, snapshot.GetReadyToUse())
		requireHolds(t, d.Mounted(restoreOf(spec, id)), precious)
	})
}

func TestASnapshotIsChargedAboutWhatItHolds(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		// The volume is larger than the space that it leaves.
		source := d.Mounted(sized(ext4, 1200*MiB))
		require.NoError(t, pod.Write(source, pod.Noise(3, 24*MiB)))
		before := d.Capacity(block)
		require.NoError(t, failure(source.Snapshot("s")))
		assert.InDelta(t, 28*MiB, before-d.Capacity(block), slack)
	})
}

func TestEveryVolumeCanBeOverwrittenWholeOnAFullPoolAfterCopies(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		const size = 16 * MiB
		var volumes []*driver.Volume
		for _, spec := range []driver.Spec{ext4, sized(block, size)} {
			source := d.Mounted(spec)
			require.NoError(t, pod.Write(source, pod.Noise(3, size/2)))
			if spec.Kind == driver.Block {
				require.NoError(t, source.Unmount())
			}
			snapshot := must(source.Snapshot(string(spec.Kind)))(t)
			volumes = append(volumes, source, d.Mounted(cloneOf(source)), d.Mounted(restoreOf(spec, snapshot)))
			require.NoError(t, source.Mount())
		}
		d.Settle()
		d.disk.Fill()
		data := pod.Noise(4, size)
		for _, v := range volumes {
			require.NoError(t, pod.Write(v, data))
			requireKept(t, v, data)
			assert.Empty(t, must(v.Problems())(t))
		}
	})
}

func TestACopyWithNoRoomIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		for _, spec := range []driver.Spec{ext4, sized(directory, 4096)} {
			source := d.Mounted(spec)
			require.NoError(t, pod.Write(source, pod.Noise(3, 20*MiB)))
			require.NoError(t, source.Unmount())
			hog := d.Created(sized(block, d.Capacity(block)-8*MiB))

			requireCode(t, failure(source.Snapshot("s")), codes.FailedPrecondition, "free")
			requireCode(t, failure(d.Create(cloneOf(source))), codes.ResourceExhausted, "free")
			require.NoError(t, hog.Delete())
			require.NoError(t, source.Delete())
			d.RequireEmpty()
			d.Settle()
		}
	})
}

func TestWhatCannotBeCopiedAtOneMomentIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		pool    scratch.Type
		spec    driver.Spec
		refusal string
	}{
		{scratch.XFS, directory, "stop the pod"},
		{scratch.Ext4, block, "reflink"},
		{scratch.XFS, block, ""},
		{scratch.Btrfs, block, ""},
	} {
		inParallel(t, string(c.pool)+" "+string(c.spec.Kind), func(t *testing.T) {
			d := startOn(t, scratch.Options{Type: c.pool})
			source := inUse(t, d, c.spec)
			snapshot, err := source.Snapshot("s")
			if c.refusal != "" {
				requireCode(t, err, codes.FailedPrecondition, c.refusal)
				require.ErrorContains(t, failure(d.Create(cloneOf(source))), c.refusal)
				require.NoError(t, source.Unmount())
				snapshot, err = source.Snapshot("s")
			}
			require.NoError(t, err)
			requireHolds(t, d.Mounted(restoreOf(c.spec, snapshot)), precious)
		})
	}
}

func TestABadSnapshotOrRestoreGetsItsCode(t *testing.T) {
	t.Parallel()
	d, elsewhere := start(t), start(t, "--node-id", "n2")
	source := atRest(t, d, ext4)
	snapshot := must(source.Snapshot("s"))(t)

	requireCode(t, failure(d.Created(ext4).Snapshot("s")), codes.AlreadyExists)
	request := &csi.CreateSnapshotRequest{Name: "t", SourceVolumeId: source.ID, Parameters: map[string]string{"maxpause": "1s"}}
	requireCode(t, failure(d.Controller.CreateSnapshot(t.Context(), request)), codes.InvalidArgument, "maxPause")
	for _, spec := range []driver.Spec{xfs, directory} {
		requireCode(t, failure(d.Create(restoreOf(spec, snapshot))), codes.InvalidArgument, "ext4")
	}
	smaller := named(restoreOf(sized(ext4, 16*MiB), snapshot), "smaller").Request()
	smaller.CapacityRange.LimitBytes = 16 * MiB
	requireCode(t, failure(d.Controller.CreateVolume(t.Context(), smaller)), codes.OutOfRange)

	requireCode(t, failure(elsewhere.Create(restoreOf(ext4, snapshot))), codes.ResourceExhausted, "source")
	requireCode(t, failure(elsewhere.Create(cloneOf(source))), codes.ResourceExhausted)
	elsewhere.RequireEmpty()
	assert.Len(t, d.Report().Volumes, 2)
}

func TestASnapshotRestoresIntoAnotherPoolOfItsNode(t *testing.T) {
	t.Parallel()
	fast := scratch.New(t, scratch.Options{Type: scratch.XFS})
	d := start(t, "--pool", "fast="+fast.Path)
	for _, spec := range []driver.Spec{ext4, directory} {
		snapshot := must(atRest(t, d, spec).Snapshot(string(spec.Kind)))(t)
		restored := d.Mounted(inPool(restoreOf(spec, snapshot), "fast"))
		assert.Contains(t, restored.ID, d.Pool("fast").ID)
		requireHolds(t, restored, precious)
	}
}

func TestADirectoryCopyKeepsWhatItsFilesAre(t *testing.T) {
	t.Parallel()
	d := start(t)
	source := inUse(t, d, directory)
	outside := sandbox.Dir(t)
	put(t, filepath.Join(outside, "private"), precious)
	require.NoError(t, unix.Setxattr(pod.File(source), "user.note", []byte("kept"), 0))
	sandbox.Command(t, "sh", "-ec", `cd "$0"; ln file link; ln -s "$1" outside; truncate -s 1T holes
		chown 1000:2000 . file; chmod 4751 file; chmod 2750 .; touch -d @1000000000 . file`, source.Path, outside)
	describe := func(v *driver.Volume) []string {
		return strings.Split(sandbox.Command(t, "find", v.Path, "-printf", `%P %y %U:%G %m %T@ %n %s %l\n`), "\n")
	}
	want := describe(source)
	require.NoError(t, source.Unmount())

	restored := d.Mounted(restoreOf(directory, must(source.Snapshot("s"))(t)))
	assert.ElementsMatch(t, want, describe(restored))
	note := make([]byte, 4)
	require.NoError(t, failure(unix.Getxattr(pod.File(restored), "user.note", note)))
	assert.Equal(t, "kept", string(note))
	assert.Zero(t, allocated(t, filepath.Join(restored.Path, "holes")))
}

func TestAnUnmountedSourceThatLostPowerIsCopiedWithItsJournal(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, xfs}, func(t *testing.T, d node, spec driver.Spec) {
		source := inUse(t, d, spec)
		require.NoError(t, scratch.Shutdown(source.StagingPath))
		require.NoError(t, source.Unmount())
		larger := d.Mounted(sized(cloneOf(source), 2*spec.Size))
		requireHolds(t, larger, precious)
		requireSize(t, larger, 2*spec.Size)
		require.NoError(t, source.Mount())
		requireHolds(t, source, precious)
	})
}
