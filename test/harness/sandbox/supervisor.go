package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// supervise runs the program again and clears up after it.
func supervise() error {
	ctx, stop := untilSignalled()
	defer stop()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopting orphans: %w", err)
	}
	cmd, err := self(ctx)
	if err != nil {
		return err
	}
	// /tmp is often memory, and disk images are large. The kernel reports paths with links resolved.
	parent, err := filepath.EvalSymlinks(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"))
	if err != nil {
		return err
	}
	root, err := newDirectory(parent, "berth-")
	if err != nil {
		return err
	}
	if err := errors.Join(os.Setenv(rootVariable, root), cmd.Start()); err != nil {
		return errors.Join(err, os.Remove(root))
	}
	// A write to a frozen filesystem cannot be killed, so the program can be dead and yet not exit.
	leaderDied := make(chan struct{})
	go func() {
		defer close(leaderDied)
		awaitLeader(cmd.Process.Pid)
	}()
	select {
	case <-leaderDied:
	case <-ctx.Done():
	}
	outcome := make(chan error, 1)
	go func() { outcome <- cmd.Wait() }()
	if err := retry(func() error { return killChildren(root, cmd.Process.Pid) }); err != nil {
		return err
	}
	if err := remove(root); err != nil {
		return err
	}
	return <-outcome
}

// awaitLeader returns when the main thread of a child has ended, which wait(2) tells only once all have.
func awaitLeader(pid int) {
	for {
		if state, _ := processStatus(pid); state == "" || state == "Z" {
			return
		}
		pause()
	}
}

// killChildren fails as long as it finds any. Their own children are adopted, and die in the next round.
// It reaps all but the program, whose exit status its caller wants.
func killChildren(root string, program int) error {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	var children []int
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if _, parent := processStatus(pid); parent != os.Getpid() {
			continue
		}
		children = append(children, pid)
		_ = unix.Kill(pid, unix.SIGKILL)
		if pid != program {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
		}
	}
	if len(children) == 0 {
		return nil
	}
	return errors.Join(fmt.Errorf("processes %v do not end", children), Thaw(root))
}

// processStatus returns zero values for a process that is gone.
func processStatus(pid int) (state string, parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	afterName := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
	_, _ = fmt.Sscan(afterName, &state, &parent)
	return state, parent
}
