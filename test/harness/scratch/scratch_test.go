package scratch_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestMain(m *testing.M) { sandbox.Main(m) }

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	for _, kind := range []scratch.Type{scratch.Ext4, scratch.XFS} {
		t.Run(string(kind), func(t *testing.T) {
			disk := scratch.New(t, scratch.Options{Type: kind})
			require.NoError(t, os.WriteFile(disk.Join("synced"), []byte("kept"), 0o600))
			sandbox.Command(t, "sync", "--file-system", disk.Path)
			require.NoError(t, os.WriteFile(disk.Join("cached"), []byte("lost"), 0o600))

			disk.CutPower()
			disk.Reboot()

			synced, _ := os.ReadFile(disk.Join("synced"))
			cached, _ := os.ReadFile(disk.Join("cached"))
			assert.Equal(t, "kept", string(synced))
			assert.Empty(t, cached)
		})
	}
}

func TestFilledFilesystemHasRoomOnceGrown(t *testing.T) {
	for _, kind := range []scratch.Type{scratch.XFS, scratch.Btrfs, scratch.Tmpfs} {
		t.Run(string(kind), func(t *testing.T) {
			disk := scratch.New(t, scratch.Options{Type: kind, Size: 300 << 20})
			disk.Fill()
			require.ErrorIs(t, os.WriteFile(disk.Join("file"), make([]byte, 1<<20), 0o600), unix.ENOSPC)
			disk.Grow(600 << 20)
			require.NoError(t, os.WriteFile(disk.Join("file"), make([]byte, 1<<20), 0o600))
		})
	}
}
