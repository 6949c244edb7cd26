package pool

import (
	"context"
	"io/fs"
	"os"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/volume"
)

// Promise is space that has been admitted, and that the filesystem does not count yet. Its methods may
// be repeated, and do nothing on nil.
type Promise struct {
	pool  *Pool
	bytes int64
}

// Release ends a promise whose space is not needed.
func (p *Promise) Release() {
	if p != nil && p.bytes > 0 {
		p.pool.ledger.update(func() { p.pool.ledger.promised -= p.bytes })
		p.bytes = 0
	}
}

// Taken ends a promise whose space has been allocated.
func (p *Promise) Taken() {
	if p != nil && p.bytes > 0 {
		p.pool.recount()
	}
	p.Release()
}

// recount makes statfs count what has been allocated and freed. btrfs does so only at a commit, which
// may be half a minute away.
func (p *Pool) recount() {
	if p.Filesystem == filesystem.Btrfs {
		// If this fails the filesystem has aborted, and admits nothing.
		_ = durable.SyncFilesystem(p.Path)
	}
}

// Unreserved returns how much of its size a volume's image does not hold, and keeps that much from
// being promised to anything else.
func (i *Item) Unreserved(image fs.FileInfo) int64 {
	lost := max(0, i.Size-extent.Allocated(image))
	i.owe(lost)
	return lost
}

// AdmitUnreserved turns what a volume is owed into a promise, if the pool has the room.
func (i *Item) AdmitUnreserved(ctx context.Context, lost int64) (*Promise, error) {
	i.owe(0)
	promise, err := i.Pool.Admit(ctx, lost, "the volume")
	if err != nil {
		i.owe(lost)
	}
	return promise, err
}

func (i *Item) owe(bytes int64) {
	// The lock keeps a volume that is being deleted from being owed for ever.
	i.Pool.mu.RLock()
	defer i.Pool.mu.RUnlock()
	if i.Pool.items[Volumes][i.Key] != nil {
		i.Pool.ledger.setUnreserved(i.ID(), bytes)
	}
}

func (i *Item) auditImage() {
	if i.Backend != volume.Loop {
		return
	}
	if image, err := os.Lstat(i.Image()); err == nil {
		i.Unreserved(image)
	}
}
