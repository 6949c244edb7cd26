package extent

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// ErrWanted says that a file could not be had alone.
var ErrWanted = errors.New("something else has opened the file")

// Prewrite writes zeros to the parts of the ranges that have never been written, and so changes nothing
// that a reader can see. It works only while nothing else has the file open: the kernel holds up whoever
// opens it meanwhile, until the write under way has ended.
func Prewrite(ctx context.Context, path string, ranges Ranges) error {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_DIRECT|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	release, err := Lease(file)
	if err != nil {
		return err
	}
	defer release()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	written, err := Written(file)
	if err != nil {
		return err
	}
	zeros, free, err := alignedZeros(chunkBytes)
	if err != nil {
		return err
	}
	defer free()

	for piece := range ranges.Before(info.Size()).Without(written).Pieces(chunkBytes) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if lease, _ := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0); lease != unix.F_WRLCK {
			return ErrWanted
		}
		if _, err := file.WriteAt(zeros[:piece.Length], piece.Start); err != nil {
			return err
		}
	}
	return nil
}

// Lease has a file to this descriptor alone until release. The kernel refuses if anything else has it open.
func Lease(file *os.File) (release func(), err error) {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); errors.Is(err, unix.EAGAIN) {
		return nil, ErrWanted
	} else if err != nil {
		return nil, os.NewSyscallError("lease", err)
	}
	// Closing would not end the lease while a child that is about to exec shares the descriptor.
	return func() { _, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) }, nil
}
