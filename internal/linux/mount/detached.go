// Package mount owns mounts: making, examining and removing them, by system call and at a cost that
// does not grow with the mount table.
package mount

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Detached is a mount that is in no mount table. It appears with all its options at once, so that no
// other mount namespace ever sees it without them, and it vanishes with the process if it never does.
type Detached struct{ fd int }

// Filesystem mounts a block device. If it is mounted already, the two mounts share one filesystem.
func Filesystem(device, kind string, options Options) (*Detached, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("mounting %s needs root and the kernel's %[1]s module: %w", kind, err)
	}
	defer unix.Close(config)
	if err := unix.FsconfigSetString(config, "source", device); err != nil {
		return nil, os.NewSyscallError("fsconfig", err)
	}
	for _, option := range options.filesystem {
		name, value, hasValue := strings.Cut(option, "=")
		if hasValue {
			err = unix.FsconfigSetString(config, name, value)
		} else {
			err = unix.FsconfigSetFlag(config, name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s refuses the %w %.40q: correct mountOptions in the StorageClass and the PV", kind, ErrOption, name)
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return nil, &os.PathError{Op: "mount", Path: device, Err: err}
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, int(options.set))
	if err != nil {
		return nil, &os.PathError{Op: "fsmount", Path: device, Err: err}
	}
	return &Detached{fd}, nil
}

// Bind mounts a directory or a device node again.
func Bind(source string, options Options) (*Detached, error) {
	if err := options.CheckBind(); err != nil {
		return nil, err
	}
	bind, err := clone(source)
	if err != nil {
		return nil, err
	}
	// As a peer of its source it would pass on what is mounted inside it.
	change := unix.MountAttr{Attr_set: options.set, Attr_clr: options.clear, Propagation: unix.MS_PRIVATE}
	err = unix.MountSetattr(bind.fd, "", unix.AT_EMPTY_PATH, &change)
	if errors.Is(err, unix.ENOSYS) {
		if options.set|options.clear == 0 {
			return bind, nil
		}
		bind.Close()
		return bindByRemount(source, options)
	}
	if err != nil {
		bind.Close()
		return nil, &os.PathError{Op: "set the mount options of", Path: source, Err: err}
	}
	return bind, nil
}

func clone(source string) (*Detached, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return nil, &os.PathError{Op: "bind", Path: source, Err: err}
	}
	return &Detached{fd}, nil
}

// Attach puts the mount at target, which exists.
func (d *Detached) Attach(target string) error {
	if err := unix.MoveMount(d.fd, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &os.PathError{Op: "mount on", Path: target, Err: err}
	}
	return nil
}

// Root opens the mount's top directory. The filesystem stays mounted while that is open.
func (d *Detached) Root() (*os.File, error) {
	fd, err := unix.Openat(d.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open the filesystem's root", err)
	}
	return os.NewFile(uintptr(fd), "the filesystem's root"), nil
}

// Close undoes the mount, unless it has been attached.
func (d *Detached) Close() { _ = unix.Close(d.fd) }
