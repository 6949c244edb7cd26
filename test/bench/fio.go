package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

type workload struct{ name, args string }

const (
	writtenFile = "--filename=data --size=256M "
	directIO    = writtenFile + "--time_based --direct=1 --ioengine=libaio "
	syncedIO    = "--rw=write --bs=4k --fdatasync=1 "
)

// These run on a file that has been written already.
var steadyWorkloads = []workload{
	{"4k random read, depth 1", directIO + "--rw=randread --bs=4k --iodepth=1"},
	{"4k random write, depth 1", directIO + "--rw=randwrite --bs=4k --iodepth=1"},
	{"4k random read, depth 32", directIO + "--rw=randread --bs=4k --iodepth=32"},
	{"4k random write, depth 32", directIO + "--rw=randwrite --bs=4k --iodepth=32"},
	{"1M sequential read, depth 4", directIO + "--rw=read --bs=1M --iodepth=4"},
	{"1M sequential write, depth 4", directIO + "--rw=write --bs=1M --iodepth=4"},
	{"4k overwrite and fdatasync", writtenFile + syncedIO + "--time_based"},
}

// These get a new volume each time.
var (
	syncedAppend = workload{"4k append and fdatasync, new volume", syncedIO + "--size=256M --fallocate=none --create_on_open=1"}
	smallFiles   = workload{"4k files, new volume", "--rw=write --bs=4k --filesize=4k --nrfiles=10000 --openfiles=1 " +
		"--file_service_type=sequential --fallocate=none --create_on_open=1"}
)

func fioSuite(b bench) {
	b.eachPool([]poolKind{ext4Pool, xfsPool, hostPool}, func(b bench, pool poolKind) {
		p := b.places(pool, volume.GiB)
		contenders := append([]place{p.bare, p.directory, p.loop, p.byHand}, p.baseline...)
		headings := []string{pool.String(), "Bare pool, operations a second", "Unenforced directory / bare", "Loop / bare", "Loop / by hand"}
		for _, other := range p.baseline {
			headings = append(headings, "Loop / "+other.name)
		}
		b.Table(headings...)

		var directory, loop figure.Series
		compare := func(w workload, dirOf func(bench, place) string) {
			var rates figure.Series
			figure.Interleave(b.repeats, contenders, func(c place) {
				b.within(func(b bench) { rates.Add(c.name, b.fio(dirOf(b, c), w)) })
			})
			ratio := func(of, to place) figure.Sample { return rates.Of(of.name).Over(rates.Of(to.name)) }
			row := []figure.Sample{rates.Of(p.bare.name), ratio(p.directory, p.bare), ratio(p.loop, p.bare), ratio(p.loop, p.byHand)}
			for _, other := range p.baseline {
				row = append(row, ratio(p.loop, other))
			}
			b.Row(w.name, row...)
			directory.Add(w.name, ratio(p.directory, p.bare)...)
			loop.Add(w.name, ratio(p.loop, p.byHand)...)
		}
		b.within(func(b bench) {
			dirs := map[string]string{}
			for _, c := range contenders {
				dirs[c.name] = c.create(b, schedulerPause)
				b.writeData(dirs[c.name], 256*volume.MiB)
			}
			for _, w := range steadyWorkloads {
				compare(w, func(_ bench, c place) string { return dirs[c.name] })
			}
		})
		for _, w := range []workload{syncedAppend, smallFiles} {
			compare(w, func(b bench, c place) string { return c.create(b, schedulerPause) })
		}

		// A volume that is staged at once has had no time to have its journal written ahead.
		compare(workload{syncedAppend.name + " staged at once", syncedAppend.args}, func(b bench, c place) string { return c.create(b, 0) })

		b.JudgeWorst(fmt.Sprintf("fio, unenforced directory / bare, %s", pool), &directory, figure.AtLeast(0.97))
		b.JudgeWorst(fmt.Sprintf("fio, loop / by hand, %s", pool), &loop, figure.AtLeast(1))
		b.Judge(fmt.Sprintf("Synced writes on a new volume, loop / by hand, %s", pool), loop.Of(syncedAppend.name), figure.AtLeast(1.3))
	})
}

// writeData writes the file "data" in sequence, with bytes that do not compress, and syncs it.
func (b bench) writeData(dir string, size int64) {
	sandbox.Command(b, "fio", "--name=data", "--directory="+dir, "--filename=data", fmt.Sprint("--size=", size),
		"--rw=write", "--bs=1M", "--direct=1", "--ioengine=libaio", "--iodepth=4", "--end_fsync=1")
	require.FileExists(b, filepath.Join(dir, "data"))
}

// fio returns operations a second. Writing out what the job left in the page cache counts as part of it.
func (b bench) fio(dir string, w workload) float64 {
	require.NoError(b, durable.SyncFilesystem(dir))
	common := []string{"--name=job", "--thread", "--output-format=json", "--directory=" + dir, fmt.Sprintf("--runtime=%dms", b.duration.Milliseconds())}
	output := sandbox.Command(b, "fio", slices.Concat(common, strings.Fields(w.args))...)
	flush := b.timed(func() error { return durable.SyncFilesystem(dir) })

	type direction struct {
		Operations   float64 `json:"total_ios"`
		Milliseconds float64 `json:"runtime"`
	}
	var result struct {
		Jobs [1]struct{ Read, Write direction }
	}
	require.NoError(b, json.Unmarshal([]byte(output), &result))
	read, write := result.Jobs[0].Read, result.Jobs[0].Write
	require.Positive(b, read.Operations+write.Operations, "operations of %s", w.name)
	return 1000 * (read.Operations + write.Operations) / (read.Milliseconds + write.Milliseconds + flush)
}
