package transfer

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/time/rate"

	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	// Far above a node with all the attributes that a filesystem holds.
	maxMessageBytes = 16 << 20
	bufferBytes     = 64 << 10
)

var errMalformed = errors.New("the other end broke the protocol: run the same version of Berth on both nodes")

// kind says what a message is. A change of meaning needs a new kind, since an old driver refuses what it does not know.
type kind uint8

// What a sender sends: passes of nodes, then a seal. Each regular file's node is followed by the parts
// that are not zeros, in order, and by kindFileEnd.
const (
	kindNode kind = iota + 1
	kindKeep
	// kindWrite is followed by its data.
	kindWrite
	kindFileEnd
	kindLeave
	kindSeal
)

// What a receiver sends: its marks and kindListed, at the start and after each pass.
const (
	kindMarks kind = iota + 64
	kindListed
	kindSealed
	kindFailure
)

type message struct {
	Kind    kind
	Node    *tree.Node
	Range   extent.Range
	Marks   []byte
	Sum     []byte
	Growth  volume.Growth
	Failure string
}

// wire carries messages. One goroutine may read while another writes.
type wire struct {
	in      budgeted
	out     *bufio.Writer
	decoder *gob.Decoder
	encoder *gob.Encoder
}

func newWire(in io.Reader, out io.Writer) *wire {
	w := &wire{in: budgeted{Reader: bufio.NewReader(in)}, out: bufio.NewWriterSize(out, bufferBytes)}
	w.decoder, w.encoder = gob.NewDecoder(&w.in), gob.NewEncoder(w.out)
	return w
}

func (w *wire) read() (m message, err error) {
	w.in.left = maxMessageBytes
	err = w.decoder.Decode(&m)
	return m, broken(err)
}

func (w *wire) readData(data []byte) error {
	_, err := io.ReadFull(w.in.Reader, data)
	return broken(err)
}

func (w *wire) write(m message) error { return broken(w.encoder.Encode(m)) }

func (w *wire) writeData(data []byte) error {
	_, err := w.out.Write(data)
	return broken(err)
}

func (w *wire) flush() error { return broken(w.out.Flush()) }

// say writes a message that the other end is waiting for.
func (w *wire) say(m message) error {
	if err := w.write(m); err != nil {
		return err
	}
	return w.flush()
}

func broken(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the connection between the drivers broke: %w", err)
}

// budgeted bounds what one message can make its decoder allocate. As a ByteReader, it is not read ahead of.
type budgeted struct {
	*bufio.Reader
	left int
}

func (b *budgeted) Read(data []byte) (int, error) {
	if b.left -= len(data); b.left < 0 {
		return 0, errMalformed
	}
	n, err := b.Reader.Read(data)
	b.left += len(data) - n
	return n, err
}

// NewLimit returns a bandwidth limit for senders to share. It is nil, which is none, for 0.
func NewLimit(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond <= 0 {
		return nil
	}
	// A burst of a twentieth of a second makes up for a sleep that lasts too long.
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(max(bytesPerSecond/20, volume.KiB)))
}

type throttled struct {
	ctx   context.Context
	out   io.Writer
	limit *rate.Limiter
}

func (t throttled) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, t.limit.Burst()) {
		if err := t.limit.WaitN(t.ctx, len(part)); err != nil {
			return written, err
		}
		n, err := t.out.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
