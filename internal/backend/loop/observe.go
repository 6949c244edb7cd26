package loop

import (
	"context"

	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/mount"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Usage gives a mounted filesystem's own figures, and a raw block volume's size.
func (*Backend) Usage(_ context.Context, v *pool.Item, point *mount.Point) (volume.Usage, error) {
	if v.Block() {
		return volume.Usage{Bytes: volume.Amount{Total: v.Size}}, nil
	}
	if point == nil || point.Stats.Blocks == 0 {
		return volume.Usage{}, volume.Errorf(volume.ErrUnavailable, "the volume's filesystem is not mounted, or has shut down: restart its pod")
	}
	s := &point.Stats
	return volume.Usage{
		Bytes:  volume.Amount{Total: int64(s.Blocks) * s.Frsize, Used: int64(s.Blocks-s.Bfree) * s.Frsize, Available: int64(s.Bavail) * s.Frsize},
		Inodes: volume.Amount{Total: int64(s.Files), Used: int64(s.Files - s.Ffree), Available: int64(s.Ffree)},
	}, nil
}

// Problems checks the image, its reservation and its filesystem.
func (*Backend) Problems(v *pool.Item, point *mount.Point) []volume.Problem {
	info, problem := examine(v)
	if problem != nil {
		return []volume.Problem{*problem}
	}
	var problems []volume.Problem
	add := func(severity volume.Severity, reason volume.Reason, message string) {
		problems = append(problems, volume.Problem{Severity: severity, Reason: reason, Message: message})
	}
	if lost := v.Unreserved(info); lost > 0 {
		add(volume.Degraded, volume.ReservationLost, volume.FormatSize(lost)+" of the image is no longer reserved, so a full pool could fail its writes: "+
			"make room in the pool and restart the pod, which reserves it again")
	}
	if v.Filesystem == "" {
		return problems
	}
	stored, err := filesystem.ConditionOfImage(kindOf(v), v.Image())
	var live filesystem.Condition
	if point != nil {
		live = filesystem.ConditionOfMount(kindOf(v), point.Path, point.Device)
	}
	if err != nil {
		add(volume.Inaccessible, volume.PoolUnusable, "the image cannot be read: check the pool's disk: "+err.Error())
	}
	if stored.Unrecognised {
		add(volume.Inaccessible, volume.SuperblockDamaged, `the filesystem's superblock is damaged: stop the pod and run "kubectl berth fsck"`)
	}
	if live.Aborted {
		add(volume.Inaccessible, volume.FilesystemAborted, `the filesystem has stopped after an error: see dmesg on the node, stop the pod and run "kubectl berth fsck"`)
	}
	// resize2fs marks the filesystem while it works, and the next mount finishes that work.
	if stored.Errors && v.Growth != volume.GrowStarted || live.Errors {
		add(volume.Degraded, volume.FilesystemErrors, `the filesystem has errors: stop the pod and run "kubectl berth fsck"`)
	}
	return problems
}
