package driver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// grow mounts an ext4 volume again where the kernel will not grow it in use, as a pod's restart would.
func grow(t *testing.T, v *driver.Volume, size int64) {
	t.Helper()
	err := v.Expand(size)
	if v.Kind == driver.Ext4 && status.Code(err) == codes.FailedPrecondition {
		requireKept(t, v, precious)
		err = v.Expand(size)
	}
	require.NoError(t, err)
}

func requireSize(t *testing.T, v *driver.Volume, size int64) {
	t.Helper()
	require.InEpsilon(t, size, must(v.Usage())(t).Bytes.Total, 0.25)
}

func TestAGrownVolumeKeepsItsDataAndReservesTheAddedSpace(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		for _, spec := range allKinds {
			v, size := inUse(t, d, spec), 2*spec.Size
			before := d.Capacity(block)
			grow(t, v, size)
			require.Equal(t, size, v.Capacity)
			requireSize(t, v, size)
			if spec.Kind != driver.Unenforced {
				assert.InDelta(t, before-spec.Size, d.Capacity(block), slack, spec.Kind)
				assert.GreaterOrEqual(t, allocated(t, imageOf(v)), size, spec.Kind)
			}

			d.Restart()
			for _, again := range []int64{size, spec.Size} {
				require.NoError(t, v.Expand(again))
				require.Equal(t, size, v.Capacity, "nothing shrinks")
			}
			requireKept(t, v, precious)
			requireSize(t, v, size)
		}
	})
}

func TestEveryPodOfABlockVolumeSeesItGrowByZeros(t *testing.T) {
	t.Parallel()
	d := start(t)
	writer := inUse(t, d, sized(block, MiB))
	reader := writer.ForPod("reader")
	require.NoError(t, publishReadOnly(t, d, reader))
	require.NoError(t, writer.Expand(2*MiB))
	for _, v := range []*driver.Volume{writer, reader} {
		requireHolds(t, v, append(precious[:MiB:MiB], make([]byte, MiB)...))
	}
}

func TestAGrowthThatDoesNotFitLeavesThePodItsOldSize(t *testing.T) {
	t.Parallel()
	forEach(t, allKinds, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		before := d.Capacity(block)
		vet := &csi.ControllerExpandVolumeRequest{VolumeId: v.ID, CapacityRange: &csi.CapacityRange{RequiredBytes: 1000 * GiB}}
		requireCode(t, failure(d.Controller.ControllerExpandVolume(t.Context(), vet)), codes.OutOfRange)
		requireCode(t, v.Expand(1000*GiB), codes.FailedPrecondition, `"default".* free`)
		requireKept(t, v, precious)
		requireSize(t, v, spec.Size)
		assert.InDelta(t, before, d.Capacity(block), float64(MiB))

		grow(t, v, 2*spec.Size)
		requireSize(t, v, 2*spec.Size)
	})
}

func TestOfTwoGrowthsThatFitOnlyAloneOneIsAdmitted(t *testing.T) {
	t.Parallel()
	d := start(t, "--headroom", "default=1Gi")
	first, second := d.Mounted(block), d.Mounted(block)
	size := block.Size + d.Capacity(block)*2/3
	rival := inBackground(func() error { return first.Expand(size) })
	outcomes := []codes.Code{status.Code(second.Expand(size)), status.Code(rival())}
	assert.ElementsMatch(t, []codes.Code{codes.OK, codes.FailedPrecondition}, outcomes)
}

func TestAGrowthInterruptedAfterItsAllocationFinishesOnRetry(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{xfs, block}, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		// The rest of the pool is needed, so a retry that is charged again cannot succeed.
		size := spec.Size + d.Capacity(block)
		d.Kill()
		sandbox.Command(t, "fallocate", "--offset", fmt.Sprint(spec.Size), "--length", fmt.Sprint(size-spec.Size), imageOf(v))
		d.Start()
		require.NoError(t, v.Expand(size))
		requireSize(t, v, size)
		requireKept(t, v, precious)
	})
}

func TestAPodStartsEvenIfItsFilesystemCannotBeResized(t *testing.T) {
	t.Parallel()
	d := start(t)
	resize2fs := intercept(t, d, "resize2fs", "exit 1")
	v := inUse(t, d, ext4)
	require.Contains(t, []codes.Code{codes.OK, codes.FailedPrecondition}, status.Code(v.Expand(2*ext4.Size)))
	requireKept(t, v, precious)

	require.NoError(t, os.Remove(resize2fs))
	grow(t, v, 2*ext4.Size)
	require.NoError(t, pod.Write(v, make([]byte, ext4.Size)))
}

func TestAVolumeWithNoInodeLeftIsCheckedAndGrows(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := inUse(t, d, ext4)
	var err error
	for i := 0; err == nil; i++ {
		err = syscall.Mknod(filepath.Join(v.Path, fmt.Sprint(i)), syscall.S_IFREG|0o600, 0)
	}
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.NoError(t, v.Unmount())
	require.True(t, fsck(t, d, v.ID).Clean)
	require.True(t, fsck(t, d, "--repair", v.ID).Clean)
	require.True(t, fsck(t, d, v.ID).Clean, "after the repair")

	require.NoError(t, v.Mount())
	grow(t, v, 8*ext4.Size)
	requireSize(t, v, 8*ext4.Size)
	assert.Empty(t, must(v.Problems())(t))
	assert.NoDirExists(t, filepath.Join(v.Path, "lost+found"))
	put(t, filepath.Join(v.Path, "one more"), nil)
}
