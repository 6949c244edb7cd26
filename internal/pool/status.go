package pool

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/internal/linux/loop"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// A volume takes three, and a pod's first files should not fail for want of more.
const leastFreeInodes = 16

// Problems says what is wrong with the pool's filesystem.
func (p *Pool) Problems() []volume.Problem {
	var problems []volume.Problem
	condition, readOnly := p.condition()
	if readOnly {
		problems = append(problems, volume.NewProblem(volume.Inaccessible, volume.PoolReadOnly,
			"%s is on a read-only filesystem: see dmesg, then mount it read-write, or unmount it with \"umount --lazy\" and check it", p))
	} else if condition.Aborted {
		p.suspect.Store(true)
		problems = append(problems, p.aborted().Problem)
	}
	if condition.Errors {
		problems = append(problems, volume.NewProblem(volume.Degraded, volume.PoolErrors,
			"%s is on a filesystem that has errors: see dmesg, then stop its pods, unmount it with \"umount --lazy\" and check it", p))
	}
	return problems
}

func (p *Pool) condition() (condition filesystem.Condition, readOnly bool) {
	var stats unix.Statfs_t
	readOnly = unix.Statfs(p.Path, &stats) == nil && stats.Flags&unix.ST_RDONLY != 0
	return filesystem.ConditionOfMount(p.Filesystem, p.Path, p.ledger.device), readOnly
}

func (p *Pool) aborted() *Absence {
	return &Absence{volume.NewProblem(volume.Inaccessible, volume.PoolReadOnly,
		"%s is on a filesystem that has stopped after an error: see dmesg, stop its pods, unmount it, check it and mount it again", p)}
}

// CheckWritable returns an ErrNoRoom if the pool can take nothing new.
func (p *Pool) CheckWritable() error { return noRoom(p.refusalOfAll()) }

// CheckClass returns an ErrNoRoom if the pool takes no volumes of a class, whatever their size.
func (p *Pool) CheckClass(class volume.Class) error {
	refusals := report.Refusals{All: p.refusalOfAll(), Loop: p.refusalOfLoops()}
	if class.NeedsQuota() {
		refusals.Quota = p.refusalOfQuotas()
	}
	return noRoom(refusals.For(class))
}

func noRoom(refusal string) error {
	if refusal == "" {
		return nil
	}
	return volume.Errorf(volume.ErrNoRoom, "%s", refusal)
}

func (p *Pool) refusalOfAll() string {
	for _, problem := range p.Problems() {
		if problem.Severity == volume.Inaccessible {
			return problem.Message
		}
	}
	var stats unix.Statfs_t
	// btrfs has no fixed number of inodes, and says 0.
	if unix.Statfs(p.Path, &stats) == nil && stats.Files > 0 && stats.Ffree < leastFreeInodes {
		return fmt.Sprintf("%s has no inodes left: delete files or volumes there", p)
	}
	return ""
}

func (p *Pool) refusalOfLoops() string {
	kind := string(p.Filesystem)
	switch {
	case !loop.CanRefuseDiscards():
		return fmt.Sprintf("%s cannot keep a loop volume's space reserved under Linux 5.16 to 5.18: upgrade the kernel, or use a directory class", p)
	case p.Filesystem == filesystem.XFS || p.Filesystem == filesystem.Btrfs || p.Filesystem == filesystem.Ext4 && p.hasExtents:
		return ""
	case p.Filesystem == filesystem.Ext4:
		kind += " without extents"
	}
	return fmt.Sprintf("%s is on %s, which cannot reserve space for loop volumes: put it on ext4, XFS or btrfs, or use the class berth-directory-unenforced", p, kind)
}

func (p *Pool) refusalOfQuotas() string {
	if err := p.Quotas.Enforced(); err != nil {
		return fmt.Sprintf("%s cannot hold a directory to its size: %v", p, err)
	}
	return ""
}

// describe adds what only an open pool can say.
func (p *Pool) describe(r *report.Pool) {
	r.ID, r.Present, r.Filesystem, r.OnNodeDisk, r.Disk = p.ID, true, string(p.Filesystem), p.onNodeDisk, p.ledger.name()
	r.Problems = p.Problems()
	r.Refusals = report.Refusals{All: p.refusalOfAll(), Loop: p.refusalOfLoops(), Quota: p.refusalOfQuotas()}
	if s, err := p.space(); err == nil {
		r.Size, r.Used, r.Free, r.Headroom, r.Promised = s.size(), s.used(), s.free(), s.headroom, s.promised
		if r.Refusals.All == "" {
			r.Available = s.advertised()
		}
	}
	r.Trash = int(p.trash.backlog.Load())
	p.mu.RLock()
	defer p.mu.RUnlock()
	r.Volumes, r.Snapshots = len(p.items[Volumes]), len(p.items[Snapshots])
	for _, item := range p.items[Volumes] {
		r.Provisioned += item.Size
	}
}
