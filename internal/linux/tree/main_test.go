package tree_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestMain(m *testing.M) { sandbox.Main(m) }

func onEachFilesystem(t *testing.T, test func(t *testing.T, disk *scratch.Filesystem)) {
	for _, kind := range []scratch.Type{scratch.Ext4, scratch.XFS, scratch.Btrfs} {
		t.Run(string(kind), func(t *testing.T) { test(t, newDisk(t, kind)) })
	}
}

func newDisk(t *testing.T, kind scratch.Type) *scratch.Filesystem {
	return scratch.New(t, scratch.Options{Type: kind, Size: 512 << 20})
}

func mkdir(t require.TestingT, parent, name string) string {
	path := filepath.Join(parent, name)
	require.NoError(t, os.MkdirAll(path, 0o755))
	return path
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func open(t *testing.T, path string) *os.File {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	return file
}

func lstat(t require.TestingT, path string) unix.Stat_t {
	var status unix.Stat_t
	require.NoError(t, unix.Lstat(path, &status))
	return status
}

func names(t *testing.T, dir string) []string {
	t.Helper()
	found, err := open(t, dir).Readdirnames(0)
	require.NoError(t, err)
	return found
}

func measure(t testing.TB, dir string) tree.Usage {
	t.Helper()
	usage, err := tree.Measure(t.Context(), dir)
	require.NoError(t, err)
	return usage
}

func addFlag(t *testing.T, path string, flag uint32) {
	t.Helper()
	fd := int(open(t, path).Fd())
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags|flag)))
}
