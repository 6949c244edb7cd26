package sandbox_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

const endingVariable = "BERTH_TEST_ENDING"

func TestMain(m *testing.M) {
	if os.Getenv(endingVariable) != "" {
		sandbox.Run(makeAMess)
	}
	sandbox.Main(m)
}

// makeAMess leaves what is hardest to clear: a frozen filesystem that is no longer mounted, and a
// process and a thread of its own that are stuck writing to another.
func makeAMess(t sandbox.T) {
	hidden := scratch.New(t, scratch.Options{Size: 32 << 20})
	hidden.Freeze()
	hidden.Unmount()
	frozen := scratch.New(t, scratch.Options{Size: 32 << 20})
	frozen.Freeze()
	writer := exec.Command("sh", "-c", `touch "$0"; exec sleep 1000`, frozen.Join("file"))
	require.NoError(t, writer.Start())
	go func() { _ = os.Mkdir(frozen.Join("dir"), 0o700) }()
	fmt.Println(sandbox.Root(), writer.Process.Pid)
	if os.Getenv(endingVariable) == "panic" {
		panic("on purpose")
	}
	time.Sleep(sandbox.Patience)
}

func TestNothingOutlivesTheSandbox(t *testing.T) {
	for ending, signal := range map[string]syscall.Signal{"panic": 0, "interrupt": syscall.SIGINT, "kill": syscall.SIGKILL} {
		t.Run(ending, func(t *testing.T) {
			parent := sandbox.Dir(t)
			cmd := exec.Command("/proc/self/exe")
			cmd.Env = append(os.Environ(), "BERTH_SANDBOX=", "TMPDIR="+parent, endingVariable+"="+ending)
			stdout, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			var root string
			var writer int
			_, err = fmt.Fscanln(bufio.NewReader(stdout), &root, &writer)
			require.NoError(t, err)

			require.NoError(t, cmd.Process.Signal(signal))
			require.Error(t, cmd.Wait())

			require.Eventually(t, func() bool { return unix.Access(root, unix.F_OK) != nil }, sandbox.Patience, 20*time.Millisecond)
			assert.Empty(t, sandbox.Loops(parent))
			assert.NoDirExists(t, "/proc/"+strconv.Itoa(writer))
		})
	}
}

func TestFaultsReachOnlyScratchFilesystems(t *testing.T) {
	disk := scratch.New(t, scratch.Options{Size: 32 << 20})
	require.NoError(t, sandbox.CheckOwnFilesystem(disk.Path))
	disk.Unmount()
	require.ErrorContains(t, sandbox.CheckOwnFilesystem(disk.Path), "not the mount point of a scratch filesystem")
}
