package driver_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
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

func TestEveryCallOfAVolumesLifeCanBeRepeated(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		twice := func(calls ...func() error) {
			for _, call := range calls {
				require.NoError(t, call())
				require.NoError(t, call())
			}
		}
		for _, spec := range allKinds {
			v := d.Created(spec)
			twice(v.Stage, v.Publish)
			require.Len(t, mountsAt(t, v.Path), 1)
			require.LessOrEqual(t, len(mountsAt(t, v.StagingPath)), 1)
			require.NoError(t, pod.Write(v, precious))
			require.Equal(t, v.ID, d.Created(v.Spec).ID)
			twice(v.Unpublish, v.Unstage)
			require.Equal(t, []string{"staging"}, listing(t, filepath.Dir(v.Path)))
			requireKept(t, v, precious)
			twice(v.Unpublish, v.Unstage, v.Delete)
		}
		d.RequireEmpty()
	})
}

func TestANewVolumeIsEmptyAndWritableByAnyUser(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, xfs, directory}, func(t *testing.T, d node, spec driver.Spec) {
		v := d.Mounted(spec)
		require.Empty(t, listing(t, v.Path))
		mkdir := exec.CommandContext(t.Context(), "mkdir", filepath.Join(v.Path, "pgdata"))
		mkdir.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 1000, Gid: 1000}}
		require.NoError(t, mkdir.Run())

		// What fsGroup or the pod does to the root must last.
		require.NoError(t, os.Chown(v.Path, 1000, 2000))
		require.NoError(t, syscall.Chmod(v.Path, 0o2750))
		require.NoError(t, v.Unmount())
		require.NoError(t, v.Mount())
		root := stat(t, v.Path)
		assert.Equal(t, []uint32{1000, 2000, 0o2750}, []uint32{root.Uid, root.Gid, root.Mode & 0o7777})
		assert.Equal(t, []string{"pgdata"}, listing(t, v.Path))
	})
}

func TestABlockVolumeHasExactlyItsSizeAndNoneOfItsPredecessorsBytes(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		spec := sized(block, 8*MiB+4096)
		first := d.Mounted(spec)
		require.NoError(t, pod.Write(first, pod.Noise(3, spec.Size)))
		// The first volume's space is then all that the next can get.
		filler := d.disk.Fill()
		require.NoError(t, first.Remove())
		require.NoError(t, os.Truncate(filler, stat(t, filler).Size-64*MiB))
		sandbox.Command(t, "sync", "--file-system", d.disk.Path)
		await(t, "the space is back", func() bool { return d.Capacity(spec) >= spec.Size })

		second := d.Mounted(spec)
		requireHolds(t, second, make([]byte, spec.Size))
		assert.Equal(t, fmt.Sprint(spec.Size), sandbox.Command(t, "blockdev", "--getsize64", second.Path))
		assert.Equal(t, spec.Size, must(second.Usage())(t).Bytes.Total)
	})
}

func TestSmallAndOddSizesAreRoundedUpAndReported(t *testing.T) {
	t.Parallel()
	d := start(t)
	for _, c := range []struct {
		spec driver.Spec
		want int64
	}{
		{sized(ext4, 1), 16 * MiB},
		{sized(xfs, 200*MiB), 300 * MiB},
		{sized(block, 1), 4096},
		{sized(ext4, 100_000_000), 100_003_840},
	} {
		v := d.Mounted(c.spec)
		assert.Equal(t, c.want, v.Capacity)
		assert.Equal(t, c.want, stat(t, imageOf(v)).Size)
		assert.NoError(t, pod.Write(v, precious[:4096]))
	}
}

func TestAPoolSaysWhoseEachVolumeIsAndAdmitsOnlyRoot(t *testing.T) {
	t.Parallel()
	d := start(t)
	request := named(ext4, "pvc-1").Request()
	request.Parameters["csi.storage.k8s.io/pvc/namespace"], request.Parameters["csi.storage.k8s.io/pvc/name"] = "shop", "orders"
	created := must(d.Controller.CreateVolume(t.Context(), request))(t).GetVolume()
	assert.EqualValues(t, 0o700, stat(t, d.pool()).Mode&0o777)

	// The disk goes into another node.
	d.Stop()
	d.NodeID, d.StateDir = "n2", sandbox.Dir(t)
	d.Start()
	found := d.Report().Volumes
	require.Len(t, found, 1)
	assert.Equal(t, created.GetVolumeId(), found[0].ID)
	assert.Equal(t, volume.Claim{Namespace: "shop", Name: "orders"}, found[0].Record.Claim)
	got := must(d.Controller.ControllerGetVolume(t.Context(), &csi.ControllerGetVolumeRequest{VolumeId: created.GetVolumeId()}))(t).GetVolume()
	assert.Equal(t, map[string]string{volume.TopologyKey: "n2"}, got.GetAccessibleTopology()[0].GetSegments())
}

func TestALongNodeNameStillGivesAValidTopology(t *testing.T) {
	t.Parallel()
	name := strings.Repeat("long.", 40) + "example"
	d := start(t, "--node-id", name)
	info := must(d.Node.NodeGetInfo(t.Context(), &csi.NodeGetInfoRequest{}))(t)
	require.Equal(t, name, info.GetNodeId())
	require.Regexp(t, `^long[-.\w]{0,58}\w$`, info.GetAccessibleTopology().GetSegments()[volume.TopologyKey])

	request := named(ext4, "pvc-1").Request()
	request.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: []*csi.Topology{info.GetAccessibleTopology()}}
	created := must(d.Controller.CreateVolume(t.Context(), request))(t).GetVolume()
	assert.Equal(t, info.GetAccessibleTopology().GetSegments(), created.GetAccessibleTopology()[0].GetSegments())
}

func TestNewFilesystemsUseNoFeatureNewerThanTheOldestKernel(t *testing.T) {
	t.Parallel()
	d := start(t)
	features := sandbox.Command(t, "dumpe2fs", "-h", imageOf(d.Created(ext4)))
	assert.Contains(t, features, "has_journal")
	assert.NotContains(t, features, "orphan_file")
	geometry := sandbox.Command(t, "xfs_info", d.Mounted(xfs).Path)
	assert.Contains(t, geometry, "crc=1")
	assert.NotRegexp(t, `(nrext64|exchange|parent|metadir)=1`, geometry)
}

func TestDirectIOIsOnWhateverThePoolsSectorSize(t *testing.T) {
	t.Parallel()
	for _, sector := range []uint32{512, 4096} {
		d := startOn(t, scratch.Options{SectorSize: sector})
		d.Mounted(ext4)
		d.Mounted(block)
		require.Len(t, d.Loops(), 2)
		for _, loop := range d.Loops() {
			assert.Equal(t, "1\n", string(contents(t, filepath.Join("/sys/block", filepath.Base(loop.Device), "loop/dio"))))
		}
	}
}

func TestStatisticsShowTheVolumesOwnFigures(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, xfs}, func(t *testing.T, d node, spec driver.Spec) {
		v := d.Mounted(spec)
		before := must(v.Usage())(t)
		require.NoError(t, pod.Write(v, pod.Noise(3, 8*MiB)))
		after := must(v.Usage())(t)
		assert.InEpsilon(t, spec.Size, after.Bytes.Total, 0.25)
		assert.InDelta(t, 8*MiB, after.Bytes.Used-before.Bytes.Used, float64(MiB))
		assert.InDelta(t, 8*MiB, before.Bytes.Available-after.Bytes.Available, float64(MiB))
		assert.Equal(t, before.Inodes.Used+1, after.Inodes.Used)
	})
}

func TestAnUnenforcedVolumesUsageIsItsOwnAndNotItsPools(t *testing.T) {
	t.Parallel()
	d := start(t)
	d.Created(sized(block, GiB))
	v := inUse(t, d, directory)
	d.Restart()
	await(t, "the walk has found the file", func() bool {
		usage := must(v.Usage())(t)
		require.Less(t, usage.Bytes.Used, 2*MiB)
		require.Equal(t, directory.Size, usage.Bytes.Total)
		return usage.Bytes.Used >= MiB
	})
}

func TestPagingListsEverySurvivorOnceWhileVolumesGo(t *testing.T) {
	t.Parallel()
	d := start(t)
	unseen := map[string]*driver.Volume{}
	for range 7 {
		v := d.Created(directory)
		unseen[v.ID] = v
	}
	for request := (&csi.ListVolumesRequest{MaxEntries: 2}); ; {
		page := must(d.Controller.ListVolumes(t.Context(), request))(t)
		require.LessOrEqual(t, len(page.GetEntries()), 2)
		for _, entry := range page.GetEntries() {
			id := entry.GetVolume().GetVolumeId()
			require.Contains(t, unseen, id)
			require.NoError(t, unseen[id].Delete())
			delete(unseen, id)
		}
		if request.StartingToken = page.GetNextToken(); request.GetStartingToken() == "" {
			break
		}
	}
	assert.Empty(t, unseen)
}

func TestDeleteTakesAHostileTreeAndNothingOutsideIt(t *testing.T) {
	t.Parallel()
	d := start(t)
	neighbour, v := inUse(t, d, directory), d.Mounted(directory)
	require.NoError(t, os.Symlink(neighbour.Path, filepath.Join(v.Path, "link")))
	require.NoError(t, pod.Unforked(func() error {
		root, err := os.OpenRoot(v.Path)
		if err != nil {
			return err
		}
		defer root.Close()
		return root.MkdirAll(strings.Repeat(strings.Repeat("d", 100)+"/", 100), 0o755)
	}))
	require.NoError(t, v.Unmount())
	// The trash cannot be emptied past a mount, so the delete can only have answered before its reclaim.
	mounted := filepath.Join(v.Home(), "data", "mounted")
	require.NoError(t, os.Mkdir(mounted, 0o755))
	require.NoError(t, syscall.Mount(neighbour.Path, mounted, "", syscall.MS_BIND, ""))

	require.NoError(t, v.Delete())
	await(t, "all else is reclaimed", func() bool {
		return len(must(filepath.Glob(d.pool("trash/*/data/*")))(t)) == 1
	})
	requireHolds(t, neighbour, precious)

	require.NoError(t, syscall.Unmount(mountsAt(t, d.pool("trash"))[0], 0))
	d.Restart()
	d.AwaitReclaim()
	requireHolds(t, neighbour, precious)
}
