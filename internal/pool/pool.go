// Package pool owns the directories that hold volumes: their layout and records, their capacity, their
// trash, and whether they are there at all.
package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/volume"
)

// Pool is a pool that this process holds.
type Pool struct {
	Settings
	ID         volume.PoolID
	Filesystem filesystem.Kind
	Quotas     *quota.Filesystem

	node       string
	onNodeDisk bool
	hasExtents bool
	ledger     *ledger
	trash      *trash
	// lock is the pool's directory, under a lock that dies with the process.
	lock *os.File
	// suspect is set when the disk has failed a change, which may not have reached it. The pool is then
	// closed, so that its disk can be unmounted, and opened afresh.
	suspect atomic.Bool

	// life keeps changes from overlapping the pool's closing, and so its next opening.
	life   sync.RWMutex
	closed bool

	mu    sync.RWMutex
	items map[Kind]map[volume.Key]*Item
}

// String names the pool for messages.
func (p *Pool) String() string { return fmt.Sprintf("pool %q on %s", p.Name, p.node) }

func (p *Pool) join(names ...string) string {
	return filepath.Join(p.Path, filepath.Join(names...))
}

var errLocked = errors.New("another driver, or another pool of this one, holds its lock: give the directory to one only")

func lockDirectory(path string) (*os.File, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		return dir, nil
	}
	_ = dir.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errLocked
	}
	return nil, os.NewSyscallError("flock", err)
}

// load reads the records, and finishes what a crash interrupted.
func (p *Pool) load(ctx context.Context) (err error) {
	if err := checkDirectories(p.Path); err != nil {
		return err
	}
	if p.Quotas, err = quota.On(p.Path); err != nil {
		return err
	}
	const extentsOrInline = 0x00080000 | 0x10000000 // FS_EXTENT_FL, FS_INLINE_DATA_FL
	flags, _ := unix.IoctlGetUint32(int(p.lock.Fd()), unix.FS_IOC_GETFLAGS)
	p.hasExtents = flags&extentsOrInline != 0

	p.items = map[Kind]map[volume.Key]*Item{}
	for _, kind := range []Kind{Volumes, Snapshots} {
		if err := p.loadItems(kind); err != nil {
			return err
		}
	}
	for _, item := range p.items[Volumes] {
		p.ledger.account(item)
		item.auditImage()
	}
	p.ledger.adopt(p.Quotas.Claimed())
	p.trash = startTrash(ctx, p)
	return nil
}

func (p *Pool) loadItems(kind Kind) error {
	// The last process may have died between a rename and its sync, and the retry will be told that it is done.
	err := durable.Sync(p.join(string(kind)))
	if err != nil && !errors.Is(err, unix.EROFS) {
		return err
	}
	entries, err := os.ReadDir(p.join(string(kind)))
	p.items[kind] = make(map[volume.Key]*Item, len(entries))
	for _, entry := range entries {
		if key := volume.Key(entry.Name()); key.Valid() && entry.IsDir() {
			p.items[kind][key] = p.read(kind, key)
		}
	}
	return err
}

// present reports whether the pool's path still leads to the pool.
func (p *Pool) present() bool {
	now, err := os.Stat(p.Path)
	if err != nil || p.suspect.Load() {
		return false
	}
	held, err := p.lock.Stat()
	if err != nil || !os.SameFile(now, held) {
		return false
	}
	_, err = os.Lstat(p.join(markerName))
	return !errors.Is(err, fs.ErrNotExist)
}

// change makes a change to the pool's items, unless the pool has been closed.
func (p *Pool) change(change func() error) error {
	p.life.RLock()
	defer p.life.RUnlock()
	if p.closed {
		return volume.Errorf(volume.ErrUnavailable, "%s went away during the call: check its disk", p)
	}
	return change()
}

func (p *Pool) close() {
	p.life.Lock()
	defer p.life.Unlock()
	p.closed = true
	p.trash.stop()
	for _, item := range p.List(Volumes) {
		p.ledger.disown(item)
	}
	// A child that is about to exec shares the descriptor, and so would keep the lock.
	_ = unix.Flock(int(p.lock.Fd()), unix.LOCK_UN)
	_ = p.lock.Close()
}

// sync makes the renames into and out of a kind's directory durable.
func (p *Pool) sync(kind Kind) error {
	err := durable.Sync(p.join(string(kind)))
	if err != nil {
		p.suspect.Store(true)
	}
	return err
}

// Get returns the caller's own copy of an item, or nil.
func (p *Pool) Get(kind Kind, key volume.Key) *Item {
	p.mu.RLock()
	item := p.items[kind][key]
	p.mu.RUnlock()
	if item == nil {
		return nil
	}
	if item.Damage != nil {
		item = p.reread(item)
	}
	own := *item
	return &own
}

// reread lets a record that an admin has mended take effect at once.
func (p *Pool) reread(damaged *Item) *Item {
	item := p.read(damaged.Kind, damaged.Key)
	p.mu.Lock()
	defer p.mu.Unlock()
	if item.Damage == nil && p.items[item.Kind][item.Key] == damaged {
		p.items[item.Kind][item.Key] = item
		p.ledger.account(item)
	}
	return item
}

// List returns the items of a kind in the order of their keys. They are shared, and only for reading.
func (p *Pool) List(kind Kind) []*Item {
	p.mu.RLock()
	items := slices.Collect(maps.Values(p.items[kind]))
	p.mu.RUnlock()
	slices.SortFunc(items, func(a, b *Item) int { return cmp.Compare(a.Key, b.Key) })
	for i, item := range items {
		if item.Damage != nil {
			items[i] = p.reread(item)
		}
	}
	return items
}

func (p *Pool) put(item Item) {
	item.Promise = nil
	p.mu.Lock()
	p.items[item.Kind][item.Key] = &item
	p.mu.Unlock()
	p.ledger.account(&item)
}

func (p *Pool) drop(item *Item) {
	p.mu.Lock()
	delete(p.items[item.Kind], item.Key)
	p.mu.Unlock()
	p.ledger.dismiss(item)
}

// Device is the same for pools that share a filesystem.
func (p *Pool) Device() uint64 { return p.ledger.device }
