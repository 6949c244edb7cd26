// Package extent owns the blocks of large files: reserving them, finding the written ones, sharing
// them and copying them.
package extent

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Written finds the parts of a file that have been written. The rest, reserved or not, reads as zeros.
func Written(file *os.File) (Ranges, error) {
	fd := int(file.Fd())
	// A reserved block passes for a written one while its page is cached.
	_ = unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED)
	var written Ranges
	for end := int64(0); ; {
		start, err := unix.Seek(fd, end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return written, nil
		}
		if err == nil {
			end, err = unix.Seek(fd, start, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, &os.PathError{Op: "find the data in", Path: file.Name(), Err: err}
		}
		written = append(written, Range{start, end - start})
	}
}

// Reserve allocates a range without changing the file's size or contents.
func Reserve(file *os.File, r Range) error {
	for {
		err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, r.Start, r.Length)
		if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("fallocate", err)
		}
	}
}

// ReserveInSteps is Reserve, 64 MiB at a time. ext4 is four times as quick that way, since it serves a
// larger request in pieces of 8 MiB. XFS needs free space for only one step of a range that is allocated.
func ReserveInSteps(file *os.File, r Range) error {
	for step := range (Ranges{r}).Pieces(64 << 20) {
		if err := Reserve(file, step); err != nil {
			return err
		}
	}
	return nil
}

// Allocated is the space that a file takes.
func Allocated(info os.FileInfo) int64 {
	const statBlock = 512
	return info.Sys().(*syscall.Stat_t).Blocks * statBlock //nolint:forcetypeassert // Always so on Linux.
}

// WriteInPlace turns copy-on-write off for an empty file on btrfs, where it would defeat a reservation.
func WriteInPlace(file *os.File) error {
	const noCopyOnWrite, compress = 0x00800000, 0x00000004 // FS_NOCOW_FL, FS_COMPR_FL
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags&^compress|noCopyOnWrite))
	}
	return os.NewSyscallError("turn copy-on-write off", err)
}

// Share makes a range of to share the blocks of that range of from. Writes to from wait meanwhile. A
// length of 0 reaches the end.
func Share(from, to *os.File, r Range) error {
	return os.NewSyscallError("reflink", unix.IoctlFileCloneRange(int(to.Fd()), &unix.FileCloneRange{
		Src_fd: int64(from.Fd()), Src_offset: uint64(r.Start), Src_length: uint64(r.Length), Dest_offset: uint64(r.Start),
	}))
}

// Count returns the number of pieces that a file is in on its disk.
func Count(file *os.File) (int64, error) {
	const ioctlMap = 0xc020660b // FS_IOC_FIEMAP
	request := struct {
		start, length              uint64
		flags, mapped, capacity, _ uint32
	}{length: ^uint64(0)}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), ioctlMap, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return 0, os.NewSyscallError("fiemap", errno)
	}
	return int64(request.mapped), nil
}
