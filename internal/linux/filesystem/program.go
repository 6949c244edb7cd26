// Package filesystem owns what is particular to ext4, XFS and btrfs: formatting, growing, checking and
// freezing a filesystem, and reading its condition.
package filesystem

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Kind is a filesystem's name in the mount table.
type Kind string

// The kinds that Berth knows.
const (
	Ext4  Kind = "ext4"
	XFS   Kind = "xfs"
	Btrfs Kind = "btrfs"
)

// inputPath is how a program names the input of its setting.
const inputPath = "/proc/self/fd/0"

// setting is what a program is given besides its arguments.
type setting struct {
	variables []string
	input     string
}

// run runs a program that dies with this process, and returns the end of its output.
func (s setting) run(ctx context.Context, argv ...string) (string, error) {
	// mkfs.xfs reads no pipe.
	input, err := memoryFile(s.input)
	if err != nil {
		return "", err
	}
	defer input.Close()
	// The signal is sent when the thread that started the program ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), s.variables...)
	cmd.Stdin, cmd.SysProcAttr = input, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := finish(cmd)
	if err != nil && ctx.Err() != nil {
		return output, context.Cause(ctx)
	}
	return output, err
}

func memoryFile(contents string) (*os.File, error) {
	fd, err := unix.MemfdCreate("input", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "input")
	if _, err := file.WriteAt([]byte(contents), 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// exitCode is -1 for a program that did not exit by itself.
func exitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}

func finish(cmd *exec.Cmd) (string, error) {
	var output tail
	cmd.Stdout, cmd.Stderr = &output, &output
	err := cmd.Run()
	text := strings.ToValidUTF8(string(bytes.TrimSpace(output)), "?")
	if err != nil {
		const shown = 600
		return text, fmt.Errorf("%s: %w: %s", cmd.Args[0], err, strings.ToValidUTF8(text[max(0, len(text)-shown):], ""))
	}
	return text, nil
}

// tail keeps the end of what is written to it. A check of a ruined filesystem prints without limit.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 256 << 10
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-kept):]
	return len(p), nil
}
