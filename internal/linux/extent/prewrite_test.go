package extent_test

import (
	"bytes"
	"context"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/test/harness/seeded"
)

const block = 4096

// reserved returns the path of a file that has its space, and data in some of it.
func reserved(t require.TestingT, dir string, size int64, data extent.Ranges) string {
	file, err := os.CreateTemp(dir, "")
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, extent.ReserveInSteps(file, extent.Range{Length: size}))
	require.NoError(t, file.Truncate(size))
	for _, r := range data {
		_, err := file.WriteAt(bytes.Repeat([]byte{1}, int(r.Length)), r.Start)
		require.NoError(t, err)
	}
	return file.Name()
}

func written(t require.TestingT, path string) extent.Ranges {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	ranges, err := extent.Written(file)
	require.NoError(t, err)
	return ranges
}

func anyRanges(t *rapid.T, name string) (ranges extent.Ranges) {
	end := int64(0)
	for range rapid.IntRange(0, 4).Draw(t, name) {
		r := extent.Range{Start: end + block*rapid.Int64Range(0, 8).Draw(t, "gap"), Length: block * rapid.Int64Range(1, 12).Draw(t, "blocks")}
		ranges, end = append(ranges, r), r.Start+r.Length
	}
	return ranges
}

func blocksOf(ranges extent.Ranges) (blocks []extent.Range) {
	for piece := range ranges.Pieces(block) {
		blocks = append(blocks, piece)
	}
	return blocks
}

func TestPrewritingWritesItsRangesAndChangesNoByte(t *testing.T) {
	dir := t.TempDir()
	seeded.Check(t, func(t *rapid.T) {
		const size = 48 * block
		data, wanted := anyRanges(t, "data").Before(size), anyRanges(t, "wanted")
		path, twin := reserved(t, dir, size, data), reserved(t, dir, size, data)
		require.NoError(t, extent.Prewrite(context.Background(), path, wanted))
		require.Subset(t, blocksOf(written(t, path)), blocksOf(wanted.Before(size)))

		got, err := os.ReadFile(path)
		require.NoError(t, err)
		want, err := os.ReadFile(twin)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got))
	})
}

func TestAFileThatIsOpenElsewhereIsNotPrewritten(t *testing.T) {
	path := reserved(t, t.TempDir(), 1<<20, nil)
	reader, err := os.Open(path)
	require.NoError(t, err)
	defer reader.Close()
	require.ErrorIs(t, extent.Prewrite(t.Context(), path, extent.Ranges{{Length: 1 << 20}}), extent.ErrWanted)
	require.Empty(t, written(t, path))
}

// eachChunk calls back whenever Prewrite asks whether to go on, which it does before each write.
type eachChunk struct {
	context.Context
	call func()
}

func (c eachChunk) Err() error {
	c.call()
	return nil
}

func TestPrewritingEndsWhenSomethingOpensTheFile(t *testing.T) {
	const size = 8 << 20
	path, chunks := reserved(t, t.TempDir(), size, nil), 0
	err := extent.Prewrite(eachChunk{t.Context(), func() {
		if chunks++; chunks == 3 {
			_, err := os.OpenFile(path, os.O_RDWR|syscall.O_NONBLOCK, 0)
			require.ErrorIs(t, err, syscall.EWOULDBLOCK, "the opener is held up")
		}
	}}, path, extent.Ranges{{Length: size}})
	require.ErrorIs(t, err, extent.ErrWanted)
	require.Equal(t, extent.Ranges{{Length: 2 << 20}}, written(t, path))
}
