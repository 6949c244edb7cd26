package main

import (
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/volume"
)

func (b bench) process(pid int) procfs.Proc {
	process, err := procfs.NewProc(pid)
	require.NoError(b, err)
	return process
}

// memory returns the MiB that are resident, and those of them that are not pages of a file.
func (b bench) memory(pid int) (resident, private float64) {
	status, err := b.process(pid).NewStatus()
	require.NoError(b, err)
	return float64(status.VmRSS) / float64(volume.MiB), float64(status.RssAnon) / float64(volume.MiB)
}

// cpuTime is that of a process and of the programs that it has run. Its own comes from its CPU clock,
// because the ticks in /proc are too coarse for an idle one.
func (b bench) cpuTime(pid int) time.Duration {
	const (
		schedulerClock = 2 // As clock_getcpuclockid(3) makes the clock's ID.
		tick           = 10 * time.Millisecond
	)
	var own unix.Timespec
	require.NoError(b, unix.ClockGettime(int32(^pid<<3|schedulerClock), &own))
	stat, err := b.process(pid).Stat()
	require.NoError(b, err)
	return time.Duration(own.Nano()) + time.Duration(stat.CUTime+stat.CSTime)*tick
}
