// Package vm runs a package's tests in a QEMU guest with Debian's kernel, for what the host may lack:
// project quotas, and the right to grow a mounted ext4. The guest has no network, and sees the host's
// files read-only.
package vm

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

const guestVariable = "BERTH_GUEST"

// writesFiles matches the test flags that the guest's read-only root cannot serve.
var writesFiles = regexp.MustCompile(`^test\..*(file|dir|trace)$`)

// Main is the body of a TestMain. The tests run in the guest, and report as if they ran here.
// Without root they run here, and sandbox.Dir skips them.
func Main(m *testing.M) {
	if os.Geteuid() != 0 || InGuest() {
		sandbox.Main(m)
	}
	flag.Parse()
	var args []string
	flag.Visit(func(f *flag.Flag) {
		if !writesFiles.MatchString(f.Name) {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	sandbox.Run(func(t sandbox.T) { RunSelf(t, args...) })
}

// InGuest reports whether RunSelf started this program.
func InGuest() bool { return os.Getenv(guestVariable) != "" }

// RunSelf runs this program in a guest, with its output here, and fails if it does.
func RunSelf(t sandbox.T, args ...string) {
	kernel := sandbox.Command(t, filepath.Join(sandbox.Repository(t), "scripts/tool.sh"), "kernel")
	dir := sandbox.Dir(t)
	script := filepath.Join(dir, "run.sh")
	require.NoError(t, os.WriteFile(script, []byte(guestScript(t, args)), 0o600))

	// Emulation is slower than KVM, but behaves the same on every machine, nested ones included.
	// Without RDRAND the guest's first reader of random bytes waits for entropy.
	qemu := exec.Command("qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64,+rdrand", "-smp", "2", "-m", "2G",
		"-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-kernel", filepath.Join(kernel, "vmlinuz"), "-initrd", filepath.Join(kernel, "initramfs"),
		"-append", "console=ttyS0 loglevel=4 panic=-1 mitigations=off no_timer_check cryptomgr.notests init_on_alloc=0 guest_script="+script,
		"-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
		"-serial", "file:console", "-serial", "stdio", "-serial", "file:status")
	qemu.Dir, qemu.Stdout, qemu.Stderr = dir, os.Stdout, os.Stderr
	require.NoError(t, qemu.Run())

	status, err := os.ReadFile(filepath.Join(dir, "status"))
	require.NoError(t, err)
	if len(status) == 0 {
		require.FailNow(t, "the guest ended before its program did", sandbox.Command(t, "cat", filepath.Join(dir, "console")))
	}
	if strings.TrimSpace(string(status)) != "0" {
		t.FailNow()
	}
}

// guestScript runs this program with its output on the second serial port and its exit status on the third.
func guestScript(t sandbox.T, args []string) string {
	binary, err := os.Executable()
	require.NoError(t, err)
	words := []string{"env", guestVariable + "=1", "TMPDIR=/dev/shm", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", driver.BinaryVariable + "=" + driver.Binary(t), binary}
	words = append(words, args...)
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return fmt.Sprintf("stty -F /dev/ttyS1 raw\n%s </dev/null >/dev/ttyS1 2>&1\necho $? >/dev/ttyS2\n", strings.Join(words, " "))
}
