package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/driver"
)

// exercise times the steps of one feature at one size.
type exercise struct {
	bench
	driver *driver.Driver
	steps  *figure.Series
}

func featuresSuite(b bench) {
	b.eachPool([]poolKind{ext4Pool, xfsPool}, func(b bench, pool poolKind) {
		d := driver.Start(b, onDisk(b.disk(pool, b.largest*9/8+64*volume.GiB)))
		compare := func(subject string, small, large int64, describe func(int64) string, run func(exercise, int64)) {
			var steps [2]figure.Series
			sizes := [2]int64{small, large}
			figure.Interleave(b.repeats, []int{0, 1}, func(i int) { run(exercise{b, d, &steps[i]}, sizes[i]) })
			b.Table(fmt.Sprintf("Milliseconds, %s, %s", subject, pool), describe(small), describe(large))
			for _, step := range steps[0].Names {
				b.Row(step, steps[0].Of(step), steps[1].Of(step))
			}
		}
		files := func(count int64) string { return fmt.Sprint(count, " files") }
		for _, kind := range []driver.Kind{driver.Ext4, driver.XFS, driver.Block} {
			compare("empty "+label(kind), volume.GiB, b.largest, volume.FormatSize, func(e exercise, size int64) { e.emptyVolume(kind, size) })
		}
		compare("idle loop ext4 with data", 16*volume.MiB, volume.GiB, volume.FormatSize, exercise.imageCopies)
		compare("unenforced directory", 1000, int64(b.files), files, exercise.manyFiles)
		compare("idle unenforced directory", 100, int64(b.files/10), files, exercise.directoryCopies)
	})
}

func (e exercise) step(name string, call func() error) { e.steps.Add(name, e.timed(call)) }

func (e exercise) create(step string, spec driver.Spec) (v *driver.Volume) {
	e.step(step, func() (err error) { v, err = e.driver.Create(spec); return err })
	return v
}

func (e exercise) statistics(v *driver.Volume) {
	e.step("first statistics", func() error {
		for {
			// A large directory is walked in the background, and each call waits a second for that.
			if _, err := v.Usage(); status.Code(err) != codes.Unavailable || !e.driver.Running() {
				return err
			}
		}
	})
}

func (e exercise) delete(v *driver.Volume) {
	e.step("delete", v.Delete)
	e.steps.Add("reclaim, rounded up to 20 ms", figure.Milliseconds(e.driver.AwaitReclaim))
}

func (e exercise) discard(volumes ...*driver.Volume) {
	for _, v := range volumes {
		require.NoError(e, v.Remove())
	}
	e.driver.AwaitReclaim()
}

func (e exercise) emptyVolume(kind driver.Kind, size int64) {
	v := e.create("create", driver.Spec{Kind: kind, Size: size})
	time.Sleep(schedulerPause)
	e.step("stage and publish", v.Mount)
	e.statistics(v)
	e.step("unpublish and unstage", v.Unmount)
	e.delete(v)

	v = e.driver.Mounted(driver.Spec{Kind: kind, Size: size / 2})
	var err error
	took := figure.Milliseconds(func() { err = v.Expand(size) })
	if kind == driver.Ext4 && status.Code(err) == codes.FailedPrecondition {
		// Without CAP_SYS_RESOURCE an ext4 grows at its next mount.
		require.NoError(e, v.Unmount())
		e.step("grow from half, at the next mount", func() error { return errors.Join(v.Mount(), v.Expand(size)) })
	} else {
		require.NoError(e, err)
		e.steps.Add("grow from half, while mounted", took)
	}
	e.discard(v)
}

func (e exercise) imageCopies(data int64) {
	v := e.driver.Mounted(driver.Spec{Kind: driver.Ext4, Size: 2 * volume.GiB})
	e.writeData(v.Path, data)
	require.NoError(e, v.Unmount())
	e.step("fsck", func() error { _, err := e.driver.Admin("fsck", v.ID); return err })
	e.copies(v)
}

func (e exercise) directoryCopies(files int64) {
	v := e.directoryWith(files, 1000)
	require.NoError(e, v.Unmount())
	e.copies(v)
}

func (e exercise) copies(v *driver.Volume) {
	var snapshot string
	e.step("snapshot", func() (err error) { snapshot, err = v.Snapshot(rand.Text()); return err })
	restored := e.create("restore", driver.Spec{Kind: v.Kind, Size: v.Size, FromSnapshot: snapshot})
	clone := e.create("clone", driver.Spec{Kind: v.Kind, Size: v.Size, FromVolume: v.ID})
	e.step("delete the snapshot", func() error { return e.driver.DeleteSnapshot(snapshot) })
	e.discard(v, restored, clone)
}

func (e exercise) manyFiles(files int64) {
	v := e.directoryWith(files, 0)
	e.statistics(v)
	require.NoError(e, v.Unmount())
	e.delete(v)
}

// directoryWith returns a mounted volume whose files are on disk, a thousand to a directory.
func (e exercise) directoryWith(files int64, bytesEach int) *driver.Volume {
	const perDirectory = 1000
	v, content := e.driver.Mounted(driver.Spec{Kind: driver.Unenforced, Size: volume.GiB}), make([]byte, bytesEach)
	e.inParallel(int(files+perDirectory-1)/perDirectory, func(i int) error {
		dir := filepath.Join(v.Path, strconv.Itoa(i))
		err := os.Mkdir(dir, 0o755)
		for file := i * perDirectory; err == nil && file < min((i+1)*perDirectory, int(files)); file++ {
			err = os.WriteFile(filepath.Join(dir, strconv.Itoa(file)), content, 0o644)
		}
		return err
	})
	require.NoError(e, durable.SyncFilesystem(v.Path))
	return v
}
