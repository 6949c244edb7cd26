package crash

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/berth-csi/berth/test/harness/driver"
)

// longestCalm bounds the time between crashes. It lets a tenant get through a few actions.
const longestCalm = 250 * time.Millisecond

// Storm starts the node, keeps one tenant of each of the kinds at work, and has the faults strike
// in turn at random moments.
func (n *Node) Storm(random *rand.Rand, faults []Fault, kinds ...driver.Kind) {
	n.t.Helper()
	capacity := n.startEmpty()
	tenants := make([]*Tenant, len(kinds))
	for _, fault := range faults {
		var work errgroup.Group
		for i, kind := range kinds {
			if tenants[i] == nil || tenants[i].Done() {
				tenants[i] = n.NewTenant(kind)
			}
		}
		for _, tenant := range tenants {
			work.Go(tenant.actUntilCrash)
		}
		time.Sleep(time.Duration(random.Int64N(int64(longestCalm))))
		n.Crash(fault)
		// A pod's write to a frozen volume would wait for the next driver, but no tenant writes during its own snapshot.
		require.NoError(n.t, work.Wait())
		n.Recover(fault)
	}
	n.finish(capacity)
	n.t.Logf("%d tenants survived %v", n.admitted, n.Crashes)
}

func (t *Tenant) actUntilCrash() error {
	for !t.Done() && !t.node.down.Load() {
		if err := t.Act(); err != nil && !errors.Is(err, errCrashed) {
			return err
		}
	}
	return nil
}
