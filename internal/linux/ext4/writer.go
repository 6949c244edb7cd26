package ext4

import (
	"io"
	"sync"
)

const (
	batchBlocks = 64
	// Writing this many blocks of zeros costs less than starting another write.
	longestGap = 2 * flexGroups
)

type batch [batchBlocks * BlockBytes]byte

var batches = sync.Pool{New: func() any { return new(batch) }}

// blockWriter gathers blocks into few writes. They must come in ascending order.
type blockWriter struct {
	image   io.WriterAt
	batch   *batch
	pending span
	err     error
}

func newBlockWriter(image io.WriterAt) blockWriter {
	return blockWriter{image: image, batch: batches.Get().(*batch)} //nolint:forcetypeassert // The pool has no other kind.
}

// block returns zeros to fill in before the next call.
func (w *blockWriter) block(number int64) []byte {
	gap := number - w.pending.first - w.pending.count
	if gap < 0 {
		panic("ext4: a block came out of order")
	}
	if gap > longestGap || number-w.pending.first >= batchBlocks {
		w.flush()
		w.pending = span{first: number}
	}
	from := w.pending.count * BlockBytes
	w.pending.count = number - w.pending.first + 1
	to := w.pending.count * BlockBytes
	clear(w.batch[from:to])
	return w.batch[to-BlockBytes : to]
}

func (w *blockWriter) flush() {
	if w.err == nil {
		_, w.err = w.image.WriteAt(w.batch[:w.pending.count*BlockBytes], w.pending.first*BlockBytes)
	}
}

// close returns the first error of any write.
func (w *blockWriter) close() error {
	w.flush()
	batches.Put(w.batch)
	return w.err
}
