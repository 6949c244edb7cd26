// Package sandbox runs a test binary or a benchmark in a private mount namespace, under a supervisor
// that takes away its processes, mounts, loop devices and files however it ends.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// rootVariable holds the sandbox's directory, in the processes that run inside it.
	rootVariable = "BERTH_SANDBOX"
	// supervisorName is the argv[0] by which the supervisor knows its part.
	supervisorName = "berth-sandbox"
)

// T is the part of testing.TB that the harness needs. Run gives a main package one.
type T interface {
	require.TestingT
	Helper()
	Logf(format string, args ...any)
	Skip(args ...any)
	Cleanup(func())
	Failed() bool
}

// Main is the body of a TestMain. Without root it runs the tests as they are, and Dir skips them.
func Main(m *testing.M) {
	enter()
	os.Exit(m.Run())
}

// enter returns only inside the sandbox, or without root.
func enter() {
	switch {
	case os.Geteuid() != 0 || Root() != "":
		return
	case os.Args[0] == supervisorName:
		os.Exit(exitCode(supervise()))
	default:
		os.Exit(exitCode(startSupervisor()))
	}
}

// Root returns the directory that lasts as long as the sandbox, or "" outside one.
func Root() string { return os.Getenv(rootVariable) }

// Dir returns a new directory whose path is short enough for sockets. It is released and removed
// when the test ends. Without root the test is skipped.
func Dir(t T) string {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root, for mounts and loop devices")
	}
	require.NotEmpty(t, Root(), "call sandbox.Main from TestMain, or sandbox.Run from main")
	dir, err := newDirectory(Root(), "")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, remove(dir)) })
	return dir
}

// newDirectory makes one that processes playing a non-root pod can enter.
func newDirectory(parent, prefix string) (string, error) {
	dir, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

func remove(dir string) error {
	if err := Release(dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// startSupervisor puts it in a process group of its own, so that it outlives a kill of the caller's.
func startSupervisor() error {
	// The kernel sends Pdeathsig when the starting thread ends.
	runtime.LockOSThread()
	ctx, stop := untilSignalled()
	defer stop()
	cmd, err := self(ctx)
	if err != nil {
		return err
	}
	cmd.Args[0] = supervisorName
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Setpgid: true, Pdeathsig: syscall.SIGTERM}
	return cmd.Run()
}

func untilSignalled() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
}

func self(ctx context.Context) (*exec.Cmd, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd, nil
}

func exitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode()
	}
	fmt.Fprintln(os.Stderr, "sandbox:", err)
	return 1
}
