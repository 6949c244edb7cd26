// Package reconcile runs a function for each object that has changed, and again when it fails or asks to.
package reconcile

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const workers = 4

// Func acts on one key. A positive result asks for another call after that long.
type Func func(ctx context.Context, key string) (again time.Duration, err error)

// Loop calls a Func, never for one key twice at once.
type Loop struct {
	name  string
	act   Func
	queue workqueue.TypedRateLimitingInterface[string]
}

// New returns a Loop. The name says what it does, for the log.
func New(name string, act Func) *Loop {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[string](100*time.Millisecond, time.Minute)
	return &Loop{name: name, act: act, queue: workqueue.NewTypedRateLimitingQueue(retries)}
}

// Add asks for a call.
func (l *Loop) Add(key string) { l.queue.Add(key) }

// AddAfter asks for a call within the delay. All who ask meanwhile share it.
func (l *Loop) AddAfter(key string, delay time.Duration) { l.queue.AddAfter(key, delay) }

// Run works until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	context.AfterFunc(ctx, l.queue.ShutDown)
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for key, stopped := l.queue.Get(); !stopped; key, stopped = l.queue.Get() {
				l.handle(ctx, key)
			}
		})
	}
	group.Wait()
}

func (l *Loop) handle(ctx context.Context, key string) {
	defer l.queue.Done(key)
	again, err := l.act(ctx, key)
	if again > 0 {
		l.queue.AddAfter(key, again)
	}
	if err == nil || ctx.Err() != nil {
		l.queue.Forget(key)
		return
	}
	klog.ErrorS(err, "Failed, and will try again", "task", l.name, "key", key)
	l.queue.AddRateLimited(key)
}
