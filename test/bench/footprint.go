package main

import (
	"context"
	"fmt"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/driver"
)

func footprintSuite(b bench) {
	b.eachPool([]poolKind{ext4Pool}, func(b bench, pool poolKind) {
		b.Table(fmt.Sprintf("Mounted on %s pool", pool), "Start to first call, ms", "Resident MiB after creating them", "After a start", "Idle CPU, % of one processor")
		b.within(func(b bench) { b.footprint(pool, driver.Ext4, 0, 25) })
		for _, kind := range []driver.Kind{driver.Unenforced, driver.Ext4} {
			b.within(func(b bench) { b.footprint(pool, kind, b.volumes, 50) })
		}
	})
}

func (b bench) footprint(pool poolKind, kind driver.Kind, count int, mostMiB float64) {
	config := onDisk(b.disk(pool, volume.GiB+2*int64(count)*kind.SmallSize()))
	d := driver.Start(b, config)
	b.populate(d, kind, count)
	worked := figure.Sample{b.residentMiB(d.PID())}

	var idle, start, restarted figure.Sample
	for range b.repeats {
		before := b.cpuTime(d.PID())
		time.Sleep(b.duration)
		idle.Add(100 * float64(b.cpuTime(d.PID())-before) / float64(b.duration))
	}
	for range b.repeats {
		d.Stop()
		start.Add(b.timed(func() error {
			d.Spawn()
			// This call answers only once the pool is open and all its records are read.
			listed, err := d.Controller.ListVolumes(context.Background(), &csi.ListVolumesRequest{}, grpc.WaitForReady(true))
			if err == nil && len(listed.GetEntries()) != count {
				return fmt.Errorf("the driver lists %d of %d volumes", len(listed.GetEntries()), count)
			}
			return err
		}))
		restarted.Add(b.residentMiB(d.PID()))
	}

	subject := "no volume"
	if count > 0 {
		subject = fmt.Sprintf("%d %s volumes", count, label(kind))
		b.Judge("Start with "+subject+", ms", start, figure.AtMost(1000))
	}
	b.Row(subject, start, worked, restarted, idle)
	b.Judge("Resident MiB with "+subject, figure.Sample{max(worked.Median(), restarted.Median())}, figure.AtMost(mostMiB))
	b.Judge("Idle CPU with "+subject+", %", idle, figure.AtMost(0.1))
}
