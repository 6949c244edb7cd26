package tree_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// descend opens depth directories named "d", each in the last, and calls step in each before the next.
func descend(t testing.TB, root string, depth int, step func(dir, level int)) {
	t.Helper()
	dir, err := unix.Open(root, unix.O_DIRECTORY, 0)
	require.NoError(t, err)
	for level := range depth {
		step(dir, level)
		next, err := unix.Openat(dir, "d", unix.O_DIRECTORY, 0)
		require.NoError(t, err)
		require.NoError(t, unix.Close(dir))
		dir = next
	}
	require.NoError(t, unix.Close(dir))
}

// makeDeep makes depth+2*depth entries. Each level has a file made before its subdirectory and one
// after, so that a walk has something left to do on its way back whatever the order of the listing.
func makeDeep(t testing.TB, root string, depth int) {
	t.Helper()
	descend(t, root, depth, func(dir, level int) {
		require.NoError(t, unix.Mknodat(dir, "a"+strconv.Itoa(level), unix.S_IFREG|0o644, 0))
		require.NoError(t, unix.Mkdirat(dir, "d", 0o755))
		require.NoError(t, unix.Mknodat(dir, "z"+strconv.Itoa(level), unix.S_IFREG|0o644, 0))
	})
}

func openDescriptors(t *testing.T) int {
	t.Helper()
	open, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(open)
}

func limitDescriptors(t *testing.T, limit uint64) {
	t.Helper()
	var old unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &old))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: old.Max}))
	t.Cleanup(func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &old)) })
}

func TestATreeDeeperThanPathMaxAndTheDescriptorLimitIsWalkedWhole(t *testing.T) {
	const depth = 2500
	onEachFilesystem(t, func(t *testing.T, disk *scratch.Filesystem) {
		from, to := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to")
		makeDeep(t, from, depth)
		top := write(t, from, "top", "linked from the bottom")
		descend(t, from, depth, func(dir, level int) {
			if level == depth-1 {
				require.NoError(t, unix.Linkat(unix.AT_FDCWD, top, dir, "bottom", 0))
				require.NoError(t, unix.Linkat(unix.AT_FDCWD, top, dir, "bottom again", 0))
			}
		})
		limitDescriptors(t, 160)
		before := openDescriptors(t)

		require.NoError(t, tree.Copy(t.Context(), from, to))
		require.EqualValues(t, 3, lstat(t, filepath.Join(to, "top")).Nlink)
		for _, dir := range []string{from, to} {
			require.EqualValues(t, 3*depth+2, measure(t, dir).Inodes)
			require.NoError(t, tree.Remove(t.Context(), dir))
			require.NoDirExists(t, dir)
		}
		require.Equal(t, before, openDescriptors(t))
	})
}

func TestAWideDirectoryIsWalkedWholeBetweenDeepDescents(t *testing.T) {
	const files, branches, depth = 3000, 20, 20
	onEachFilesystem(t, func(t *testing.T, disk *scratch.Filesystem) {
		from, to := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to")
		wide := mkdir(t, from, "wide")
		for i := range files {
			write(t, wide, strconv.Itoa(i), "")
			if i%(files/branches) == 0 {
				makeDeep(t, mkdir(t, wide, "branch"+strconv.Itoa(i)), depth)
			}
		}
		require.NoError(t, tree.Copy(t.Context(), from, to))
		require.EqualValues(t, 2+files+branches*(1+3*depth), measure(t, to).Inodes)
		require.NoError(t, tree.Remove(t.Context(), from))
		require.NoDirExists(t, from)
	})
}

// hooked runs a function each time a walk asks whether to go on, which it does before every step.
type hooked struct {
	context.Context
	hook func()
}

func (h hooked) Err() error {
	h.hook()
	return h.Context.Err()
}

// atStep gives a context that calls act just before a walk's nth step.
func atStep(ctx context.Context, n int, act func()) context.Context {
	var steps atomic.Int64
	return hooked{ctx, func() {
		if steps.Add(1) == int64(n) {
			act()
		}
	}}
}

func TestCancellingStopsAWalkAndClosesItsDescriptors(t *testing.T) {
	from := t.TempDir()
	makeDeep(t, from, 100)
	whole := measure(t, from)
	for _, walk := range []func(context.Context) error{
		func(ctx context.Context) error { _, err := tree.Measure(ctx, from); return err },
		func(ctx context.Context) error { return tree.Copy(ctx, from, t.TempDir()) },
		func(ctx context.Context) error { return tree.Remove(ctx, from) },
	} {
		before := openDescriptors(t)
		ctx, cancel := context.WithCancel(t.Context())
		require.ErrorIs(t, walk(atStep(ctx, 80, cancel)), context.Canceled)
		require.Equal(t, before, openDescriptors(t))
	}
	require.GreaterOrEqual(t, measure(t, from).Inodes, whole.Inodes-80)
}

// The time for each level should hardly grow with the depth.
func BenchmarkMeasureDeep(b *testing.B) {
	for _, depth := range []int{1_000, 10_000, 100_000} {
		b.Run(strconv.Itoa(depth), func(b *testing.B) {
			root := mkdir(b, b.TempDir(), "deep")
			makeDeep(b, root, depth)
			for b.Loop() {
				measure(b, root)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*depth), "ns/level")
			require.NoError(b, tree.Remove(b.Context(), root))
		})
	}
}
