// Package quota owns project quotas on ext4 and XFS: whether they are enforced,
// each project's limits and usage, and which project a directory belongs to.
package quota

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Filesystem is a handle for the quotas of one mounted filesystem. It keeps
// nothing open, so it never stops an unmount.
type Filesystem struct {
	dir   string
	magic int64
	// device is how quotactl names a filesystem before Linux 5.14.
	device string
	// unreachable says why there is no device to ask.
	unreachable error
}

// On returns a handle for the filesystem that holds dir, whether or not that
// filesystem can have quotas.
func On(dir string) (*Filesystem, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return nil, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	var st unix.Stat_t
	if err := unix.Stat(dir, &st); err != nil {
		return nil, &os.PathError{Op: "stat", Path: dir, Err: err}
	}
	f := &Filesystem{dir: dir, magic: fs.Type}
	if f.magic == unix.EXT4_SUPER_MAGIC || f.magic == unix.XFS_SUPER_MAGIC {
		f.device, f.unreachable = deviceNode(st.Dev)
	} else {
		f.unreachable = fmt.Errorf("the filesystem of %s cannot enforce project quotas: use ext4 or XFS mounted with prjquota", dir)
	}
	return f, nil
}

// deviceNode finds a block device by the kernel's name for it. The mount table
// is no guide: it may say /dev/root, or name a link that only udev makes.
func deviceNode(dev uint64) (string, error) {
	number := fmt.Sprintf("%d:%d", unix.Major(dev), unix.Minor(dev))
	uevent, err := os.ReadFile(filepath.Join("/sys/dev/block", number, "uevent"))
	if err != nil {
		return "", fmt.Errorf("project quotas need the host's /sys to find block device %s: %w", number, err)
	}
	_, rest, _ := strings.Cut(string(uevent), "DEVNAME=")
	name, _, _ := strings.Cut(rest, "\n")
	node := filepath.Join("/dev", name)
	var st unix.Stat_t
	if err := unix.Stat(node, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFBLK || st.Rdev != dev {
		return "", fmt.Errorf("project quotas need the host's /dev: %s is not block device %s", node, number)
	}
	return node, nil
}

// Commands of quotactl(2). The XFS-style state command works on ext4 too.
const (
	cmdGetQuota = 0x800007 // Q_GETQUOTA
	cmdSetQuota = 0x800008 // Q_SETQUOTA
	cmdGetNext  = 0x800009 // Q_GETNEXTQUOTA
	cmdGetState = 0x5808   // Q_XGETQSTATV

	typeProject = 2 // PRJQUOTA
)

func (f *Filesystem) quotactl(cmd uintptr, p Project, arg unsafe.Pointer) error {
	if f.unreachable != nil {
		return f.unreachable
	}
	device, err := unix.BytePtrFromString(f.device)
	if err != nil {
		return err
	}
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL, cmd<<8|typeProject,
		uintptr(unsafe.Pointer(device)), uintptr(p), uintptr(arg), 0, 0)
	if errno != 0 {
		return os.NewSyscallError("quotactl", errno)
	}
	return nil
}
