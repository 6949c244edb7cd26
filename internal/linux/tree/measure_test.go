package tree_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func du(t *testing.T, option, dir string) int64 {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "du", "--summarize", option, dir).Output()
	require.NoError(t, err)
	n, err := strconv.ParseInt(strings.Fields(string(out))[0], 10, 64)
	require.NoError(t, err)
	return n
}

func TestMeasureAgreesWithDu(t *testing.T) {
	onEachFilesystem(t, func(t *testing.T, disk *scratch.Filesystem) {
		root := mkdir(t, disk.Path, "root")
		linked := write(t, root, "linked", strings.Repeat("x", 300_000))
		require.NoError(t, os.Link(linked, filepath.Join(root, "second")))
		require.NoError(t, os.Link(linked, filepath.Join(mkdir(t, root, "a/b"), "third")))
		require.NoError(t, os.Truncate(write(t, root, "sparse", "x"), 1<<30))
		require.NoError(t, os.Symlink(write(t, disk.Path, "outside", strings.Repeat("x", 300_000)), filepath.Join(root, "link")))
		require.NoError(t, unix.Syncfs(int(open(t, root).Fd())))

		require.Equal(t, tree.Usage{Bytes: du(t, "--block-size=1", root), Inodes: du(t, "--inodes", root)}, measure(t, root))
	})
}

func TestARootThatIsAbsentOrASymlinkIsAnError(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Symlink(t.TempDir(), filepath.Join(dir, "link")))
	for name, want := range map[string]error{"absent": unix.ENOENT, "link": unix.ENOTDIR, "link/": unix.ENOTDIR} {
		root := dir + "/" + name
		_, err := tree.Measure(t.Context(), root)
		require.ErrorIs(t, err, want)
		require.ErrorIs(t, tree.Copy(t.Context(), root, t.TempDir()), want)
		require.ErrorIs(t, tree.Copy(t.Context(), t.TempDir(), root), want)
	}
}
