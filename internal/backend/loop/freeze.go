package loop

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/loop"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// More failed snapshots of one volume than anyone keeps, and few enough for a record.
const maxOverruns = 256

var (
	errOverrun       = errors.New("the pause ran out")
	errFrozenAlready = volume.Precondition("something else has frozen the volume, and could thaw it in mid-copy: leave freezing to Berth, or use a pool on XFS or btrfs")
)

// whileFrozen runs work with a volume's writers held for at most attempt.MaxPause. It succeeds only if
// the volume was frozen for the whole of it.
func whileFrozen(ctx context.Context, v *pool.Item, root *os.File, attempt volume.Overrun, work func(context.Context) error) error {
	// A freeze outlives this process and the volume's mounts, so the next process must know of it.
	if err := v.Update(func(r *volume.Record) { r.Frozen = true }); err != nil {
		return err
	}
	thawErr, err := freezeFor(ctx, root, attempt.MaxPause, work)
	overran := errors.Is(err, errOverrun)
	recordErr := v.Update(func(r *volume.Record) {
		r.Frozen = thawErr != nil
		if overran {
			r.Overruns = append(slices.Clone(r.Overruns[max(0, len(r.Overruns)+1-maxOverruns):]), attempt)
		}
	})
	if overran {
		err = overrunError(attempt.MaxPause)
	}
	return errors.Join(err, thawErr, recordErr)
}

func freezeFor(ctx context.Context, root *os.File, bound time.Duration, work func(context.Context) error) (thawErr, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, bound, errOverrun)
	defer cancel()
	if err := filesystem.Freeze(root); errors.Is(err, unix.EBUSY) {
		return nil, errFrozenAlready
	} else if err != nil {
		return nil, err
	}
	// The thaw does not wait for the work, which may be stuck on the pool's disk.
	thawed := make(chan error, 1)
	stop := context.AfterFunc(ctx, func() { thawed <- filesystem.Thaw(root) })
	err = work(ctx)
	if stop() {
		return filesystem.Thaw(root), err
	}
	return <-thawed, context.Cause(ctx)
}

const waysOut = "stop the pod, raise maxPause in the VolumeSnapshotClass, or keep the volume in a pool on XFS or btrfs, where a reflink is quick"

func overrunError(bound time.Duration) error {
	return volume.Precondition("the copy kept the volume frozen for the whole %s that it may, and is not tried again while the volume is in use: %s", bound, waysOut)
}

// checkOverruns keeps a sidecar's endless retries from freezing the application again.
func checkOverruns(v *pool.Item, attempt volume.Overrun) error {
	if slices.ContainsFunc(v.Overruns, func(o volume.Overrun) bool { return o.Key == attempt.Key && o.MaxPause >= attempt.MaxPause }) {
		return overrunError(attempt.MaxPause)
	}
	return nil
}

// Thaw ends a freeze that the record says an earlier process may have left, mounted or not.
func (b *Backend) Thaw(v *pool.Item) error {
	devices, err := b.devices.Known(v.Image())
	if err != nil {
		return err
	}
	defer devices.Close()
	return thawDevice(v, devices.Pick(false))
}

func thawDevice(v *pool.Item, device *loop.Device) error {
	// A frozen filesystem keeps its device claimed.
	if device != nil && device.Claimed() {
		root, err := openRoot(v, device)
		if err != nil {
			return err
		}
		if err := errors.Join(filesystem.Thaw(root), root.Close()); err != nil {
			return err
		}
	}
	// The volume is usable even if its pool is too full to note that. Thawing again is harmless.
	if err := v.Update(func(r *volume.Record) { r.Frozen = false }); !errors.Is(err, volume.ErrNoRoom) {
		return err
	}
	return nil
}
