// Package driver_test holds the real berth binary to its promises, over gRPC and on real scratch pools.
package driver_test

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

const (
	MiB = volume.MiB
	GiB = volume.GiB
)

var (
	ext4      = driver.Spec{Kind: driver.Ext4, Size: 32 * MiB}
	xfs       = driver.Spec{Kind: driver.XFS, Size: 300 * MiB}
	block     = driver.Spec{Kind: driver.Block, Size: 32 * MiB}
	directory = driver.Spec{Kind: driver.Unenforced, Size: 32 * MiB}

	allKinds = []driver.Spec{ext4, xfs, block, directory}

	precious = pod.Noise(1, MiB)
	other    = pod.Noise(2, MiB)
)

func TestMain(m *testing.M) {
	// These tests mostly wait for the kernel. The command line is parsed later, and overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	sandbox.Main(m)
}

// A node is a running driver with the disk of its default pool.
type node struct {
	*driver.Driver
	disk *scratch.Filesystem
}

func start(t *testing.T, args ...string) node { return startOn(t, scratch.Options{}, args...) }

func startOn(t *testing.T, options scratch.Options, args ...string) node {
	disk := scratch.New(t, options)
	return settled(node{driver.StartOn(t, disk, args...), disk})
}

func settled(n node) node {
	n.Settle()
	return n
}

// startTwoPools puts the pool "second" on the default pool's disk.
func startTwoPools(t *testing.T, args ...string) node {
	disk := scratch.New(t, scratch.Options{})
	pools := map[string]string{"default": disk.Join("pool"), "second": disk.Join("second")}
	return settled(node{driver.Start(t, driver.Config{Pools: pools, Args: args}), disk})
}

func (n node) pool(elements ...string) string {
	return n.disk.Join("pool", filepath.Join(elements...))
}

// reboot loses the driver, its mounts and its loop devices, and calls meanwhile before the driver is back.
func (n node) reboot(meanwhile func()) {
	n.Kill()
	n.disk.Reboot()
	meanwhile()
	n.Start()
}

func inParallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

func onEachPool(t *testing.T, test func(*testing.T, node)) {
	for _, kind := range []scratch.Type{scratch.Ext4, scratch.XFS, scratch.Btrfs} {
		inParallel(t, string(kind)+" pool", func(t *testing.T) { test(t, startOn(t, scratch.Options{Type: kind})) })
	}
}

func forEach(t *testing.T, specs []driver.Spec, test func(*testing.T, node, driver.Spec)) {
	for _, spec := range specs {
		inParallel(t, string(spec.Kind), func(t *testing.T) { test(t, start(t), spec) })
	}
}

func sized(spec driver.Spec, size int64) driver.Spec {
	spec.Size = size
	return spec
}

func named(spec driver.Spec, name string) driver.Spec {
	spec.Name = name
	return spec
}

func inPool(spec driver.Spec, pool string) driver.Spec {
	spec.Pool = pool
	return spec
}

// inUse returns a mounted volume that holds precious.
func inUse(t *testing.T, d node, spec driver.Spec) *driver.Volume {
	t.Helper()
	v := d.Mounted(spec)
	require.NoError(t, pod.Write(v, precious))
	return v
}

// atRest returns an unmounted volume that holds precious.
func atRest(t *testing.T, d node, spec driver.Spec) *driver.Volume {
	t.Helper()
	v := inUse(t, d, spec)
	require.NoError(t, v.Unmount())
	return v
}

func requireHolds(t *testing.T, v *driver.Volume, want []byte) {
	t.Helper()
	got, err := pod.Read(v, len(want))
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "%s volume %s holds other data", v.Kind, v.Name)
}

// requireKept mounts the volume afresh, so that no cache can answer for it.
func requireKept(t *testing.T, v *driver.Volume, want []byte) {
	t.Helper()
	require.NoError(t, v.Unmount())
	require.NoError(t, v.Mount())
	requireHolds(t, v, want)
}

// requireCode takes regular expressions that the message must match.
func requireCode(t *testing.T, err error, want codes.Code, says ...string) {
	t.Helper()
	require.Equal(t, want.String(), status.Code(err).String(), "%v", err)
	for _, pattern := range says {
		require.Regexp(t, pattern, status.Convert(err).Message())
	}
}

func failure[T any](_ T, err error) error { return err }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	sandbox.Await(t, func() error {
		if !condition() {
			return fmt.Errorf("still waiting until %s", what)
		}
		return nil
	})
}

// inBackground returns a function that waits for the call's outcome.
func inBackground(call func() error) func() error {
	outcome := make(chan error, 1)
	go func() { outcome <- call() }()
	return func() error { return <-outcome }
}

func imageOf(v *driver.Volume) string  { return filepath.Join(v.Home(), "image") }
func recordOf(v *driver.Volume) string { return filepath.Join(v.Home(), "record.json") }

func stat(t *testing.T, path string) unix.Stat_t {
	t.Helper()
	var s unix.Stat_t
	require.NoError(t, unix.Lstat(path, &s))
	return s
}

func allocated(t *testing.T, path string) int64 { return stat(t, path).Blocks * 512 }

func put(t *testing.T, path string, content []byte) {
	t.Helper()
	require.NoError(t, pod.Unforked(func() error { return os.WriteFile(path, content, 0o644) }))
}

func contents(t *testing.T, path string) (content []byte) {
	t.Helper()
	require.NoError(t, pod.Unforked(func() (err error) {
		content, err = os.ReadFile(path)
		return err
	}))
	return content
}

func patch(t *testing.T, path string, offset int64, content []byte) {
	t.Helper()
	require.NoError(t, pod.With(path, os.O_WRONLY|os.O_SYNC, func(file *os.File) error { return failure(file.WriteAt(content, offset)) }))
}

// listing gives the paths beneath dir.
func listing(t *testing.T, dir string) (paths []string) {
	t.Helper()
	require.NoError(t, pod.Unforked(func() error {
		return fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
			paths = append(paths, path)
			return err
		})
	}))
	return slices.Delete(paths, 0, 1)
}

func mountsAt(t *testing.T, path string) []string {
	t.Helper()
	return must(sandbox.Mounts(path))(t)
}
