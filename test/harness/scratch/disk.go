package scratch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

// Scratch disks take numbers above Berth's, so that no driver takes one for its own.
const firstNumber, numbers = 20_000, 10_000

func (f *Filesystem) attach() {
	f.t.Helper()
	image, err := os.OpenFile(f.image(), os.O_RDWR, 0)
	require.NoError(f.t, err)
	defer image.Close()
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Size: f.options.SectorSize}
	if f.options.DirectIO {
		config.Info.Flags = unix.LO_FLAGS_DIRECT_IO
	}
	sandbox.Await(f.t, func() error {
		f.Device, err = newLoop(&config)
		// The number was taken, or another program asked for a free device and was given this one.
		if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.EBUSY) {
			return err
		}
		return nil
	})
	require.NoError(f.t, err)
}

func newLoop(config *unix.LoopConfig) (string, error) {
	number := firstNumber + rand.N(numbers)
	if err := ioctl("/dev/loop-control", unix.LOOP_CTL_ADD, number); err != nil {
		return "", err
	}
	device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer device.Close()
	return device.Name(), unix.IoctlLoopConfigure(int(device.Fd()), config)
}

func ioctl(path string, request uint, argument int) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("ioctl "+path, unix.IoctlSetInt(int(file.Fd()), request, argument))
}
