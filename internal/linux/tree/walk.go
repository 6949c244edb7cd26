// Package tree removes, measures and copies directory trees whose contents pods choose.
//
// Every step is one name looked up in an open directory, so no symlink is followed and no mount is
// crossed even while the tree changes, and neither PATH_MAX nor the descriptor limit bounds the depth.
// The path that a caller passes is trusted up to its last element.
package tree

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// A visitor is what a walk does. Its dir arguments are valid only during the call.
type visitor interface {
	// visit sees each entry once, and says whether to walk into it.
	visit(dir int, e entry) (descend bool, err error)
	// leave sees a directory again after its contents.
	leave(dir int, name string) error
	// survives says whether the walk goes on after an error, be it the walk's or the visitor's.
	survives(err error) bool
}

// walk shows v everything beneath the open directory root, depth first. Errors call the root label.
func walk(ctx context.Context, root int, label string, v visitor) error {
	w := walker{trail: newTrail(root), visitor: v, buffer: make([]byte, listingBytes)}
	defer w.trail.close()
	for !w.done {
		if err := ctx.Err(); err != nil {
			return err
		}
		name, err := w.step()
		if err == nil {
			continue
		}
		if err = fmt.Errorf("%q: %w", w.trail.describe(label, name), err); !v.survives(err) {
			return err
		}
	}
	return nil
}

type walker struct {
	trail   *trail
	visitor visitor
	buffer  []byte
	done    bool
}

// step visits the next entry or leaves a finished directory. It returns the name that an error is about.
func (w *walker) step() (string, error) {
	dir := w.trail.top()
	e, err := dir.listing.next(dir.fd, w.buffer)
	if errors.Is(err, errListed) {
		return w.ascend()
	}
	if err != nil {
		return "", err
	}
	descend, err := w.visitor.visit(dir.fd, e)
	if err == nil && descend {
		err = w.trail.push(e.name)
	}
	return e.name, err
}

func (w *walker) ascend() (string, error) {
	if w.trail.depth() == 0 {
		w.done = true
		return "", nil
	}
	name := w.trail.top().name
	if err := w.trail.pop(); err != nil {
		return "", err
	}
	return name, w.visitor.leave(w.trail.top().fd, name)
}

// changed reports whether err only says that an entry was removed or replaced after it was listed.
func changed(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, errMoved)
}
