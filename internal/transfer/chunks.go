package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/extent"
)

const (
	// A chunk is the unit that is compared, and sent again if it differs.
	chunkBytes = 1 << 20
	// Direct I/O has no read-ahead, so this many chunks are read, or written, at once.
	chunksAtOnce = 4
)

type digest = [sha256.Size]byte

// digests are those of one file's chunks, by offset. That of a chunk of zeros is all zeros.
type digests map[int64]digest

type chunk struct {
	extent.Range
	digest digest
	// data is nil if the digest was known.
	data []byte
	err  error
}

// buffers are aligned for direct I/O, and go back to the system as soon as they are freed.
type buffers []byte

func newBuffers() (buffers, error) {
	memory, err := unix.Mmap(-1, 0, chunksAtOnce*chunkBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	return memory, os.NewSyscallError("mmap", err)
}

// It fails only for memory that is not mapped.
func (b buffers) free() { _ = unix.Munmap(b) }

func (b buffers) at(turn int) []byte { return b[turn%chunksAtOnce*chunkBytes:][:chunkBytes] }

// eachChunk gives use the chunks of a file that are not all zeros, in order. It reads only those that
// are not known, and adds them unless known is nil.
func (b buffers) eachChunk(ctx context.Context, file *os.File, size int64, known digests, use func(chunk) error) (err error) {
	var reads []chan chunk
	finishOne := func() {
		c := <-reads[0]
		reads = slices.Delete(reads, 0, 1)
		if err == nil {
			err = c.err
		}
		if err == nil && known != nil {
			known[c.Start] = c.digest
		}
		if err == nil && c.digest != (digest{}) {
			err = use(c)
		}
	}
	for at, turn := int64(0), 0; err == nil; at, turn = at+chunkBytes, turn+1 {
		if at, err = nextData(file, at, size); err != nil || at == size {
			break
		}
		at -= at % chunkBytes
		c, read := chunk{Range: extent.Range{Start: at, Length: min(chunkBytes, size-at)}}, make(chan chunk, 1)
		var isKnown bool
		if c.digest, isKnown = known[at]; isKnown {
			read <- c
		} else {
			go func() { read <- c.readInto(b.at(turn), file) }()
		}
		if reads = append(reads, read); len(reads) == chunksAtOnce {
			finishOne()
		}
		if err == nil {
			err = ctx.Err()
		}
	}
	// Even after an error: the reads use the buffers and the file.
	for len(reads) > 0 {
		finishOne()
	}
	return err
}

func (c chunk) readInto(buffer []byte, file *os.File) chunk {
	c.data = buffer[:c.Length]
	n, err := file.ReadAt(c.data, c.Start)
	if !errors.Is(err, io.EOF) {
		c.err = err
	}
	// A pod has just shortened the file, which the next pass sees.
	clear(c.data[n:])
	if !allZeros(c.data) {
		c.digest = sha256.Sum256(c.data)
	}
	return c
}

func allZeros(data []byte) bool { return data[0] == 0 && bytes.Equal(data[1:], data[:len(data)-1]) }

// nextData returns where the first data at or after an offset may be, or size if there is none before that.
func nextData(file *os.File, at, size int64) (int64, error) {
	if at >= size || at < 0 {
		return size, nil
	}
	start, err := file.Seek(at, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, nil
	}
	return min(start, size), err
}

// runs returns the parts of a chunk that are left when every grain of zeros is left out.
func (c chunk) runs(grain int) (runs extent.Ranges) {
	at := c.Start
	for part := range slices.Chunk(c.data, grain) {
		switch last, length := len(runs)-1, int64(len(part)); {
		case allZeros(part):
		case last >= 0 && runs[last].Start+runs[last].Length == at:
			runs[last].Length += length
		default:
			runs = append(runs, extent.Range{Start: at, Length: length})
		}
		at += int64(len(part))
	}
	return runs
}
