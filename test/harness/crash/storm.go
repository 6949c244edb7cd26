package crash

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/gate"
)

// A crash comes after a random number of steps, so that a slow machine gets as much done between two as a
// fast one, and then after a random time, so that it can fall anywhere.
const (
	mostSteps    = 40
	longestDelay = 10 * time.Millisecond
)

// Storm starts the node, keeps one tenant of each of the kinds at work, and has the faults strike
// in turn at random moments.
func (n *Node) Storm(random *rand.Rand, faults []Fault, kinds ...driver.Kind) {
	n.t.Helper()
	capacity := n.startEmpty()
	tenants := make([]*Tenant, len(kinds))
	for _, fault := range faults {
		for i, kind := range kinds {
			if tenants[i] == nil || tenants[i].Done() {
				tenants[i] = n.NewTenant(kind)
			}
		}
		n.strike(random, fault, tenants)
		n.Recover(fault)
	}
	n.finish(capacity)
	n.t.Logf("%d tenants survived %v", n.admitted, n.Crashes)
}

// strike sets the tenants to work, crashes the node, and waits until they have noticed.
func (n *Node) strike(random *rand.Rand, fault Fault, tenants []*Tenant) {
	n.t.Helper()
	due, isDue := make(chan struct{}), nth(1+random.IntN(mostSteps), Kill)
	n.watch(func(step gate.Step) {
		if isDue(step) {
			close(due)
		}
	})
	var work errgroup.Group
	for _, tenant := range tenants {
		work.Go(tenant.actUntilCrash)
	}
	idle := make(chan struct{})
	go func() {
		_ = work.Wait() // The error is checked after the crash.
		close(idle)
	}()
	select {
	case <-due:
	case <-idle:
	}
	time.Sleep(time.Duration(random.Int64N(int64(longestDelay))))
	n.Crash(fault)
	// A write to a frozen volume would wait for the next driver, but no tenant writes during its own snapshot.
	require.NoError(n.t, work.Wait())
}

func (t *Tenant) actUntilCrash() error {
	for !t.Done() && !t.node.down.Load() {
		if err := t.Act(); err != nil && !errors.Is(err, errCrashed) {
			return err
		}
	}
	return nil
}
