package loop

import (
	"errors"
	"os"

	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/pool"
)

// Reserve makes an image of zeros that has all its space.
func (*Backend) Reserve(draft *pool.Item) error {
	image, err := createImage(draft)
	if err != nil {
		return err
	}
	return image.Close()
}

// Flush writes what a volume's filesystem or device still has in memory to its image.
func (b *Backend) Flush(v *pool.Item) error {
	devices, err := b.devices.Known(v.Image())
	if err != nil {
		return err
	}
	defer devices.Close()
	device := devices.Pick(false)
	switch {
	case device == nil:
		return nil
	case v.Block() || !device.Claimed():
		return device.Flush()
	}
	root, err := openRoot(v.Filesystem, device)
	if err != nil {
		return err
	}
	return errors.Join(filesystem.SyncAll(root), root.Close())
}

// Settle reserves again whatever clearing a part of the image gave back.
func (*Backend) Settle(v *pool.Item) error {
	image, err := openImage(v, os.O_RDWR)
	if err != nil {
		return err
	}
	return errors.Join(fillHoles(image, v.Size), image.Sync(), image.Close())
}
