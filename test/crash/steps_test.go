package crash_test

import (
	"fmt"
	"testing"

	"github.com/berth-csi/berth/test/harness/crash"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/scratch"
)

var (
	faults  = []crash.Fault{crash.Kill, crash.PowerCut, crash.PowerCutAfterCommit}
	actions = []crash.Action{
		crash.Create, crash.Mount, crash.Grow, crash.GrowAtStage, crash.Snapshot,
		crash.Clone, crash.Restore, crash.Unmount, crash.Delete, crash.DeleteSnapshot,
	}
)

type sweep struct {
	pool  scratch.Type
	kind  driver.Kind
	fault crash.Fault
}

func sweeps() []sweep {
	if !*long {
		return []sweep{
			{scratch.Ext4, driver.Ext4, crash.PowerCutAfterCommit},
			{scratch.XFS, driver.Block, crash.PowerCut},
			{scratch.Ext4, driver.Unenforced, crash.Kill},
		}
	}
	var all []sweep
	for _, pool := range pools {
		for _, kind := range kinds {
			for _, fault := range faults {
				all = append(all, sweep{pool, kind, fault})
			}
		}
	}
	return all
}

func TestCrashBetweenAnyTwoStepsLosesAndLeaksNothing(t *testing.T) {
	t.Parallel()
	for _, s := range sweeps() {
		t.Run(fmt.Sprintf("%s on %s/%s", s.kind, s.pool, s.fault), func(t *testing.T) {
			t.Parallel()
			newNode(t, s.pool).Sweep(s.kind, s.fault, actions...)
		})
	}
}
