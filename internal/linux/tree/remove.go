package tree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Remove removes path, be it a file, a symlink or a tree, and succeeds if it is absent. It clears the
// flags that are in its way (immutable, append-only, read-only subvolume), and needs no free space. Where
// something cannot be removed, such as a mount point, it removes all the rest and returns the first error.
func Remove(ctx context.Context, path string) error {
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	if name == "" || name == "." || name == ".." {
		return fmt.Errorf("remove %q: the path must end in a name", path)
	}
	parent, err := unix.Open(cmp.Or(dir, "."), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer release(parent)
		err = removeIn(ctx, parent, name)
	}
	if err != nil && !changed(err) {
		return fmt.Errorf("remove %q: %w", path, err)
	}
	return nil
}

// removeIn goes over the tree again for as long as entries appear or move behind it.
func removeIn(ctx context.Context, parent int, name string) error {
	for ctx.Err() == nil {
		root, err := openIn(parent, name, directoryFlags)
		if errors.Is(err, unix.ENOTDIR) {
			return unlink(parent, name, 0, name)
		}
		if err != nil {
			return err
		}
		var r remover
		err = walk(ctx, root, "", &r)
		release(root)
		if err = cmp.Or(err, r.failure); err != nil {
			return err
		}
		err = unlink(parent, name, unix.AT_REMOVEDIR, name)
		if !r.progressed || !errors.Is(err, unix.ENOTEMPTY) {
			return err
		}
	}
	return ctx.Err()
}

// A remover makes one pass over a tree.
type remover struct {
	progressed bool
	failure    error
}

func (r *remover) visit(dir int, e entry) (bool, error) {
	if !e.isDir {
		if err := r.unlink(dir, e.name, 0); !errors.Is(err, unix.EISDIR) {
			return false, err
		}
	}
	// Trying first saves opening and listing an empty directory.
	err := r.unlink(dir, e.name, unix.AT_REMOVEDIR)
	if errors.Is(err, unix.ENOTEMPTY) {
		return true, nil
	}
	return false, err
}

func (r *remover) leave(dir int, name string) error {
	return r.unlink(dir, name, unix.AT_REMOVEDIR)
}

func (r *remover) unlink(dir int, name string, flags int) error {
	err := unlink(dir, name, flags, ".", name)
	r.progressed = r.progressed || err == nil
	return err
}

func (r *remover) survives(err error) bool {
	// Those two are for the next pass to settle.
	if r.failure == nil && !changed(err) && !errors.Is(err, unix.ENOTEMPTY) {
		r.failure = err
	}
	return true
}

// unlink removes one name. If flags forbid that, it clears them from the blockers, which are names in dir.
func unlink(dir int, name string, flags int, blockers ...string) error {
	err := unix.Unlinkat(dir, name, flags)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EROFS) {
		for _, blocker := range blockers {
			if err := unprotect(dir, blocker); err != nil {
				return err
			}
		}
		err = unix.Unlinkat(dir, name, flags)
	}
	if errors.Is(err, unix.EBUSY) {
		return errMountPoint
	}
	return os.NewSyscallError("unlink", err)
}
