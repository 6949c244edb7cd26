package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

func TestMain(m *testing.M) { sandbox.Main(m) }

// A reception is a real receiver on a real port.
type reception struct {
	route  report.Route
	ended  chan error
	sealed bool
}

// receiveInto discards into the directory that holds the contents.
func receiveInto(t require.TestingT, contents Contents) *reception {
	r := &reception{route: report.Route{Key: bytes.Repeat([]byte{7}, report.KeyBytes)}, ended: make(chan error, 1)}
	port, err := Listen(context.Background(), "127.0.0.1", r.route.Key)
	require.NoError(t, err)
	r.route.Address = port.Addr().String()
	go func() {
		r.ended <- port.Receive(context.Background(), Target{
			Contents: contents,
			Discard: func(dir int, name string) error {
				trash, err := os.MkdirTemp(filepath.Dir(contents.Path), "trash")
				if err != nil {
					return err
				}
				return unix.Renameat(dir, name, unix.AT_FDCWD, filepath.Join(trash, "discarded"))
			},
			Seal:    func(context.Context, volume.Growth) error { r.sealed = true; return nil },
			Explain: func(err error) error { return err },
		})
	}()
	return r
}

// send calls between after the live passes, and returns the bytes that were sent after that.
func send(t require.TestingT, from, to Contents, between func()) int64 {
	r := receiveInto(t, to)
	var meter Meter
	var live int64
	require.NoError(t, Send(context.Background(), Source{
		Contents: from,
		Flush:    func(context.Context) (bool, error) { return true, nil },
		Look: func(context.Context) (State, error) {
			if meter.Read().Activity != report.Waiting {
				return State{}, nil
			}
			between()
			live = meter.Read().Sent
			return State{Fenced: true}, nil
		},
	}, r.route, nil, &meter))
	require.NoError(t, <-r.ended)
	require.True(t, r.sealed)
	return meter.Read().Sent - live
}

// picture describes a tree without the code that is tested.
func picture(t require.TestingT, root string) (lines []string) {
	firstNames := map[uint64]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		var s unix.Stat_t
		require.NoError(t, unix.Lstat(path, &s))
		name := strings.TrimPrefix(path, root)
		if _, seen := firstNames[s.Ino]; !seen {
			firstNames[s.Ino] = name
		}
		target, _ := os.Readlink(path)
		var data []byte
		if entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
		}
		line := fmt.Sprintf("%q is %q %o %d:%d %d %v %q %x", name, firstNames[s.Ino], s.Mode, s.Uid, s.Gid, s.Rdev, s.Mtim, target, sha256.Sum256(data))
		for _, attribute := range []string{"user.note", "trusted.note", "system.posix_acl_access", "system.posix_acl_default"} {
			value := make([]byte, 256)
			if n, err := unix.Lgetxattr(path, attribute, value); err == nil {
				line += fmt.Sprintf(" %s=%x", attribute, value[:n])
			}
		}
		lines = append(lines, line)
		return err
	}))
	return lines
}

func mkdir(t require.TestingT, elements ...string) string {
	path := filepath.Join(elements...)
	require.NoError(t, os.MkdirAll(path, 0o755))
	return path
}
