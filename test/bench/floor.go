package main

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// floor returns what a driver with these syncs can hardly beat: a directory's durable life in the clients' own process, with no
// gRPC, no lock, no admission and no check.
func (b bench) floor(disk string) cycler {
	in := func(names ...string) string { return filepath.Join(disk, filepath.Join(names...)) }
	for _, dir := range []string{"drafts", "volumes", "trash"} {
		require.NoError(b, os.Mkdir(in(dir), 0o700))
	}
	pods := sandbox.Dir(b)
	b.keepInMemory(pods)
	return cycler{name: "system calls alone, directory", pid: os.Getpid(), reclaim: func() {}, cycle: func() error {
		name := rand.Text()
		draft, home, trash, target := in("drafts", name), in("volumes", name), in("trash", name), filepath.Join(pods, name)
		data, record := filepath.Join(draft, "data"), filepath.Join(draft, "record.json")
		// Each step runs even after a failure, and the first failure is the one reported.
		return cmp.Or(
			os.Mkdir(draft, 0o700), os.Mkdir(data, 0o777), os.WriteFile(record, []byte(name), 0o600), durable.SyncAll(data, record, draft),
			durable.Rename(draft, home), durable.Sync(in("volumes")),
			os.Mkdir(target, 0o750), syscall.Mount(filepath.Join(home, "data"), target, "", syscall.MS_BIND, ""),
			syscall.Unmount(target, 0), syscall.Rmdir(target),
			durable.Rename(home, trash), durable.Sync(in("volumes")), os.RemoveAll(trash),
		)
	}}
}
