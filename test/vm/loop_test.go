package vm_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestLoopVolumeGrowsWhileMountedAndKeepsItsSpace(t *testing.T) {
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
			requireReadOnlyPublish(t, d, v)
			// Each kernel has its own way to turn discards off.
			require.ErrorContains(t, privilegedPod.run(v.Path, "fstrim ."), "not supported")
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

func TestReadOnlyPublishHoldsForDirectoriesAndDevices(t *testing.T) {
	t.Parallel()
	d := driver.StartOn(t, scratch.New(t, scratch.Options{}))
	for _, kind := range []driver.Kind{driver.Unenforced, driver.Block} {
		v := d.Mounted(driver.Spec{Kind: kind, Size: kind.SmallSize()})
		requireReadOnlyPublish(t, d, v)
		require.NoError(t, v.Remove())
	}
	d.RequireEmpty()
}

// requireReadOnlyPublish adds a reader beside the volume's writer.
func requireReadOnlyPublish(t *testing.T, d *driver.Driver, writer *driver.Volume) {
	t.Helper()
	reader, data := writer.ForPod("reader"), pod.Noise(1, 4096)
	request := reader.PublishRequest()
	request.Readonly = true
	_, err := d.Node.NodePublishVolume(t.Context(), request)
	require.NoError(t, err)

	require.NoError(t, pod.Write(writer, data))
	require.Error(t, pod.Write(reader, pod.Noise(2, 4096)))

	read, err := pod.Read(reader, len(data))
	require.NoError(t, err)
	assert.Equal(t, data, read)
	require.NoError(t, reader.Unpublish())
}
