package loop

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Options say how to attach a file.
type Options struct {
	// Label is shown by the device's status in place of the file's name.
	Label    string
	ReadOnly bool
	// Keep leaves the device attached after its last user has closed it, until Detach.
	Keep bool
}

const attachAttempts = 64

// Attach returns a device for the file, with direct I/O and no discards. A file never gets a second
// device of one kind: if it has one, that is returned.
func (x *Index) Attach(path string, options Options) (*Device, error) {
	found, err := x.Find(path)
	if err != nil {
		return nil, err
	}
	device := found.Pick(options.ReadOnly)
	for _, other := range found {
		if other != device {
			other.Close()
		}
	}
	if device == nil {
		if device, err = x.attachNew(path, options); err != nil {
			return nil, err
		}
	}
	if options.Keep {
		err = device.keep()
	}
	if err == nil {
		// A device that was found may be one whose process died before this step.
		err = device.secure()
	}
	if err != nil {
		device.Close()
		return nil, err
	}
	return device, nil
}

func (x *Index) attachNew(path string, options Options) (*Device, error) {
	config := unix.LoopConfig{Size: sectorBytes}
	copy(config.Info.File_name[:unix.LO_NAME_SIZE-1], options.Label)
	config.Info.Flags = unix.LO_FLAGS_DIRECT_IO
	// Up to Linux 5.15 only a key turns discards off. With no cipher named it does nothing else.
	config.Info.Encrypt_key_size = 1
	mode := os.O_RDWR
	if options.ReadOnly {
		mode = os.O_RDONLY
		config.Info.Flags |= unix.LO_FLAGS_READ_ONLY
	}
	if !options.Keep {
		config.Info.Flags |= unix.LO_FLAGS_AUTOCLEAR
	}
	file, err := os.OpenFile(path, mode|unix.O_DIRECT|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	config.Fd = uint32(file.Fd())
	// While any page of the file is cached, each direct request looks for it.
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)

	for range attachAttempts {
		var n Number
		if n, err = x.numbers.take(); err != nil {
			return nil, err
		}
		var device *Device
		if device, err = configure(n, &config); err == nil {
			x.remember(device)
			return device, nil
		}
		// Another program may have taken the device or removed it.
		defer x.numbers.giveBack(n)
		if !errors.Is(err, unix.EBUSY) && !unattached(err) {
			break
		}
	}
	return nil, fmt.Errorf("attaching %s, which needs the host's /dev: %w", path, err)
}

func configure(n Number, config *unix.LoopConfig) (*Device, error) {
	node, err := os.OpenFile(n.Path(), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer node.Close()
	if err := unix.IoctlLoopConfigure(int(node.Fd()), config); err != nil {
		return nil, &os.PathError{Op: "configure", Path: n.Path(), Err: err}
	}
	return open(n)
}

// Detach detaches the devices with a label, even if their file is out of reach. Each goes once its last
// user has closed it. If the file's filesystem has shut down, a device is known only by its backing path.
func (x *Index) Detach(label string, isItsPath func(string) bool) error {
	err := x.detachLabelled(label)
	suspects := x.unreadable
	if errors.Is(err, unix.EIO) {
		suspects, err = existing()
	}
	return errors.Join(err, x.detachUnreadable(suspects, isItsPath))
}

func (x *Index) detachLabelled(label string) error {
	x.mu.Lock()
	file, labelled := x.labels[label]
	x.mu.Unlock()
	if !labelled {
		return nil
	}
	found, err := x.known(file)
	claimed := false
	for _, device := range found {
		// The label is checked, because a deleted file's inode number is used again.
		if device.label() == label && !device.Autoclears() {
			err = errors.Join(err, device.detach())
		}
		claimed = claimed || device.label() != label || device.Claimed()
	}
	found.Close()
	if err != nil || claimed {
		return err
	}
	gone, err := outwait(func() (Devices, error) { return x.refresh(file) })
	if gone {
		x.mu.Lock()
		defer x.mu.Unlock()
		delete(x.labels, label)
	}
	return err
}

// Unused reports whether a file has no devices.
func (x *Index) Unused(path string) (bool, error) {
	return outwait(func() (Devices, error) { return x.Find(path) })
}

// outwait reports whether find comes up empty. A device that is due to detach is given a moment, since
// udev opens each briefly.
func outwait(find func() (Devices, error)) (bool, error) {
	const longestPause = 300 * time.Millisecond
	for pause := 200 * time.Microsecond; ; pause *= 2 {
		found, err := find()
		leaving := !slices.ContainsFunc(found, func(d *Device) bool { return !d.Autoclears() })
		found.Close()
		if err != nil || len(found) == 0 || !leaving || pause > longestPause {
			return err == nil && len(found) == 0, err
		}
		time.Sleep(pause)
	}
}

func (x *Index) detachUnreadable(suspects []Number, matches func(path string) bool) (err error) {
	for _, n := range suspects {
		if !n.Reserved() || !matches(n.BackingPath()) {
			continue
		}
		file, openErr := os.Open(n.Path())
		if openErr != nil {
			continue
		}
		if _, statusErr := unix.IoctlLoopGetStatus64(int(file.Fd())); errors.Is(statusErr, unix.EIO) {
			err = errors.Join(err, (&Device{Number: n, file: file}).detach())
			defer x.numbers.giveBack(n)
		}
		_ = file.Close()
	}
	return err
}
