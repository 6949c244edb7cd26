// Command bench measures Berth against its peers and its targets, and prints Markdown.
// docs/performance.md describes each suite.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// bench is what a suite works with. A failure ends that suite alone.
type bench struct {
	sandbox.T
	*figure.Report
	options
}

type suite struct {
	name string
	run  func(bench)
}

var suites = []suite{
	{"lifecycle", lifecycleSuite},
	{"flatness", flatnessSuite},
	{"footprint", footprintSuite},
	{"quota", quotaSuite},
	{"fio", fioSuite},
	{"pgbench", pgbenchSuite},
	{"features", featuresSuite},
	{"snapshots", snapshotsSuite},
	{"replica", replicaSuite},
	{"burst", burstSuite},
	{"plugin", pluginSuite},
	{"scale", scaleSuite},
	{"move", moveSuite},
}

func main() {
	o := parseOptions()
	// The clients share the processors with what they measure.
	debug.SetGCPercent(800)
	sandbox.Run(func(t sandbox.T) {
		b := bench{t, &figure.Report{Out: os.Stdout}, o}
		b.Say("Linux %s, %d processors, %s. A cell is the median of %d rounds, then the least and the greatest.",
			b.read("/proc/sys/kernel/osrelease"), runtime.NumCPU(), runtime.GOARCH, o.repeats)
		for _, s := range o.suites {
			b.Say("## %s", s.name)
			start, load := time.Now(), b.load()
			if !assert.True(t, b.try(s.run), "the suite %s failed", s.name) {
				b.Say("This suite failed, and what it has not printed is not measured.")
			}
			b.Say("That took %s. The load average was %s before and %s after.", time.Since(start).Round(time.Second), load, b.load())
		}
		b.Conclude()
	})
}

// try runs a part, removes what the part made, and reports whether it succeeded.
func (b bench) try(part func(bench)) bool {
	return sandbox.Scope(func(t sandbox.T) { part(bench{t, b.Report, b.options}) })
}

// within is try for a part that must succeed.
func (b bench) within(part func(bench)) {
	if !b.try(part) {
		b.FailNow()
	}
}

func (b bench) read(path string) string {
	data, err := os.ReadFile(path)
	require.NoError(b, err)
	return strings.TrimSpace(string(data))
}

func (b bench) load() string { return strings.Fields(b.read("/proc/loadavg"))[0] }

// timed returns the milliseconds taken by a call that must succeed.
func (b bench) timed(call func() error) float64 {
	var err error
	took := figure.Milliseconds(func() { err = call() })
	require.NoError(b, err)
	return took
}
