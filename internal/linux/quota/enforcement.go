package quota

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// state is the kernel's struct fs_quota_statv.
type state struct {
	version int8
	_       uint8
	flags   uint16
	_       [156]byte
}

const (
	stateVersion  = 1    // FS_QSTATV_VERSION1
	flagAccounted = 0x10 // FS_QUOTA_PDQ_ACCT
	flagEnforced  = 0x20 // FS_QUOTA_PDQ_ENFD
)

// Enforced asks the kernel whether project limits hold right now. If they do
// not, the error says why and how to turn them on.
func (f *Filesystem) Enforced() error {
	if f.unreachable != nil {
		return f.unreachable
	}
	s := state{version: stateVersion}
	// ENOSYS is the answer both when every kind of quota is off and when the kernel has none.
	if err := f.quotactl(cmdGetState, 0, unsafe.Pointer(&s)); err != nil && !errors.Is(err, unix.ENOSYS) {
		return fmt.Errorf("asking whether %s enforces project quotas: %w", f.device, err)
	}
	switch {
	case s.flags&flagAccounted == 0:
		return fmt.Errorf("project quotas are off on %s, which holds %s: %s", f.device, f.dir, f.remedy(false))
	case s.flags&flagEnforced == 0:
		return fmt.Errorf("project quotas are counted but not enforced on %s, which holds %s: %s", f.device, f.dir, f.remedy(true))
	}
	return nil
}

func (f *Filesystem) remedy(accounted bool) string {
	const mount = "mount it with the option prjquota (for a root filesystem, boot with rootflags=prjquota)"
	if f.magic == unix.EXT4_SUPER_MAGIC && !accounted {
		return fmt.Sprintf("unmount it, run \"tune2fs -O project -Q prjquota %s\" and %s", f.device, mount)
	}
	return "unmount it and " + mount
}
