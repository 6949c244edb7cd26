package tree

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Copy gives the existing empty directory to the contents and attributes of the directory from: owners,
// modes, times, extended attributes, hard links, holes and every type of file. The copy shares no extent
// with the source and is not synced. Inode flags and project IDs come from to, as for any new file.
// Of the source's access times only those of symlinks can change.
//
// It fails at a mount point, and when it notices the source changing; to then holds part of a copy.
func Copy(ctx context.Context, from, to string) error {
	source, err := openRoot(from)
	if err != nil {
		return err
	}
	defer release(source)
	target, err := openRoot(to)
	if err != nil {
		return err
	}
	defer release(target)
	c := copier{root: target, target: newTrail(target), copies: links[unix.FileHandle]{}, buffer: make([]byte, attributeBytes)}
	defer c.target.close()

	// Directories get their attributes after their contents, so only to has an ACL to pass on.
	err = dropACLs(target)
	if err == nil {
		c.filling = startFilling(ctx)
		err = walk(ctx, source, "", &c)
		err = cmp.Or(c.filling.finish(), err)
	}
	if err == nil {
		err = c.finishDirectory(source, ".")
	}
	if err != nil {
		return fmt.Errorf("copy %q: %w", from, err)
	}
	return nil
}

// A copier makes every name, in the order of the walk, and leaves files to be filled.
type copier struct {
	root    int
	target  *trail
	filling *filling
	// copies holds handles, because a first name may lie deeper than any path reaches.
	copies links[unix.FileHandle]
	buffer []byte
}

func (c *copier) visit(dir int, e entry) (bool, error) {
	source, err := pin(dir, e.name)
	if err != nil {
		return false, err
	}
	if typeOf(&source.status) == unix.S_IFDIR {
		source.close()
		if err := unix.Mkdirat(c.target.top().fd, e.name, 0o700); err != nil {
			return false, os.NewSyscallError("mkdir", err)
		}
		return true, c.target.push(e.name)
	}
	if handle, copied := c.copies.recall(&source.status); copied {
		source.close()
		return false, linkHandle(c.root, handle, c.target.top().fd, e.name)
	}
	target, err := c.startFile(source, e.name)
	if err != nil {
		source.close()
		return false, err
	}
	return false, c.filling.add(filePair{source, target})
}

func (c *copier) leave(dir int, name string) error {
	if err := c.finishDirectory(dir, name); err != nil {
		return err
	}
	return c.target.pop()
}

func (*copier) survives(error) bool { return false }

// finishDirectory gives the current target directory the attributes of name in dir.
func (c *copier) finishDirectory(dir int, name string) error {
	source, err := pin(dir, name)
	if err != nil {
		return err
	}
	defer source.close()
	if typeOf(&source.status) != unix.S_IFDIR {
		return errMoved
	}
	return copyAttributes(source, &pinned{fd: c.target.top().fd}, c.buffer)
}

// startFile makes the first name of a file, which has no data and no attributes yet.
func (c *copier) startFile(source *pinned, name string) (*pinned, error) {
	if err := c.create(source, name); err != nil {
		return nil, err
	}
	target, err := pin(c.target.top().fd, name)
	if err != nil || !hasOtherNames(&source.status) {
		return target, err
	}
	handle, _, err := unix.NameToHandleAt(target.fd, "", unix.AT_EMPTY_PATH)
	if err != nil {
		target.close()
		return nil, os.NewSyscallError("name_to_handle_at", err)
	}
	c.copies.remember(&source.status, handle)
	return target, nil
}

// create makes an empty file of source's type, or the same symlink.
func (c *copier) create(source *pinned, name string) error {
	dir, status := c.target.top().fd, &source.status
	if typeOf(status) != unix.S_IFLNK {
		device := unix.Mkdev(status.Rdev_major, status.Rdev_minor)
		return os.NewSyscallError("mknod", unix.Mknodat(dir, name, uint32(typeOf(status))|0o600, int(device)))
	}
	n, err := unix.Readlinkat(source.fd, "", c.buffer)
	if err != nil {
		return os.NewSyscallError("readlink", err)
	}
	return os.NewSyscallError("symlink", unix.Symlinkat(string(c.buffer[:n]), dir, name))
}

// linkHandle gives the file with a handle, on root's filesystem, one more name in dir.
func linkHandle(root int, handle unix.FileHandle, dir int, name string) error {
	fd, err := unix.OpenByHandleAt(root, handle, unix.O_PATH|unix.O_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("open_by_handle_at", err)
	}
	defer release(fd)
	return os.NewSyscallError("link", unix.Linkat(fd, "", dir, name, unix.AT_EMPTY_PATH))
}
