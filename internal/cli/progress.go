package cli

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/berth-csi/berth/internal/cli/terminal"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	barWidth = 20
	// How often progress is written where a line cannot be redrawn.
	logInterval = 10 * time.Second
)

// progressDisplay shows a move: its steps as lines, and its copy as a bar below them.
type progressDisplay struct {
	out *terminal.Writer

	mu sync.Mutex
	// first and began are the start of the present pass.
	first, last   report.Progress
	began, logged time.Time
}

func newProgressDisplay(out *terminal.Writer) *progressDisplay { return &progressDisplay{out: out} }

func (d *progressDisplay) Say(line string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.out.Redraw("")
	d.out.Linef(terminal.Plain, "      %s", line)
}

func (d *progressDisplay) Show(now report.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.began.IsZero() || now.Activity != d.last.Activity || now.Done < d.last.Done {
		d.first, d.began, d.logged = now, time.Now(), time.Now()
	}
	d.last = now
	line := "      " + progressLine(now, now.Done-d.first.Done, time.Since(d.began))
	if !d.out.Redraw(line) && time.Since(d.logged) >= logInterval {
		d.out.Linef(terminal.Plain, "%s", line)
		d.logged = time.Now()
	}
}

func (d *progressDisplay) clear() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.out.Redraw("")
	d.began = time.Time{}
}

// progressLine describes a pass that has gone through some bytes in some time.
func progressLine(now report.Progress, bytes int64, elapsed time.Duration) string {
	switch now.Activity {
	case report.Comparing:
		return "reading what the destination has already"
	case report.Waiting:
		return "waiting for the volume to be unmounted"
	}
	filled := barWidth
	if now.Total > 0 {
		filled = int(barWidth * float64(min(now.Done, now.Total)) / float64(now.Total))
	}
	line := fmt.Sprintf("[%s%s] %s of %s", strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), volume.FormatSize(now.Done), volume.FormatSize(now.Total))
	if bytes <= 0 || elapsed <= 0 {
		return line
	}
	rate := float64(bytes) / elapsed.Seconds()
	left := time.Duration(float64(max(0, now.Total-now.Done))/rate) * time.Second
	return fmt.Sprintf("%s, %s/s, %s left", line, volume.FormatSize(int64(rate)), left)
}
