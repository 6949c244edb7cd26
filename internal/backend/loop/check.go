package loop

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/loop"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// Check checks the filesystem of a volume that is not in use. Unless told to repair it, it cannot write to it.
func (b *Backend) Check(ctx context.Context, v *pool.Item, repair bool) (report.Check, error) {
	if err := b.Retire(v); err != nil {
		return report.Check{}, err
	}
	if _, problem := examine(v); problem != nil && problem.Reason == volume.ImageShort && repair {
		if _, err := extendImage(ctx, v, v.Size); err != nil {
			return report.Check{}, err
		}
	}
	// Through a device, so that a checker can neither punch holes in the image nor leave stale pages of it.
	device, err := b.attach(ctx, v, !repair)
	if err != nil {
		return report.Check{}, err
	}
	defer b.Release(v.ID()) //nolint:errcheck // The device detaches by itself.
	defer device.Close()
	if repair && v.Filesystem == volume.XFS {
		// Only a mount replays the log, and xfs_repair needs that done. If it fails, xfs_repair says why.
		if root, err := openRoot(v.Filesystem, device); err == nil {
			_ = root.Close()
			awaitUnmount(device)
		}
	}
	clean, output, err := filesystem.Check(ctx, kindOf(v), device.Path(), repair)
	if err == nil && clean && repair {
		err = errors.Join(dropLostAndFound(v, device), device.Flush())
	}
	return report.Check{Clean: clean, Output: output}, err
}

// dropLostAndFound removes the directory that e2fsck makes, unless it has put something there.
func dropLostAndFound(v *pool.Item, device *loop.Device) error {
	root, err := openRoot(v.Filesystem, device)
	if err != nil {
		return err
	}
	defer awaitUnmount(device)
	_ = unix.Unlinkat(int(root.Fd()), "lost+found", unix.AT_REMOVEDIR)
	return root.Close()
}
