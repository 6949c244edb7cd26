package crash

import (
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
)

// Sweep starts the node and crashes it before every step of each of the actions, and after the last.
// In a kind's first life each action is interrupted at its first step, in the next at its second, and so on.
func (n *Node) Sweep(kind driver.Kind, fault Fault, actions ...Action) {
	n.t.Helper()
	capacity := n.startEmpty()
	for number := 1; len(actions) > 0; number++ {
		actions = n.live(kind, fault, actions, number)
	}
	n.finish(capacity)
	n.t.Logf("survived %v", n.Crashes)
}

// AfterTheAnswer is a step number that no action reaches.
const AfterTheAnswer = math.MaxInt

// Try is one life of a Sweep: it starts the node, and crashes it before each action's step with that number.
func (n *Node) Try(kind driver.Kind, fault Fault, number int, actions ...Action) {
	n.t.Helper()
	capacity := n.startEmpty()
	n.live(kind, fault, actions, number)
	n.finish(capacity)
}

// startEmpty starts the driver and returns the pool's capacity.
func (n *Node) startEmpty() int64 {
	n.t.Helper()
	n.Start()
	return n.Pool(volume.DefaultPool).Available
}

// live takes a new tenant through its life, and returns those of the actions that had a step with that number.
func (n *Node) live(kind driver.Kind, fault Fault, actions []Action, number int) (interrupted []Action) {
	n.t.Helper()
	for tenant := n.NewTenant(kind); !tenant.Done(); {
		action := tenant.Next()
		if !slices.Contains(actions, action) {
			require.NoError(n.t, tenant.Act())
		} else if n.interrupt(tenant, fault, number) {
			interrupted = append(interrupted, action)
		}
	}
	return interrupted
}

// interrupt sees the tenant's next action through with a crash before the step with that number.
// If there are too few steps, it crashes after the answer and reports false.
func (n *Node) interrupt(tenant *Tenant, fault Fault, number int) bool {
	n.t.Helper()
	action, where := tenant.Next(), "not reached"
	defer func() {
		if n.t.Failed() {
			n.t.Logf("the %s in %s at step %d was %s", fault, action, number, where)
		}
	}()
	trap := n.SetTrap(nth(number, fault))
	defer trap.Release()
	answer := make(chan error, 1)
	go func() { answer <- tenant.Act() }()
	select {
	case err := <-answer:
		n.stopWatching()
		require.NoError(n.t, err)
		where = "after the answer"
		n.Survive(fault)
		return false
	case step := <-trap.Sprung:
		where = "before " + step.String()
		n.Crash(fault)
		n.stopWatching()
		n.retryAfter(fault, <-answer, tenant, trap)
		return true
	}
}

func (n *Node) retryAfter(fault Fault, answer error, tenant *Tenant, trap Trap) {
	n.t.Helper()
	n.Recover(fault)
	// A program that outlived the driver goes on only now, when it can do most harm.
	trap.Release()
	if answer != nil {
		require.ErrorIs(n.t, answer, errCrashed)
		require.NoError(n.t, tenant.Act())
	}
	// The retry may have found its work done and not yet durable.
	if fault == Kill {
		n.Survive(PowerCut)
	}
}

// InterruptFirstStart starts the node with a crash before the step with that number. Then it
// creates a volume, and cuts the power.
// If there are too few steps, it crashes once the pool is ready and reports false.
func (n *Node) InterruptFirstStart(fault Fault, number int) (interrupted bool) {
	n.t.Helper()
	trap := n.SetTrap(nth(number, fault))
	defer trap.Release()
	n.Spawn()
	ready := make(chan error, 1)
	go func() { ready <- n.retry(n.poolReady) }()
	select {
	case err := <-ready:
		require.NoError(n.t, err)
		n.Crash(fault)
	case <-trap.Sprung:
		interrupted = true
		n.Crash(fault)
		<-ready
	}
	n.stopWatching()
	n.Recover(fault)
	require.NoError(n.t, n.NewTenant(driver.Unenforced).Act())
	n.Survive(PowerCut)
	return interrupted
}
