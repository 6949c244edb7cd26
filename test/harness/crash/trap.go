package crash

import (
	"sync"
	"sync/atomic"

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

// nth returns a condition for SetTrap: the step with that number, from 1, among those that the fault can fall before.
func nth(number int, fault Fault) func(gate.Step) bool {
	var seen atomic.Int64
	return func(step gate.Step) bool {
		// Only a sync or a rename changes what a power cut can leave behind for good.
		counts := fault == Kill || step.Call.IsSync() || step.Call == gate.Rename
		return counts && seen.Add(1) == int64(number)
	}
}
