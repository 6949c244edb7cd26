package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	// Enough that a few huge trees do not hold up the rest, and few enough to leave the disk to the pods.
	reclaimers = 4

	firstRetry = time.Second
	lastRetry  = 5 * time.Minute
)

// scratchName is short, so that a full filesystem has room for many without a new directory block.
func scratchName() string { return fmt.Sprintf("%012x", rand.Uint64()>>16) }

// trash gives the space of deleted items back. It is the only part of Berth that removes recursively.
type trash struct {
	pool    *Pool
	ctx     context.Context
	stop    context.CancelFunc
	slots   *semaphore.Weighted
	backlog atomic.Int64
}

// startTrash takes over what an earlier process left in the trash, and its drafts.
func startTrash(ctx context.Context, p *Pool) *trash {
	t := &trash{pool: p, slots: semaphore.NewWeighted(reclaimers)}
	t.ctx, t.stop = context.WithCancel(ctx)
	left, _ := os.ReadDir(p.join(trashName))
	for _, entry := range left {
		t.add(filepath.Join(trashName, entry.Name()))
	}
	drafts, _ := os.ReadDir(p.join(draftsName))
	for _, entry := range drafts {
		t.discard(entry.Name())
	}
	return t
}

// discard reclaims a draft.
func (t *trash) discard(name string) { t.add(filepath.Join(draftsName, name)) }

// add reclaims a directory of the pool's trash or drafts in the background, and tries until it has.
func (t *trash) add(path string) {
	t.backlog.Add(1)
	// Calls that are short of space wait for a first attempt, and not for one that has failed before.
	settled := sync.OnceFunc(t.pool.ledger.expectSpace())
	go func() {
		defer t.backlog.Add(-1)
		defer settled()
		for pause := firstRetry; t.slots.Acquire(t.ctx, 1) == nil; pause = min(2*pause, lastRetry) {
			err := t.reclaim(&path)
			t.slots.Release(1)
			if err == nil || t.ctx.Err() != nil {
				return
			}
			settled()
			klog.ErrorS(err, "Cannot empty the trash yet", "pool", t.pool.Name, "retryIn", pause)
			select {
			case <-time.After(pause):
			case <-t.ctx.Done():
			}
		}
	}()
}

// reclaim updates path if it moves a draft into the trash.
func (t *trash) reclaim(path *string) error {
	p := t.pool
	if filepath.Dir(*path) == draftsName {
		// The image goes first, since a draft that filled the pool may leave no room even for the rename.
		if err := emptyImage(p.join(*path)); err != nil {
			return err
		}
		moved := filepath.Join(trashName, scratchName())
		if err := durable.Rename(p.join(*path), p.join(moved)); err != nil {
			return ignoreAbsent(err)
		}
		*path = moved
	}
	dir := p.join(*path)
	if err := emptyImage(dir); err != nil {
		return err
	}
	t.clearLimit(dir)
	if err := tree.Remove(t.ctx, dir); err != nil {
		return err
	}
	p.recount()
	return nil
}

// emptyImage frees an image's blocks now. After an unlink XFS would do so later, unseen.
func emptyImage(dir string) error {
	parent, err := unix.Open(filepath.Dir(dir), unix.O_PATH|unix.O_NOFOLLOW|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ignoreAbsent(err)
	}
	defer unix.Close(parent)
	fd, err := unix.Openat2(parent, filepath.Join(filepath.Base(dir), imageName), &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil //nolint:nilerr // There is no image, and the removal deals with whatever else there is.
	}
	defer unix.Close(fd)
	var status unix.Stat_t
	// Another name is an admin's way to keep the data.
	if err := unix.Fstat(fd, &status); err != nil || status.Mode&unix.S_IFMT != unix.S_IFREG || status.Nlink != 1 {
		return err
	}
	// If this is refused, the unlink frees them.
	_ = unix.Truncate(fmt.Sprintf("/proc/self/fd/%d", fd), 0)
	return nil
}

func ignoreAbsent(err error) error {
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// clearLimit comes before the files are removed. While they exist, nothing else can have been given their project.
func (t *trash) clearLimit(dir string) {
	project, err := quota.ProjectOf(filepath.Join(dir, dataName))
	if err != nil {
		return
	}
	// A pod can change its directory's project, so a record is believed first. Only a draft has none.
	var record volume.Record
	if data, err := readDocument(filepath.Join(dir, recordName)); err == nil && json.Unmarshal(data, &record) == nil {
		project = quota.Project(record.Project)
	}
	if !project.Claimable() || t.pool.ledger.holds(project) {
		return
	}
	if err := t.pool.Quotas.SetLimit(project, quota.Amount{}); err != nil {
		klog.ErrorS(err, "A deleted volume's limit stays set", "pool", t.pool.Name)
	}
}
