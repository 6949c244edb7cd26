package mount

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// How long Unmount outwaits a passing user, such as a call for statistics.
const busyPatience = 500 * time.Millisecond

// Point is what is mounted at a path.
type Point struct {
	Path string
	// Device and Inode identify the mount's top directory. Inode is 0 if the filesystem has shut down.
	Device, Inode uint64
	// BlockDevice is the device whose node is mounted there, or 0.
	BlockDevice uint64
	Stats       unix.Statfs_t
}

// ReadOnly reports whether the mount refuses writes.
func (p *Point) ReadOnly() bool { return p.Stats.Flags&unix.ST_RDONLY != 0 }

// At returns what is mounted at path, or nil. It does not follow a symlink there.
func At(path string) (*Point, error) {
	// One descriptor keeps the answers about one mount, even if it is being unmounted.
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var status unix.Statx_t
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &status)
	if errors.Is(err, unix.EIO) {
		return fromTable(path)
	}
	if err != nil {
		return nil, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	if status.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		return nil, nil
	}
	point := &Point{Path: path, Device: unix.Mkdev(status.Dev_major, status.Dev_minor), Inode: status.Ino}
	if status.Mode&unix.S_IFMT == unix.S_IFBLK {
		point.BlockDevice = unix.Mkdev(status.Rdev_major, status.Rdev_minor)
	}
	return point, os.NewSyscallError("statfs", unix.Fstatfs(fd, &point.Stats))
}

// fromTable is for an XFS that has shut down, and answers nothing about itself.
func fromTable(path string) (*Point, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != path, false })
	if len(mounts) == 0 {
		return nil, err
	}
	top := mounts[len(mounts)-1]
	return &Point{Path: path, Device: unix.Mkdev(uint32(top.Major), uint32(top.Minor))}, nil
}

// OpenExisting opens a writable mount of the filesystem on a device, or returns nil. It reads the mount table.
func OpenExisting(device uint64) *os.File {
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) != device || !strings.HasPrefix(m.Options, "rw"), false
	})
	for _, m := range mounts {
		root, err := os.OpenFile(m.Mountpoint, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		var status unix.Stat_t
		if unix.Fstat(int(root.Fd()), &status) == nil && status.Dev == device {
			return root
		}
		_ = root.Close()
	}
	return nil
}

// Resolve spells path as the mount table would. It follows no symlink at the last name.
func Resolve(path string) string {
	path = filepath.Clean(path)
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return path
	}
	return filepath.Join(parent, filepath.Base(path))
}

// SamePlace reports whether two paths are one directory entry, which bind mounts above it show twice.
func SamePlace(a, b string) bool {
	if filepath.Base(a) != filepath.Base(b) {
		return false
	}
	parentA, errA := os.Stat(filepath.Dir(a))
	parentB, errB := os.Stat(filepath.Dir(b))
	return errA == nil && errB == nil && os.SameFile(parentA, parentB)
}

// Unmount removes every mount at path. It never detaches one that is busy.
func Unmount(path string) error {
	deadline := time.Now().Add(busyPatience)
	for pause := 100 * time.Microsecond; ; {
		err := unix.Unmount(path, unix.UMOUNT_NOFOLLOW)
		switch {
		case err == nil:
		case errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT):
			return nil
		case errors.Is(err, unix.EBUSY) && time.Now().Before(deadline):
			time.Sleep(pause)
			pause *= 2
		default:
			return &os.PathError{Op: "unmount", Path: path, Err: err}
		}
	}
}

// MakePoint makes the last name of path: a directory, or an empty file for a device node.
func MakePoint(path string, forDevice bool) error {
	var err error
	if forDevice {
		err = unix.Mknod(path, unix.S_IFREG|0o600, 0)
	} else {
		err = unix.Mkdir(path, 0o750)
	}
	if errors.Is(err, unix.EEXIST) {
		var info fs.FileInfo
		if info, err = os.Lstat(path); err == nil && (forDevice && !info.Mode().IsRegular() || !forDevice && !info.IsDir()) {
			err = unix.EEXIST
		}
	}
	if err != nil {
		return &os.PathError{Op: "make the mount point", Path: path, Err: err}
	}
	return nil
}

// RemovePoint removes an empty directory or an empty file. It fails with ENOTEMPTY if there is data in either.
func RemovePoint(path string) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
	case info.Mode().IsRegular() && info.Size() > 0:
		err = unix.ENOTEMPTY
	case info.Mode().IsRegular() || info.IsDir():
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}
