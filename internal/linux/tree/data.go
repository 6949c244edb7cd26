package tree

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const chunkBytes = 1 << 20

// copyData copies what has been written to a regular file, and leaves holes for the rest. It reads and
// writes, because copy_file_range would share extents on XFS and btrfs.
func copyData(ctx context.Context, source, target *pinned, buffer []byte) (err error) {
	in, err := source.open(unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer release(in)
	out, err := target.open(unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.NewSyscallError("close", unix.Close(out))) }()

	// The size comes first, because XFS allocates ahead of writes that extend a file, and would fill its holes.
	size := int64(source.status.Size)
	if err := unix.Ftruncate(out, size); err != nil {
		return os.NewSyscallError("truncate", err)
	}
	if size > chunkBytes {
		// Unwritten extents pass for data while their pages are cached, which reading ahead would also do.
		_ = unix.Fadvise(in, 0, 0, unix.FADV_DONTNEED)
		_ = unix.Fadvise(in, 0, 0, unix.FADV_RANDOM)
	}
	for end := int64(0); end < size; {
		start, err := unix.Seek(in, end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err == nil {
			end, err = unix.Seek(in, start, unix.SEEK_HOLE)
		}
		if err != nil {
			return os.NewSyscallError("lseek", err)
		}
		if err := copyRange(ctx, in, out, start, min(end, size), buffer); err != nil {
			return err
		}
	}
	return nil
}

func copyRange(ctx context.Context, in, out int, start, end int64, buffer []byte) error {
	for start < end {
		if err := ctx.Err(); err != nil {
			return err
		}
		n, err := unix.Pread(in, buffer[:min(int64(len(buffer)), end-start)], start)
		if err != nil {
			return os.NewSyscallError("read", err)
		}
		if n == 0 {
			return io.ErrUnexpectedEOF
		}
		// What a short write leaves is read again.
		if n, err = unix.Pwrite(out, buffer[:n], start); err != nil {
			return os.NewSyscallError("write", err)
		}
		start += int64(n)
	}
	return nil
}
