package loop

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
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
	errThawed        = volume.Precondition("something else thawed the volume in mid-copy, so the copy was discarded: leave freezing to Berth")
	errFrozenAlready = volume.Precondition("something else has frozen the volume, and could thaw it in mid-copy: leave freezing to Berth, or use a pool on XFS or btrfs")
)

// whileFrozen runs work with a volume's writers held for at most attempt.MaxPause. It succeeds only if
// the volume was frozen for the whole of it.
func whileFrozen(ctx context.Context, v *pool.Item, root *os.File, attempt volume.Overrun, work func(context.Context) error) error {
	// A freeze outlives this process and the volume's mounts, so the next process must know of it.
	if err := v.Update(func(r *volume.Record) { r.Frozen = true }); err != nil {
		return err
	}
	mayBeFrozen, err := freezeFor(ctx, root, attempt.MaxPause, work)
	// These say nothing about the next attempt, or end it before its freeze.
	passing := ctx.Err() != nil || errors.Is(err, errFrozenAlready) || errors.Is(err, errThawed) || errors.Is(err, volume.ErrNoRoom)
	remembered := err != nil && !passing
	recordErr := v.Update(func(r *volume.Record) {
		r.Frozen = mayBeFrozen
		if remembered {
			r.Overruns = append(slices.Clone(r.Overruns[max(0, len(r.Overruns)+1-maxOverruns):]), attempt)
		}
	})
	if errors.Is(err, errOverrun) {
		err = overrunError(attempt.MaxPause)
	}
	return errors.Join(err, recordErr)
}

func freezeFor(ctx context.Context, root *os.File, bound time.Duration, work func(context.Context) error) (mayBeFrozen bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, bound, errOverrun)
	defer cancel()
	if err := filesystem.Freeze(root); errors.Is(err, unix.EBUSY) {
		return false, errFrozenAlready
	} else if err != nil {
		return false, err
	}
	// The thaw does not wait for the work, which may be stuck on the pool's disk.
	thaw := sync.OnceValues(func() (bool, error) { return filesystem.Thaw(root) })
	stop := context.AfterFunc(ctx, func() { _, _ = thaw() })
	if err = work(ctx); !stop() {
		err = context.Cause(ctx)
	}
	wasFrozen, thawErr := thaw()
	if err == nil && !wasFrozen {
		err = errThawed
	}
	return thawErr != nil, errors.Join(err, thawErr)
}

const waysOut = "stop the pod, raise maxPause in the VolumeSnapshotClass, or keep the volume in a pool on XFS or btrfs, where a reflink is quick"

func overrunError(bound time.Duration) error {
	return volume.Precondition("the copy did not succeed in the %s that it may keep the volume frozen, and is not tried again while the volume is in use: %s", bound, waysOut)
}

// checkOverruns keeps a sidecar's endless retries from freezing the application again.
func checkOverruns(v *pool.Item, attempt volume.Overrun) error {
	if slices.ContainsFunc(v.Overruns, func(o volume.Overrun) bool { return o.Key == attempt.Key && o.MaxPause >= attempt.MaxPause }) {
		return overrunError(attempt.MaxPause)
	}
	return nil
}

// Thaw ends any freeze of a volume, mounted or not.
func (b *Backend) Thaw(v *pool.Item) error {
	devices, err := b.devices.Known(v.Image())
	if err != nil {
		return err
	}
	defer devices.Close()
	if device := devices.Pick(false); device != nil {
		if err := thawDevice(device, v.Filesystem); err != nil {
			return err
		}
	}
	if !v.Frozen {
		return nil
	}
	// The volume is usable even if its pool is too full to note that. Thawing again is harmless.
	if err := v.Update(func(r *volume.Record) { r.Frozen = false }); !errors.Is(err, volume.ErrNoRoom) {
		return err
	}
	return nil
}

// ThawPool thaws all the volumes of a pool that is out of reach, whose records cannot say which were left frozen.
func (b *Backend) ThawPool(id volume.PoolID) (err error) {
	devices := b.devices.Labelled(volume.ID{Pool: id}.String())
	defer devices.Close()
	for _, device := range devices {
		// A raw block volume's filesystem is its pod's business. The kernel refuses the wrong kind for the others.
		if device.Autoclears() && thawDevice(device, volume.Ext4) != nil {
			err = errors.Join(err, thawDevice(device, volume.XFS))
		}
	}
	return err
}

func thawDevice(device *loop.Device, kind volume.Filesystem) error {
	// A frozen filesystem keeps its device claimed.
	if !device.Claimed() {
		return nil
	}
	root, err := openRoot(kind, device)
	if err != nil {
		return err
	}
	_, err = filesystem.Thaw(root)
	return errors.Join(err, root.Close())
}
