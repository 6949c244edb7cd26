package crash_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/test/harness/crash"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/gate"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// frozenVolume is a mounted volume whose snapshot is held just before the thaw.
type frozenVolume struct {
	*driver.Volume
	node *crash.Node
	trap crash.Trap
}

func onEachFrozenVolume(t *testing.T, test func(*testing.T, frozenVolume)) {
	t.Parallel()
	for pool, kind := range map[scratch.Type]driver.Kind{scratch.Ext4: driver.XFS, scratch.XFS: driver.Ext4} {
		t.Run(fmt.Sprint(kind, " on ", pool), func(t *testing.T) {
			node := newNode(t, pool)
			node.Start()
			v := frozenVolume{Volume: node.Mounted(driver.Spec{Kind: kind, Size: kind.SmallSize()}), node: node}
			require.NoError(t, os.WriteFile(filepath.Join(v.Path, "file"), []byte("kept"), 0o600))
			v.trap = node.SetTrap(func(step gate.Step) bool { return step.Call == gate.Thaw })
			answer := make(chan error, 1)
			go func() {
				_, err := v.Snapshot("interrupted")
				answer <- err
			}()
			select {
			case <-v.trap.Sprung:
			case err := <-answer:
				require.FailNow(t, "the snapshot ended with no thaw", "error: %v", err)
			}

			test(t, v)

			require.False(t, sandbox.ThawOne(v.Path), "the volume was left frozen")
			require.Equal(t, "kept", sandbox.Command(t, "cat", filepath.Join(v.Path, "file")))
			id, err := v.Snapshot("interrupted")
			require.NoError(t, err)
			require.NoError(t, node.DeleteSnapshot(id))
			require.NoError(t, v.Remove())
			node.RequireEmpty()
		})
	}
}

func TestRestartThawsWhatAKillLeftFrozen(t *testing.T) {
	onEachFrozenVolume(t, func(t *testing.T, v frozenVolume) {
		v.node.Kill()
		v.node.Start()
		// No call names the volume, as none would on a cluster where its pod is simply running.
		written := make(chan error, 1)
		go func() { written <- os.Mkdir(filepath.Join(v.Path, "dir"), 0o700) }()
		sandbox.Await(t, func() error { return unix.Access(filepath.Join(v.Path, "dir"), unix.F_OK) })
		require.NoError(t, <-written)
	})
}

func TestRestartThawsAVolumeThatWasUnmountedWhileFrozen(t *testing.T) {
	onEachFrozenVolume(t, func(t *testing.T, v frozenVolume) {
		v.node.Kill()
		for _, path := range []string{v.Path, v.StagingPath} {
			sandbox.Await(t, func() error { return unix.Unmount(path, 0) })
		}
		require.Len(t, v.node.Loops(), 1, "a frozen filesystem holds its device")

		v.node.Start()

		sandbox.Await(t, func() error {
			if loops := v.node.Loops(); len(loops) > 0 {
				return fmt.Errorf("%v is still held", loops)
			}
			return nil
		})
		require.NoError(t, v.Mount())
	})
}

func TestDriverThawsBeforeItStops(t *testing.T) {
	onEachFrozenVolume(t, func(t *testing.T, v frozenVolume) {
		v.node.Signal(syscall.SIGTERM)
		sandbox.Await(t, func() error {
			if _, err := v.Problems(); err == nil {
				return fmt.Errorf("%s still takes calls", v.node.Endpoint())
			}
			return nil
		})
		v.trap.Release()
		require.NoError(t, v.node.Wait())
		require.False(t, sandbox.ThawOne(v.Path), "the volume was left frozen")
		v.node.Start()
	})
}
