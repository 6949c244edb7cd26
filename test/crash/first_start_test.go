package crash_test

import (
	"fmt"
	"testing"

	"github.com/berth-csi/berth/test/harness/crash"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestCrashWhileAPoolIsFirstMadeLeavesItUsable(t *testing.T) {
	t.Parallel()
	tried := []crash.Fault{crash.Kill}
	if *long {
		tried = faults
	}
	for _, fault := range tried {
		for number, interrupted := 1, true; interrupted && !t.Failed(); number++ {
			interrupted = false
			t.Run(fmt.Sprint(fault, " at step ", number), func(t *testing.T) {
				interrupted = newNode(t, scratch.Ext4).InterruptFirstStart(fault, number)
			})
		}
	}
}
