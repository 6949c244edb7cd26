package tree_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/linux/tree"
)

// A pod may change its tree between any two steps of a walk. Each case swaps a directory for a symlink
// to a neighbour's tree of the same shape, at another step. The tree is deep enough that the walk has to
// open that directory again on its way back.
func TestAWalkStaysInsideWhenADirectoryBecomesASymlink(t *testing.T) {
	const depth = 20
	outside := t.TempDir()
	makeDeep(t, outside, depth)
	for level := range depth {
		write(t, filepath.Join(outside, strings.Repeat("d/", level)), "private", strings.Repeat("x", 1<<20))
	}
	whole := measure(t, outside)

	for name, walk := range map[string]func(*testing.T, context.Context, string){
		"Remove": func(t *testing.T, ctx context.Context, dir string) {
			require.NoError(t, tree.Remove(ctx, dir))
			require.NoDirExists(t, dir)
			require.Equal(t, whole, measure(t, outside))
		},
		"Measure": func(t *testing.T, ctx context.Context, dir string) {
			usage, err := tree.Measure(ctx, dir)
			require.NoError(t, err)
			require.Less(t, usage.Bytes, int64(1<<20))
		},
		"Copy": func(t *testing.T, ctx context.Context, dir string) {
			to := t.TempDir()
			// It may notice the change and fail, but it must not have read the neighbour's files.
			_ = tree.Copy(ctx, dir, to)
			require.Less(t, measure(t, to).Bytes, int64(1<<20))
		},
	} {
		t.Run(name, func(t *testing.T) {
			for step := 1; step < 3*depth; step += 2 {
				dir := t.TempDir()
				makeDeep(t, dir, depth)
				walk(t, atStep(t.Context(), step, func() {
					require.NoError(t, os.Rename(filepath.Join(dir, "d"), filepath.Join(dir, "moved")))
					require.NoError(t, os.Symlink(outside, filepath.Join(dir, "d")))
				}), dir)
			}
		})
	}
}

func TestMeasureToleratesATreeThatVanishes(t *testing.T) {
	const depth = 20
	for step := 1; step < 4*depth; step += 3 {
		dir := t.TempDir()
		makeDeep(t, dir, depth)
		ctx := atStep(t.Context(), step, func() { require.NoError(t, os.RemoveAll(filepath.Join(dir, "d"))) })
		usage, err := tree.Measure(ctx, dir)
		require.NoError(t, err)
		require.GreaterOrEqual(t, usage.Inodes, int64(3), "the root and its two files stayed")
	}
}

func TestCopyFailsRatherThanLeaveOutWhatVanished(t *testing.T) {
	from := t.TempDir()
	files := []string{write(t, from, "a", ""), write(t, from, "b", "")}
	ctx := atStep(t.Context(), 2, func() {
		for _, file := range files {
			require.NoError(t, os.Remove(file))
		}
	})
	require.ErrorIs(t, tree.Copy(ctx, from, t.TempDir()), os.ErrNotExist)
}
