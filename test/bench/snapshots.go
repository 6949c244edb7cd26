package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// source is a mounted volume, with the pause and the time to ready of each of its snapshots.
type source struct {
	*driver.Volume
	data         int64
	pause, ready figure.Sample
}

func snapshotsSuite(b bench) {
	b.Table("Snapshot of a quiet, mounted ext4 volume", "Pause, ms", "Ready, s")
	b.eachPool([]poolKind{xfsPool, btrfsPool, ext4Pool}, func(b bench, pool poolKind) {
		room := 4 * volume.GiB
		for _, data := range b.snapshotSizes {
			room += 4 * data
		}
		disk := b.disk(pool, room)
		d := driver.Start(b, onDisk(disk))
		var sources []*source
		for _, data := range b.snapshotSizes {
			v := b.keepMounted(d, d.Created(driver.Spec{Kind: driver.Ext4, Size: data*9/8 + 64*volume.MiB}))
			b.writeData(v.Path, data)
			sources = append(sources, &source{Volume: v, data: data})
		}
		figure.Interleave(b.repeats, sources, func(s *source) {
			require.NoError(b, d.DeleteSnapshot(s.snapshot(b, d)))
			d.AwaitReclaim()
			if pool != hostPool {
				// The scratch disk is sparse, and would grow by every snapshot.
				sandbox.Command(b, "fstrim", disk)
			}
			// XFS leaves its discards in the disk's queue, where this write waits for them.
			require.NoError(b, durable.ReplaceFile(filepath.Join(disk, "settled"), []byte{1}))
			require.NoError(b, durable.SyncFilesystem(disk))
		})

		var pauses figure.Series
		for _, s := range sources {
			b.Row(fmt.Sprintf("%s of data, %s", volume.FormatSize(s.data), pool), s.pause, s.ready)
			pauses.Add(volume.FormatSize(s.data), s.pause...)
		}
		if pool == xfsPool || pool == btrfsPool {
			b.JudgeWorst(fmt.Sprintf("Snapshot pause, ms, %s", pool), &pauses, figure.AtMost(50))
		}
	})
}

func (s *source) snapshot(b bench, d *driver.Driver) string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	var writer errgroup.Group
	var writes figure.Sample
	writer.Go(func() (err error) { writes, err = timeWrites(ctx, filepath.Join(s.Path, "probe")); return err })

	var response *csi.CreateSnapshotResponse
	s.ready.Add(b.timed(func() (err error) {
		response, err = d.Controller.CreateSnapshot(ctx, &csi.CreateSnapshotRequest{
			SourceVolumeId: s.ID, Name: rand.Text(), Parameters: map[string]string{"maxPause": "5m"},
		})
		return err
	}) / 1000)
	cancel()
	require.NoError(b, writer.Wait())
	s.pause.Add(slices.Max(writes))
	return response.GetSnapshot().GetSnapshotId()
}

// timeWrites sees a freeze as an application does: it rewrites one byte every millisecond, until ctx ends.
func timeWrites(ctx context.Context, path string) (writes figure.Sample, err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for ; err == nil && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		writes.Add(figure.Milliseconds(func() { _, err = file.WriteAt([]byte{1}, 0) }))
	}
	return writes, err
}
