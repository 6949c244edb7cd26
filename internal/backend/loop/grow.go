package loop

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/backend"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/loop"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Grow grows the image, then the record, then the devices and the filesystem. A retry resumes at any of them.
func (b *Backend) Grow(ctx context.Context, v *pool.Item, size, requested int64) error {
	if _, problem := examine(v); problem != nil {
		return backend.Refuse(*problem)
	}
	if size > v.Size {
		size, err := extendImage(ctx, v, size)
		if err != nil {
			return err
		}
		err = v.Update(func(r *volume.Record) {
			r.Size, r.RequestedSize = size, requested
			if !r.Block() {
				r.Growth = cmp.Or(r.Growth, volume.GrowPending)
			}
		})
		if err != nil {
			return err
		}
	}
	devices, err := b.devicesOf(v)
	if err != nil {
		return err
	}
	defer devices.Close()
	for _, device := range devices {
		if err := device.Resize(); err != nil {
			return err
		}
	}
	// With no device, the filesystem grows when it is next mounted.
	if device := devices.Pick(false); device != nil && v.Growth != "" {
		return growFilesystem(ctx, v, device)
	}
	return nil
}

// extendImage returns the image's new size, which is larger than asked if an interrupted growth made it so.
func extendImage(ctx context.Context, v *pool.Item, size int64) (int64, error) {
	image, err := openImage(v, os.O_RDWR)
	if err != nil {
		return 0, v.Pool.Explain(err)
	}
	defer image.Close()
	info, err := image.Stat()
	if err != nil {
		return 0, err
	}
	if size = max(size, volume.RoundUp(info.Size())); size > info.Size() {
		// This frees what an interrupted growth reserved past the end, so that it is not needed twice.
		if err := image.Truncate(info.Size()); err != nil {
			return 0, err
		}
		promise, err := v.Pool.Admit(ctx, size-info.Size(), "the growth")
		if err != nil {
			return 0, err
		}
		err = extend(v.Pool, image, info.Size(), size)
		promise.Taken()
		if err != nil {
			return 0, v.Pool.Explain(err)
		}
	}
	return size, image.Sync()
}

// growFilesystem grows a filesystem under its journal where the kernel allows it, since that is safe at any moment.
func growFilesystem(ctx context.Context, v *pool.Item, device *loop.Device) error {
	mounted := device.Claimed()
	if err := device.Resize(); err != nil {
		return err
	}
	if v.Growth == volume.GrowStarted && !mounted {
		if err := mendGrowth(ctx, v, device); err != nil {
			return err
		}
	}
	root, err := openRoot(v.Filesystem, device)
	if err != nil {
		return err
	}
	err = errors.Join(filesystem.GrowMounted(kindOf(v), root, v.Size), root.Close())
	if !mounted {
		awaitUnmount(device)
	}
	if v.Filesystem == volume.Ext4 && (errors.Is(err, unix.EPERM) || errors.Is(err, unix.EOPNOTSUPP)) {
		if mounted {
			return volume.Precondition("the space is reserved, but this kernel will not grow a mounted ext4 (%v): stop the pod, and the volume grows when it next starts", err)
		}
		err = growUnmounted(ctx, v, device)
	}
	if err != nil {
		return err
	}
	return setGrowth(v, "")
}

func growUnmounted(ctx context.Context, v *pool.Item, device *loop.Device) error {
	if err := filesystem.PrepareExt4Growth(ctx, device.Path(), v.Size); err != nil {
		return err
	}
	if err := setGrowth(v, volume.GrowStarted); err != nil {
		return err
	}
	if err := filesystem.GrowExt4(device.Path()); err != nil {
		return errors.Join(err, mendGrowth(ctx, v, device))
	}
	return device.Flush()
}

func mendGrowth(ctx context.Context, v *pool.Item, device *loop.Device) error {
	if err := filesystem.MendExt4Growth(ctx, device.Path()); err != nil {
		return err
	}
	if err := device.Flush(); err != nil {
		return err
	}
	return setGrowth(v, volume.GrowPending)
}

func setGrowth(v *pool.Item, growth volume.Growth) error {
	return v.Update(func(r *volume.Record) { r.Growth = growth })
}

// awaitUnmount outwaits another call's child, which shares all descriptors until it has started its program.
func awaitUnmount(device *loop.Device) {
	for pause := time.Millisecond; pause < time.Second && device.Claimed(); pause *= 2 {
		time.Sleep(pause)
	}
}
