package transfer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/internal/volume"
)

// How long a receiver that has failed waits for its sender to read why.
const lingerPatience = 10 * time.Second

var errMismatch = errors.New("the copy's checksum is not the source's: check both nodes' disks and memory, then try again")

// Target is a volume to receive into, which nothing else writes to.
type Target struct {
	Contents
	// Discard takes a directory that is not empty out of the contents.
	Discard func(dir int, name string) error
	// Admit, if set, is asked for room as the data comes, for contents that have none reserved.
	Admit func(ctx context.Context, bytes int64) error
	// Seal is called when the contents are verified and synced.
	Seal func(context.Context, volume.Growth) error
	// Explain words an error for the sender's user.
	Explain func(error) error
}

// Receive waits for a sender, closes the port, and takes what it sends until the target is sealed.
func (p *Port) Receive(ctx context.Context, target Target) error {
	conn, err := p.await(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	r := &receiver{ctx: ctx, target: target, wire: newWire(conn, conn)}
	last := message{Kind: kindSealed}
	if err = r.run(); err != nil {
		last = message{Kind: kindFailure, Failure: target.Explain(err).Error()}
	}
	// Closing with data unread would reset the connection, and the last message could be lost.
	if conn.SetDeadline(time.Now().Add(lingerPatience)) == nil && r.wire.say(last) == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
	return err
}

type receiver struct {
	ctx     context.Context
	target  Target
	wire    *wire
	buffers buffers

	// known holds what has been read back from large files and not changed since, so that the last pass,
	// which a pod waits for, reads only what it wrote.
	known, previous map[fileID]digests
	// written are the files that the last pass wrote to.
	written map[fileID]bool
	summary *summary
	marks   []byte
	// admitted is how much more may be written before Admit is asked again.
	admitted int64
}

type fileID struct{ device, inode uint64 }

func (r *receiver) run() (err error) {
	if r.buffers, err = newBuffers(); err != nil {
		return err
	}
	defer r.buffers.free()
	for {
		if err := r.list(); err != nil {
			return err
		}
		m, err := r.wire.read()
		switch {
		case err != nil:
			return err
		case m.Kind == kindSeal && !bytes.Equal(m.Sum, r.summary.sum.Sum(nil)):
			return errMismatch
		case m.Kind == kindSeal:
			return r.target.Seal(r.ctx, m.Growth)
		case r.target.isImage():
			err = r.takeImage(m)
		default:
			err = r.takeTree(m)
		}
		if err != nil {
			return err
		}
	}
}

// list syncs the contents, and tells the sender what they hold.
func (r *receiver) list() error {
	sync := durable.SyncFilesystem
	if r.target.isImage() {
		sync = durable.Sync
	}
	if err := sync(r.target.Path); err != nil {
		return err
	}
	r.summary, r.previous, r.known = newSummary(), r.known, map[fileID]digests{}
	if err := r.target.scan(r.ctx, false, r); err != nil {
		return err
	}
	r.written = map[fileID]bool{}
	if err := r.sendMarks(); err != nil {
		return err
	}
	return r.wire.say(message{Kind: kindListed})
}

func (r *receiver) sendMarks() error {
	err := r.wire.write(message{Kind: kindMarks, Marks: r.marks})
	r.marks = r.marks[:0]
	return err
}

func (r *receiver) Node(n *tree.Node, file *os.File) error {
	r.summary.node(n)
	if file == nil {
		return nil
	}
	id, _, err := identify(file)
	if err != nil {
		return err
	}
	// What is read back must come from the disk, whose write may have failed. The first list trusts no cache.
	if r.previous == nil || r.written[id] {
		uncache(file)
	}
	var known digests
	if n.Size > chunkBytes {
		if known = r.previous[id]; known == nil {
			known = digests{}
		}
		r.known[id] = known
	}
	return r.buffers.eachChunk(r.ctx, file, n.Size, known, func(c chunk) error {
		m := r.summary.chunk(c)
		if r.marks = append(r.marks, m[:]...); len(r.marks) < bufferBytes {
			return nil
		}
		return r.sendMarks()
	})
}

func (r *receiver) Leave() error {
	r.summary.leave()
	return nil
}

func identify(file *os.File) (id fileID, size int64, err error) {
	var status unix.Stat_t
	err = unix.Fstat(int(file.Fd()), &status)
	return fileID{status.Dev, status.Ino}, status.Size, os.NewSyscallError("fstat", err)
}

func (r *receiver) takeImage(m message) error {
	if m.Kind != kindNode || m.Node == nil || !m.Node.IsRegular() || m.Node.Size != r.target.ImageSize {
		return errMalformed
	}
	image, err := r.target.openImage(os.O_RDWR)
	if err != nil {
		return err
	}
	return errors.Join(r.takeFile(image, m.Node.Size, false), image.Close())
}

func (r *receiver) takeTree(m message) error {
	mirror, err := tree.OpenMirror(r.target.Path, r.target.Discard)
	if err != nil {
		return err
	}
	defer mirror.Close()
	for {
		switch {
		case m.Kind == kindLeave:
			err = mirror.Leave()
		case m.Kind == kindNode && m.Node != nil:
			err = mirror.Put(m.Node, func(file *os.File, fresh bool) error { return r.takeFile(file, m.Node.Size, fresh) })
		default:
			err = errMalformed
		}
		if err != nil || mirror.Complete() {
			return err
		}
		if m, err = r.wire.read(); err != nil {
			return err
		}
	}
}
