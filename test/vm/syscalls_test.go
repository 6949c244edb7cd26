package vm_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func (d quotaDisk) claim(t *testing.T, name string) quota.Project {
	t.Helper()
	require.NoError(t, os.Mkdir(d.Join(name), 0o755))
	require.NoError(t, os.Chown(d.Join(name), podUser, podUser))
	project, err := d.quotas(t).Claim(d.Join(name))
	require.NoError(t, err)
	return project
}

func projectOf(t *testing.T, dir string) quota.Project {
	t.Helper()
	project, err := quota.ProjectOf(dir)
	require.NoError(t, err)
	return project
}

func TestClaimedProjectCountsAllThatIsMadeInIt(t *testing.T) {
	onEachQuotaDisk(t, func(t *testing.T, disk quotaDisk) {
		project := disk.claim(t, "dir")
		limit := quota.Amount{Bytes: 8 * mib, Inodes: 10}
		require.NoError(t, disk.quotas(t).SetLimit(project, limit))
		require.NoError(t, os.Mkdir(disk.Join("dir/inner"), 0o755))
		require.NoError(t, os.WriteFile(disk.Join("dir/inner/unsynced"), make([]byte, mib), 0o600))

		assert.True(t, project.Claimable())
		assert.Equal(t, project, projectOf(t, disk.Join("dir/inner")))
		assert.Zero(t, projectOf(t, disk.Path))
		got := disk.quotaOf(t, project)
		assert.Equal(t, limit, got.Limit)
		assert.EqualValues(t, 3, got.Used.Inodes)
		assert.InDelta(t, mib, got.Used.Bytes, 64<<10)

		require.NoError(t, disk.quotas(t).SetLimit(project, quota.Amount{}))
		require.NoError(t, os.RemoveAll(disk.Join("dir")))
		disk.Reboot()
		assert.Zero(t, disk.quotaOf(t, project))
	})
}

func TestClaimedListsTheWholeRangeAndNoMore(t *testing.T) {
	onEachQuotaDisk(t, func(t *testing.T, disk quotaDisk) {
		// ext4 skips this one in a search that starts at the first of the range.
		const awkward, below, above quota.Project = 0x7736_0001, 0x7700_0001, 0x7738_0000
		quotas, limit := disk.quotas(t), quota.Amount{Bytes: mib}
		for _, project := range []quota.Project{awkward, below, above} {
			require.NoError(t, quotas.SetLimit(project, limit))
		}
		assert.Equal(t, map[quota.Project]quota.Quota{awkward: {Limit: limit}}, quotas.Claimed())
	})
}

func TestDefaultProjectIsNeverLimited(t *testing.T) {
	onEachQuotaDisk(t, func(t *testing.T, disk quotaDisk) {
		require.Error(t, disk.quotas(t).SetLimit(0, quota.Amount{Bytes: mib}))
		assert.Zero(t, disk.quotaOf(t, 0).Limit)
	})
}

func TestEnforcementIsAskedOfTheKernel(t *testing.T) {
	onEachQuotaDisk(t, func(t *testing.T, disk quotaDisk) {
		require.NoError(t, disk.quotas(t).Enforced())
		disk.Reboot(disk.countOnly)
		err := disk.quotas(t).Enforced()
		require.ErrorContains(t, err, "counted but not enforced")
		require.ErrorContains(t, err, "prjquota")
	})
}

func TestFollowingTheRefusalTurnsQuotasOn(t *testing.T) {
	t.Parallel()
	for _, kind := range []scratch.Type{scratch.Ext4, scratch.XFS} {
		t.Run(string(kind), func(t *testing.T) {
			disk := quotaDisk{Filesystem: scratch.New(t, scratch.Options{Type: kind, Size: 300 * mib})}
			refusal := disk.quotas(t).Enforced()
			require.ErrorContains(t, refusal, "project quotas are off")
			disk.Unmount()
			if kind == scratch.Ext4 {
				require.ErrorContains(t, refusal, "tune2fs -O project -Q prjquota "+disk.Device)
				sandbox.Command(t, "tune2fs", "-O", "project", "-Q", "prjquota", disk.Device)
			}
			disk.Mount("prjquota")
			require.NoError(t, disk.quotas(t).Enforced())
		})
	}
}

func TestOtherFilesystemsHaveNoProjects(t *testing.T) {
	t.Parallel()
	disk := quotaDisk{Filesystem: scratch.New(t, scratch.Options{Type: scratch.Tmpfs})}
	require.ErrorContains(t, disk.quotas(t).Enforced(), "use ext4 or XFS")
	assert.Zero(t, projectOf(t, disk.Path))
}
