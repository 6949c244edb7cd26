package scratch

import (
	"errors"
	"os"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

const (
	ioctlFreeze   = 0xc0045877 // FIFREEZE
	ioctlShutdown = 0x8004587d // FS_IOC_SHUTDOWN
	logFlush      = 1          // FSOP_GOING_FLAGS_LOGFLUSH
	noLogFlush    = 2          // FSOP_GOING_FLAGS_NOLOGFLUSH
)

// Fill takes all the free space with one file, and returns its path.
func (f *Filesystem) Fill() string {
	f.t.Helper()
	require.NoError(f.t, sandbox.CheckOwnFilesystem(f.Path))
	file, err := os.CreateTemp(f.Path, "filler")
	require.NoError(f.t, err)
	defer file.Close()
	var offset int64
	for step := int64(1 << 30); step >= 4096; {
		err := unix.Fallocate(int(file.Fd()), 0, offset, step)
		if errors.Is(err, unix.ENOSPC) {
			step /= 2
			continue
		}
		require.NoError(f.t, err)
		offset += step
	}
	return file.Name()
}

// Freeze blocks every write until Thaw, or until the test ends.
func (f *Filesystem) Freeze() {
	f.t.Helper()
	require.NoError(f.t, sandbox.CheckOwnFilesystem(f.Path))
	require.NoError(f.t, ioctl(f.Path, ioctlFreeze, 0))
	f.t.Cleanup(func() { sandbox.ThawOne(f.Path) })
}

// Thaw ends a Freeze.
func (f *Filesystem) Thaw() {
	f.t.Helper()
	require.True(f.t, sandbox.ThawOne(f.Path), "%s was not frozen", f.Path)
}

// CutPower drops all that ext4 or XFS has not yet sent to its disk. I/O fails until Reboot.
func (f *Filesystem) CutPower() {
	f.t.Helper()
	require.NoError(f.t, Shutdown(f.Path))
}

// CutPowerAfterCommit is CutPower at the unluckiest time for a missing sync: the journal has just been
// written, so new names survive, and the data in their files has not.
func (f *Filesystem) CutPowerAfterCommit() {
	f.t.Helper()
	require.NoError(f.t, shutdown(f.Path, logFlush))
}

// Shutdown aborts the ext4 or XFS at a mount point in the sandbox, without writing its journal.
func Shutdown(mountPoint string) error { return shutdown(mountPoint, noLogFlush) }

func shutdown(mountPoint string, how int) error {
	if err := sandbox.CheckOwnFilesystem(mountPoint); err != nil {
		return err
	}
	dir, err := os.Open(mountPoint)
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("shut down "+mountPoint, unix.IoctlSetPointerInt(int(dir.Fd()), ioctlShutdown, how))
}

// Reboot takes away the filesystem and every mount and loop device that rests on it, then mounts it
// again with these options, or else with its first ones. Stop whatever uses it first.
func (f *Filesystem) Reboot(options ...string) {
	f.t.Helper()
	require.NoError(f.t, sandbox.Release(f.dir))
	if f.options.Type != Tmpfs {
		f.attach()
	}
	if len(options) == 0 {
		options = f.options.MountOptions
	}
	f.Mount(options...)
}
