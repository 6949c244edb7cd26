package tree_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

func bind(t *testing.T, source, target string) {
	t.Helper()
	require.NoError(t, unix.Mount(source, target, "", unix.MS_BIND, ""))
	t.Cleanup(func() { require.NoError(t, unix.Unmount(target, 0)) })
}

// A bind mount from the same filesystem is the hard case, because it has the same device number.
func TestNoWalkCrossesAMount(t *testing.T) {
	for name, mount := range map[string]func(t *testing.T, outside, sub string){
		"directory": func(t *testing.T, outside, sub string) { bind(t, outside, mkdir(t, sub, "mounted")) },
		"file": func(t *testing.T, outside, sub string) {
			bind(t, filepath.Join(outside, "kept"), write(t, sub, "mounted", ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			root, outside := sandbox.Dir(t), sandbox.Dir(t)
			kept := write(t, outside, "kept", "a neighbour's")
			sub := mkdir(t, root, "sub")
			makeDeep(t, root, 3)
			makeDeep(t, sub, 3)
			before := measure(t, root)
			mount(t, outside, sub)

			require.Equal(t, before.Inodes, measure(t, root).Inodes)
			require.ErrorContains(t, tree.Copy(t.Context(), root, sandbox.Dir(t)), `"sub/mounted": something is mounted`)
			require.ErrorContains(t, tree.Remove(t.Context(), filepath.Join(sub, "mounted")), "something is mounted")
			require.ErrorContains(t, tree.Remove(t.Context(), root), `"sub/mounted": something is mounted`)
			require.Equal(t, []string{"sub"}, names(t, root))
			require.Equal(t, []string{"mounted"}, names(t, sub))
			require.FileExists(t, kept)
		})
	}
}
