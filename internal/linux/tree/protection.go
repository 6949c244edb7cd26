package tree

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// FS_IMMUTABLE_FL and FS_APPEND_FL, which statx reports under the same values.
const protectionFlags = unix.STATX_ATTR_IMMUTABLE | unix.STATX_ATTR_APPEND

// unprotect clears the immutable and append-only flags of name in dir.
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
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if err == nil && flags&protectionFlags != 0 {
		err = unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags&^protectionFlags))
	}
	if err != nil {
		return fmt.Errorf("clear the immutable and append-only flags: %w", err)
	}
	return nil
}
