package tree

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The most that the kernel allows for an attribute, a list of them, or a symlink.
const attributeBytes = 64 << 10

// Node describes one name in a tree, all but a regular file's data. The root's name is empty.
type Node struct {
	Name string
	// SameAs, unless 0, makes this one more name of the file that came at that place in the scan, counting
	// from 1. Nothing else is set then. Linked marks the files that it can name.
	SameAs int64
	Linked bool

	// Mode includes the type.
	Mode               uint16
	UID, GID           uint32
	Size               int64
	Device             uint64
	Target             string
	Attributes         map[string][]byte
	Accessed, Modified unix.Timespec
}

// IsDir reports whether the node's contents follow it.
func (n *Node) IsDir() bool { return n.SameAs == 0 && n.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsRegular reports whether the node has data.
func (n *Node) IsRegular() bool { return n.SameAs == 0 && n.Mode&unix.S_IFMT == unix.S_IFREG }

func (n *Node) isSymlink() bool { return n.Mode&unix.S_IFMT == unix.S_IFLNK }

// sameKind reports whether one can become the other without being made anew.
func (n *Node) sameKind(other *Node) bool {
	return n.Mode&unix.S_IFMT == other.Mode&unix.S_IFMT && n.Device == other.Device && n.Target == other.Target
}

func describe(file *pinned, name string, buffer []byte) (*Node, error) {
	status := &file.status
	n := &Node{
		Name: name, Linked: hasOtherNames(status), Mode: status.Mode, UID: status.Uid, GID: status.Gid,
		Device:   unix.Mkdev(status.Rdev_major, status.Rdev_minor),
		Accessed: unix.Timespec{Sec: status.Atime.Sec, Nsec: int64(status.Atime.Nsec)},
		Modified: unix.Timespec{Sec: status.Mtime.Sec, Nsec: int64(status.Mtime.Nsec)},
	}
	if n.IsRegular() {
		n.Size = int64(status.Size)
	}
	if n.isSymlink() {
		length, err := unix.Readlinkat(file.fd, "", buffer)
		if err != nil {
			return nil, os.NewSyscallError("readlink", err)
		}
		n.Target = string(buffer[:length])
	}
	names, err := attributeNames(file.path(), buffer)
	for _, name := range names {
		// These belong to the node's security policy and to its kind of filesystem, and not to the data.
		if name == "security.selinux" || strings.HasPrefix(name, "btrfs.") {
			continue
		}
		length, err := unix.Getxattr(file.path(), name, buffer)
		if err != nil {
			return nil, fmt.Errorf("extended attribute %q: %w", name, err)
		}
		if n.Attributes == nil {
			n.Attributes = map[string][]byte{}
		}
		n.Attributes[name] = bytes.Clone(buffer[:length])
	}
	return n, err
}

// conform gives name in dir the attributes of a node of its kind, unless it has them.
func conform(dir int, name string, wanted *Node, buffer []byte) error {
	file, err := pin(dir, name)
	if err != nil {
		return err
	}
	defer file.close()
	now, err := describe(file, name, buffer)
	if err != nil || now.Mode == wanted.Mode && now.UID == wanted.UID && now.GID == wanted.GID &&
		now.Modified == wanted.Modified && maps.EqualFunc(now.Attributes, wanted.Attributes, bytes.Equal) {
		return err
	}
	// The owner comes first, because that clears setuid bits and capabilities.
	if err := unix.Fchownat(file.fd, "", int(wanted.UID), int(wanted.GID), unix.AT_EMPTY_PATH); err != nil {
		return os.NewSyscallError("chown", err)
	}
	for name := range now.Attributes {
		if err := unix.Removexattr(file.path(), name); err != nil && !errors.Is(err, unix.ENODATA) {
			return fmt.Errorf("remove extended attribute %q: %w", name, err)
		}
	}
	for name, value := range wanted.Attributes {
		if err := unix.Setxattr(file.path(), name, value, 0); err != nil {
			return fmt.Errorf("extended attribute %.255q: %w", name, err)
		}
	}
	if !now.isSymlink() {
		if err := unix.Chmod(file.path(), uint32(wanted.Mode&^unix.S_IFMT)); err != nil {
			return os.NewSyscallError("chmod", err)
		}
	}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(unix.AT_FDCWD, file.path(), []unix.Timespec{wanted.Accessed, wanted.Modified}, 0))
}
