package quota

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Project is the ID under which a filesystem counts a tree of files. 0 is none.
type Project uint32

// Admins count up from 1 and kubelet from 1048577. The range is no wider than
// it need be, because XFS keeps 136 bytes for good for each ID near one it has seen.
const (
	firstClaimable Project = 2_000_000_000
	claimableCount Project = 100_000

	claimAttempts = 200
)

// Claimable reports whether p is in the range that Claim picks from.
func (p Project) Claimable() bool {
	return p >= firstClaimable && p < firstClaimable+claimableCount
}

// Claim gives the empty directory dir a project that has no other file and no
// limit, which all that is later made in it inherits. The directory's own inode
// is what holds the ID, so clear the limit before removing the directory.
func (f *Filesystem) Claim(dir string) (Project, error) {
	for range claimAttempts {
		p := firstClaimable + rand.N(claimableCount)
		won, err := f.tryClaim(dir, p)
		if err != nil {
			return 0, err
		}
		if won {
			return p, nil
		}
	}
	return 0, fmt.Errorf("no unused project ID from %d to %d was found for %s: look for stale limits with \"repquota -P\"",
		firstClaimable, firstClaimable+claimableCount-1, dir)
}

// tryClaim needs no lock, which other processes would not share: of two that
// take one ID at once, the later always sees the other's inode and withdraws.
func (f *Filesystem) tryClaim(dir string, p Project) (bool, error) {
	if before, err := f.Get(p); err != nil || before != (Quota{}) {
		return false, err
	}
	if err := assign(dir, p); err != nil {
		return false, err
	}
	after, err := f.Get(p)
	if err == nil && after.Used.Inodes == 1 && after.Limit == (Amount{}) {
		return true, nil
	}
	return false, errors.Join(err, assign(dir, 0))
}

// ProjectOf returns the project of dir: 0 if it has none, or if its filesystem
// has no projects.
func ProjectOf(dir string) (Project, error) {
	d, err := openDirectory(dir)
	if err != nil {
		return 0, err
	}
	defer d.Close()
	var a attributes
	err = a.ioctl(d, ioctlGetAttributes)
	if errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.EOPNOTSUPP) {
		return 0, nil
	}
	return a.project, err
}

func assign(dir string, p Project) error {
	d, err := openDirectory(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	var a attributes
	if err := a.ioctl(d, ioctlGetAttributes); err != nil {
		return err
	}
	a.project = p
	a.flags |= flagInherit
	return a.ioctl(d, ioctlSetAttributes)
}

func openDirectory(dir string) (*os.File, error) {
	return os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

// attributes is the kernel's struct fsxattr.
type attributes struct {
	flags   uint32
	_       [2]uint32
	project Project
	_       [3]uint32
}

const (
	ioctlGetAttributes = 0x801c581f // FS_IOC_FSGETXATTR
	ioctlSetAttributes = 0x401c5820 // FS_IOC_FSSETXATTR
	flagInherit        = 0x200      // FS_XFLAG_PROJINHERIT
)

func (a *attributes) ioctl(dir *os.File, request uintptr) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, dir.Fd(), request, uintptr(unsafe.Pointer(a))); errno != 0 {
		return &os.PathError{Op: "access the project ID of", Path: dir.Name(), Err: errno}
	}
	return nil
}
