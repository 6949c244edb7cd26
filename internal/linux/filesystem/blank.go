package filesystem

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/extent"
)

const (
	// Up to this size a blank takes about 5 MiB of memory at most.
	largestBlank = 64 << 30
	// The volumes of a StatefulSet come together. A blank is kept no longer, since its root bears the time of its making.
	blankLife = 10 * time.Second
)

// blank is an empty ext4 in memory. On the pool's disk, mkfs.ext4 and debugfs would sync it seven times.
type blank struct {
	file    *os.File
	size    int64
	written extent.Ranges
}

// Formatter makes filesystems. Its zero value is ready for use.
type Formatter struct {
	mu     sync.Mutex
	recent *blank
}

// blank returns one that the caller closes. No caller waits for another's mkfs.
func (f *Formatter) blank(ctx context.Context, size int64) (*blank, error) {
	if b := f.reuse(size); b != nil {
		return b, nil
	}
	b, err := makeBlank(ctx, size)
	if err != nil {
		return nil, err
	}
	if kept := b.duplicate(); kept != nil {
		f.keep(kept)
	}
	return b, nil
}

func (f *Formatter) reuse(size int64) *blank {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recent == nil || f.recent.size != size {
		return nil
	}
	return f.recent.duplicate()
}

func (f *Formatter) keep(b *blank) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recent != nil {
		_ = f.recent.file.Close()
	}
	f.recent = b
	time.AfterFunc(blankLife, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.recent == b {
			_ = b.file.Close()
			f.recent = nil
		}
	})
}

func makeBlank(ctx context.Context, size int64) (*blank, error) {
	file, err := memoryFile("blank")
	if err != nil {
		return nil, err
	}
	b := &blank{file: file, size: size}
	if err = file.Truncate(size); err == nil {
		err = formatExt4(ctx, file)
	}
	if err == nil {
		b.written, err = extent.Written(file)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return b, nil
}

// duplicate returns nil if the process has no descriptor to spare.
func (b blank) duplicate() *blank {
	fd, err := unix.FcntlInt(b.file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	b.file = os.NewFile(uintptr(fd), b.file.Name())
	return &b
}

// copyTo leaves its writes in the page cache, for one sync to send together.
func (b blank) copyTo(path string) (err error) {
	image, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, image.Close()) }()
	buffer := make([]byte, 16*blockBytes)
	for _, r := range b.written {
		if _, err := io.CopyBuffer(io.NewOffsetWriter(image, r.Start), io.NewSectionReader(b.file, r.Start, r.Length), buffer); err != nil {
			return err
		}
	}
	return renewExt4Identity(image, b.size)
}
