package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/driver"
)

func footprintSuite(b bench) {
	b.eachPool([]poolKind{ext4Pool}, func(b bench, pool poolKind) {
		b.Table(fmt.Sprintf("Mounted on %s", pool), "Start to first call, ms", "Resident MiB", "CPU with no caller, %", "With probes and polls, %")
		b.within(func(b bench) { b.footprint(pool, driver.Ext4, 0, 25) })
		for _, kind := range []driver.Kind{driver.Unenforced, driver.Ext4} {
			b.within(func(b bench) { b.footprint(pool, kind, b.volumes, 50) })
		}
	})
}

func (b bench) footprint(pool poolKind, kind driver.Kind, count int, mostMiB float64) {
	config := onDisk(b.disk(pool, volume.GiB+2*int64(count)*kind.SmallSize()))
	address := b.freeAddress()
	config.Args = append(config.Args, "--http-endpoint", address)
	d := driver.Start(b, config)
	volumes := b.populate(d, kind, count)
	b.inParallel(count, func(i int) error { _, err := volumes[i].Usage(); return err })
	b.get(address, "/metrics")
	mebibytes, _ := b.memory(d.PID())
	resident := figure.Sample{mebibytes}
	uncalled := b.cpuShare(d, func() { time.Sleep(time.Duration(b.repeats) * b.duration) })
	polled := b.cpuShare(d, func() { b.poll(d, address) })

	var start figure.Sample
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
	}

	subject := "no volume"
	if count > 0 {
		subject = fmt.Sprintf("%d %s volumes", count, label(kind))
		b.Judge("Start with "+subject+", ms", start, figure.AtMost(1000))
	}
	b.Row(subject, start, resident, uncalled, polled)
	b.Judge("Resident MiB with "+subject, resident, figure.AtMost(mostMiB))
	b.Judge("Idle CPU under probes and polls with "+subject+", %", polled, figure.AtMost(0.1))
}

// cpuShare returns the percentage of one processor that the driver takes meanwhile.
func (b bench) cpuShare(d *driver.Driver, meanwhile func()) figure.Sample {
	before := b.cpuTime(d.PID())
	took := figure.Milliseconds(meanwhile)
	return figure.Sample{100 * (b.cpuTime(d.PID()) - before).Seconds() * 1000 / took}
}

// poll asks what kubelet's probes and csi-provisioner ask of an idle node in 30 s, with the chart's defaults.
func (b bench) poll(d *driver.Driver, address string) {
	for _, class := range []driver.Kind{driver.Ext4, driver.Ext4, driver.Quota, driver.Unenforced} {
		d.Capacity(driver.Spec{Kind: class})
	}
	for second := 0; second < 30; second += 2 {
		b.get(address, "/readyz")
		if second%10 == 0 {
			b.get(address, "/healthz")
		}
		time.Sleep(2 * time.Second)
	}
}

func (b bench) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	require.NoError(b, listener.Close())
	return listener.Addr().String()
}

// get makes a connection for each request, as kubelet does.
func (b bench) get(address, path string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address + path)
	require.NoError(b, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	require.NoError(b, err)
	require.Equal(b, http.StatusOK, response.StatusCode, path)
}
