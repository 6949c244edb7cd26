package pool

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/volume"
)

// ledger knows what one filesystem's free space is already spoken for. Pools that share a filesystem share it.
type ledger struct {
	// device is the filesystem's number in the mount table.
	device uint64

	mu sync.Mutex
	// promised is the sum of the open Promises.
	promised int64
	// limits are the sizes of the volumes under quotas, which take their space only as they are written.
	limits   map[quota.Project]int64
	limitSum int64
	// unowned are the limits that only the kernel tells of: those of a pool that is not open, or of a
	// volume whose record is damaged. They are promises all the same.
	unowned map[quota.Project]bool
	// unreserved is what images that have been made sparse are owed.
	unreserved    map[volume.ID]int64
	unreservedSum int64
	// reclaiming counts the deleted items whose space is about to come back.
	reclaiming int
	// changed is closed and replaced whenever space may have come back.
	changed chan struct{}
}

func newLedger(device uint64) *ledger {
	return &ledger{device: device,
		limits: map[quota.Project]int64{}, unowned: map[quota.Project]bool{}, unreserved: map[volume.ID]int64{}, changed: make(chan struct{}),
	}
}

func (l *ledger) name() string {
	return fmt.Sprintf("%d:%d", unix.Major(l.device), unix.Minor(l.device))
}

// update makes a change that may give space back.
func (l *ledger) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *ledger) account(item *Item) { l.setLimit(item, item.Size) }

func (l *ledger) dismiss(item *Item) {
	if item.Kind == Volumes {
		l.setLimit(item, 0)
		l.setUnreserved(item.ID(), 0)
	}
}

func (l *ledger) setUnreserved(id volume.ID, bytes int64) {
	l.update(func() {
		l.unreservedSum += bytes - l.unreserved[id]
		if l.unreserved[id] = bytes; bytes == 0 {
			delete(l.unreserved, id)
		}
	})
}

func (l *ledger) setLimit(item *Item, size int64) {
	project := quota.Project(item.Project)
	if project == 0 {
		return
	}
	l.update(func() { l.setLimitLocked(project, size) })
}

func (l *ledger) setLimitLocked(project quota.Project, size int64) {
	l.limitSum += size - l.limits[project]
	if l.limits[project] = size; size == 0 {
		delete(l.limits, project)
	}
	delete(l.unowned, project)
}

func inForce(q quota.Quota) bool { return q.Limit.Bytes > 0 && q.Used.Inodes > 0 }

// adopt counts the limits that the kernel has and no open pool has told of.
func (l *ledger) adopt(quotas map[quota.Project]quota.Quota) {
	l.update(func() {
		for project, q := range quotas {
			if inForce(q) && l.limits[project] == 0 {
				l.setLimitLocked(project, q.Limit.Bytes)
				l.unowned[project] = true
			}
		}
	})
}

// disown keeps the limit of a volume whose pool is closing for as long as the kernel has it.
func (l *ledger) disown(v *Item) {
	l.setUnreserved(v.ID(), 0)
	if v.Project != 0 {
		l.update(func() { l.unowned[quota.Project(v.Project)] = true })
	}
}

// holds reports whether a project is that of a volume in an open pool.
func (l *ledger) holds(project quota.Project) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limits[project] != 0 && !l.unowned[project]
}

// expectSpace notes an item that is being reclaimed, until the returned function is called.
func (l *ledger) expectSpace() func() {
	l.update(func() { l.reclaiming++ })
	return func() { l.update(func() { l.reclaiming-- }) }
}

// written asks the kernel how much of their limits the quota volumes have used. That takes a system
// call for each, so it holds no lock.
func (l *ledger) written(quotas *quota.Filesystem) map[quota.Project]int64 {
	l.mu.Lock()
	written := maps.Clone(l.limits)
	l.mu.Unlock()
	for project := range written {
		// An unknown figure counts as nothing written, which promises least.
		q, _ := quotas.Get(project)
		if written[project] = q.Used.Bytes; !inForce(q) {
			l.mu.Lock()
			if l.unowned[project] {
				l.setLimitLocked(project, 0)
			}
			l.mu.Unlock()
		}
	}
	return written
}

// outstanding is what is spoken for and not yet taken. The caller holds the lock.
func (l *ledger) outstanding(written map[quota.Project]int64) int64 {
	sum := l.promised + l.unreservedSum + l.limitSum
	for project, bytes := range written {
		sum -= min(bytes, l.limits[project])
	}
	return sum
}

// awaitChange reports whether the channel closed before the deadline.
func awaitChange(ctx context.Context, changed <-chan struct{}, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case <-changed:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
