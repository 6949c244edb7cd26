// Package scratch makes filesystems that a test may fill, freeze, grow and cut the power to.
package scratch

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

// Type is a kind of filesystem.
type Type string

// The types.
const (
	Ext4  Type = "ext4"
	XFS   Type = "xfs"
	Btrfs Type = "btrfs"
	Tmpfs Type = "tmpfs"
)

// Options describe a filesystem. The zero value is 2 GiB of ext4 on 512-byte sectors.
type Options struct {
	Type Type
	// Size costs nothing until it is written, for the disk is a sparse file.
	Size       int64
	SectorSize uint32
	// DirectIO keeps the disk out of the host's page cache, as a benchmark wants.
	DirectIO     bool
	MkfsArgs     []string
	MountOptions []string
}

// Filesystem is a scratch filesystem. Its methods fail the test on any error.
type Filesystem struct {
	// Path is the mount point.
	Path string
	// Device is the loop device. Reboot changes it, and tmpfs has none.
	Device string

	t       sandbox.T
	dir     string
	options Options
}

// Nothing is initialised in the background, so free space changes only when a test changes it.
var mkfsArgs = map[Type][]string{
	Ext4:  {"-q", "-b", "4096", "-m", "0", "-E", "nodiscard,assume_storage_prezeroed=1"},
	XFS:   {"-q", "-K"},
	Btrfs: {"-q", "-K"},
}

// New makes and mounts a filesystem that lasts until the test ends.
func New(t sandbox.T, options Options) *Filesystem {
	t.Helper()
	options.Type = cmp.Or(options.Type, Ext4)
	options.Size = cmp.Or(options.Size, 2<<30)
	dir := sandbox.Dir(t)
	f := &Filesystem{Path: filepath.Join(dir, "mnt"), t: t, dir: dir, options: options}
	require.NoError(t, os.Mkdir(f.Path, 0o755))
	if options.Type != Tmpfs {
		require.NoError(t, os.WriteFile(f.image(), nil, 0o600))
		require.NoError(t, os.Truncate(f.image(), options.Size))
		f.attach()
		sandbox.Command(t, "mkfs."+string(options.Type), slices.Concat(mkfsArgs[options.Type], options.MkfsArgs, []string{f.Device})...)
	}
	f.Mount(options.MountOptions...)
	return f
}

// Join returns a path in the filesystem.
func (f *Filesystem) Join(elements ...string) string {
	return filepath.Join(f.Path, filepath.Join(elements...))
}

// Mount mounts the filesystem at Path, with these options only.
func (f *Filesystem) Mount(options ...string) {
	f.t.Helper()
	if f.options.Type == Tmpfs {
		options = append(slices.Clone(options), f.sizeOption())
	}
	sandbox.Command(f.t, "mount", "-t", string(f.options.Type), "-o", cmp.Or(strings.Join(options, ","), "rw"), cmp.Or(f.Device, "tmpfs"), f.Path)
}

// Unmount waits until the filesystem is no longer busy, and leaves the empty mount point behind.
func (f *Filesystem) Unmount() {
	f.t.Helper()
	sandbox.Await(f.t, func() error { return os.NewSyscallError("umount "+f.Path, unix.Unmount(f.Path, 0)) })
}

// Remount changes the options of the mounted filesystem, as in Remount("ro").
func (f *Filesystem) Remount(options ...string) {
	f.t.Helper()
	sandbox.Command(f.t, "mount", "-o", "remount,"+strings.Join(options, ","), f.Path)
}

// Grow enlarges the disk and the mounted filesystem. For ext4 that takes CAP_SYS_RESOURCE.
func (f *Filesystem) Grow(size int64) {
	f.t.Helper()
	f.options.Size = size
	if f.options.Type == Tmpfs {
		f.Remount(f.sizeOption())
		return
	}
	require.NoError(f.t, os.Truncate(f.image(), size))
	require.NoError(f.t, ioctl(f.Device, unix.LOOP_SET_CAPACITY, 0))
	command := map[Type][]string{
		Ext4:  {"resize2fs", f.Device},
		XFS:   {"xfs_growfs", f.Path},
		Btrfs: {"btrfs", "filesystem", "resize", "max", f.Path},
	}[f.options.Type]
	sandbox.Command(f.t, command[0], command[1:]...)
}

// Free returns the bytes that an ordinary user could still write.
func (f *Filesystem) Free() int64 {
	f.t.Helper()
	var stat unix.Statfs_t
	require.NoError(f.t, unix.Statfs(f.Path, &stat))
	return int64(stat.Bavail) * stat.Bsize
}

func (f *Filesystem) image() string      { return filepath.Join(f.dir, "disk") }
func (f *Filesystem) sizeOption() string { return "size=" + strconv.FormatInt(f.options.Size, 10) }
