package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Disk is the path of a scratch disk's image, which is on a loop device for the cluster's life.
type Disk string

// NewDisk makes a formatted disk that no node has mounted.
func (c *Cluster) NewDisk(t T, spec DiskSpec) Disk {
	t.Helper()
	image, err := os.CreateTemp(c.path("disks"), spec.Filesystem+"-")
	require.NoError(t, err)
	require.NoError(t, errors.Join(image.Truncate(spec.Size), image.Close()))
	options := map[string][]string{"ext4": {"-b4096", "-m0", "-Eassume_storage_prezeroed=1"}, "xfs": {"-ssize=4096"}}
	Output(t, exec.Command("mkfs."+spec.Filesystem, append(options[spec.Filesystem], "-q", image.Name())...))
	Output(t, exec.Command("losetup", "--find", "--direct-io=on", image.Name()))
	return Disk(image.Name())
}

// Device returns the disk's path in /dev.
func (d Disk) Device(t T) string {
	t.Helper()
	devices := d.attachments()
	require.Len(t, devices, 1, "loop devices of %s", d)
	return devices[0].path
}

// Loops returns the loop devices whose files are on the disk.
func (d Disk) Loops() []string {
	var paths []string
	for _, device := range d.loops() {
		paths = append(paths, device.path)
	}
	return paths
}

// loopDevice is an attached device. Every cluster and program on the machine shares them, so they
// are told apart by the identity of their files.
type loopDevice struct {
	path                      string
	number                    uint32
	self, fileDevice, fileIno uint64
	// over is the device that it is attached to, if its file is one.
	over uint64
}

func inspectLoop(file *os.File) (loopDevice, error) {
	var stat unix.Stat_t
	info, err := unix.IoctlLoopGetStatus64(int(file.Fd()))
	if err = errors.Join(err, unix.Fstat(int(file.Fd()), &stat)); err != nil {
		return loopDevice{}, err
	}
	return loopDevice{file.Name(), info.Number, stat.Rdev, info.Device, info.Inode, info.Rdevice}, nil
}

func attachedLoops(matches func(loopDevice) bool) []loopDevice {
	var devices []loopDevice
	attached, _ := filepath.Glob("/sys/block/loop*/loop")
	for _, dir := range attached {
		file, err := os.Open("/dev/" + strings.Split(dir, "/")[3])
		if err != nil {
			continue
		}
		if device, err := inspectLoop(file); err == nil && matches(device) {
			devices = append(devices, device)
		}
		file.Close()
	}
	return devices
}

func (d Disk) attachments() []loopDevice {
	var image unix.Stat_t
	if unix.Stat(string(d), &image) != nil {
		return nil
	}
	return attachedLoops(func(l loopDevice) bool { return l.fileDevice == image.Dev && l.fileIno == image.Ino })
}

func (d Disk) loops() []loopDevice {
	var devices []loopDevice
	for _, disk := range d.attachments() {
		devices = append(devices, attachedLoops(func(l loopDevice) bool { return l.fileDevice == disk.self })...)
	}
	return devices
}

func (d Disk) detach() error {
	var err error
	for _, device := range d.attachments() {
		err = errors.Join(err, device.detach())
	}
	return err
}

// detach waits until the device has let go of its file.
func (l loopDevice) detach() error {
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(pollInterval / 10) {
		file, err := os.Open(l.path)
		if err != nil {
			return nil // The device is gone, or on its way.
		}
		now, _ := inspectLoop(file)
		if now == l {
			_ = unix.IoctlSetInt(int(file.Fd()), unix.LOOP_CLR_FD, 0)
		}
		file.Close()
		if now != l {
			return nil
		}
	}
	return fmt.Errorf("%s is still in use", l.path)
}
