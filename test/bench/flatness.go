package main

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/driver"
)

const (
	fewVolumes = 10
	// Enough for a round's 99th percentile to be more than its slowest call.
	toursPerRound = 200
	listing       = "ListVolumes"
)

// tourist calls one driver, and keeps each round's median and 99th percentile of each call.
type tourist struct {
	driver           *driver.Driver
	round            figure.Series
	medians, slowest figure.Series
}

func flatnessSuite(b bench) {
	b.eachPool([]poolKind{ext4Pool}, func(b bench, pool poolKind) {
		for _, kind := range []driver.Kind{driver.Unenforced, driver.Ext4} {
			b.within(func(b bench) { b.flatness(pool, kind) })
		}
	})
}

func (b bench) flatness(pool poolKind, kind driver.Kind) {
	size := 4*volume.GiB + 2*int64(b.volumes)*kind.SmallSize()
	first, second := b.disk(pool, size), b.disk(pool, size)
	few, many := &tourist{driver: b.startAlone(first, asBerth)}, &tourist{driver: b.startAlone(second, asBerth)}
	b.populate(few.driver, kind, fewVolumes)
	b.populate(many.driver, kind, b.volumes)
	for range b.repeats {
		figure.Interleave(toursPerRound, []*tourist{few, many}, func(t *tourist) { t.tour(b, kind) })
		for _, t := range []*tourist{few, many} {
			t.list(b)
			t.endRound()
		}
	}

	b.Table(fmt.Sprintf("Milliseconds, %s on %s", label(kind), pool), fmt.Sprint("Median of ", fewVolumes), fmt.Sprint("Median of ", b.volumes), "Ratio", "Ratio of 99th percentiles")
	var medians, slowest figure.Series
	for _, call := range few.medians.Names {
		median, tail := many.medians.Of(call).Over(few.medians.Of(call)), many.slowest.Of(call).Over(few.slowest.Of(call))
		b.Row(call, few.medians.Of(call), many.medians.Of(call), median, tail)
		if call != listing {
			medians.Add(call, median...)
			slowest.Add(call, tail...)
		}
	}
	subject := fmt.Sprintf("%d %s volumes against %d", b.volumes, label(kind), fewVolumes)
	b.JudgeWorst("Median call, "+subject, &medians, figure.AtMost(1.2))
	b.JudgeWorst("99th percentile, "+subject, &slowest, figure.AtMost(2))
}

// tour takes a volume through every call but the listings.
func (t *tourist) tour(b bench, kind driver.Kind) {
	d, spec := t.driver, driver.Spec{Kind: kind, Size: kind.SmallSize()}
	var v *driver.Volume
	var snapshot string
	call := func(name string, call func() error) { t.round.Add(name, b.timed(call)) }
	call("CreateVolume", func() (err error) { v, err = d.Create(spec); return err })
	call("NodeStageVolume", v.Stage)
	call("NodePublishVolume", v.Publish)
	call("NodeGetVolumeStats", func() error { _, err := v.Usage(); return err })
	call("ControllerGetVolumeHealth", func() error { _, err := v.Problems(); return err })
	call("GetCapacity", func() error { d.Capacity(spec); return nil })
	if isDirectory(kind) {
		// A mounted ext4 grows only with CAP_SYS_RESOURCE.
		call("NodeExpandVolume", func() error { return v.Expand(2 * spec.Size) })
	}
	call("NodeUnpublishVolume", v.Unpublish)
	call("NodeUnstageVolume", v.Unstage)
	call("CreateSnapshot", func() (err error) { snapshot, err = v.Snapshot(rand.Text()); return err })
	call("DeleteSnapshot", func() error { return d.DeleteSnapshot(snapshot) })
	call("DeleteVolume", v.Delete)
	require.NoError(b, forgetPod(v))
}

func (t *tourist) list(b bench) {
	for range toursPerRound / 10 {
		t.round.Add(listing, b.timed(func() error {
			_, err := t.driver.Controller.ListVolumes(context.Background(), &csi.ListVolumesRequest{})
			return err
		}))
	}
}

func (t *tourist) endRound() {
	for _, call := range t.round.Names {
		t.medians.Add(call, t.round.Of(call).Median())
		t.slowest.Add(call, t.round.Of(call).Quantile(0.99))
	}
	t.round = figure.Series{}
}
