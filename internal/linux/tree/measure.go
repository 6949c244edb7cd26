package tree

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Usage is what a tree takes from its filesystem.
type Usage struct{ Bytes, Inodes int64 }

// Measure adds up the allocated bytes and the inodes of dir and all beneath it, counting a file with
// several names once. It leaves out mount points, and entries that vanish meanwhile.
func Measure(ctx context.Context, dir string) (Usage, error) {
	root, err := openRoot(dir)
	if err != nil {
		return Usage{}, err
	}
	defer release(root)
	status, err := statIn(root, "")
	if err != nil {
		return Usage{}, fmt.Errorf("measure %q: %w", dir, err)
	}
	m := measurer{seen: links[struct{}]{}}
	m.add(&status)
	if err := walk(ctx, root, dir, &m); err != nil {
		return Usage{}, fmt.Errorf("measure: %w", err)
	}
	return m.usage, nil
}

type measurer struct {
	usage Usage
	seen  links[struct{}]
}

func (m *measurer) visit(dir int, e entry) (bool, error) {
	status, err := statIn(dir, e.name)
	if err != nil || status.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return false, err
	}
	m.add(&status)
	return typeOf(&status) == unix.S_IFDIR, nil
}

func (m *measurer) add(status *unix.Statx_t) {
	if _, counted := m.seen.recall(status); counted {
		return
	}
	if hasOtherNames(status) {
		m.seen.remember(status, struct{}{})
	}
	const statBlock = 512
	m.usage.Bytes += int64(status.Blocks) * statBlock
	m.usage.Inodes++
}

func (*measurer) leave(int, string) error { return nil }

func (*measurer) survives(err error) bool { return changed(err) || errors.Is(err, errMountPoint) }
