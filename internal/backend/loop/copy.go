package loop

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/backend"
	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/loop"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// How much is copied, and thrown away, to learn how long the whole would take.
const sampleBytes = 32 * volume.MiB

// copier makes one copy of an image.
type copier struct {
	source, draft *pool.Item
	from, to      *os.File
	cut           backend.Cut
	// target admits what a snapshot's sparse image comes to hold.
	target allowance
}

// Copy copies the written parts of an image. If it is in use, they are copied from a reflink where the
// pool has those and the room for one, and otherwise under a freeze.
func (b *Backend) Copy(ctx context.Context, source, draft *pool.Item, cut backend.Cut) (err error) {
	if _, problem := examine(source); problem != nil {
		return backend.Refuse(*problem)
	}
	devices, err := b.devicesOf(source)
	if err != nil {
		return err
	}
	release := sync.OnceFunc(devices.Close)
	defer release()

	draft.Growth = source.Growth
	if draft.Size > source.Size {
		draft.Growth = cmp.Or(draft.Growth, volume.GrowPending)
	}
	if draft.Block() {
		draft.Growth = ""
	}
	c := copier{source: source, draft: draft, cut: cut, target: allowance{pool: draft.Pool, subject: "the snapshot"}}
	defer c.target.release()
	if c.from, err = openImage(source, os.O_RDONLY); err != nil {
		return err
	}
	// What is still open would keep the source from being unstaged or deleted.
	c.cut.Taken = sync.OnceFunc(func() {
		_ = c.from.Close()
		release()
		cut.Taken()
	})
	defer c.cut.Taken()
	if c.to, err = createImage(draft); err != nil {
		return err
	}
	defer c.to.Close()

	if device := devices.Pick(false); device != nil {
		return c.copyLive(ctx, device)
	}
	return c.copyFrom(ctx, ctx, c.from, extent.Gentle)
}

// admit finds what there is to copy from a file, and makes sure of room for it. It waits for room only
// as long as patience lasts.
func (c *copier) admit(patience context.Context, from *os.File) (extent.Ranges, error) {
	written, err := extent.Written(from)
	// An interrupted growth may have left the image longer than the volume.
	written = written.Before(c.source.Size)
	if err == nil && c.draft.Kind == pool.Snapshots {
		err = c.target.raise(patience, written.Bytes())
	}
	return written, err
}

func (c *copier) copyFrom(ctx, patience context.Context, from *os.File, pace extent.Pace) error {
	written, err := c.admit(patience, from)
	if err != nil {
		return err
	}
	return extent.Copy(ctx, from, c.to, written, pace)
}

func (c *copier) attempt() volume.Overrun {
	return volume.Overrun{Key: c.draft.Key, MaxPause: c.cut.MaxPause}
}

func (c *copier) copyLive(ctx context.Context, device *loop.Device) error {
	if err := checkOverruns(c.source, c.attempt()); err != nil {
		return err
	}
	live := liveSource{flush: device.Flush}
	if !c.source.Block() {
		root, err := openRoot(c.source.Filesystem, device)
		if err != nil {
			return err
		}
		live = liveSource{root: root, flush: func() error { return filesystem.SyncAll(root) }}
		defer root.Close()
	}
	// This puts every earlier write into the image, and leaves a freeze little to write.
	if err := live.flush(); err != nil {
		return err
	}
	written, err := c.admit(ctx, c.from)
	if err != nil {
		return err
	}
	link, err := c.prepareLink(ctx, written)
	switch {
	case err == nil:
		defer link.close()
		return c.copyByLink(ctx, live, link)
	case !errors.Is(err, errNoReflink) && !errors.Is(err, volume.ErrNoRoom):
		return err
	case c.source.Block():
		return volume.Precondition("a raw block volume in use can be copied at one moment only by reflink, and %v: stop the pod, or keep the volume in a pool on XFS or btrfs with room to spare", err)
	}
	return c.copyFrozen(ctx, live, written, err)
}

// liveSource is a volume that is in use. A raw block volume has no root, and cannot be frozen.
type liveSource struct {
	root  *os.File
	flush func() error
}

// checkPause refuses a pause that would pass its bound. Writing out what has come since the last flush is part of it.
func (c *copier) checkPause(live liveSource, work time.Duration, because string) error {
	start := time.Now()
	if err := live.flush(); err != nil {
		return err
	}
	if pause := work + time.Since(start); pause > c.cut.MaxPause {
		return volume.Precondition("the copy would hold the volume's writes for about %s, and maxPause is %s, so nothing was frozen (%s): %s",
			pause.Round(time.Millisecond), c.cut.MaxPause, because, waysOut)
	}
	return nil
}

func (c *copier) copyFrozen(ctx context.Context, live liveSource, written extent.Ranges, whyNoLink error) error {
	work, err := c.timeSample(ctx, written)
	if err != nil {
		return err
	}
	if err := c.checkPause(live, work, "it has "+volume.FormatSize(written.Bytes())+" to copy, and "+whyNoLink.Error()); err != nil {
		return err
	}
	return whileFrozen(ctx, c.source, live.root, c.attempt(), func(ctx context.Context) error {
		return c.copyFrom(ctx, impatient(ctx), c.from, extent.Hurried)
	})
}

// timeSample estimates how long copying takes, from a part of it. No one place stands for the rest: a new
// journal is zeros, which are read and not written.
func (c *copier) timeSample(ctx context.Context, written extent.Ranges) (time.Duration, error) {
	// The sample takes less than a snapshot has been promised. A clone's pool has its headroom.
	sample := written.Sample(min(sampleBytes, max(c.target.bytes, c.draft.Pool.Available(volume.Loop), volume.MiB)))
	scratch, err := createFile(c.draft.Pool, c.draft.Dir(), unix.O_TMPFILE)
	if err != nil {
		return 0, err
	}
	defer discard(scratch)
	if err := scratch.Truncate(c.source.Size); err != nil {
		return 0, err
	}
	start := time.Now()
	err = extent.Copy(ctx, c.from, scratch, sample, extent.Hurried)
	const caution = 1.25
	return time.Duration(caution * float64(time.Since(start)) * float64(written.Bytes()) / float64(max(sample.Bytes(), 1))), err
}

// discard frees a nameless file's blocks before it returns. Closing alone leaves that to the background on XFS.
func discard(file *os.File) {
	_ = file.Truncate(0)
	_ = file.Close()
}

// impatient returns a context that has ended, for admission that must not wait.
func impatient(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}

// allowance is a promise that can be raised.
type allowance struct {
	pool     *pool.Pool
	subject  string
	bytes    int64
	promises []*pool.Promise
}

func (a *allowance) raise(patience context.Context, bytes int64) error {
	if bytes <= a.bytes {
		return nil
	}
	promise, err := a.pool.Admit(patience, bytes-a.bytes, a.subject)
	if err == nil {
		a.bytes, a.promises = bytes, append(a.promises, promise)
	}
	return err
}

func (a *allowance) release() {
	for _, promise := range a.promises {
		promise.Taken()
	}
}
