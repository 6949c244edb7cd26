package cluster

import (
	"sync"
	"sync/atomic"
)

// together runs a step for all items at once, and stops the caller if one failed.
func together[Item any](t T, items []Item, step func(Item)) {
	var running sync.WaitGroup
	var finished atomic.Int64
	for _, item := range items {
		running.Go(func() {
			step(item)
			finished.Add(1)
		})
	}
	running.Wait()
	if int(finished.Load()) < len(items) {
		t.FailNow()
	}
}
