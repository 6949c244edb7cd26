// Package gate watches an unchanged program, and the programs that it runs, at the system calls by which
// they change a disk. A test can hold each such step for as long as it likes, or leave it out.
package gate

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Step is a system call that has been asked for and has not begun.
type Step struct {
	Program string
	Call    Call
	// Path is the file of a sync.
	Path string
}

func (s Step) String() string {
	return strings.TrimSpace(fmt.Sprint(s.Program, " ", s.Call, " ", s.Path))
}

// Verdict is what becomes of a step.
type Verdict uint32

// The verdicts.
const (
	Proceed Verdict = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	// Skip reports success to the program and does nothing.
	Skip Verdict = 0
)

// Keeper decides on steps, which wait until it returns. It may be called for several at once.
type Keeper func(Step) Verdict

// Launch starts cmd behind the gate.
func (k Keeper) Launch(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		// A filter cannot be taken off, so the thread is never unlocked and ends with this goroutine.
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end. While it is held here, the next try gets another.
			defer runtime.UnlockOSThread()
			started <- k.Launch(cmd)
			return
		}
		listener, err := filterThread()
		if err == nil {
			go k.serve(listener)
			err = cmd.Start()
		}
		started <- err
	}()
	return <-started
}

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id        uint64
	thread    uint32
	_         uint32
	number    uint32
	_         [3]uint32
	arguments [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id      uint64
	_       [3]uint32
	verdict Verdict
}

// serve ends when the last process behind the gate has.
func (k Keeper) serve(listener *os.File) {
	defer listener.Close()
	for {
		poll := []unix.PollFd{{Fd: int32(listener.Fd()), Events: unix.POLLIN}}
		if _, err := unix.Poll(poll, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		if poll[0].Revents&unix.POLLIN == 0 {
			return
		}
		var n notification
		if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) {
			go func() {
				ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response{id: n.id, verdict: k(n.step())}))
			}()
		}
	}
}

func (n *notification) step() Step {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", n.thread)) // The caller may have been killed.
	step := Step{Program: strings.TrimSpace(string(name))}
	step.Call = rules[slices.IndexFunc(rules, func(r rule) bool { return r.matches(n) })].call
	if step.Call.IsSync() {
		step.Path, _ = os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", n.thread, n.arguments[0]))
	}
	return step
}

// ioctl reports false if the step's caller has gone.
func ioctl(listener *os.File, request uintptr, argument unsafe.Pointer) bool {
	conn, err := listener.SyscallConn()
	if err != nil {
		return false
	}
	errno := unix.EINTR
	for err == nil && errno == unix.EINTR {
		err = conn.Control(func(fd uintptr) { _, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument)) })
	}
	return errno == 0
}
