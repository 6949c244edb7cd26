package crash

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/gate"
)

// Trap holds the first step that springs it.
type Trap struct {
	// Sprung receives the step.
	Sprung chan gate.Step
	// Release lets the step go on, if its program still lives.
	Release func()
}

// SetTrap watches the driver for a step that springs is true of.
func (n *Node) SetTrap(springs func(gate.Step) bool) Trap {
	released := make(chan struct{})
	trap := Trap{Sprung: make(chan gate.Step, 1), Release: sync.OnceFunc(func() { close(released) })}
	var sprung atomic.Bool
	n.watch(func(step gate.Step) {
		if springs(step) && !sprung.Swap(true) {
			trap.Sprung <- step
			<-released
		}
	})
	n.t.Cleanup(trap.Release)
	return trap
}

// Nth returns a condition for SetTrap: the step with that number, from 1, among those that the fault can fall before.
func Nth(number int, fault Fault) func(gate.Step) bool {
	var seen atomic.Int64
	return func(step gate.Step) bool {
		// Only a sync or a rename changes what a power cut can leave behind for good.
		counts := fault == Kill || step.Call.IsSync() || step.Call == gate.Rename
		return counts && seen.Add(1) == int64(number)
	}
}

// Sweep starts the node and crashes it before every step of each of the actions, and after the last.
// In a kind's first life each action is interrupted at its first step, in the next at its second, and so on.
func (n *Node) Sweep(kind driver.Kind, fault Fault, actions ...Action) {
	n.t.Helper()
	n.Start()
	capacity := n.Pool(volume.DefaultPool).Available
	unswept := slices.Clone(actions)
	for number := 1; len(unswept) > 0; number++ {
		var interrupted []Action
		for tenant := n.NewTenant(kind); !tenant.Done(); {
			action := tenant.Next()
			if !slices.Contains(unswept, action) {
				require.NoError(n.t, tenant.Act())
			} else if n.interrupt(tenant, fault, number) {
				interrupted = append(interrupted, action)
			}
		}
		unswept = interrupted
	}
	n.Finish(capacity)
	n.t.Logf("survived %v", n.Crashes)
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
	trap := n.SetTrap(Nth(number, fault))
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

// InterruptFirstStart starts the node with a crash before the step with that number, and recovers.
// If there are too few steps, it crashes once the pool is ready and reports false.
func (n *Node) InterruptFirstStart(fault Fault, number int) (interrupted bool) {
	n.t.Helper()
	trap := n.SetTrap(Nth(number, fault))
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
	return interrupted
}
