package pool

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	// How long a call that is short of space waits for some that is on its way back.
	admissionPatience = 5 * time.Second
	// csi-provisioner reads the capacity right after a delete.
	capacityPatience = time.Second

	largestExt4File = 16<<40 - volume.MiB
)

// space is a pool's share of its filesystem at one moment.
type space struct {
	stats              unix.Statfs_t
	headroom, promised int64
}

func (s space) size() int64 { return int64(s.stats.Blocks) * s.stats.Frsize }
func (s space) free() int64 { return int64(s.stats.Bavail) * s.stats.Frsize }
func (s space) used() int64 { return s.size() - int64(s.stats.Bfree)*s.stats.Frsize }

// room is what can still be admitted. It keeps back enough for the record and the extent tree that go with it.
func (s space) room() int64 {
	return s.free() - s.headroom - s.promised - 4*volume.MiB - s.size()/8192
}

// advertised leaves a margin, so that a claim of exactly this size survives a stray write to the disk.
func (s space) advertised() int64 { return max(0, s.room()-volume.MiB/2) / volume.MiB * volume.MiB }

// measure needs the ledger's lock. Without the written amounts it takes every quota to be unwritten.
func (p *Pool) measure(written map[quota.Project]int64) (space, error) {
	s := space{promised: p.ledger.outstanding(written)}
	if err := unix.Statfs(p.Path, &s.stats); err != nil {
		return s, &os.PathError{Op: "statfs", Path: p.Path, Err: err}
	}
	headroom := ownDiskHeadroom
	if p.Headroom != nil {
		headroom = *p.Headroom
	} else if p.onNodeDisk {
		headroom = nodeDiskHeadroom
	}
	s.headroom = headroom.of(s.size())
	return s, nil
}

func (p *Pool) space() (space, error) {
	written := p.ledger.written(p.Quotas)
	p.ledger.mu.Lock()
	defer p.ledger.mu.Unlock()
	return p.measure(written)
}

// Available is the largest volume of a backend that the pool would admit now.
func (p *Pool) Available(backend volume.Backend) int64 {
	s, err := p.space()
	switch {
	case err != nil:
		return 0
	case backend == volume.Loop && p.Filesystem == filesystem.Ext4:
		return min(s.advertised(), largestExt4File)
	}
	return s.advertised()
}

// AwaitTrash gives the space of what was just deleted a moment to come back.
func (p *Pool) AwaitTrash(ctx context.Context) {
	for deadline := time.Now().Add(capacityPatience); ; {
		p.ledger.mu.Lock()
		reclaiming, changed := p.ledger.reclaiming, p.ledger.changed
		p.ledger.mu.Unlock()
		if reclaiming == 0 || !awaitChange(ctx, changed, deadline) {
			return
		}
	}
}

// Admit promises space, or fails with ErrNoRoom. The subject, such as "the claim", is for the message.
//
// Space that is being allocated counts twice for an instant, and that of a deleted item comes back a
// moment late. A request that either could satisfy waits briefly, unless ctx has ended.
func (p *Pool) Admit(ctx context.Context, bytes int64, subject string) (*Promise, error) {
	l := p.ledger
	// Most requests fit even if no quota volume has written anything, and so cost the same however many there are.
	var written map[quota.Project]int64
	for deadline := time.Now().Add(admissionPatience); ; written = l.written(p.Quotas) {
		l.mu.Lock()
		s, err := p.measure(written)
		fits := err == nil && bytes <= s.room()
		if fits {
			l.promised += bytes
		}
		mayFit := l.reclaiming > 0 && bytes < s.size() || bytes <= s.room()+l.promised
		changed := l.changed
		l.mu.Unlock()
		switch {
		case err != nil:
			return nil, err
		case fits:
			return &Promise{pool: p, bytes: bytes}, nil
		case written == nil:
		case !mayFit || !awaitChange(ctx, changed, deadline):
			return nil, volume.Errorf(volume.ErrNoRoom, "%s has %s free and %s needs %s: ask for less, delete volumes or snapshots there, or grow its disk",
				p, volume.FormatSize(s.advertised()), subject, volume.FormatSize(bytes))
		}
	}
}

// Explain turns the kernel's ways to say that something does not fit into ErrNoRoom.
func (p *Pool) Explain(err error) error {
	for _, full := range []unix.Errno{unix.ENOSPC, unix.EDQUOT, unix.EFBIG, unix.EROFS} {
		if errors.Is(err, full) {
			return volume.Errorf(volume.ErrNoRoom, "%s cannot take this: check its disk for free space, inodes and errors: %v", p, err)
		}
	}
	return err
}
