package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/driver"
)

// cycler takes volumes of one kind through their lives.
type cycler struct {
	name string
	// pid is the process that does the work.
	pid   int
	cycle func() error
	// reclaim waits for the work that a delete leaves behind.
	reclaim func()
}

const hostPathName = "host-path"

func lifecycleSuite(b bench) {
	b.eachPool([]poolKind{ext4Pool, xfsPool}, func(b bench, pool poolKind) {
		// The disks come first, because a driver's mount table holds on to those that it has seen.
		newDisk := func() string { return b.disk(pool, 64*volume.GiB) }
		own, baseline, peer, bare := newDisk(), newDisk(), newDisk(), newDisk()
		drivers := []*driver.Driver{b.startAlone(own, asBerth)}
		cyclers := berthCyclers("Berth", drivers[0])
		if b.baseline != "" {
			d := b.startAlone(baseline, b.asBaseline)
			drivers, cyclers = append(drivers, d), append(cyclers, berthCyclers("baseline", d)...)
		}
		if b.hostPath != "" {
			d := b.startAlone(peer, b.asHostPath)
			drivers, cyclers = append(drivers, d), append(cyclers, cycler{hostPathName, d.PID(), lifeOn(d, driver.Unenforced), func() {}})
		}
		cyclers = append(cyclers, b.floor(bare))

		empty, cost := b.cycleRates(cyclers)
		for _, d := range drivers {
			b.populate(d, driver.Unenforced, b.volumes)
		}
		crowded, _ := b.cycleRates(cyclers)

		lead := func(rates *figure.Series, name string) figure.Sample {
			return rates.Of(name).Over(rates.Of(hostPathName))
		}
		b.Table(fmt.Sprintf("Lifecycles a second, %s", pool), "Empty node", "Times host-path", "Driver's CPU for each, ms",
			fmt.Sprintf("%d mounted", b.volumes), "Times host-path")
		for _, c := range cyclers {
			b.Row(c.name, empty.Of(c.name), lead(empty, c.name), cost.Of(c.name), crowded.Of(c.name), lead(crowded, c.name))
		}
		judge := func(c cycler, node string, rates *figure.Series, times float64) {
			b.Judge(fmt.Sprintf("Lifecycles / host-path's: %s, %s, %s", c.name, node, pool), lead(rates, c.name), figure.AtLeast(times))
		}
		judge(cyclers[0], "empty node", empty, 10)
		judge(cyclers[0], "crowded node", crowded, 20)
		judge(cyclers[1], "empty node", empty, 2)
		judge(cyclers[2], "empty node", empty, 2)
	})
}

func berthCyclers(name string, d *driver.Driver) (cyclers []cycler) {
	for _, kind := range []driver.Kind{driver.Unenforced, driver.Ext4, driver.XFS} {
		cyclers = append(cyclers, berthCycler(name, d, kind))
	}
	return cyclers
}

func berthCycler(name string, d *driver.Driver, kind driver.Kind) cycler {
	return cycler{name + ", " + label(kind), d.PID(), lifeOn(d, kind), d.AwaitReclaim}
}

func (b bench) cycleRates(cyclers []cycler) (rates, costs *figure.Series) {
	for _, c := range cyclers {
		b.cycleRate(c, b.duration/4)
	}
	rates, costs = &figure.Series{}, &figure.Series{}
	figure.Interleave(b.repeats, cyclers, func(c cycler) {
		rate, cost := b.cycleRate(c, b.duration)
		rates.Add(c.name, rate)
		costs.Add(c.name, cost)
	})
	return rates, costs
}

// cycleRate stops the clock only when the deleted volumes' space is back.
func (b bench) cycleRate(c cycler, duration time.Duration) (perSecond, cpuMilliseconds float64) {
	var cycles atomic.Int64
	busy, start := b.cpuTime(c.pid), time.Now()
	b.inParallel(clients, func(int) error {
		for time.Since(start) < duration {
			if err := c.cycle(); err != nil {
				return err
			}
			cycles.Add(1)
		}
		return nil
	})
	c.reclaim()
	done := float64(cycles.Load())
	return done / time.Since(start).Seconds(), (b.cpuTime(c.pid) - busy).Seconds() * 1000 / done
}

func lifeOn(d *driver.Driver, kind driver.Kind) func() error {
	return func() error {
		v, err := mounted(d, driver.Spec{Kind: kind, Size: volume.GiB})
		if err != nil {
			return err
		}
		if err := v.Remove(); err != nil {
			return err
		}
		return forgetPod(v)
	}
}
