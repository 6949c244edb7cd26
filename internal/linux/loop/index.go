package loop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/extent"
)

// ErrForeign says that a file is attached to a loop device that this package did not make.
var ErrForeign = errors.New("attached by another program")

// Index finds the loop devices of a file without a search. It is only a hint: every answer is checked
// with the kernel. Callers make one change to a file's devices at a time.
type Index struct {
	numbers *numbers
	mu      sync.Mutex
	devices map[fileID][]Number
	// labels finds a file that no path leads to any more.
	labels map[string]fileID
	// unreadable are the devices that could not be indexed.
	unreadable []Number
}

// NewIndex indexes the devices that earlier processes left attached, and takes over their idle ones.
func NewIndex() (*Index, error) {
	x := &Index{numbers: newNumbers(), devices: map[fileID][]Number{}, labels: map[string]fileID{}}
	all, err := existing()
	for _, n := range slices.DeleteFunc(all, func(n Number) bool { return !n.Reserved() }) {
		if device, err := open(n); err == nil {
			x.remember(device)
			device.Close()
		} else if unattached(err) {
			x.numbers.giveBack(n)
		} else {
			x.unreadable = append(x.unreadable, n)
		}
	}
	return x, err
}

// Close removes the idle devices. Attached ones outlive the process.
func (x *Index) Close() { x.numbers.removeIdle(0) }

// Expect readies a device for an attachment that is due within a second or two, and which then takes a
// tenth of the time. The context must end before Close is called.
func (x *Index) Expect(ctx context.Context) { x.numbers.addSpare(ctx) }

// Devices are the open devices of one file.
type Devices []*Device

// Close closes them all.
func (all Devices) Close() {
	for _, device := range all {
		device.Close()
	}
}

// Pick returns the read-only device or the writable one, or nil.
func (all Devices) Pick(readOnly bool) *Device {
	for _, device := range all {
		if device.ReadOnly() == readOnly {
			return device
		}
	}
	return nil
}

// Known opens the devices of a file that this package attached. It is safe beside a change.
func (x *Index) Known(path string) (Devices, error) {
	file, err := identify(path)
	if err != nil {
		return nil, err
	}
	return x.known(file)
}

func (x *Index) known(file fileID) (Devices, error) {
	x.mu.Lock()
	candidates := slices.Clone(x.devices[file])
	x.mu.Unlock()
	var found Devices
	for _, n := range candidates {
		device, err := open(n)
		switch {
		case err == nil && device.backing() == file:
			found = append(found, device)
		case err == nil:
			device.Close()
		case !unattached(err):
			found.Close()
			return nil, err
		}
	}
	return found, nil
}

// Labelled opens the devices whose label starts with a prefix.
func (x *Index) Labelled(prefix string) (found Devices) {
	x.mu.Lock()
	labels := maps.Clone(x.labels)
	x.mu.Unlock()
	for label, file := range labels {
		if strings.HasPrefix(label, prefix) {
			devices, _ := x.known(file)
			found = append(found, devices...)
		}
	}
	return found
}

// Find opens all the devices of a file. It fails with ErrForeign if another program can write through one.
func (x *Index) Find(path string) (Devices, error) {
	file, err := identify(path)
	if err != nil {
		return nil, err
	}
	found, err := x.refresh(file)
	if err != nil || len(found) > 0 || !openElsewhere(path) {
		return found, err
	}
	if err := x.search(path, file); err != nil {
		return nil, err
	}
	return x.known(file)
}

// openElsewhere errs towards true.
func openElsewhere(path string) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return true
	}
	defer file.Close()
	release, err := extent.Lease(file)
	if err == nil {
		release()
	}
	return err != nil
}

func (x *Index) search(path string, file fileID) error {
	all, err := existing()
	for _, n := range all {
		device, err := open(n)
		if err != nil {
			// Its file cannot be examined, unlike this one.
			continue
		}
		device.Close()
		switch {
		case device.backing() != file:
		case n.Reserved():
			x.remember(device)
		default:
			return fmt.Errorf("%s is %w: unmount %s and run \"losetup -d %[3]s\"", path, ErrForeign, n.Path())
		}
	}
	return err
}

func (x *Index) remember(device *Device) {
	x.mu.Lock()
	defer x.mu.Unlock()
	file := device.backing()
	if !slices.Contains(x.devices[file], device.Number) {
		x.devices[file] = append(x.devices[file], device.Number)
	}
	x.labels[device.label()] = file
}

// refresh opens a file's known devices, and frees the numbers of those that have detached.
func (x *Index) refresh(file fileID) (Devices, error) {
	attached, err := x.known(file)
	if err != nil {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.devices[file] = slices.DeleteFunc(x.devices[file], func(n Number) bool {
		gone := !slices.ContainsFunc(attached, func(d *Device) bool { return d.Number == n })
		if gone {
			x.numbers.giveBack(n)
		}
		return gone
	})
	if len(x.devices[file]) == 0 {
		delete(x.devices, file)
	}
	return attached, nil
}
