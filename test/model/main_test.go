// Package model_test sends random concurrent calls to the real driver, and compares what it answers, and
// what the kernel then shows, with a simple model.
package model_test

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
	"github.com/berth-csi/berth/test/harness/seeded"
)

const steps = 60

func TestMain(m *testing.M) {
	flag.BoolFunc("long", "run many more sequences, from a new seed", func(string) error {
		return errors.Join(flag.Set("rapid.checks", "50"), flag.Set("rapid.seed", "0"))
	})
	// A race seldom repeats itself, so looking for a shorter sequence gains little.
	if err := errors.Join(flag.Set("rapid.checks", "2"), flag.Set("rapid.shrinktime", "1ns")); err != nil {
		panic(err)
	}
	sandbox.Main(m)
}

func TestTheDriverAgreesWithItsModel(t *testing.T) {
	// rapid would count a skip as a sequence that it could not draw.
	sandbox.Dir(t)
	for _, filesystem := range []scratch.Type{scratch.Ext4, scratch.XFS, scratch.Btrfs} {
		for _, kinds := range [][families]driver.Kind{{driver.Ext4, driver.Block}, {driver.XFS, driver.Unenforced}} {
			t.Run(fmt.Sprintf("%s and %s on %s", kinds[0], kinds[1], filesystem), func(t *testing.T) {
				t.Parallel()
				seeded.Check(t, func(sequence *rapid.T) {
					current := &trial{T: sequence, test: t}
					run(current, newWorld(current, kinds, filesystem))
				})
			})
		}
	}
}

// A trial tells the test of its failure directly. rapid shows only one that it can repeat, and would lose a race.
type trial struct {
	*rapid.T
	test    *testing.T
	history []string
}

func (t *trial) Logf(format string, args ...any) {
	if t.Failed() {
		t.test.Logf(format, args...)
	}
	t.history = append(t.history, fmt.Sprintf(format, args...))
}

func (t *trial) Errorf(format string, args ...any) {
	t.test.Logf("after\n%s\n%s", strings.Join(t.history, "\n\n"), fmt.Sprintf(format, args...))
	t.Fail()
}

func run(t *trial, w *world) {
	for range steps {
		switch n := evenly(t, "step", 40); {
		case n < 28:
			w.callAtOnce(t)
		case n < 37:
			w.write(t)
		case n < 39:
			w.restart(t)
		default:
			w.reboot(t)
		}
		w.compare(t)
	}
	w.finish(t)
}
