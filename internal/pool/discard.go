package pool

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Discard moves a name in an open directory of one of the pool's volumes to the trash. It is not durable.
func (p *Pool) Discard(dir int, name string) error {
	// It goes one level down, where nothing in it can pass for an item's record or image.
	holder := filepath.Join(trashName, scratchName())
	return p.change(func() error {
		if err := os.Mkdir(p.join(holder), 0o700); err != nil {
			return err
		}
		defer p.trash.add(holder)
		return os.NewSyscallError("rename", unix.Renameat(dir, name, unix.AT_FDCWD, p.join(holder, "discarded")))
	})
}
