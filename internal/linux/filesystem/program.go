// Package filesystem owns what is particular to ext4, XFS and btrfs: formatting, growing, checking and
// freezing a filesystem, and reading its condition.
package filesystem

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// Kind is a filesystem's name in the mount table.
type Kind string

// The kinds that Berth knows.
const (
	Ext4  Kind = "ext4"
	XFS   Kind = "xfs"
	Btrfs Kind = "btrfs"
)

// run runs a program that dies with this process, and returns the end of its output.
func run(ctx context.Context, argv ...string) (string, error) { return runWith(ctx, nil, argv...) }

func runWith(ctx context.Context, input io.Reader, argv ...string) (string, error) {
	// The signal is sent when the thread that started the program ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.SysProcAttr = input, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := finish(cmd)
	if err != nil && ctx.Err() != nil {
		return output, context.Cause(ctx)
	}
	return output, err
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
