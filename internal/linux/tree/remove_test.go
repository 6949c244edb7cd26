package tree_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestRemoveTakesAnyKindOfPathButNotWhatASymlinkNames(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	kept := write(t, outside, "kept", "")
	write(t, dir, "file", "x")
	mkdir(t, dir, "empty")
	require.NoError(t, unix.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	for _, link := range []string{"link", "link with slash", "tree/sub/link"} {
		mkdir(t, dir, filepath.Dir(link))
		require.NoError(t, os.Symlink(outside, filepath.Join(dir, link)))
	}
	for _, name := range []string{"absent", "absent/below", "file/below", "file", "empty", "fifo", "link", "link with slash/", "tree"} {
		require.NoError(t, tree.Remove(t.Context(), dir+"/"+name), name)
	}
	require.Empty(t, names(t, dir))
	require.FileExists(t, kept)
}

func TestRemoveRefusesAPathThatEndsInNoName(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(mkdir(t, dir, "sub"))
	kept := write(t, ".", "kept", "")
	for _, path := range []string{"", ".", "..", dir + "/sub/.", dir + "/sub/../"} {
		require.ErrorContains(t, tree.Remove(t.Context(), path), "must end in a name", path)
	}
	require.FileExists(t, kept)
}

func TestRemoveClearsImmutableAndAppendOnlyFlagsOnlyInsideTheTree(t *testing.T) {
	onEachFilesystem(t, func(t *testing.T, disk *scratch.Filesystem) {
		for _, flag := range []uint32{unix.STATX_ATTR_IMMUTABLE, unix.STATX_ATTR_APPEND} {
			parent := mkdir(t, disk.Path, strconv.Itoa(int(flag)))
			root := mkdir(t, parent, "root")
			sub := mkdir(t, root, "sub")
			require.NoError(t, unix.Mkfifo(filepath.Join(sub, "fifo"), 0o600))
			alone := write(t, parent, "alone", "")
			for _, path := range []string{write(t, sub, "file", ""), mkdir(t, sub, "empty"), sub, root, alone} {
				addFlag(t, path, flag)
			}
			require.NoError(t, tree.Remove(t.Context(), root))
			require.NoError(t, tree.Remove(t.Context(), alone))
			require.Empty(t, names(t, parent))

			held := write(t, parent, "held", "")
			addFlag(t, parent, flag)
			require.ErrorIs(t, tree.Remove(t.Context(), held), os.ErrPermission)
		}
	})
}

// Any user can make these.
func TestRemoveTakesReadOnlySubvolumesButNeverUnlocksTheOneAroundIt(t *testing.T) {
	disk := newDisk(t, scratch.Btrfs)
	subvolumes := []string{"root", "root/outer", "root/outer/dir/inner", "root/empty"}
	for _, subvolume := range subvolumes {
		mkdir(t, disk.Path, filepath.Dir(subvolume))
		sandbox.Command(t, "btrfs", "subvolume", "create", disk.Join(subvolume))
	}
	addFlag(t, write(t, disk.Join("root/outer/dir/inner"), "file", "x"), unix.STATX_ATTR_IMMUTABLE)
	sandbox.Command(t, "btrfs", "subvolume", "snapshot", "-r", disk.Join("root/outer"), disk.Join("root/snapshot"))
	for _, subvolume := range subvolumes {
		sandbox.Command(t, "btrfs", "property", "set", "-ts", disk.Join(subvolume), "ro", "true")
	}

	require.ErrorIs(t, tree.Remove(t.Context(), disk.Join("root/empty")), unix.EROFS)
	require.NoError(t, tree.Remove(t.Context(), disk.Join("root")))
	require.Empty(t, names(t, disk.Path))
}

func TestRemoveWorksOnAFullFilesystem(t *testing.T) {
	onEachFilesystem(t, func(t *testing.T, disk *scratch.Filesystem) {
		root := mkdir(t, disk.Path, "root")
		makeDeep(t, root, 200)
		disk.Fill()
		require.NoError(t, tree.Remove(t.Context(), root))
		require.NoDirExists(t, root)
	})
}
