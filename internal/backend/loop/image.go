// Package loop holds volumes as preallocated images on loop devices: ext4, XFS or raw block.
package loop

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/backend"
	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/loop"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Backend holds volumes as images.
type Backend struct {
	devices *loop.Index
	warmUps *warmUps
}

// New returns a Backend that knows the loop devices which earlier processes left.
func New() (*Backend, error) {
	devices, err := loop.NewIndex()
	return &Backend{devices: devices, warmUps: newWarmUps()}, err
}

// Close removes the idle loop devices.
func (b *Backend) Close() { b.devices.Close() }

// Create makes an image, and is the only place where one is formatted.
func (b *Backend) Create(ctx context.Context, draft *pool.Item) error {
	image, err := createImage(draft)
	if err != nil {
		return err
	}
	defer image.Close()
	if draft.Block() {
		return nil
	}
	if err := filesystem.Format(ctx, kindOf(draft), draft.Image(), draft.Size); err != nil {
		return err
	}
	return fillHoles(image, draft.Size)
}

func kindOf(item *pool.Item) filesystem.Kind { return filesystem.Kind(item.Filesystem) }

// createImage makes a draft's image, which reads as zeros. A volume's is reserved, and a snapshot's sparse.
func createImage(draft *pool.Item) (*os.File, error) {
	image, err := createFile(draft.Pool, draft.Image(), os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	if draft.Kind == pool.Volumes {
		err = extend(draft.Pool, image, 0, draft.Size)
		draft.Promise.Taken()
	} else {
		err = image.Truncate(draft.Size)
	}
	if err != nil {
		_ = image.Close()
		return nil, err
	}
	return image, nil
}

func createFile(p *pool.Pool, path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags|os.O_RDWR|unix.O_DIRECT, 0o600)
	if err == nil && p.Filesystem == filesystem.Btrfs {
		if err = extent.WriteInPlace(file); err != nil {
			_ = file.Close()
		}
	}
	return file, err
}

// extend reserves the added range before the size says that it is there. It covers no more than that
// range, because XFS wants free space even for blocks that are allocated.
func extend(p *pool.Pool, image *os.File, from, to int64) error {
	reserve := extent.Reserve
	if p.Filesystem == filesystem.Ext4 {
		reserve = extent.ReserveInSteps
	}
	if err := reserve(image, extent.Range{Start: from, Length: to - from}); err != nil {
		// ext4 keeps what a failed allocation got, which is all that the pool had.
		return errors.Join(err, image.Truncate(from))
	}
	return image.Truncate(to)
}

// fillHoles does nothing to an image that has its space.
func fillHoles(image *os.File, size int64) error {
	info, err := image.Stat()
	if err != nil || extent.Allocated(info) >= size {
		return err
	}
	return extent.ReserveInSteps(image, extent.Range{Length: size})
}

func openImage(item *pool.Item, mode int) (*os.File, error) {
	return os.OpenFile(item.Image(), mode|unix.O_DIRECT|unix.O_NOFOLLOW, 0)
}

// examine returns the problem that rules out any use of an image, if it has one.
func examine(item *pool.Item) (fs.FileInfo, *volume.Problem) {
	info, err := os.Lstat(item.Image())
	var problem volume.Problem
	switch {
	case errors.Is(err, fs.ErrNotExist):
		problem = backend.DataMissing(item, err)
	case err != nil:
		problem = volume.NewProblem(volume.Inaccessible, volume.PoolUnusable, "the image cannot be read: check the disk of %s: %v", item.Pool, err)
	case !info.Mode().IsRegular():
		problem = backend.DataMissing(item, errors.New(item.Image()+" is not a file"))
	case info.Size() < item.Size:
		problem = volume.NewProblem(volume.DataLoss, volume.ImageShort,
			"%s has %d of its %d bytes: put the whole image back, or save what is left with \"kubectl berth fsck --repair\"", item.Image(), info.Size(), item.Size)
	default:
		return info, nil
	}
	return info, &problem
}

// Retire refuses an image that is attached.
func (b *Backend) Retire(item *pool.Item) error {
	b.warmUps.stop(item)
	unused, err := b.devices.Unused(item.Image())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && !unused:
		return volume.Precondition("the volume is still attached to a loop device: stop the pods that use it")
	}
	return explainForeign(err)
}

// devicesOf is for a caller that has locked the item.
func (b *Backend) devicesOf(item *pool.Item) (loop.Devices, error) {
	b.warmUps.stop(item)
	devices, err := b.devices.Find(item.Image())
	return devices, explainForeign(err)
}

func explainForeign(err error) error {
	if errors.Is(err, loop.ErrForeign) {
		return volume.Precondition("%v", err)
	}
	return err
}
