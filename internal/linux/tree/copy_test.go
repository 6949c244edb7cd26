package tree_test

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestCopyTakesNoSpaceForHolesOrUnwrittenExtents(t *testing.T) {
	onEachFilesystem(t, func(t *testing.T, disk *scratch.Filesystem) {
		from, to := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to")
		require.NoError(t, os.Truncate(write(t, from, "sparse", "head"), 1<<36))
		reserved, err := os.Create(filepath.Join(from, "reserved"))
		require.NoError(t, err)
		require.NoError(t, unix.Fallocate(int(reserved.Fd()), 0, 0, 32<<20))
		_, err = reserved.WriteAt([]byte(strings.Repeat("x", 100_000)), 0)
		require.NoError(t, err)
		require.NoError(t, reserved.Close())
		want, err := os.ReadFile(reserved.Name())
		require.NoError(t, err)

		require.NoError(t, tree.Copy(t.Context(), from, to))
		require.Less(t, measure(t, to).Bytes, int64(8<<20))
		require.EqualValues(t, 1<<36, lstat(t, filepath.Join(to, "sparse")).Size)
		got, err := os.ReadFile(filepath.Join(to, "reserved"))
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestCopySharesNoExtent(t *testing.T) {
	onEachFilesystem(t, func(t *testing.T, disk *scratch.Filesystem) {
		from, to := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to")
		write(t, from, "file", strings.Repeat(rand.Text(), 100_000))
		require.NoError(t, tree.Copy(t.Context(), from, to))
		extents, err := exec.CommandContext(t.Context(), "filefrag", "-sv", filepath.Join(to, "file")).Output()
		require.NoError(t, err)
		require.Contains(t, string(extents), "last,")
		require.NotContains(t, string(extents), "shared")
	})
}

func TestCopyCarriesAccessTimesAndLeavesTheSourcesAlone(t *testing.T) {
	onEachFilesystem(t, func(t *testing.T, disk *scratch.Filesystem) {
		disk.Remount("strictatime")
		from, to := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to")
		write(t, mkdir(t, from, "dir"), "file", "data")
		paths, then := []string{".", "dir", "dir/file"}, unix.Timespec{Sec: 1e9, Nsec: 7}
		for _, path := range paths {
			require.NoError(t, unix.UtimesNano(filepath.Join(from, path), []unix.Timespec{then, {Sec: 2e9}}))
		}
		require.NoError(t, tree.Copy(t.Context(), from, to))
		measure(t, from)
		for _, path := range paths {
			require.Equal(t, then, lstat(t, filepath.Join(from, path)).Atim, path)
			require.Equal(t, then, lstat(t, filepath.Join(to, path)).Atim, path)
		}
	})
}

func TestCopyPutsEverythingInTheTargetsProject(t *testing.T) {
	disk := newDisk(t, scratch.XFS)
	from, to := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to")
	for dir, project := range map[string]string{from: "11", to: "22"} {
		require.NoError(t, exec.CommandContext(t.Context(), "chattr", "+P", "-p", project, dir).Run())
	}
	require.NoError(t, os.Link(write(t, mkdir(t, from, "dir"), "file", "data"), filepath.Join(from, "link")))
	require.NoError(t, tree.Copy(t.Context(), from, to))
	for path, want := range map[string]string{".": `^ *22 \S*P`, "dir": `^ *22 \S*P`, "dir/file": `^ *22 `} {
		out, err := exec.CommandContext(t.Context(), "lsattr", "-dp", filepath.Join(to, path)).Output()
		require.NoError(t, err)
		require.Regexp(t, want, string(out))
	}
}

func TestCopyReportsAFullTarget(t *testing.T) {
	disk := newDisk(t, scratch.Ext4)
	from, to := t.TempDir(), mkdir(t, disk.Path, "to")
	write(t, from, "file", strings.Repeat("x", 8<<20))
	disk.Fill()
	require.ErrorIs(t, tree.Copy(t.Context(), from, to), unix.ENOSPC)
}

func TestCancellingStopsTheCopyOfALargeFile(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	write(t, from, "file", strings.Repeat("x", 16<<20))
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, tree.Copy(atStep(ctx, 4, cancel), from, to), context.Canceled)
	require.Less(t, measure(t, to).Bytes, int64(8<<20))
}
