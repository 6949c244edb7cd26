package tree

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// FS_IMMUTABLE_FL and FS_APPEND_FL, which statx reports under the same values.
const protectionFlags = unix.STATX_ATTR_IMMUTABLE | unix.STATX_ATTR_APPEND

// unprotect clears the immutable and append-only flags of name in dir, and a subvolume's read-only one.
func unprotect(dir int, name string) error {
	file, err := pin(dir, name)
	if err != nil {
		return err
	}
	defer file.close()
	// On a device node the ioctl would go to the device.
	if kind := typeOf(&file.status); kind != unix.S_IFREG && kind != unix.S_IFDIR {
		return nil
	}
	fd, err := file.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer release(fd)
	if err := unlockSubvolume(fd, &file.status); err != nil {
		return fmt.Errorf("make the subvolume writable: %w", err)
	}
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if err == nil && flags&protectionFlags != 0 {
		err = unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags&^protectionFlags))
	}
	if err != nil {
		return fmt.Errorf("clear the immutable and append-only flags: %w", err)
	}
	return nil
}

// unlockSubvolume does nothing unless fd is the top of a btrfs subvolume.
func unlockSubvolume(fd int, status *unix.Statx_t) error {
	const (
		topInode = 256        // BTRFS_FIRST_FREE_OBJECTID
		setFlags = 0x4008941a // BTRFS_IOC_SUBVOL_SETFLAGS
	)
	if status.Ino != topInode {
		return nil
	}
	var filesystem unix.Statfs_t
	if err := unix.Fstatfs(fd, &filesystem); err != nil || filesystem.Type != unix.BTRFS_SUPER_MAGIC {
		return err
	}
	// Read-only is the only flag that this request takes.
	var none uint64
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), setFlags, uintptr(unsafe.Pointer(&none))); errno != 0 {
		return errno
	}
	return nil
}
