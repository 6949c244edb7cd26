package gate

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Call names a system call that passes the gate.
type Call string

// The calls that tests pick out by name.
const (
	Fsync     Call = "fsync"
	Fdatasync Call = "fdatasync"
	Syncfs    Call = "syncfs"
	// StartWriting is sync_file_range, which promises nothing.
	StartWriting Call = "start writing"
	Rename       Call = "rename"
	Thaw         Call = "thaw"
)

// IsSync reports whether the call waits for the disk.
func (c Call) IsSync() bool { return c == Fsync || c == Fdatasync || c == Syncfs }

// rule picks a system call. One that has many jobs is picked by the command in one of its arguments.
type rule struct {
	call     Call
	number   uint32
	command  uint32
	argument uint32
}

var rules = []rule{
	{call: Fsync, number: unix.SYS_FSYNC},
	{call: Fdatasync, number: unix.SYS_FDATASYNC},
	{call: Syncfs, number: unix.SYS_SYNCFS},
	{call: StartWriting, number: unix.SYS_SYNC_FILE_RANGE},
	{call: Rename, number: unix.SYS_RENAMEAT},
	{call: Rename, number: unix.SYS_RENAMEAT2},
	{call: "allocate", number: unix.SYS_FALLOCATE},
	{call: "mount", number: unix.SYS_MOVE_MOUNT},
	{call: "unmount", number: unix.SYS_UMOUNT2},
	{call: "set quota", number: unix.SYS_QUOTACTL, command: 0x80000802},
	{call: "set project", number: unix.SYS_IOCTL, argument: 1, command: 0x401c5820},
	{call: "resize device", number: unix.SYS_IOCTL, argument: 1, command: unix.LOOP_SET_CAPACITY},
	{call: "freeze", number: unix.SYS_IOCTL, argument: 1, command: 0xc0045877},
	{call: Thaw, number: unix.SYS_IOCTL, argument: 1, command: 0xc0045878},
}

func (r rule) matches(n *notification) bool {
	return r.number == n.number && (r.command == 0 || r.command == uint32(n.arguments[r.argument]))
}

// program is the rules in classic BPF, over a little-endian struct seccomp_data.
func program() []unix.SockFilter {
	const (
		load        = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		firstArg    = 16
	)
	var code []unix.SockFilter
	for _, r := range rules {
		var then []unix.SockFilter
		if r.command != 0 {
			then = append(then, unix.SockFilter{Code: load, K: firstArg + 8*r.argument}, unix.SockFilter{Code: jumpIfEqual, K: r.command, Jf: 1})
		}
		then = append(then, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
		code = append(code, unix.SockFilter{Code: load}, unix.SockFilter{Code: jumpIfEqual, K: r.number, Jf: uint8(len(then))})
		code = append(code, then...)
	}
	return append(code, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
}

// filterThread puts the calling thread, and all that it starts, behind a gate.
func filterThread() (*os.File, error) {
	code := program()
	filter := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	// Without WAIT_KILLABLE_RECV the Go runtime's signals would make one call arrive twice.
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return nil, os.NewSyscallError("seccomp (the crash tests need Linux 5.19)", errno)
	}
	return os.NewFile(fd, "seccomp"), nil
}
