package tree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A Reader is shown a tree by Scan.
type Reader interface {
	// Node is given a regular file open for reading, for the length of the call, and otherwise nil.
	Node(n *Node, file *os.File) error
	// Leave follows the contents of each directory, the root included.
	Leave() error
}

// Scan shows r a directory and all beneath it, depth first and in the order of the names, so that equal
// trees give equal scans on any filesystem. If the tree is live, what changes under the scan is left out.
// Otherwise that is an error, as a mount point always is.
func Scan(ctx context.Context, dir string, live bool, r Reader) error {
	root, err := openRoot(dir)
	if err != nil {
		return err
	}
	defer release(root)
	s := scanner{reader: r, live: live, trail: newTrail(root), seen: links[int64]{}, buffer: make([]byte, attributeBytes)}
	defer s.trail.close()
	if err := s.visit("."); err != nil {
		return fmt.Errorf("%q: %w", dir, err)
	}
	for len(s.unvisited) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		if name, err := s.step(); err != nil {
			return fmt.Errorf("%q: %w", s.trail.describe(dir, name), err)
		}
	}
	return nil
}

type scanner struct {
	reader Reader
	live   bool
	trail  *trail
	// unvisited has the names that are left in each directory of the trail.
	unvisited [][]string
	count     int64
	seen      links[int64]
	buffer    []byte
}

func (s *scanner) step() (name string, err error) {
	names := &s.unvisited[len(s.unvisited)-1]
	if len(*names) == 0 {
		return "", s.ascend()
	}
	name, *names = (*names)[0], (*names)[1:]
	return name, s.visit(name)
}

func (s *scanner) ascend() error {
	left := 0
	if s.trail.depth() > 0 {
		// If a directory has moved, the trail loses more than one.
		if err := s.tolerate(s.trail.pop()); err != nil {
			return err
		}
		left = s.trail.depth() + 1
	}
	for len(s.unvisited) > left {
		s.unvisited = s.unvisited[:len(s.unvisited)-1]
		if err := s.reader.Leave(); err != nil {
			return err
		}
	}
	return nil
}

// tolerate drops the errors that a pod at work causes, with its leases and attributes too.
func (s *scanner) tolerate(err error) error {
	if s.live && (changed(err) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.ENODATA)) {
		return nil
	}
	return err
}

func (s *scanner) visit(name string) error {
	found, err := pin(s.trail.top().fd, name)
	if err != nil {
		return s.tolerate(err)
	}
	defer found.close()
	if first, seen := s.seen.recall(&found.status); seen {
		s.count++
		return s.reader.Node(&Node{Name: name, SameAs: first}, nil)
	}
	n, err := describe(found, name, s.buffer)
	var file *os.File
	switch {
	case err != nil:
	case n.IsDir():
		err = s.descend(n)
	case n.IsRegular():
		if file, err = found.openFile(unix.O_RDONLY, name); err == nil {
			defer file.Close()
		}
	}
	if err != nil {
		return s.tolerate(err)
	}
	if s.count++; n.Linked {
		s.seen.remember(&found.status, s.count)
	}
	return s.reader.Node(n, file)
}

func (s *scanner) descend(n *Node) error {
	if n.Name == "." {
		n.Name = ""
	} else if err := s.trail.push(n.Name); err != nil {
		return err
	}
	names, err := sortedNames(s.trail.top().fd, s.buffer)
	// The trail has grown, so a directory that was removed just now passes for an empty one.
	s.unvisited = append(s.unvisited, names)
	return s.tolerate(err)
}

func sortedNames(dir int, buffer []byte) ([]string, error) {
	var names []string
	var l listing
	for {
		e, err := l.next(dir, buffer)
		if errors.Is(err, errListed) {
			slices.Sort(names)
			return names, nil
		}
		if err != nil {
			return nil, err
		}
		names = append(names, e.name)
	}
}

func (p *pinned) openFile(flags int, name string) (*os.File, error) {
	fd, err := p.open(flags)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
