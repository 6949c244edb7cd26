package tree

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const directoryFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOATIME

var errMountPoint = errors.New("something is mounted there: unmount it")

// openRoot opens the top of a tree, which may be a mount point but not a symlink.
func openRoot(path string) (int, error) {
	// A trailing slash would make the kernel follow a symlink.
	fd, err := unix.Open(filepath.Clean(path), directoryFlags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return closed, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

// openIn opens one name in dir, neither through a symlink nor through a mount.
func openIn(dir int, name string, flags uint64) (int, error) {
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{
		Flags:   flags | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_SYMLINKS,
	})
	if errors.Is(err, unix.EXDEV) {
		return closed, errMountPoint
	}
	return fd, os.NewSyscallError("open", err)
}

// release closes a descriptor that nothing was written to, which cannot lose anything.
func release(fd int) { _ = unix.Close(fd) }

// statIn describes name in dir, or dir itself for an empty name.
func statIn(dir int, name string) (unix.Statx_t, error) {
	// DONT_SYNC keeps a dead network mount on name from blocking the call.
	const flags = unix.AT_EMPTY_PATH | unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
	var status unix.Statx_t
	err := unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS, &status)
	return status, os.NewSyscallError("stat", err)
}

func typeOf(status *unix.Statx_t) uint16 { return status.Mode & unix.S_IFMT }

// An inode includes its device because btrfs subvolumes repeat each other's numbers within one mount.
type inode struct{ device, number uint64 }

func inodeOf(status *unix.Statx_t) inode {
	return inode{unix.Mkdev(status.Dev_major, status.Dev_minor), status.Ino}
}

// A pinned file is held without being opened, so its type is known before a device or a fifo can
// react, and stays the same whatever happens to its name.
type pinned struct {
	fd     int
	status unix.Statx_t
}

func pin(dir int, name string) (*pinned, error) {
	fd, err := openIn(dir, name, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	status, err := statIn(fd, "")
	if err != nil {
		release(fd)
		return nil, err
	}
	return &pinned{fd, status}, nil
}

// path leads to the file itself, even a symlink, for the calls that take no O_PATH descriptor.
func (p *pinned) path() string { return "/proc/self/fd/" + strconv.Itoa(p.fd) }

// open fails at once, rather than wait, if a pod holds a lease on the file.
func (p *pinned) open(flags int) (int, error) {
	fd, err := unix.Open(p.path(), flags|unix.O_NOATIME|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return fd, os.NewSyscallError("open", err)
}

func (p *pinned) close() { release(p.fd) }
