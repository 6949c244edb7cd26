package tree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const listingBytes = 8 << 10

var errListed = errors.New("no more entries")

type entry struct {
	name string
	// isDir is a hint: the entry may have been replaced, and some filesystems do not say.
	isDir bool
}

// A listing reads a directory a buffer at a time, and can go on from another descriptor.
// os.File.ReadDir cannot, because it hides the filesystem's position.
type listing struct {
	unread   []byte
	position int64
	ended    bool
}

// next returns errListed at the end, which also follows any other error.
func (l *listing) next(fd int, buffer []byte) (entry, error) {
	for !l.ended {
		if len(l.unread) > 0 {
			if e := l.take(); e.name != "." && e.name != ".." {
				return e, nil
			}
			continue
		}
		n, err := unix.Getdents(fd, buffer)
		l.ended = n <= 0
		if err != nil {
			return entry{}, os.NewSyscallError("getdents", err)
		}
		l.unread = bytes.Clone(buffer[:n])
	}
	return entry{}, errListed
}

func (l *listing) take() entry {
	var layout unix.Dirent
	length := binary.NativeEndian.Uint16(l.unread[unsafe.Offsetof(layout.Reclen):])
	record := l.unread[:length]
	l.unread = l.unread[length:]
	l.position = int64(binary.NativeEndian.Uint64(record[unsafe.Offsetof(layout.Off):]))
	return entry{
		name:  unix.ByteSliceToString(record[unsafe.Offsetof(layout.Name):]),
		isDir: record[unsafe.Offsetof(layout.Type)] == unix.DT_DIR,
	}
}

// suspend gives up the buffer, for a directory whose descriptor is being closed.
func (l *listing) suspend() { l.unread = nil }

// resume moves a new descriptor of the directory to just after the last entry returned.
func (l *listing) resume(fd int) error {
	_, err := unix.Seek(fd, l.position, io.SeekStart)
	return os.NewSyscallError("lseek", err)
}
