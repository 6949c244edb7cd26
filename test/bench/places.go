package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// On a cluster a volume is staged after the scheduler's next poll, which is up to a second after its creation.
const schedulerPause = 250 * time.Millisecond

// place is one way to give an application a directory on a pool's disk.
type place struct {
	name string
	// create returns a new one, which lasts until the part ends.
	create func(b bench, beforeStaging time.Duration) string
}

// places are the contenders of the suites that measure I/O. They share one disk.
type places struct {
	bare, directory, loop, byHand place
	// baseline is empty without that option.
	baseline []place
}

func (b bench) places(pool poolKind, volumeSize int64) places {
	room := 5 * volume.GiB
	if b.baseline != "" {
		room += volumeSize
	}
	disk := b.disk(pool, room, (*scratch.Filesystem).Prewrite)
	volumes := func(d *driver.Driver, kind driver.Kind) func(bench, time.Duration) string {
		return func(b bench, beforeStaging time.Duration) string {
			v := d.Created(driver.Spec{Kind: kind, Size: volumeSize})
			time.Sleep(beforeStaging)
			return b.keepMounted(d, v).Path
		}
	}
	d := driver.Start(b, onDisk(disk))
	all := places{
		bare:      place{"bare pool", func(b bench, _ time.Duration) string { return b.subdirectory(disk) }},
		directory: place{label(driver.Unenforced), volumes(d, driver.Unenforced)},
		loop:      place{"loop", volumes(d, driver.Ext4)},
		byHand:    place{"loop by hand", func(b bench, _ time.Duration) string { return b.loopByHand(b.subdirectory(disk), volumeSize) }},
	}
	if b.baseline != "" {
		config := onDisk(b.subdirectory(disk))
		config.Launch = func(cmd *exec.Cmd) error {
			b.asBaseline(nil, cmd)
			return cmd.Start()
		}
		all.baseline = []place{{"baseline loop", volumes(driver.Start(b, config), driver.Ext4)}}
	}
	return all
}

func (b bench) subdirectory(parent string) string {
	dir, err := os.MkdirTemp(parent, "")
	require.NoError(b, err)
	b.Cleanup(func() {
		require.NoError(b, sandbox.Release(dir))
		require.NoError(b, os.RemoveAll(dir))
	})
	return dir
}

// loopByHand does what a careful admin would: its image stays allocated, and nothing is initialised in the background.
func (b bench) loopByHand(dir string, size int64) string {
	image, mountPoint := filepath.Join(dir, "image"), filepath.Join(dir, "mnt")
	sandbox.Command(b, "fallocate", "--length", strconv.FormatInt(size, 10), image)
	sandbox.Command(b, "mkfs.ext4", "-q", "-E", "nodiscard,assume_storage_prezeroed=1", image)
	device := sandbox.Command(b, "losetup", "--find", "--show", "--direct-io=on", image)
	require.Equal(b, "1", b.read(filepath.Join("/sys/block", filepath.Base(device), "loop/dio")), "direct I/O of %s", device)
	sandbox.Command(b, "mount", "--mkdir", device, mountPoint)
	return mountPoint
}
