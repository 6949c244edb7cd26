package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// clients is how many callers work at once.
const clients = 8

// poolKind is the filesystem of a scratch disk, or hostPool.
type poolKind string

const (
	ext4Pool  = poolKind(scratch.Ext4)
	xfsPool   = poolKind(scratch.XFS)
	btrfsPool = poolKind(scratch.Btrfs)
	// hostPool is a directory on the machine's own disk, with no loop device beneath it.
	hostPool poolKind = "host"
	// quotaPool is an XFS that enforces project quotas.
	quotaPool poolKind = "XFS quota"
)

func (k poolKind) String() string {
	if k == hostPool {
		return "host pool"
	}
	return string(k) + " scratch pool"
}

// eachPool runs a part on the pools that the user chose, or else on the usual ones.
func (b bench) eachPool(usual []poolKind, part func(bench, poolKind)) {
	if b.pools != nil {
		usual = b.pools
	}
	for _, kind := range usual {
		b.within(func(b bench) { part(b, kind) })
	}
}

// disk returns an empty directory on a filesystem of that kind. A scratch disk is prepared first.
func (b bench) disk(kind poolKind, size int64, prepare ...func(*scratch.Filesystem)) string {
	if kind == hostPool {
		return sandbox.Dir(b)
	}
	options := scratch.Options{Type: scratch.Type(kind), Size: size, DirectIO: true}
	if kind == quotaPool {
		// The guest's disks are in memory, which takes no direct I/O.
		options = scratch.Options{Type: scratch.XFS, Size: size, MountOptions: []string{"prjquota"}}
	}
	disk := scratch.New(b, options)
	for _, step := range prepare {
		step(disk)
	}
	return disk.Path
}

// onDisk describes a driver that may use all of a disk.
func onDisk(disk string) driver.Config {
	return driver.Config{
		Pools: map[string]string{volume.DefaultPool: filepath.Join(disk, "pool")},
		Args:  []string{"--headroom", volume.DefaultPool + "=0"},
	}
}

// startAlone starts a driver with a mount table of its own, so that no other's volumes slow it.
// Its command line is Berth's until change has seen it.
func (b bench) startAlone(disk string, change func(*driver.Driver, *exec.Cmd)) *driver.Driver {
	d := driver.New(b, onDisk(disk))
	b.keepInMemory(d.PodsDir())
	d.Launch = func(cmd *exec.Cmd) error {
		change(d, cmd)
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		return cmd.Start()
	}
	// Start would also make a call that host-path does not know.
	d.Spawn()
	_, err := d.Identity.Probe(context.Background(), &csi.ProbeRequest{}, grpc.WaitForReady(true))
	require.NoError(b, err)
	return d
}

// keepInMemory is for the clients' own directories, which are not what is measured.
func (b bench) keepInMemory(dir string) {
	require.NoError(b, syscall.Mount("tmpfs", dir, "tmpfs", 0, ""))
}

func asBerth(*driver.Driver, *exec.Cmd) {}

func (b bench) asBaseline(_ *driver.Driver, cmd *exec.Cmd) { cmd.Path = b.baseline }

func (b bench) asHostPath(d *driver.Driver, cmd *exec.Cmd) {
	cmd.Path = b.hostPath
	cmd.Args = []string{b.hostPath, "--endpoint", d.Endpoint(), "--nodeid", d.NodeID, "--statedir", d.Pools[volume.DefaultPool]}
	cmd.Env = append(cmd.Env, "PATH="+b.hostPathTools(d.Dir))
}

// hostPathTools makes a directory for host-path's PATH. If it found systemd-run, as it does not in its
// own image, it would run that at every mount and seem much slower than it is.
func (b bench) hostPathTools(parent string) string {
	tools := filepath.Join(parent, "tools")
	require.NoError(b, os.Mkdir(tools, 0o755))
	for _, name := range []string{"mount", "umount", "findmnt"} {
		require.NoError(b, os.Symlink("/usr/bin/"+name, filepath.Join(tools, name)))
	}
	return tools
}

// inParallel gives the numbers below count to the clients.
func (b bench) inParallel(count int, work func(i int) error) {
	var group errgroup.Group
	group.SetLimit(clients)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	require.NoError(b, group.Wait())
}

// populate mounts that many small volumes, until the part ends.
func (b bench) populate(d *driver.Driver, kind driver.Kind, count int) []*driver.Volume {
	volumes := make([]*driver.Volume, count)
	b.inParallel(count, func(i int) (err error) {
		volumes[i], err = mounted(d, driver.Spec{Kind: kind, Size: kind.SmallSize()})
		return err
	})
	if !isDirectory(kind) {
		// A running driver removes its loop devices many at a time.
		b.Cleanup(func() { b.inParallel(count, func(i int) error { return volumes[i].Unmount() }) })
	}
	return volumes
}

func mounted(d *driver.Driver, spec driver.Spec) (*driver.Volume, error) {
	v, err := d.Create(spec)
	if err != nil {
		return nil, err
	}
	return v, v.Mount()
}

// forgetPod removes what kubelet would, once a volume is unmounted.
func forgetPod(v *driver.Volume) error {
	if err := syscall.Rmdir(v.StagingPath); err != nil {
		return os.NewSyscallError("rmdir", err)
	}
	return os.NewSyscallError("rmdir", syscall.Rmdir(filepath.Dir(v.StagingPath)))
}

// keepMounted mounts a volume, and removes it when the part ends.
func (b bench) keepMounted(d *driver.Driver, v *driver.Volume) *driver.Volume {
	require.NoError(b, v.Mount())
	b.Cleanup(func() {
		require.NoError(b, v.Remove())
		d.AwaitReclaim()
	})
	return v
}

func isDirectory(kind driver.Kind) bool { return kind == driver.Unenforced || kind == driver.Quota }

func label(kind driver.Kind) string {
	if isDirectory(kind) {
		return string(kind) + " directory"
	}
	return "loop " + string(kind)
}
