package tree

import (
	"errors"
	"path/filepath"
)

// A trail keeps the nearest reach directories open, then every stride-th for reach more of them, and so
// on: under 100 descriptors at a depth of a million, where each is opened again about five times.
const (
	reach  = 16
	stride = 8
	closed = -1
)

var errMoved = errors.New("a directory was moved during the walk")

// A trail is the chain of directories from a root down to the current one, which is always open.
//
// It goes back up by opening names downwards from an open ancestor. ".." leads elsewhere once a
// directory has moved, and under a bind mount each use of it costs the kernel the whole depth.
type trail struct {
	levels []level
}

type level struct {
	name    string
	fd      int
	inode   inode // known once fd has been closed
	listing listing
}

// newTrail starts at root, which stays the caller's to close.
func newTrail(root int) *trail { return &trail{levels: []level{{fd: root}}} }

func (t *trail) depth() int  { return len(t.levels) - 1 }
func (t *trail) top() *level { return &t.levels[t.depth()] }

func (t *trail) push(name string) error {
	fd, err := openIn(t.top().fd, name, directoryFlags)
	if err != nil {
		return err
	}
	t.levels = append(t.levels, level{name: name, fd: fd})
	t.thin(t.depth())
	return nil
}

// pop returns to the parent. If that fails, the trail ends at the deepest ancestor that is still there.
func (t *trail) pop() error {
	release(t.top().fd)
	*t.top() = level{}
	t.levels = t.levels[:t.depth()]
	open := t.depth()
	for t.levels[open].fd == closed {
		open--
	}
	for i := open + 1; i <= t.depth(); i++ {
		if err := t.levels[i].reopen(t.levels[i-1].fd); err != nil {
			t.levels = t.levels[:i]
			return err
		}
		t.thin(i)
	}
	return nil
}

// thin closes the levels that have just gone out of reach of depth.
func (t *trail) thin(depth int) {
	for span := 1; depth > reach*span && depth%span == 0; span *= stride {
		if i := depth - reach*span; i%(span*stride) != 0 {
			t.levels[i].suspend()
		}
	}
}

func (t *trail) close() {
	for _, l := range t.levels[1:] {
		if l.fd != closed {
			release(l.fd)
		}
	}
}

// describe gives the path of name in the current directory, shortened enough for a message.
func (t *trail) describe(root, name string) string {
	const shown = 8
	parts, levels := []string{root}, t.levels[1:]
	if len(levels) > shown {
		parts, levels = append(parts, levels[0].name, "..."), levels[len(levels)-shown+1:]
	}
	for _, l := range levels {
		parts = append(parts, l.name)
	}
	return filepath.Join(append(parts, name)...)
}

func (l *level) suspend() {
	if l.fd == closed {
		return
	}
	// After a failure no inode matches, so reopen reports it.
	status, _ := statIn(l.fd, "")
	release(l.fd)
	l.fd, l.inode = closed, inodeOf(&status)
	l.listing.suspend()
}

func (l *level) reopen(parent int) error {
	fd, err := openIn(parent, l.name, directoryFlags)
	if err != nil {
		return err
	}
	status, err := statIn(fd, "")
	if err == nil && inodeOf(&status) != l.inode {
		err = errMoved
	}
	if err == nil {
		err = l.listing.resume(fd)
	}
	if err != nil {
		release(fd)
		return err
	}
	l.fd = fd
	return nil
}
