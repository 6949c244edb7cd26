package driver_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

func requireRefused(t *testing.T, d node, says, subcommand string, args ...string) {
	t.Helper()
	stdout, err := d.Admin(subcommand, args...)
	requireExit(t, err, 1)
	require.Regexp(t, says, err.Error())
	require.Empty(t, stdout)
}

func TestTheReportTellsWhatTheNodeHolds(t *testing.T) {
	t.Parallel()
	d := start(t)
	used, idle := inUse(t, d, ext4), d.Created(block)
	snapshot := must(idle.Snapshot("s"))(t)

	found := d.Report()
	assert.Equal(t, "n1", found.Name)
	pool := found.Pools[0]
	assert.Equal(t, []int{2, 1}, []int{pool.Volumes, pool.Snapshots})
	assert.Equal(t, ext4.Size+block.Size, pool.Provisioned)
	assert.InDelta(t, d.Capacity(block), pool.Available, slack)
	assert.Contains(t, pool.Refusals.Quota, "quota")
	assert.Equal(t, snapshot, found.Snapshots[0].ID)
	require.Len(t, found.Volumes, 2)
	for _, v := range found.Volumes {
		assert.Equal(t, v.ID == used.ID, v.InUse)
	}
	assert.Zero(t, stat(t, filepath.Join(d.StateDir, "admin.sock")).Mode&stat(t, d.StateDir).Mode&0o077, "only root may connect")
}

func TestSubcommandsChangeNothingBehindAStoppedDriversBack(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := d.Created(ext4)
	d.Kill()
	requireRefused(t, d, "no running driver", "report")
	requireRefused(t, d, "no running driver", "delete", v.ID)
	assert.FileExists(t, imageOf(v))
}

func TestAnAdminDeletesOnlyAVolumeThatIsNotInUse(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := inUse(t, d, ext4)
	requireRefused(t, d, "in use", "delete", v.ID)
	requireRefused(t, d, "not the ID", "delete", v.Name)
	require.Error(t, failure(d.Admin("delete")))
	requireKept(t, v, precious)
	require.NoError(t, v.Unmount())
	for range 2 {
		require.NoError(t, failure(d.Admin("delete", v.ID)))
	}
	d.RequireEmpty()
}

func TestOnlyAMissingPoolCanBeForgottenAndThenStartsAfresh(t *testing.T) {
	t.Parallel()
	d := start(t)
	v, lost := d.Created(ext4), d.Pool("default").ID
	requireRefused(t, d, "missing|present", "forget-pool", "default")
	requireRefused(t, d, `no pool "other"`, "forget-pool", "other")

	// An empty disk replaces the lost one.
	d.reboot(func() { require.NoError(t, os.RemoveAll(d.pool())) })
	require.Zero(t, d.Capacity(ext4))
	require.NoError(t, failure(d.Admin("forget-pool", " Default")))
	await(t, "the pool is made anew", func() bool { return d.Capacity(ext4) > 0 })
	assert.NotEqual(t, lost, d.Pool("default").ID)
	require.NoError(t, v.Delete())
}

func fsck(t *testing.T, d node, args ...string) (check report.Check) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(must(d.Admin("fsck", args...))(t)), &check))
	return check
}

func TestFsckRepairsOnlyWhenAskedAndOnlyAtRest(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{ext4, xfs}, func(t *testing.T, d node, spec driver.Spec) {
		v := inUse(t, d, spec)
		requireRefused(t, d, "in use|mounted", "fsck", "--repair", v.ID)
		require.NoError(t, v.Unmount())
		require.True(t, fsck(t, d, v.ID).Clean)
		if spec.Kind == driver.Ext4 {
			miscount(t, v)
		} else {
			sandbox.Command(t, "xfs_db", "-x", "-c", "path /file", "-c", "write core.nlinkv2 3", imageOf(v))
		}
		for range 2 {
			check := fsck(t, d, v.ID)
			require.False(t, check.Clean)
			require.NotEmpty(t, check.Output)
		}

		require.True(t, fsck(t, d, "--repair", v.ID).Clean)
		require.True(t, fsck(t, d, v.ID).Clean)
		assert.Empty(t, must(v.Problems())(t))
		requireKept(t, v, precious)
	})
}

func TestFsckLeavesABlockVolumesContentsToItsOwner(t *testing.T) {
	t.Parallel()
	forEach(t, []driver.Spec{block, directory}, func(t *testing.T, d node, spec driver.Spec) {
		requireRefused(t, d, "filesystem", "fsck", "--repair", d.Created(spec).ID)
	})
}
