package tree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// Filling a small file is most of its copy, and waits for the disk unless it is cached.
	fillers = 4
	// Enough that the fillers seldom sleep. Each waiting file holds two descriptors.
	fillBacklog = 16
)

var errFilling = errors.New("a file could not be filled")

// filePair is a file and its empty copy.
type filePair struct{ source, target *pinned }

// filling gives files their data and attributes, several at a time.
type filling struct {
	waiting chan filePair
	running sync.WaitGroup
	failure atomic.Pointer[error]
}

func startFilling(ctx context.Context) *filling {
	f := &filling{waiting: make(chan filePair, fillBacklog)}
	for range fillers {
		f.running.Go(func() { f.work(ctx) })
	}
	return f
}

func (f *filling) work(ctx context.Context) {
	// A filler that gets no file needs none.
	buffer := sync.OnceValue(func() []byte { return make([]byte, chunkBytes) })
	for files := range f.waiting {
		if f.failure.Load() == nil {
			if err := files.fill(ctx, buffer()); err != nil {
				path, _ := os.Readlink(files.source.path())
				f.failure.CompareAndSwap(nil, new(fmt.Errorf("%.300q: %w", path, err)))
			}
		}
		files.source.close()
		files.target.close()
	}
}

// add takes the files over. It fails with errFilling once an earlier one has failed.
func (f *filling) add(files filePair) error {
	if f.waiting <- files; f.failure.Load() != nil {
		return errFilling
	}
	return nil
}

// finish waits for all the files, and returns the first failure.
func (f *filling) finish() error {
	close(f.waiting)
	f.running.Wait()
	if failure := f.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (f filePair) fill(ctx context.Context, buffer []byte) error {
	if status := &f.source.status; typeOf(status) == unix.S_IFREG && status.Size > 0 {
		if err := copyData(ctx, f.source, f.target, buffer); err != nil {
			return err
		}
	}
	return copyAttributes(f.source, f.target, buffer)
}
