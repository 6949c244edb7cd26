package move

import (
	"context"
	"crypto/rand"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// copy returns nil when every source is at rest and has a verified copy.
func (r *run) copy(ctx context.Context) error {
	routes, err := r.openPorts(ctx)
	if err != nil {
		return err
	}
	r.say("Copying")
	t := &tally{observer: r.options.Observer, byNode: map[string]report.Progress{}, ready: make(chan struct{}), verified: make(chan struct{})}
	for node := range routes {
		t.byNode[node] = report.Progress{}
	}
	group, ctx := errgroup.WithContext(ctx)
	for node, fromNode := range routes {
		order := report.Order{Move: r.turn(), Routes: fromNode, BytesPerSecond: r.options.BytesPerSecond / int64(len(routes))}
		group.Go(func() error {
			driver, err := driverOn(ctx, r.cluster, node)
			if err != nil {
				return err
			}
			return r.cluster.Send(ctx, driver, order, func(progress report.Progress) { t.note(node, progress) })
		})
	}
	group.Go(func() error {
		select {
		case <-t.ready:
			return r.stopPods(ctx, t)
		case <-ctx.Done():
			return nil
		}
	})
	if err := group.Wait(); err != nil {
		return err
	}
	r.say("Verified by checksum: %s of data, %s sent", volume.FormatSize(t.total.Total), volume.FormatSize(t.total.Sent))
	return nil
}

// openPorts returns the routes from each source node. Each has a key of its own, for one connection.
func (r *run) openPorts(ctx context.Context) (map[string][]report.Route, error) {
	var mu sync.Mutex
	routes := map[string][]report.Route{}
	return routes, r.each(ctx, func(ctx context.Context, v journal.Volume) error {
		order := about(v.Target)
		order.Key = make([]byte, report.KeyBytes)
		_, _ = rand.Read(order.Key) // Never fails.
		port, err := r.order(ctx, r.Move().To, report.Receive, order)
		mu.Lock()
		defer mu.Unlock()
		routes[v.From] = append(routes[v.From], report.Route{Volume: v.Source, Address: port.Address, Key: order.Key})
		return err
	})
}

// A tally adds up the senders' progress.
type tally struct {
	observer Observer
	// ready is closed when only the last pass is left, and verified after that.
	ready, verified chan struct{}

	mu       sync.Mutex
	byNode   map[string]report.Progress
	total    report.Progress
	furthest report.Activity
}

func (t *tally) note(node string, progress report.Progress) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byNode[node], t.total = progress, report.Progress{Activity: report.Verified}
	for _, one := range t.byNode {
		t.total = t.total.Plus(one)
	}
	t.observer.Show(t.total)
	for activity, reached := range map[report.Activity]chan struct{}{report.Waiting: t.ready, report.Verified: t.verified} {
		if t.furthest < activity && t.total.Activity >= activity {
			close(reached)
		}
	}
	t.furthest = max(t.furthest, t.total.Activity)
}

func (t *tally) obstacle() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.total.Obstacle
}
