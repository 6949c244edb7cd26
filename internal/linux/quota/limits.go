package quota

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Amount is a quantity of both things that a quota counts.
type Amount struct{ Bytes, Inodes int64 }

// Quota is a project's hard limits, where 0 is none, and what it uses. Used
// includes data that has been written but is not yet on disk.
type Quota struct{ Limit, Used Amount }

// record is the kernel's struct if_dqblk.
type record struct {
	blockLimit uint64
	_          uint64 // soft limit
	bytes      uint64
	inodeLimit uint64
	_          uint64 // soft limit
	inodes     uint64
	_          [2]uint64 // grace times
	valid      uint32
	// project is filled in only by the command that finds the next one.
	project Project
}

func (r record) quota() Quota {
	return Quota{
		Limit: Amount{Bytes: int64(r.blockLimit) * limitBlock, Inodes: int64(r.inodeLimit)},
		Used:  Amount{Bytes: int64(r.bytes), Inodes: int64(r.inodes)},
	}
}

const (
	limitBlock  = 1024  // QIF_DQBLKSIZE
	validLimits = 1 | 4 // QIF_BLIMITS | QIF_ILIMITS
)

// Get returns a project's limits and usage, which are zero for a project that
// the filesystem has never seen.
func (f *Filesystem) Get(p Project) (Quota, error) {
	var r record
	err := f.quotactl(cmdGetQuota, p, unsafe.Pointer(&r))
	// XFS says ENOENT for an unknown project, but so does a device node that has gone.
	if errors.Is(err, unix.ENOENT) && f.unreachable == nil && unix.Access(f.device, unix.F_OK) == nil {
		return Quota{}, nil
	}
	if err != nil {
		return Quota{}, fmt.Errorf("reading the quota of project %d for %s: %w", p, f.dir, err)
	}
	return r.quota(), nil
}

// Claimed returns the quotas of the projects in Claim's range, whoever claimed them. It is empty where
// quotas are off.
func (f *Filesystem) Claimed() map[Project]Quota {
	quotas := map[Project]Quota{}
	var r record
	// ext4 keeps IDs in a tree by their bytes. Where it steps over an empty branch it keeps the lower
	// bytes of the ID that it was asked for, and so misses projects unless those are zero.
	const start = firstClaimable &^ 0xff_ffff
	for p := start; f.quotactl(cmdGetNext, p, unsafe.Pointer(&r)) == nil && r.project < firstClaimable+claimableCount; p = r.project + 1 {
		if r.project.Claimable() {
			quotas[r.project] = r.quota()
		}
	}
	return quotas
}

// SetLimit sets a project's hard limits, with bytes rounded up to a block. The
// zero Amount clears them. They are durable once the filesystem's journal is.
func (f *Filesystem) SetLimit(p Project, limit Amount) error {
	// XFS takes the limits of project 0 as the default for every project.
	if p == 0 || limit.Bytes < 0 || limit.Inodes < 0 {
		return fmt.Errorf("project %d cannot be limited to %d bytes and %d inodes", p, limit.Bytes, limit.Inodes)
	}
	r := record{
		blockLimit: (uint64(limit.Bytes) + limitBlock - 1) / limitBlock,
		inodeLimit: uint64(limit.Inodes),
		valid:      validLimits,
	}
	if err := f.quotactl(cmdSetQuota, p, unsafe.Pointer(&r)); err != nil {
		return fmt.Errorf("setting the quota of project %d for %s: %w", p, f.dir, err)
	}
	return nil
}
