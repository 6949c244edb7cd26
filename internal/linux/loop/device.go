// Package loop owns loop devices: making and removing them, and which file each is attached to.
package loop

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const sectorBytes = 4096

// Number is the N of /dev/loopN.
type Number int

// NumberOf reads a name such as "loop7".
func NumberOf(name string) (Number, bool) {
	digits, found := strings.CutPrefix(name, "loop")
	n, err := strconv.Atoi(digits)
	return Number(n), found && err == nil
}

// Name is the kernel's name for the device.
func (n Number) Name() string { return "loop" + strconv.Itoa(int(n)) }

// Path is the device's node.
func (n Number) Path() string { return "/dev/" + n.Name() }

func (n Number) attribute(name string) string { return "/sys/block/" + n.Name() + "/" + name }

// BackingPath is the path by which the device's file was opened, or empty if it has none. It may be
// another mount namespace's, so it is a hint and never identifies the file.
func (n Number) BackingPath() string {
	path, _ := os.ReadFile(n.attribute("loop/backing_file"))
	return strings.TrimSuffix(string(path), "\n")
}

// Label is the label of the device's attachment, or empty if the kernel cannot say.
func (n Number) Label() string {
	device, err := open(n)
	if err != nil {
		return ""
	}
	defer device.Close()
	return device.label()
}

// fileID identifies a file, whatever its path.
type fileID struct{ device, inode uint64 }

func identify(path string) (fileID, error) {
	var status unix.Stat_t
	if err := unix.Lstat(path, &status); err != nil {
		return fileID{}, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	return fileID{status.Dev, status.Ino}, nil
}

// Device is an open loop device. It stays attached to its file for at least as long as it is open.
type Device struct {
	Number
	// ID is the device number, as stat gives it.
	ID     uint64
	file   *os.File
	status *unix.LoopInfo64
}

// open fails with ENXIO or ENOENT if the device is not attached. It opens for reading, because udev
// probes a device whenever a writer closes it.
func open(n Number) (*Device, error) {
	file, err := os.Open(n.Path())
	if err != nil {
		return nil, err
	}
	var node unix.Stat_t
	status, err := unix.IoctlLoopGetStatus64(int(file.Fd()))
	if err == nil {
		err = unix.Fstat(int(file.Fd()), &node)
	}
	if err != nil {
		_ = file.Close()
		return nil, &os.PathError{Op: "read the status of", Path: n.Path(), Err: err}
	}
	return &Device{Number: n, ID: node.Rdev, file: file, status: status}, nil
}

func unattached(err error) bool {
	return errors.Is(err, unix.ENXIO) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV)
}

func (d *Device) backing() fileID { return fileID{d.status.Device, d.status.Inode} }

func (d *Device) label() string { return unix.ByteSliceToString(d.status.File_name[:]) }

// ReadOnly reports whether the device refuses writes.
func (d *Device) ReadOnly() bool { return d.status.Flags&unix.LO_FLAGS_READ_ONLY != 0 }

// Close lets go of the device.
func (d *Device) Close() { _ = d.file.Close() }

// Flush writes what programs have left in the device's page cache to its file.
func (d *Device) Flush() error { return d.file.Sync() }

// Resize makes the device as large as its file now is.
func (d *Device) Resize() error {
	return d.failed("resize", unix.IoctlSetInt(int(d.file.Fd()), unix.LOOP_SET_CAPACITY, 0))
}

// Claimed reports whether a filesystem, in any mount namespace, or a program has the device to itself.
func (d *Device) Claimed() bool {
	file, err := os.OpenFile(d.Path(), os.O_RDONLY|unix.O_EXCL, 0)
	if err == nil {
		_ = file.Close()
	}
	return errors.Is(err, unix.EBUSY)
}

// Autoclears reports whether the device detaches when its last user closes it.
func (d *Device) Autoclears() bool { return d.status.Flags&unix.LO_FLAGS_AUTOCLEAR != 0 }

// keep calls off the detachment that was due when the device's last user closed it.
func (d *Device) keep() error {
	if !d.Autoclears() {
		return nil
	}
	d.status.Flags &^= unix.LO_FLAGS_AUTOCLEAR
	return d.failed("keep attached", unix.IoctlLoopSetStatus64(int(d.file.Fd()), d.status))
}

// detach takes effect when the device's last user closes it.
func (d *Device) detach() error {
	return d.failed("detach", unix.IoctlSetInt(int(d.file.Fd()), unix.LOOP_CLR_FD, 0))
}

// CanRefuseDiscards is false on Linux 5.16 to 5.18, which lost one way to do so before they gained the other.
var CanRefuseDiscards = sync.OnceValue(func() bool {
	var system unix.Utsname
	return unix.Uname(&system) != nil || !regexp.MustCompile(`^5\.1[678]\.`).Match(system.Release[:])
})

// secure checks direct I/O and turns discards off.
func (d *Device) secure() error {
	if d.status.Flags&unix.LO_FLAGS_DIRECT_IO == 0 {
		return fmt.Errorf("the kernel refused direct I/O on %s: keep the pool on ext4, XFS or btrfs, on a disk with sectors of at most %d bytes", d.Path(), sectorBytes)
	}
	// Turning them off waits for the whole queue, and newer kernels remember it, so it is read first.
	limit, err := os.ReadFile(d.attribute(discardLimit))
	if err == nil && !bytes.Equal(limit, []byte("0\n")) {
		err = d.refuseDiscards()
	}
	if err != nil {
		return fmt.Errorf("turning discards off needs the host's /sys, writable: %w", err)
	}
	return nil
}

const discardLimit = "queue/discard_max_bytes"

// A discard would punch holes in the file and hand its reserved space back.
func (n Number) refuseDiscards() error {
	return os.WriteFile(n.attribute(discardLimit), []byte("0"), 0)
}

func (d *Device) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: action, Path: d.Path(), Err: err}
}
