package loop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	// Sharing 42,000 extents on XFS was measured at 1.1 s.
	timePerExtent = 30 * time.Microsecond
	// A reflink cannot be interrupted, so a frozen volume's is made in steps.
	linkStep = volume.GiB
)

var errNoReflink = errors.New("its pool has no reflinks")

// link is a reflink of a source, which holds one moment while that is copied. It has no name, so it
// cannot outlive the process and leave the source's blocks shared.
type link struct {
	file *os.File
	pool *pool.Pool
	// overwrites keeps the source's reservation whole: each write to a shared block takes a new one.
	overwrites allowance
}

// prepareLink fails with errNoReflink or ErrNoRoom if the copy must be made in another way.
func (c *copier) prepareLink(ctx context.Context, written extent.Ranges) (*link, error) {
	p := c.source.Pool
	if p.Filesystem != filesystem.XFS && p.Filesystem != filesystem.Btrfs {
		return nil, errNoReflink
	}
	file, err := createFile(p, c.source.Dir(), unix.O_TMPFILE)
	if err != nil {
		return nil, p.Explain(err)
	}
	l := &link{file: file, pool: p, overwrites: allowance{pool: p, subject: "a reflink"}}
	if err = l.cover(ctx, c.source, written); err == nil {
		err = extent.Share(c.from, file, extent.Range{Length: volume.BlockSize})
	}
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) {
		err = errNoReflink
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// cover promises what the source could need while it is shared. btrfs shares unwritten blocks too.
func (l *link) cover(patience context.Context, source *pool.Item, written extent.Ranges) error {
	if l.pool.Filesystem == filesystem.Btrfs {
		return l.overwrites.raise(patience, source.Size)
	}
	return l.overwrites.raise(patience, written.Bytes())
}

func (l *link) close() {
	discard(l.file)
	l.overwrites.release()
}

func (c *copier) copyByLink(ctx context.Context, live liveSource, l *link) error {
	extents, err := extent.Count(c.from)
	if err != nil {
		return err
	}
	if err := c.checkPause(live, time.Duration(extents)*timePerExtent, fmt.Sprintf("its image is in %d pieces", extents)); err != nil {
		return err
	}
	if live.root != nil {
		err = whileFrozen(ctx, c.source, live.root, c.attempt(), func(ctx context.Context) error { return c.shareInSteps(ctx, l) })
		_ = live.root.Close()
	}
	// One reflink of the whole is one moment by itself, whoever else may thaw the volume.
	if live.root == nil || errors.Is(err, errFrozenAlready) {
		err = extent.Share(c.from, l.file, extent.Range{})
	}
	if err != nil {
		return err
	}
	c.cut.Taken()

	written, err := c.admit(impatient(ctx), l.file)
	if err == nil {
		err = l.cover(impatient(ctx), c.source, written)
	}
	if err != nil {
		return err
	}
	return extent.Copy(ctx, l.file, c.to, written, extent.Gentle)
}

func (c *copier) shareInSteps(ctx context.Context, l *link) error {
	for step := range (extent.Ranges{{Length: c.source.Size}}).Pieces(linkStep) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := extent.Share(c.from, l.file, step); err != nil {
			return err
		}
	}
	return nil
}
