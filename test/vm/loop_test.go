package vm_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestMountedFilesystemGrowsAndIsCopiedOnThisKernel(t *testing.T) {
	t.Parallel()
	for _, kind := range []driver.Kind{driver.Ext4, driver.XFS} {
		t.Run(string(kind), func(t *testing.T) {
			d := driver.StartOn(t, scratch.New(t, scratch.Options{}))
			v := d.Mounted(driver.Spec{Kind: kind, Size: kind.SmallSize()})
			held, err := os.Create(filepath.Join(v.Path, "held"))
			require.NoError(t, err)
			before := df(t, v.Path).Bytes.Total

			require.NoError(t, v.Expand(v.Size+64*mib))

			assert.Greater(t, df(t, v.Path).Bytes.Total, before+48*mib)
			require.NoError(t, ordinaryPod.write(v.Path, "data", 20*mib))
			require.NoError(t, held.Close())
			clone := d.Mounted(driver.Spec{Kind: kind, Size: v.Capacity, FromVolume: v.ID})
			assert.Equal(t, 20*mib, sizeOf(t, clone.Path, "data"))
			for _, v := range []*driver.Volume{v, clone} {
				problems, err := v.Problems()
				require.NoError(t, err)
				assert.Empty(t, problems)
				require.NoError(t, v.Remove())
			}
			d.RequireEmpty()
		})
	}
}
