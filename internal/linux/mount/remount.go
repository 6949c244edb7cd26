package mount

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

var remountFlags = []struct {
	attribute uint64
	flag      uintptr
	status    int64
}{
	{unix.MOUNT_ATTR_RDONLY, unix.MS_RDONLY, unix.ST_RDONLY},
	{unix.MOUNT_ATTR_NOSUID, unix.MS_NOSUID, unix.ST_NOSUID},
	{unix.MOUNT_ATTR_NODEV, unix.MS_NODEV, unix.ST_NODEV},
	{unix.MOUNT_ATTR_NOEXEC, unix.MS_NOEXEC, unix.ST_NOEXEC},
	{unix.MOUNT_ATTR_NOATIME, unix.MS_NOATIME, unix.ST_NOATIME},
	{unix.MOUNT_ATTR_NODIRATIME, unix.MS_NODIRATIME, unix.ST_NODIRATIME},
	{unix.MOUNT_ATTR_STRICTATIME, unix.MS_STRICTATIME, 0},
	{unix.MOUNT_ATTR_NOSYMFOLLOW, unix.MS_NOSYMFOLLOW, 0},
}

// bindByRemount is Bind for Linux 5.10 and 5.11, which can change only a mount that is in a table. A
// remount does not propagate, so it is made first, in a mount namespace that ends with its thread.
func bindByRemount(source string, options Options) (bind *Detached, err error) {
	var inherited unix.Statfs_t
	if err := unix.Statfs(source, &inherited); err != nil {
		return nil, &os.PathError{Op: "statfs", Path: source, Err: err}
	}
	flags := uintptr(unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RELATIME)
	for _, f := range remountFlags {
		if options.set&f.attribute != 0 || inherited.Flags&f.status != 0 && options.clear&f.attribute == 0 {
			flags |= f.flag
		}
	}
	onDisposableThread(func() {
		if err = unix.Unshare(unix.CLONE_NEWNS); err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
		}
		if err == nil {
			err = unix.Mount(source, source, "", unix.MS_BIND, "")
		}
		if err == nil {
			err = unix.Mount("", source, "", flags, "")
		}
		if err != nil {
			err = &os.PathError{Op: "set the mount options of", Path: source, Err: err}
			return
		}
		bind, err = clone(source)
	})
	return bind, err
}

// onDisposableThread runs work on a thread that ends with it.
func onDisposableThread(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			work()
			return
		}
		// The main thread never ends, and /proc/self shows its namespace. While it is held here, the
		// next goroutine gets another.
		defer runtime.UnlockOSThread()
		onDisposableThread(work)
	}()
	<-done
}
