package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const ioctlThaw = 0xc0045878 // FITHAW

// Release does to dir what a reboot would: it thaws and unmounts what is mounted under it, and removes
// the loop devices of its files, with their mounts wherever those are. No file is deleted.
func Release(dir string) error {
	devices := map[string]bool{}
	err := retry(func() error {
		for progress := true; progress; {
			h, err := holdingsOf(dir)
			if err != nil || len(h.mounts)+len(h.loops) == 0 {
				return err
			}
			for _, loop := range h.loops {
				devices[loop.Device] = true
			}
			progress = h.release()
		}
		points, _ := Mounts(dir)
		return fmt.Errorf("%s is still in use: mounts %v, loop devices %v", dir, points, Loops(dir))
	})
	for device := range devices {
		removeLoop(device)
	}
	return err
}

// Thaw thaws the filesystems on loop devices that depend on dir.
func Thaw(dir string) error {
	h, err := holdingsOf(dir)
	h.thaw()
	return err
}

// thaw goes oldest first, because thawing a volume writes to its pool.
func (h holdings) thaw() {
	for _, mount := range h.mounts {
		if strings.HasPrefix(mount.Source, "/dev/loop") {
			ThawOne(mount.Mountpoint)
		}
	}
}

// ThawOne thaws the filesystem at a path, and reports whether it was frozen.
func ThawOne(path string) bool {
	dir, err := os.OpenFile(path, unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	return unix.IoctlSetInt(int(dir.Fd()), ioctlThaw, 0) == nil
}

// release takes one layer away, and reports whether it unmounted anything.
func (h holdings) release() (progress bool) {
	h.thaw()
	for _, mount := range slices.Backward(h.mounts) {
		progress = unix.Unmount(mount.Mountpoint, unix.UMOUNT_NOFOLLOW) == nil || progress
	}
	if progress {
		return true
	}
	for _, loop := range h.loops {
		if !slices.ContainsFunc(h.mounts, loop.serves) {
			loop.detach()
		}
	}
	return false
}

func (l Loop) detach() {
	device, err := os.Open(l.Device)
	if err != nil {
		return
	}
	defer device.Close()
	// The number may have passed to another program since it was listed. Being open, it now cannot.
	if !slices.Contains(Loops(l.File), l) {
		return
	}
	if claim, err := os.OpenFile(l.Device, os.O_EXCL, 0); err == nil {
		claim.Close()
	} else if errors.Is(err, unix.EBUSY) {
		l.thawUnmounted()
	}
	_ = unix.IoctlSetInt(int(device.Fd()), unix.LOOP_CLR_FD, 0)
}

// thawUnmounted frees a filesystem that was unmounted while frozen, and so still holds its device.
func (l Loop) thawUnmounted() {
	dir, err := os.MkdirTemp("", "berth-thaw-")
	if err != nil {
		return
	}
	defer os.Remove(dir)
	for _, filesystem := range []string{"ext4", "xfs", "btrfs"} {
		if unix.Mount(l.Device, dir, filesystem, unix.MS_SILENT, "") == nil {
			ThawOne(dir)
			_ = unix.Unmount(dir, 0)
			return
		}
	}
}

// removeLoop fails harmlessly if the device is gone, or if another program has taken it.
func removeLoop(device string) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return
	}
	defer control.Close()
	// The lowest numbers are the system's own, and other programs expect to find them.
	if number, _ := strconv.Atoi(strings.TrimPrefix(device, "/dev/loop")); number >= 256 {
		_ = unix.IoctlSetInt(int(control.Fd()), unix.LOOP_CTL_REMOVE, number)
	}
}
