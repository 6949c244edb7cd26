package transfer

import (
	"errors"
	"maps"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/extent"
)

const admissionBytes = 8 << 20

// incoming is a file that is being brought up to date, from its start to its end.
type incoming struct {
	file *os.File
	id   fileID
	size int64
	// known loses each chunk that changes.
	known digests
	// zeroing is how fallocate makes zeros: an image keeps its space, and other files give it back.
	zeroing uint32
	// done is how far the file is right, and no data is left from there until data.
	done, data int64
	writes     []chan error
	turn       int
}

// takeFile applies the messages about one file.
func (r *receiver) takeFile(file *os.File, size int64, fresh bool) error {
	id, oldSize, err := identify(file)
	if err != nil {
		return err
	}
	in := &incoming{file: file, id: id, size: size, known: r.known[id], zeroing: unix.FALLOC_FL_PUNCH_HOLE}
	if r.target.isImage() {
		in.zeroing = unix.FALLOC_FL_ZERO_RANGE
	}
	if fresh {
		// Its inode's number may be that of a file which has just been removed.
		clear(in.known)
		in.data = size
	}
	if size != oldSize {
		maps.DeleteFunc(in.known, func(start int64, _ digest) bool { return start+chunkBytes > min(size, oldSize) })
		// The size comes first, because XFS allocates ahead of writes that extend a file.
		if err := file.Truncate(size); err != nil {
			return err
		}
	}
	return errors.Join(r.takeParts(in), in.awaitWrites(0))
}

func (r *receiver) takeParts(in *incoming) error {
	for {
		m, err := r.wire.read()
		part := m.Range
		switch {
		case err != nil:
			return err
		case m.Kind == kindFileEnd:
			return in.zeroUntil(in.size)
		case m.Kind != kindKeep && m.Kind != kindWrite,
			part.Start < in.done || part.Length <= 0 || part.Length > chunkBytes-part.Start%chunkBytes || part.Start > in.size-part.Length:
			return errMalformed
		}
		if err := in.zeroUntil(part.Start); err != nil {
			return err
		}
		if in.done += part.Length; m.Kind == kindWrite {
			if err := r.write(in, part); err != nil {
				return err
			}
		}
	}
}

func (r *receiver) write(in *incoming, part extent.Range) error {
	if err := in.awaitWrites(chunksAtOnce - 1); err != nil {
		return err
	}
	if r.admitted -= part.Length; r.admitted < 0 && r.target.Admit != nil {
		if err := r.target.Admit(r.ctx, admissionBytes); err != nil {
			return err
		}
		r.admitted += admissionBytes
	}
	r.written[in.id] = true
	data, written := r.buffers.at(in.turn)[:part.Length], make(chan error, 1)
	if err := r.wire.readData(data); err != nil {
		return err
	}
	delete(in.known, part.Start-part.Start%chunkBytes)
	in.turn, in.writes = in.turn+1, append(in.writes, written)
	go func() {
		_, err := in.file.WriteAt(data, part.Start)
		written <- err
	}()
	return nil
}

// awaitWrites waits until no more than a number of the latest writes are under way.
func (in *incoming) awaitWrites(most int) (first error) {
	for ; len(in.writes) > most; in.writes = in.writes[1:] {
		if err := <-in.writes[0]; first == nil {
			first = err
		}
	}
	return first
}

// zeroUntil clears what an earlier pass left where the sender has nothing.
func (in *incoming) zeroUntil(end int64) (err error) {
	for at := max(in.done, in.data); at < end; {
		if in.data, err = nextData(in.file, at, in.size); err != nil || in.data >= end {
			break
		}
		if at, err = in.file.Seek(in.data, unix.SEEK_HOLE); err != nil {
			break
		}
		at = min(at, end)
		for start := in.data - in.data%chunkBytes; start < at; start += chunkBytes {
			delete(in.known, start)
		}
		if err := unix.Fallocate(int(in.file.Fd()), in.zeroing|unix.FALLOC_FL_KEEP_SIZE, in.data, at-in.data); err != nil {
			return os.NewSyscallError("fallocate", err)
		}
	}
	in.done = end
	return err
}
