package directory

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	// Two, so that one huge volume does not keep all the others unmeasured.
	parallelWalks = 2
	// A volume rests for this many times as long as its walk took, and at least leastRest.
	restFactor = 50
	leastRest  = 5 * time.Second
	// How long a call waits for a volume's first figure.
	firstPatience = time.Second
)

// walks measures volumes in the background, and only those that someone asks about.
type walks struct {
	ctx   context.Context
	slots *semaphore.Weighted

	mu      sync.Mutex
	volumes map[volume.ID]*measurement
}

type measurement struct {
	usage tree.Usage
	// known is closed when there is a usage.
	known     chan struct{}
	markKnown func()
	running   bool
	due       time.Time
}

func newWalks(ctx context.Context) *walks {
	return &walks{ctx: ctx, slots: semaphore.NewWeighted(parallelWalks), volumes: map[volume.ID]*measurement{}}
}

// usage returns the last figure, and starts a walk if one is due.
func (w *walks) usage(ctx context.Context, id volume.ID, dir string) (tree.Usage, error) {
	m := w.refresh(id, dir)
	ctx, cancel := context.WithTimeout(ctx, firstPatience)
	defer cancel()
	select {
	case <-m.known:
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if m.usage.Inodes == 0 {
		return tree.Usage{}, volume.Errorf(volume.ErrUnavailable, "the volume is still being measured: ask again later")
	}
	return m.usage, nil
}

func (w *walks) refresh(id volume.ID, dir string) *measurement {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := w.volumes[id]
	if m == nil {
		known := make(chan struct{})
		m = &measurement{known: known, markKnown: sync.OnceFunc(func() { close(known) })}
		w.volumes[id] = m
	}
	if !m.running && time.Now().After(m.due) {
		m.running = true
		go w.walk(m, dir)
	}
	return m
}

func (w *walks) walk(m *measurement, dir string) {
	if w.slots.Acquire(w.ctx, 1) != nil {
		return
	}
	defer w.slots.Release(1)
	start := time.Now()
	usage, err := tree.Measure(w.ctx, dir)

	w.mu.Lock()
	defer w.mu.Unlock()
	m.running, m.due = false, time.Now().Add(max(leastRest, restFactor*time.Since(start)))
	if err != nil {
		klog.ErrorS(err, "Cannot measure a volume")
		return
	}
	m.usage = usage
	m.markKnown()
}

func (w *walks) forget(id volume.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.volumes, id)
}
