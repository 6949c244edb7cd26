package filesystem

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	ioctlFreeze      = 0xc0045877 // FIFREEZE
	ioctlThaw        = 0xc0045878 // FITHAW
	ioctlExt4Resize  = 0x40086610 // EXT4_IOC_RESIZE_FS
	ioctlXFSGeometry = 0x8100587e // XFS_IOC_FSGEOMETRY
	ioctlXFSGrow     = 0x4010586e // XFS_IOC_FSGROWFSDATA
)

// xfsGeometry is the kernel's struct xfs_fsop_geom.
type xfsGeometry struct {
	_               [7]uint32
	inodePercentage uint32
	blocks          uint64
	_               [72]byte
	sick            uint32
	_               [140]byte
}

func ioctl[T any](file *os.File, name string, request uintptr, argument *T) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(unsafe.Pointer(argument))); errno != 0 {
		return os.NewSyscallError(name, errno)
	}
	return nil
}

// Freeze writes the filesystem that holds root out, and holds all further writes until Thaw. It fails
// with EBUSY if the filesystem is frozen already.
func Freeze(root *os.File) error { return ioctl(root, "freeze", ioctlFreeze, new(int32)) }

// Thaw ends a freeze, and reports whether there was one.
func Thaw(root *os.File) (wasFrozen bool, err error) {
	if err = ioctl(root, "thaw", ioctlThaw, new(int32)); errors.Is(err, unix.EINVAL) {
		return false, nil
	}
	return true, err
}
