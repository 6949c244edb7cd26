package vm_test

import (
	"errors"
	"fmt"
	"maps"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// asAdmin makes the calls of repquota and quotaon, which Berth itself never makes.
func (d quotaDisk) asAdmin(command uintptr, id quota.Project, argument unsafe.Pointer) error {
	const projectQuota = 2
	device, err := unix.BytePtrFromString(d.Device)
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall6(unix.SYS_QUOTACTL, command<<8|projectQuota,
		uintptr(unsafe.Pointer(device)), uintptr(id), uintptr(argument), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// setEnforcement leaves accounting on.
func (d quotaDisk) setEnforcement(t *testing.T, on bool) {
	t.Helper()
	const turnOn, turnOff = 0x5801, 0x5802 // Q_XQUOTAON, Q_XQUOTAOFF
	command, projectEnforcement := uintptr(turnOff), uint32(0x20)
	if on {
		command = turnOn
	}
	require.NoError(t, d.asAdmin(command, 0, unsafe.Pointer(&projectEnforcement)))
}

// projects returns the byte limit of each project that has a limit or a file.
func (d quotaDisk) projects(t *testing.T) map[quota.Project]int64 {
	t.Helper()
	const getNext = 0x800009 // Q_GETNEXTQUOTA
	var next struct {
		kibLimit, _, _, inodeLimit, _, inodes, _, _ int64
		_                                           uint32
		id                                          quota.Project
	}
	limits := map[quota.Project]int64{}
	for {
		err := d.asAdmin(getNext, next.id+1, unsafe.Pointer(&next))
		if errors.Is(err, unix.ENOENT) {
			return limits
		}
		require.NoError(t, err)
		if next.kibLimit+next.inodeLimit+next.inodes > 0 {
			limits[next.id] = next.kibLimit << 10
		}
	}
}

// awaitProjects waits, because XFS frees inodes in the background.
func (d quotaDisk) awaitProjects(t *testing.T, want map[quota.Project]int64) {
	t.Helper()
	sandbox.Await(t, func() error {
		if got := d.projects(t); !maps.Equal(got, want) {
			return fmt.Errorf("the projects and their limits are %v, not %v", got, want)
		}
		return nil
	})
}
