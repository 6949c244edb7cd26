package driver_test

import (
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// slack covers records, directories and a filesystem's own bookkeeping.
const slack = float64(8 * MiB)

func TestAClaimOfExactlyTheAdvertisedSizeSucceeds(t *testing.T) {
	t.Parallel()
	for _, kind := range []scratch.Type{scratch.Ext4, scratch.XFS, scratch.Btrfs} {
		for _, headroom := range []string{"1%", "0"} {
			inParallel(t, string(kind)+" "+headroom, func(t *testing.T) {
				d := startOn(t, scratch.Options{Type: kind}, "--headroom", "default="+headroom)
				d.Created(block)
				advertised := d.Capacity(ext4)
				require.Greater(t, advertised, GiB)
				requireCode(t, failure(d.Create(sized(ext4, advertised+2*MiB))), codes.ResourceExhausted)
				v := inUse(t, d, sized(ext4, advertised))
				assert.Less(t, d.Capacity(block), 16*MiB)

				require.NoError(t, v.Remove())
				d.Settle()
				assert.InDelta(t, advertised, d.Capacity(ext4), 2*slack)
				d.Created(sized(ext4, d.Capacity(ext4)))
			})
		}
	}
}

func TestABurstIsAdmittedUpToTheCapacityAndNoFurther(t *testing.T) {
	t.Parallel()
	for name, pools := range map[string][]string{"one pool": {"default"}, "two pools on one disk": {"default", "second"}} {
		inParallel(t, name, func(t *testing.T) {
			// With this headroom the disk has room for more, so only the driver can refuse.
			d := startTwoPools(t, "--headroom", "default=1Gi", "--headroom", "second=1Gi")
			size := d.Capacity(ext4) * 2 / 11
			var admitted atomic.Int64
			var claims sync.WaitGroup
			for i := range 16 {
				claims.Go(func() {
					if _, err := d.Create(inPool(sized(ext4, size), pools[i%len(pools)])); err == nil {
						admitted.Add(1)
					} else {
						assert.Equal(t, codes.ResourceExhausted, status.Code(err), "%v", err)
					}
				})
			}
			claims.Wait()
			assert.EqualValues(t, 5, admitted.Load())
			assert.InDelta(t, size/2, d.Capacity(ext4), slack)
		})
	}
}

func TestOnlyThePodThatWritesPastItsClaimRunsOutOfSpace(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, block}, func(t *testing.T, d node, spec driver.Spec) {
		greedy, neighbour := d.Mounted(spec), d.Mounted(spec)
		free := d.disk.Free()
		require.ErrorIs(t, pod.Write(greedy, make([]byte, spec.Size+1)), unix.ENOSPC)
		require.NoError(t, pod.Write(neighbour, precious))
		assert.InDelta(t, free, d.disk.Free(), float64(MiB))
	})
}

func TestAnImageStaysAllocatedThroughMkfsAndDiscards(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		for _, spec := range []driver.Spec{ext4, xfs, block} {
			discards := [][]string{{"blkdiscard", "--force"}, {"blkdiscard", "--force", "--zeroout"}, {"fallocate", "--punch-hole", "--length=8M"}}
			if spec.Kind != driver.Block {
				spec.MountOptions, discards = []string{"discard"}, [][]string{{"fstrim"}}
			}
			v := inUse(t, d, spec)
			for _, discard := range discards {
				// The device may refuse.
				if err := exec.CommandContext(t.Context(), discard[0], append(discard[1:], v.Path)...).Run(); err != nil {
					require.ErrorAs(t, err, new(*exec.ExitError))
				}
				assert.GreaterOrEqual(t, allocated(t, imageOf(v)), spec.Size, "%s after %s", spec.Kind, discard)
			}
			assert.Empty(t, must(v.Problems())(t))
		}
	})
}

func TestHeadroomIsReadAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	d := start(t)
	size, free := d.Pool("default").Size, d.disk.Free()
	assert.InDelta(t, free-size/100, d.Capacity(block), slack)
	for text, want := range map[string]int64{"0": 0, "25%": size / 4, "12.5 %": size / 8, "512Mi": 512 * MiB, "1G": 1e9, "1Ti": free} {
		d.Args = []string{"--headroom", "Default=" + text}
		d.Restart()
		assert.InDelta(t, free-want, d.Capacity(block), slack, text)
	}
}

func TestAPoolOnTheNodesOwnDiskLeavesAFifthFree(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--state-dir", "--kubelet-dir"} {
		inParallel(t, flag, func(t *testing.T) {
			// A subvolume has a device number of its own, and is still the same disk.
			disk := scratch.New(t, scratch.Options{Type: scratch.Btrfs})
			require.NoError(t, exec.CommandContext(t.Context(), "btrfs", "subvolume", "create", disk.Join("node")).Run())
			require.NoError(t, os.Mkdir(disk.Join("node/plugins_registry"), 0o750))
			d := driver.StartOn(t, disk, flag, disk.Join("node"), "--pool", "fast="+disk.Join("fast"), "--own-disk", "fast")
			assert.InDelta(t, disk.Free()-2*GiB/5, d.Capacity(block), 4*slack)

			assert.Zero(t, d.Capacity(inPool(block, "fast")))
			requireCode(t, failure(d.Create(inPool(block, "fast"))), codes.ResourceExhausted, "mount")
			assert.NoDirExists(t, disk.Join("fast"))
		})
	}
}

func TestAnUnenforcedVolumeReservesNothing(t *testing.T) {
	t.Parallel()
	d := start(t)
	before := d.Capacity(block)
	for range 3 {
		d.Created(sized(directory, GiB))
	}
	assert.InDelta(t, before, d.Capacity(block), float64(MiB))
	require.NoError(t, pod.Write(d.Mounted(sized(directory, 4096)), precious))
}

func TestCapacityIsZeroOnlyWhereTheClassCannotBeServed(t *testing.T) {
	t.Parallel()
	d := start(t)
	for name, c := range map[string]struct {
		request *csi.GetCapacityRequest
		served  bool
	}{
		"this node":    {&csi.GetCapacityRequest{AccessibleTopology: topology("n1")}, true},
		"another node": {&csi.GetCapacityRequest{AccessibleTopology: topology("n2")}, false},
		"no such pool": {&csi.GetCapacityRequest{Parameters: map[string]string{"pool": "fast"}}, false},
		"one of two":   {&csi.GetCapacityRequest{Parameters: map[string]string{"pool": "fast, default"}}, true},
		"no quotas":    {&csi.GetCapacityRequest{Parameters: driver.Quota.Parameters()}, false},
		// Otherwise CreateVolume is never called, and nothing tells the user what is wrong.
		"a bad parameter": {&csi.GetCapacityRequest{Parameters: map[string]string{"pol": "fast"}}, true},
		"csi-provisioner's capability": {&csi.GetCapacityRequest{VolumeCapabilities: []*csi.VolumeCapability{{
			AccessType: &csi.VolumeCapability_Mount{}, AccessMode: &csi.VolumeCapability_AccessMode{},
		}}}, true},
	} {
		response := must(d.Controller.GetCapacity(t.Context(), c.request))(t)
		assert.Equal(t, c.served, response.GetAvailableCapacity() > 0, name)
		assert.Equal(t, c.served, response.GetMaximumVolumeSize().GetValue() > 0, name)
	}
}

func TestAClassOfSeveralPoolsTakesTheRoomiest(t *testing.T) {
	t.Parallel()
	pools := map[string]string{}
	for name, options := range map[string]scratch.Options{
		"small": {Type: scratch.Btrfs, Size: 512 * MiB}, "middle": {Type: scratch.XFS, Size: GiB}, "large": {Size: 2 * GiB},
	} {
		pools[name] = scratch.New(t, options).Path + "/pool/"
	}
	d := driver.Start(t, driver.Config{Pools: pools})
	all := inPool(block, "small,middle,large")
	capacity := must(d.Controller.GetCapacity(t.Context(), &csi.GetCapacityRequest{Parameters: all.Request().GetParameters()}))(t)
	largest := d.Capacity(inPool(block, "large"))
	require.Equal(t, largest, capacity.GetMaximumVolumeSize().GetValue())
	requireCode(t, failure(d.Create(sized(all, largest+64*MiB))), codes.ResourceExhausted)

	for _, pool := range []string{"large", "middle", "small"} {
		v := d.Created(sized(all, d.Capacity(inPool(block, pool))-100*MiB))
		assert.Contains(t, v.ID, d.Pool(pool).ID)
		assert.Equal(t, v.ID, d.Created(v.Spec).ID, "the retry must find it, though its pool is no longer the roomiest")
	}
}

func TestAGrownDiskShowsItsCapacityWithoutARestart(t *testing.T) {
	t.Parallel()
	d := startOn(t, scratch.Options{Type: scratch.XFS, Size: GiB})
	before := d.Capacity(block)
	d.disk.Grow(2 * GiB)
	assert.InEpsilon(t, GiB, d.Capacity(block)-before, 0.05)
	d.Created(sized(block, d.Capacity(block)))
}

func TestAPoolThatCannotReserveSpaceTakesOnlyDirectories(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]scratch.Options{
		"ext4 without extents": {MkfsArgs: []string{"-O", "^extent,^64bit"}},
		"tmpfs":                {Type: scratch.Tmpfs},
	} {
		inParallel(t, name, func(t *testing.T) {
			d := startOn(t, options)
			assert.Zero(t, d.Capacity(ext4))
			requireCode(t, failure(d.Create(ext4)), codes.ResourceExhausted, "reserve|tmpfs")
			inUse(t, d, directory)
		})
	}
}
