package volume_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/seeded"
)

func TestASizeIsRoundedUpToBlocksAndToItsFilesystemsLeast(t *testing.T) {
	for _, c := range []struct {
		asked      volume.SizeRange
		filesystem volume.Filesystem
		want       int64
	}{
		{volume.SizeRange{}, "", volume.GiB},
		{volume.SizeRange{Limit: 10_000}, "", 8192},
		{volume.SizeRange{Limit: 2 * volume.GiB}, "", volume.GiB},
		{volume.SizeRange{Required: 1}, "", 4096},
		{volume.SizeRange{Required: 1}, volume.Ext4, 16 * volume.MiB},
		{volume.SizeRange{Required: 1}, volume.XFS, 300 * volume.MiB},
		{volume.SizeRange{Required: 100_000_000}, volume.Ext4, 100_003_840},
	} {
		size, err := c.asked.OrDefault().Fit(c.filesystem.MinimumSize())
		require.NoError(t, err)
		assert.Equal(t, c.want, size, "%+v", c)
	}
}

func TestAFittedSizeIsTheSmallestThatSatisfiesItsRange(t *testing.T) {
	bytes := rapid.OneOf(rapid.Int64Range(0, 5*volume.BlockSize), rapid.Int64Range(0, 1<<62))
	seeded.Check(t, func(t *rapid.T) {
		asked := volume.SizeRange{Required: bytes.Draw(t, "required"), Limit: bytes.Draw(t, "limit")}
		least := rapid.SampledFrom([]volume.Filesystem{"", volume.Ext4, volume.XFS}).Draw(t, "filesystem").MinimumSize()
		size, err := asked.Fit(least)
		if err != nil {
			requireRefusal(t, err, volume.ErrOutOfRange)
			require.Positive(t, asked.Limit)
			require.Less(t, asked.Limit-asked.Limit%volume.BlockSize, max(asked.Required, least))
			return
		}
		require.True(t, asked.Contains(size))
		require.Zero(t, size%volume.BlockSize)
		require.GreaterOrEqual(t, size, least)
		require.Less(t, size-volume.BlockSize, max(asked.Required, least))
	})
}

func TestTheLargestRequestDoesNotWrapAround(t *testing.T) {
	size, err := volume.SizeRange{Required: math.MaxInt64}.Fit(volume.BlockSize)
	require.NoError(t, err)
	assert.Greater(t, size, volume.GiB*volume.GiB)
}

func TestAnImpossibleRangeIsInvalid(t *testing.T) {
	for _, asked := range []volume.SizeRange{{Required: -1}, {Limit: math.MinInt64}, {Required: 2, Limit: 1}} {
		requireRefusal(t, asked.Check(), volume.ErrInvalid)
	}
	for _, asked := range []volume.SizeRange{{}, {Required: 2}, {Required: 2, Limit: 2}} {
		assert.NoError(t, asked.Check())
	}
}

func TestSizesAreWrittenInKubernetesUnits(t *testing.T) {
	for size, want := range map[int64]string{
		0: "0B", 1023: "1023B", 1024: "1Ki", 100_000_000: "95.4Mi", 20 * volume.GiB: "20Gi", -1536: "-1.5Ki", math.MaxInt64: "8Ei",
	} {
		assert.Equal(t, want, volume.FormatSize(size))
	}
}
