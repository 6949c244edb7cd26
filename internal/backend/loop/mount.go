package loop

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/backend"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/loop"
	"github.com/berth-csi/berth/internal/linux/mount"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// attach gives a whole image a device. A raw block volume's is kept, since binding its node does not hold it open.
func (b *Backend) attach(ctx context.Context, v *pool.Item, readOnly bool) (*loop.Device, error) {
	b.warmUps.stop(v)
	info, problem := examine(v)
	if problem != nil {
		return nil, backend.Refuse(*problem)
	}
	if lost := v.Unreserved(info); lost > 0 && !readOnly {
		if err := reserveAgain(ctx, v, lost); err != nil {
			klog.ErrorS(err, "Volume's space is not reserved", "volume", v.ID())
		}
	}
	device, err := b.devices.Attach(v.Image(), loop.Options{Label: v.ID().String(), ReadOnly: readOnly, Keep: v.Block()})
	return device, explainForeign(err)
}

// reserveAgain mends an image that was made sparse, as by copying its pool.
func reserveAgain(ctx context.Context, v *pool.Item, lost int64) error {
	promise, err := v.AdmitUnreserved(ctx, lost)
	if err != nil {
		return err
	}
	defer promise.Taken()
	image, err := openImage(v, os.O_RDWR)
	if err != nil {
		return err
	}
	return errors.Join(fillHoles(image, v.Size), image.Close())
}

// Release lets go of a volume's devices, even if its pool is missing. It does nothing for a directory.
func (b *Backend) Release(id volume.ID) error {
	return b.devices.Detach(id.String(), func(path string) bool {
		key, _ := pool.KeyInPath(path)
		return key == id.Key
	})
}

// Prepare attaches a raw block volume.
func (b *Backend) Prepare(ctx context.Context, v *pool.Item) error {
	device, err := b.attach(ctx, v, false)
	if err == nil {
		device.Close()
	}
	return err
}

// Mount mounts the volume's filesystem, or binds the node of its device.
func (b *Backend) Mount(ctx context.Context, v *pool.Item, options mount.Options) (*mount.Detached, error) {
	// A read-only mount of a device node stops no write, so a reader of raw blocks gets a read-only device.
	device, err := b.attach(ctx, v, v.Block() && options.ReadOnly())
	if err != nil {
		return nil, err
	}
	defer device.Close()
	if v.Block() {
		return mount.Bind(device.Path(), options)
	}
	if v.Growth != "" && !device.Claimed() {
		if err := growFilesystem(ctx, v, device); v.Growth == volume.GrowStarted {
			return nil, err
		} else if err != nil {
			klog.ErrorS(err, "Volume keeps its old size for now", "volume", v.ID())
		}
	}
	return mountDevice(v.Filesystem, device, options)
}

func mountDevice(kind volume.Filesystem, device *loop.Device, options mount.Options) (*mount.Detached, error) {
	detached, err := mount.Filesystem(device.Path(), string(kind), options.With(filesystem.MountOptions(filesystem.Kind(kind))...))
	if slices.ContainsFunc([]error{unix.EINVAL, unix.EUCLEAN, unix.EBADMSG}, func(damage error) bool { return errors.Is(err, damage) }) {
		return nil, volume.Precondition("the kernel refuses the volume's %s (%v): see dmesg on the node, then check its mount options or run \"kubectl berth fsck\"; no data was changed", kind, err)
	}
	return detached, err
}

// openRoot reaches a volume's filesystem through a mount of its own, which is there whatever happens to kubelet's.
func openRoot(kind volume.Filesystem, device *loop.Device) (*os.File, error) {
	detached, err := mountDevice(kind, device, mount.Options{})
	if err != nil {
		// SELinux refuses a second mount that lacks the first one's context.
		if root := mount.OpenExisting(device.ID); root != nil {
			return root, nil
		}
		return nil, err
	}
	defer detached.Close()
	return detached.Root()
}

// Holds looks for the mount's device among the image's.
func (b *Backend) Holds(v *pool.Item, point *mount.Point) (bool, error) {
	devices, err := b.devices.Known(v.Image())
	if err != nil {
		return false, err
	}
	defer devices.Close()
	return slices.ContainsFunc(devices, func(d *loop.Device) bool { return d.ID == point.Device || d.ID == point.BlockDevice }), nil
}
