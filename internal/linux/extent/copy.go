package extent

import (
	"bytes"
	"context"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const chunkBytes = 1 << 20

// Pace is how many requests a copy keeps in the disk's queue.
type Pace int

const (
	// Gentle leaves the disk to others between requests. A sync in a loop volume goes to the disk about ten
	// times, and each waits behind all that a copy has queued.
	Gentle Pace = 1
	// Hurried makes up for the read-ahead that direct I/O lacks.
	Hurried Pace = 4
)

// Copy copies ranges to the same places in a file that reads as zeros, and does not sync it. Both files
// may be open for direct I/O. The copy shares no block with its source, and leaves out runs of zeros.
func Copy(ctx context.Context, from, to *os.File, ranges Ranges, pace Pace) error {
	buffers, free, err := alignedZeros(int(pace) * chunkBytes)
	if err != nil {
		return err
	}
	defer free()

	group, running := errgroup.WithContext(ctx)
	chunks := make(chan Range)
	for buffer := range slices.Chunk(buffers, chunkBytes) {
		group.Go(func() error {
			for chunk := range chunks {
				if err := copyChunk(from, to, chunk.Start, buffer[:chunk.Length]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(chunks)
		for chunk := range ranges.Pieces(chunkBytes) {
			select {
			case chunks <- chunk:
			case <-running.Done():
				return context.Cause(running)
			}
		}
		return nil
	})
	return group.Wait()
}

func copyChunk(from, to *os.File, offset int64, buffer []byte) error {
	if _, err := from.ReadAt(buffer, offset); err != nil {
		return err
	}
	if buffer[0] == 0 && bytes.Equal(buffer[1:], buffer[:len(buffer)-1]) {
		return nil
	}
	_, err := to.WriteAt(buffer, offset)
	return err
}

// alignedZeros maps memory, which suits direct I/O and goes back to the system as soon as it is freed.
func alignedZeros(length int) (zeros []byte, free func(), err error) {
	zeros, err = unix.Mmap(-1, 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	// Unmapping fails only for memory that is not mapped.
	return zeros, func() { _ = unix.Munmap(zeros) }, os.NewSyscallError("mmap", err)
}
