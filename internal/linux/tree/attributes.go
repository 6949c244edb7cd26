package tree

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// copyAttributes sets the owner first, because that clears setuid bits and capabilities.
func copyAttributes(source, target *pinned, buffer []byte) error {
	status := &source.status
	if err := unix.Fchownat(target.fd, "", int(status.Uid), int(status.Gid), unix.AT_EMPTY_PATH); err != nil {
		return os.NewSyscallError("chown", err)
	}
	if err := copyExtendedAttributes(source.path(), target.path(), buffer); err != nil {
		return err
	}
	if typeOf(status) != unix.S_IFLNK {
		if err := unix.Chmod(target.path(), uint32(status.Mode&^unix.S_IFMT)); err != nil {
			return os.NewSyscallError("chmod", err)
		}
	}
	times := []unix.Timespec{
		{Sec: status.Atime.Sec, Nsec: int64(status.Atime.Nsec)},
		{Sec: status.Mtime.Sec, Nsec: int64(status.Mtime.Nsec)},
	}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(unix.AT_FDCWD, target.path(), times, 0))
}

func attributeNames(path string, buffer []byte) ([]string, error) {
	// The kernel allocates as much as it is offered, so the common empty list is asked for its size only.
	size, err := unix.Listxattr(path, nil)
	if err == nil && size > 0 {
		size, err = unix.Listxattr(path, buffer)
	}
	if err != nil {
		return nil, os.NewSyscallError("listxattr", err)
	}
	return slices.DeleteFunc(strings.Split(string(buffer[:size]), "\x00"), func(name string) bool {
		// XFS shows root each ACL a second time, in its own format.
		return name == "" || strings.HasPrefix(name, "trusted.SGI_ACL_")
	}), nil
}

func copyExtendedAttributes(source, target string, buffer []byte) error {
	names, err := attributeNames(source, buffer)
	if err != nil {
		return err
	}
	for _, name := range names {
		n, err := unix.Getxattr(source, name, buffer)
		if err == nil {
			err = unix.Setxattr(target, name, buffer[:n], 0)
		}
		if err != nil {
			return fmt.Errorf("extended attribute %q: %w", name, err)
		}
	}
	return nil
}

func dropACLs(dir int) error {
	for _, name := range []string{"system.posix_acl_access", "system.posix_acl_default"} {
		err := unix.Fremovexattr(dir, name)
		if err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.EOPNOTSUPP) {
			return fmt.Errorf("remove the target's ACL: %w", err)
		}
	}
	return nil
}
