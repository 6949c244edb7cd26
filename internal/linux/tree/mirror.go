package tree

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrMalformed says that a Mirror was given something that no Scan gives.
var ErrMalformed = errors.New("not the scan of a tree")

// A Mirror makes a directory that nothing else writes to equal to a scanned one, and changes only what
// differs. Whatever it is given, it changes nothing outside that directory. It syncs nothing.
type Mirror struct {
	root    int
	discard func(dir int, name string) error
	trail   *trail
	open    []mirrored
	count   int64
	// firsts are the files that can get more names, by their place in the scan.
	firsts map[int64]unix.FileHandle
	// taken are the files with several names that stand for a node already.
	taken  map[inode]bool
	buffer []byte
}

// mirrored is a directory whose contents are coming.
type mirrored struct {
	node *Node
	last string
	// unclaimed are the names that it had and that come after last.
	unclaimed []string
}

// OpenMirror starts to mirror one scan into dir. It calls discard to take away a directory that is not empty.
func OpenMirror(dir string, discard func(dir int, name string) error) (*Mirror, error) {
	root, err := openRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Mirror{
		root: root, discard: discard, trail: newTrail(root),
		firsts: map[int64]unix.FileHandle{}, taken: map[inode]bool{}, buffer: make([]byte, attributeBytes),
	}, nil
}

// Close lets go of the directory.
func (m *Mirror) Close() {
	m.trail.close()
	release(m.root)
}

// Complete reports whether the root has been left.
func (m *Mirror) Complete() bool { return m.count > 0 && len(m.open) == 0 }

// A Filler gives a regular file its size and data. The file is fresh if it has just been made.
type Filler func(file *os.File, fresh bool) error

// Put mirrors the scan's next node.
func (m *Mirror) Put(n *Node, fill Filler) error {
	if m.count++; m.count == 1 && n.Name == "" && n.IsDir() {
		return m.enter(n)
	}
	if len(m.open) == 0 || n.Name <= m.open[len(m.open)-1].last || n.Name == "." || n.Name == ".." || strings.ContainsAny(n.Name, "/\x00") {
		return fmt.Errorf("%w: the name %.255q is out of place", ErrMalformed, n.Name)
	}
	if err := m.put(n, fill); err != nil {
		return fmt.Errorf("%.1000q: %w", m.trail.describe("", n.Name), err)
	}
	return nil
}

// Leave ends the directory that was put last and has not been left.
func (m *Mirror) Leave() error {
	if len(m.open) == 0 {
		return fmt.Errorf("%w: it leaves a directory that it is not in", ErrMalformed)
	}
	dir := m.open[len(m.open)-1]
	m.open = m.open[:len(m.open)-1]
	for _, name := range dir.unclaimed {
		if err := m.remove(name); err != nil {
			return err
		}
	}
	if err := conform(m.trail.top().fd, ".", dir.node, m.buffer); err != nil || len(m.open) == 0 {
		return err
	}
	return m.trail.pop()
}

func (m *Mirror) enter(n *Node) error {
	names, err := sortedNames(m.trail.top().fd, m.buffer)
	m.open = append(m.open, mirrored{node: n, unclaimed: names})
	return err
}

func (m *Mirror) put(n *Node, fill Filler) error {
	exists, err := m.claim(n.Name)
	if err != nil {
		return err
	}
	if n.SameAs != 0 {
		return m.link(n, exists)
	}
	fresh, err := m.provide(n, exists)
	if err != nil {
		return err
	}
	if n.IsDir() {
		if err := m.trail.push(n.Name); err != nil {
			return err
		}
		return m.enter(n)
	}
	if err := m.complete(n, fresh, fill); err != nil {
		return err
	}
	return conform(m.trail.top().fd, n.Name, n, m.buffer)
}

// claim removes the names that the scan has passed over, and reports whether this one is there.
func (m *Mirror) claim(name string) (exists bool, err error) {
	dir := &m.open[len(m.open)-1]
	dir.last = name
	for ; err == nil && len(dir.unclaimed) > 0 && dir.unclaimed[0] <= name; dir.unclaimed = dir.unclaimed[1:] {
		if exists = dir.unclaimed[0] == name; !exists {
			err = m.remove(dir.unclaimed[0])
		}
	}
	return exists, err
}

func (m *Mirror) remove(name string) error {
	dir := m.trail.top().fd
	err := unlink(dir, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unlink(dir, name, unix.AT_REMOVEDIR)
	}
	if errors.Is(err, unix.ENOTEMPTY) {
		return m.discard(dir, name)
	}
	return err
}

// provide makes the node's name lead to a file of its kind that stands for no other node.
func (m *Mirror) provide(n *Node, exists bool) (fresh bool, err error) {
	if exists {
		if usable, err := m.usable(n); usable || err != nil {
			return false, err
		}
		if err := m.remove(n.Name); err != nil {
			return false, err
		}
	}
	switch dir := m.trail.top().fd; {
	case n.IsDir():
		return true, os.NewSyscallError("mkdir", unix.Mkdirat(dir, n.Name, 0o700))
	case n.isSymlink():
		return true, os.NewSyscallError("symlink", unix.Symlinkat(n.Target, dir, n.Name))
	default:
		return true, os.NewSyscallError("mknod", unix.Mknodat(dir, n.Name, uint32(n.Mode&unix.S_IFMT)|0o600, int(n.Device)))
	}
}

func (m *Mirror) usable(n *Node) (bool, error) {
	file, err := pin(m.trail.top().fd, n.Name)
	if err != nil {
		return false, err
	}
	defer file.close()
	now, err := describe(file, n.Name, m.buffer)
	if err != nil || !now.sameKind(n) || m.taken[inodeOf(&file.status)] {
		return false, err
	}
	if now.Linked {
		m.taken[inodeOf(&file.status)] = true
	}
	return true, nil
}

func (m *Mirror) complete(n *Node, fresh bool, fill Filler) error {
	found, err := pin(m.trail.top().fd, n.Name)
	if err != nil {
		return err
	}
	defer found.close()
	if n.Linked {
		if m.firsts[m.count], _, err = unix.NameToHandleAt(found.fd, "", unix.AT_EMPTY_PATH); err != nil {
			return os.NewSyscallError("name_to_handle_at", err)
		}
	}
	// What is on disk decides too, since a write to a device node would leave the directory.
	if !n.IsRegular() || typeOf(&found.status) != unix.S_IFREG {
		return nil
	}
	file, err := found.openFile(unix.O_RDWR, n.Name)
	if err != nil {
		return err
	}
	return errors.Join(fill(file, fresh), file.Close())
}

func (m *Mirror) link(n *Node, exists bool) error {
	handle, known := m.firsts[n.SameAs]
	if !known {
		return fmt.Errorf("%w: it links to a file that it has not described", ErrMalformed)
	}
	if exists {
		if err := m.remove(n.Name); err != nil {
			return err
		}
	}
	return linkHandle(m.root, handle, m.trail.top().fd, n.Name)
}
