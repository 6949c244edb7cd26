package loop

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	// Kubernetes stages a volume about a second after its creation. For a caller that does so at once, nothing is begun.
	warmUpDelay = 50 * time.Millisecond
	// The whole journal of an ext4 below 32 GiB, and little enough to be written within that second.
	prewriteLimit = 128 * volume.MiB
)

// warmUps are the new volumes that are being readied for their first pod, or wait to be.
type warmUps struct {
	mu      sync.Mutex
	byImage map[string]warmUp
	// turns keep a burst of claims from taking a disk away from its pods.
	turns map[uint64]*semaphore.Weighted
}

type warmUp struct {
	start  *time.Timer
	cancel context.CancelFunc
	ended  chan struct{}
}

func newWarmUps() *warmUps {
	return &warmUps{byImage: map[string]warmUp{}, turns: map[uint64]*semaphore.Weighted{}}
}

// WarmUp uses the time between Create and the first call that needs the volume. It readies a loop device,
// and writes zeros to the journal: the first write to a reserved block costs the pool a commit of its
// own, which every sync in a new volume would otherwise wait for.
func (b *Backend) WarmUp(life context.Context, v *pool.Item) {
	w, item := b.warmUps, *v
	ctx, cancel := context.WithCancel(life)
	ended := make(chan struct{})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byImage[item.Image()] = warmUp{cancel: cancel, ended: ended, start: time.AfterFunc(warmUpDelay, func() {
		defer close(ended)
		go b.devices.Expect(life)
		if err := w.prewriteJournal(ctx, &item); err != nil && ctx.Err() == nil {
			klog.V(2).InfoS("Volume's journal was not all written ahead", "volume", item.ID(), "reason", err)
		}
		w.cancel(&item)
	})}
}

func (w *warmUps) prewriteJournal(ctx context.Context, v *pool.Item) error {
	if v.Block() {
		return nil
	}
	turn := w.turnOn(v.Pool.Device())
	if err := turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turn.Release(1)
	journal, err := filesystem.Journal(kindOf(v), v.Image(), v.Size)
	if err != nil {
		return err
	}
	return extent.Prewrite(ctx, v.Image(), journal.First(prewriteLimit))
}

func (w *warmUps) turnOn(disk uint64) *semaphore.Weighted {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.turns[disk] == nil {
		w.turns[disk] = semaphore.NewWeighted(1)
	}
	return w.turns[disk]
}

// stop returns once the item's image is closed, which takes one write at most.
func (w *warmUps) stop(item *pool.Item) {
	if cancelled, found := w.cancel(item); found && !cancelled.start.Stop() {
		<-cancelled.ended
	}
}

func (w *warmUps) cancel(item *pool.Item) (cancelled warmUp, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cancelled, found = w.byImage[item.Image()]; found {
		cancelled.cancel()
		delete(w.byImage, item.Image())
	}
	return cancelled, found
}
