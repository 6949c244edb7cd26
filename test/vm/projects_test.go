package vm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/test/harness/driver"
)

// IDs are picked at random from 100,000. Without the checks, these numbers would give about ten
// collisions with the admin's limits and five among the claims.
func TestClaimTakesNoProjectThatHasALimitOrAFile(t *testing.T) {
	const count = 1000
	onEachQuotaDisk(t, func(t *testing.T, disk quotaDisk) {
		quotas := disk.quotas(t)
		taken := map[quota.Project]bool{}
		for project := quota.Project(2_000_000_000); len(taken) < count; project++ {
			require.True(t, project.Claimable())
			require.NoError(t, quotas.SetLimit(project, quota.Amount{Bytes: mib}))
			taken[project] = true
		}

		claimed := make([]quota.Project, count)
		var claims errgroup.Group
		claims.SetLimit(4)
		for i := range claimed {
			dir := disk.Join(strconv.Itoa(i))
			require.NoError(t, os.Mkdir(dir, 0o700))
			claims.Go(func() (err error) {
				claimed[i], err = quotas.Claim(dir)
				return err
			})
		}
		require.NoError(t, claims.Wait())

		for _, project := range claimed {
			require.False(t, taken[project], "project %d was given out twice", project)
			taken[project] = true
		}
	})
}

func TestDeleteFreesOnlyTheVolumesOwnProject(t *testing.T) {
	onEachQuotaDisk(t, func(t *testing.T, disk quotaDisk) {
		d := twoPools(t, disk)
		neighbour, doomed := d.Mounted(driver.Spec{Kind: driver.Quota, Size: 2 * volumeSize, Pool: "other"}), d.Mounted(small)
		theirs, own := projectOf(t, neighbour.Path), projectOf(t, doomed.Path)
		disk.awaitProjects(t, map[quota.Project]int64{theirs: neighbour.Size, own: doomed.Size})
		open, err := os.Create(filepath.Join(doomed.Home(), "data", "open"))
		require.NoError(t, err)
		// A pod that runs as root owns its volume's top directory.
		require.NoError(t, privilegedPod.run(doomed.Path, fmt.Sprint("chattr -p ", theirs, " .")))

		require.NoError(t, doomed.Remove())
		d.AwaitReclaim()

		assert.Positive(t, disk.quotaOf(t, own).Used.Inodes, "a deleted file that is still open keeps the ID taken")
		require.NoError(t, open.Close())
		disk.awaitProjects(t, map[quota.Project]int64{theirs: neighbour.Size})
	})
}
