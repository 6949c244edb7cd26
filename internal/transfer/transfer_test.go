package transfer

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/scratch"
	"github.com/berth-csi/berth/test/harness/seeded"
)

// groupMayRead is an ACL that names the group 42.
const groupMayRead = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x04\x00\x05\x00\xff\xff\xff\xff" +
	"\x08\x00\x04\x00\x2a\x00\x00\x00" + "\x10\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"

func writeAt(path string, data []byte, offset int64) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return
	}
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
		_, _ = file.WriteAt(data, offset)
		_ = file.Close()
	}
}

// mutate does what a pod might. Names are few, so that they collide, and what fails is simply not done.
func mutate(t *rapid.T, root string) {
	names := rapid.SampledFrom([]string{"a", "b", "c", "a/a", "a/b", "b/a", "a/a/a", "\xff\n"})
	offsets := rapid.SampledFrom([]int64{0, 100, chunkBytes - 50, chunkBytes, 2*chunkBytes + 4096})
	for range rapid.IntRange(0, 20).Draw(t, "changes") {
		path, other := filepath.Join(root, names.Draw(t, "path")), filepath.Join(root, names.Draw(t, "other"))
		switch change := rapid.SampledFrom(strings.Fields("write write write zero truncate mkdir mkdir rename link remove symlink fifo chown chmod note acl")).Draw(t, "change"); change {
		case "write":
			writeAt(path, bytes.Repeat([]byte{rapid.ByteMin(1).Draw(t, "byte")}, 9000), offsets.Draw(t, "offset"))
		case "zero":
			writeAt(path, make([]byte, 9000), offsets.Draw(t, "offset"))
		case "truncate":
			_ = unix.Truncate(path, offsets.Draw(t, "size"))
		case "mkdir":
			_ = os.MkdirAll(path, 0o750)
		case "rename":
			_ = os.Rename(path, other)
		case "link":
			_ = os.Link(path, other)
		case "remove":
			// RemoveAll opens the parent, which may be a fifo.
			if _, err := os.Lstat(path); err == nil {
				_ = os.RemoveAll(path)
			}
		case "symlink":
			_ = os.Symlink("no/such/file", path)
		case "fifo":
			_ = unix.Mkfifo(path, 0o640)
		case "chown":
			_ = os.Lchown(path, 1000, 2000)
		case "chmod":
			_ = unix.Chmod(path, 0o6711)
		case "note":
			if unix.Lremovexattr(path, "trusted.note") != nil {
				_ = unix.Lsetxattr(path, "trusted.note", []byte(other), 0)
			}
		case "acl":
			_ = unix.Lsetxattr(path, "system.posix_acl_access", []byte(groupMayRead), 0)
			_ = unix.Lsetxattr(path, "system.posix_acl_default", []byte(groupMayRead), 0)
		}
	}
}

func TestAnyTreeEndsUpEqualWhateverTheTargetHeldAndWhateverChanged(t *testing.T) {
	source, target := scratch.New(t, scratch.Options{}), scratch.New(t, scratch.Options{Type: scratch.XFS})
	seeded.Check(t, func(t *rapid.T) {
		from, to := mkdir(t, source.Path, "case", "data"), mkdir(t, target.Path, "case", "data")
		defer os.RemoveAll(filepath.Dir(from))
		defer os.RemoveAll(filepath.Dir(to))
		mutate(t, from)
		mutate(t, to)
		send(t, Contents{Path: from}, Contents{Path: to}, func() { mutate(t, from) })
		require.Equal(t, picture(t, from), picture(t, to))
	})
}

func TestATreeThatChangesDuringItsPassesStillArrives(t *testing.T) {
	disk := scratch.New(t, scratch.Options{})
	from, to := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to")
	busy, stop := context.WithCancel(t.Context())
	started, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; busy.Err() == nil; i++ {
			dir := filepath.Join(from, string(rune('a'+i%20)))
			_ = os.MkdirAll(dir+strings.Repeat("/d", 40), 0o755)
			writeAt(dir+"/file", []byte{byte(i) | 1}, int64(i%3)*chunkBytes)
			_ = os.Rename(dir, filepath.Join(from, string(rune('a'+i*7%23))))
			_ = os.RemoveAll(filepath.Join(from, string(rune('a'+i*3%29))))
			if i == 50 {
				close(started)
			}
		}
	}()
	<-started
	send(t, Contents{Path: from}, Contents{Path: to}, func() { stop(); <-stopped })
	require.Equal(t, picture(t, from), picture(t, to))
}

func TestATreeDeeperThanAnyPathArrives(t *testing.T) {
	disk := scratch.New(t, scratch.Options{})
	from, to, deep := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to"), strings.Repeat("directory/", 500)
	root, err := os.OpenRoot(from)
	require.NoError(t, err)
	defer root.Close()
	require.NoError(t, root.MkdirAll(deep, 0o755))
	require.NoError(t, root.WriteFile(deep+"file", []byte("far down"), 0o644))
	require.NoError(t, root.Link(deep+"file", "near"))

	send(t, Contents{Path: from}, Contents{Path: to}, func() {})
	var near unix.Stat_t
	require.NoError(t, unix.Stat(to+"/near", &near))
	require.EqualValues(t, 2, near.Nlink)
	data, err := os.ReadFile(to + "/near")
	require.NoError(t, err)
	require.Equal(t, "far down", string(data))
}

func TestHolesAreNeitherSentNorFilled(t *testing.T) {
	disk := scratch.New(t, scratch.Options{})
	from, to := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to")
	sent := send(t, Contents{Path: from}, Contents{Path: to}, func() { writeAt(from+"/sparse", []byte("x"), 100*volume.GiB-1) })
	require.Equal(t, volume.BlockSize, sent)
	var s unix.Stat_t
	require.NoError(t, unix.Stat(to+"/sparse", &s))
	require.Equal(t, 100*volume.GiB, s.Size)
	require.Equal(t, volume.BlockSize, s.Blocks*512)
}

func TestSendersShareTheirBandwidthLimit(t *testing.T) {
	// The clock is simulated.
	synctest.Test(t, func(t *testing.T) {
		limit, start, ended := NewLimit(volume.MiB), time.Now(), make(chan error)
		for range 2 {
			go func() {
				_, err := throttled{t.Context(), io.Discard, limit}.Write(make([]byte, 5*volume.MiB))
				ended <- err
			}()
		}
		require.NoError(t, <-ended)
		require.NoError(t, <-ended)
		require.InDelta(t, 10, time.Since(start).Seconds(), 0.1)
	})
}
