package driver_test

import (
	"fmt"
	"os"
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
)

// There is one of each way to publish.
var publishKinds = []driver.Spec{ext4, block, directory}

func publishReadOnly(t *testing.T, d node, v *driver.Volume) error {
	request := v.PublishRequest()
	request.Readonly = true
	return failure(d.Node.NodePublishVolume(t.Context(), request))
}

func TestAReadOnlyPublishRefusesWritesBesideAWriter(t *testing.T) {
	t.Parallel()
	forEach(t, allKinds, func(t *testing.T, d node, spec driver.Spec) {
		writer := inUse(t, d, spec)
		reader := writer.ForPod("reader")
		require.NoError(t, publishReadOnly(t, d, reader))
		d.Restart()
		require.NoError(t, publishReadOnly(t, d, reader))
		requireCode(t, reader.Publish(), codes.AlreadyExists)
		requireCode(t, publishReadOnly(t, d, writer), codes.AlreadyExists)

		require.Error(t, pod.Write(reader, other))
		requireHolds(t, reader, precious)
		require.NoError(t, pod.Write(writer, other))
		require.NoError(t, reader.Unpublish())
		require.NoError(t, writer.Remove())
		d.RequireEmpty()
	})
}

func TestTheClassesMountOptionsReachThePod(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, xfs, directory}, func(t *testing.T, d node, spec driver.Spec) {
		spec.MountOptions = []string{"noatime", "noexec,nosuid"}
		v := d.Mounted(spec)
		reader := v.ForPod("reader")
		require.NoError(t, publishReadOnly(t, d, reader))
		for _, path := range []string{v.Path, reader.Path} {
			options := sandbox.Command(t, "findmnt", "--noheadings", "--output=VFS-OPTIONS", path)
			assert.Subset(t, strings.Split(options, ","), []string{"noatime", "noexec", "nosuid"})
		}
	})
}

func TestAMisspeltMountOptionIsNamedAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, xfs, directory}, func(t *testing.T, d node, spec driver.Spec) {
		v := atRest(t, d, spec)
		v.MountOptions = []string{"noatim"}
		require.ErrorContains(t, v.Mount(), "noatim")
		require.Empty(t, mountsAt(t, v.Path))
		v.MountOptions = nil
		requireKept(t, v, precious)
		require.NoError(t, v.Remove())
		d.RequireEmpty()
	})
}

func TestASinglePodVolumeTakesOnePodAtATime(t *testing.T) {
	t.Parallel()
	forEach(t, publishKinds, func(t *testing.T, d node, spec driver.Spec) {
		publish := func(v *driver.Volume) error {
			request := v.PublishRequest()
			request.VolumeCapability.AccessMode.Mode = csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
			return failure(d.Node.NodePublishVolume(t.Context(), request))
		}
		first := d.Created(spec)
		second := first.ForPod("second")
		require.NoError(t, first.Stage())
		require.NoError(t, publish(first))
		requireCode(t, publish(second), codes.FailedPrecondition)
		d.Restart()
		require.NoError(t, publish(first))
		requireCode(t, publish(second), codes.FailedPrecondition)
		require.NoError(t, first.Unpublish())
		require.NoError(t, publish(second))
	})
}

// requireOwnOrNothing judges a publish that the driver may either carry out or refuse.
func requireOwnOrNothing(t *testing.T, v *driver.Volume, err error) {
	t.Helper()
	if err == nil {
		requireHolds(t, v, precious)
		return
	}
	requireCode(t, err, codes.FailedPrecondition)
	require.Empty(t, mountsAt(t, v.Path))
}

func TestAPublishWithoutAStageAfterARebootGivesNoEmptyStandIn(t *testing.T) {
	t.Parallel()
	forEach(t, publishKinds, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		d.reboot(func() { require.NoError(t, sandbox.Release(d.Dir)) })
		requireOwnOrNothing(t, v, v.Publish())
		require.NoError(t, v.Mount())
		requireHolds(t, v, precious)
	})
}

func TestUnpublishSucceedsWhenARebootTookTheMount(t *testing.T) {
	t.Parallel()
	forEach(t, publishKinds, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		d.reboot(func() { require.NoError(t, sandbox.Release(d.Dir)) })
		require.NoError(t, v.Remove())
		require.Equal(t, []string{"staging"}, listing(t, filepath.Dir(v.Path)))
		d.RequireEmpty()
	})
}

func TestAPodNeverGetsOrLosesAnotherVolumeThroughAWrongPath(t *testing.T) {
	t.Parallel()
	forEach(t, publishKinds, func(t *testing.T, d node, spec driver.Spec) {
		v, neighbour := inUse(t, d, spec), d.Mounted(spec)
		require.NoError(t, pod.Write(neighbour, other))

		viaNeighbour := v.ForPod("second")
		viaNeighbour.StagingPath = neighbour.StagingPath
		requireOwnOrNothing(t, viaNeighbour, viaNeighbour.Publish())

		overNeighbour := *v
		overNeighbour.Path = neighbour.Path
		requireCode(t, overNeighbour.Publish(), codes.AlreadyExists)
		requireCode(t, failure(overNeighbour.Usage()), codes.NotFound)
		// The answer is open, as long as the neighbour stays.
		_ = overNeighbour.Unpublish()
		requireHolds(t, neighbour, other)
	})
}

// A disk from another node can bring a volume whose name is taken.
func TestNamesakesInTwoPoolsAreKeptApart(t *testing.T) {
	t.Parallel()
	forEach(t, publishKinds, func(t *testing.T, previous node, spec driver.Spec) {
		d := start(t)
		v := inUse(t, d, spec)
		namesake := d.Existing(v.Spec, previous.Created(v.Spec).ID)
		previous.Stop()
		d.Pools["second"] = previous.pool()
		d.Restart()

		require.NoError(t, namesake.Mount())
		require.NoError(t, pod.Write(namesake, other))
		requireKept(t, namesake, other)
		require.NoError(t, namesake.Remove())
		requireHolds(t, v, precious)
		require.NoError(t, v.Remove())
		d.RequireEmpty()
	})
}

func TestBusyUnpublishLeavesDataAlone(t *testing.T) {
	t.Parallel()
	forEach(t, publishKinds, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		held := must(os.Open(pod.File(v)))(t)
		require.ErrorContains(t, v.Unpublish(), "busy")
		requireCode(t, v.Delete(), codes.FailedPrecondition)
		requireHolds(t, v, precious)
		require.NoError(t, held.Close())
		sandbox.Await(t, v.Unpublish)
		requireKept(t, v, precious)
	})
}

func TestUnpublishRemovesOnlyAnEmptyMountPoint(t *testing.T) {
	t.Parallel()
	forEach(t, publishKinds, func(t *testing.T, d node, spec driver.Spec) {
		v := d.Mounted(spec)
		require.NoError(t, unix.Unmount(v.Path, 0))
		require.NoError(t, pod.Write(v, precious))
		// The answer is open, as long as the data stays.
		_ = v.Unpublish()
		requireHolds(t, v, precious)
	})
}

func TestPodsKeepRunningWhileTheDriverIsDownAndNothingLeaks(t *testing.T) {
	t.Parallel()
	forEach(t, allKinds, func(t *testing.T, d node, spec driver.Spec) {
		v := d.Mounted(spec)
		for i, stop := range []func(){d.Kill, d.Stop} {
			data := pod.Noise(byte(i), MiB)
			loops, mounts := d.Loops(), mountsAt(t, d.Dir)
			stop()
			require.NoError(t, pod.Write(v, data))
			d.Start()
			requireCode(t, v.Delete(), codes.FailedPrecondition)
			require.NoError(t, v.Mount())
			require.Equal(t, loops, d.Loops())
			require.Equal(t, mounts, mountsAt(t, d.Dir))
			requireKept(t, v, data)
		}
		require.NoError(t, v.Remove())
		d.RequireEmpty()
	})
}

// A restarted container sees its pool through a new mount, where the kernel's paths for images are stale.
func TestAnImageIsRecognisedUnderAnotherPath(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, block}, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		d.Kill()
		elsewhere := filepath.Join(d.Dir, "elsewhere")
		require.NoError(t, os.Mkdir(elsewhere, 0o700))
		require.NoError(t, unix.Mount(d.disk.Path, elsewhere, "", unix.MS_BIND, ""))
		d.Pools["default"] = filepath.Join(elsewhere, "pool")
		d.Start()

		second := v.ForPod("second")
		require.NoError(t, second.Mount())
		requireHolds(t, second, precious)
		require.Len(t, sandbox.Loops(d.disk.Path, elsewhere), 1)
	})
}

func TestAnImageThatAPodStillHoldsGetsNoSecondDevice(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, block}, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		// A pod's own mount, which the driver did not make, outlives the unstage.
		held := filepath.Join(d.Dir, "held")
		put(t, held, nil)
		require.NoError(t, unix.Mount(pod.File(v), held, "", unix.MS_BIND, ""))
		file := must(os.Open(held))(t)
		defer file.Close()
		require.NoError(t, v.Unpublish())
		_ = v.Unstage()

		requireCode(t, v.Delete(), codes.FailedPrecondition)
		if v.Mount() == nil {
			requireHolds(t, v, precious)
		}
		require.Len(t, d.Loops(), 1)
	})
}

func TestAnImageThatAnAdminHasAttachedIsNeitherMountedNorDeleted(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := atRest(t, d, ext4)
	byHand := sandbox.Dir(t)
	sandbox.Command(t, "mount", "-o", "loop", imageOf(v), byHand)
	for range 2 {
		requireCode(t, v.Mount(), codes.FailedPrecondition)
		requireCode(t, v.Delete(), codes.FailedPrecondition)
		d.Restart()
	}
	sandbox.Await(t, func() error { return unix.Unmount(byHand, 0) })
	sandbox.Await(t, v.Mount)
	requireHolds(t, v, precious)
}

// childFaults counts the page faults of the programs that the driver has run.
func childFaults(t *testing.T, d node) string {
	const cminflt = 10
	return strings.Fields(string(contents(t, fmt.Sprintf("/proc/%d/stat", d.PID()))))[cminflt]
}

func TestPublishAndUnpublishStartNoProgram(t *testing.T) {
	t.Parallel()
	d := start(t)
	atStart := childFaults(t, d)
	d.Created(xfs)
	require.NotEqual(t, atStart, childFaults(t, d), "the count must show that mkfs.xfs ran")
	for _, spec := range allKinds {
		if spec.Kind != driver.Block {
			spec.MountOptions = []string{"noatime"}
		}
		v := d.Created(spec)
		require.NoError(t, v.Stage())
		before := childFaults(t, d)
		require.NoError(t, v.Publish())
		require.NoError(t, v.Unpublish())
		require.NoError(t, publishReadOnly(t, d, v))
		require.NoError(t, v.Unpublish())
		require.Equal(t, before, childFaults(t, d), spec.Kind)
	}
}
