// Package pod reads and writes published volumes, as a pod would.
package pod

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"

	"github.com/berth-csi/berth/test/harness/driver"
)

// Noise returns bytes that depend on the seed alone, and that no filesystem can compress.
func Noise(seed byte, size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // Never fails.
	return data
}

// File returns the path that Write and Read use: the device of a block volume, and otherwise one file.
func File(v *driver.Volume) string {
	if v.Kind == driver.Block {
		return v.Path
	}
	return filepath.Join(v.Path, "file")
}

// Write overwrites the start of the volume's File, and syncs it.
func Write(v *driver.Volume, data []byte) error {
	return With(File(v), os.O_WRONLY|os.O_CREATE, func(file *os.File) error {
		if _, err := file.Write(data); err != nil {
			return err
		}
		return file.Sync()
	})
}

// Read returns the start of the volume's File.
func Read(v *driver.Volume, size int) ([]byte, error) {
	data := make([]byte, size)
	return data, With(File(v), os.O_RDONLY, func(file *os.File) error {
		_, err := io.ReadFull(file, data)
		return err
	})
}

// With opens a file for the length of use, which must start no program.
func With(path string, flags int, use func(*os.File) error) error {
	return Unforked(func() error {
		file, err := os.OpenFile(path, flags, 0o644)
		if err != nil {
			return err
		}
		return errors.Join(use(file), file.Close())
	})
}

// Unforked keeps parallel tests from starting a program during work. Until its exec, a child holds
// every open file, and so would keep a volume busy after the work has closed it.
func Unforked(work func() error) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return work()
}
