package crash_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/berth-csi/berth/test/harness/crash"
)

func TestRandomCrashesUnderLoadLoseAndLeakNothing(t *testing.T) {
	t.Parallel()
	kills, cuts := 40, 12
	if *long {
		kills, cuts = 1000, 200
	}
	for i, pool := range pools {
		t.Run(string(pool), func(t *testing.T) {
			t.Parallel()
			faults := slices.Concat(
				slices.Repeat([]crash.Fault{crash.Kill}, kills/len(pools)),
				slices.Repeat([]crash.Fault{crash.PowerCut, crash.PowerCutAfterCommit}, cuts/2/len(pools)))
			random := rand.New(rand.NewPCG(*seed, uint64(i)))
			random.Shuffle(len(faults), func(a, b int) { faults[a], faults[b] = faults[b], faults[a] })
			newNode(t, pool).Storm(random, faults, kinds...)
		})
	}
}
