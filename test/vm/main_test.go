// Package vm_test holds the tests that need project quotas or the growth of a mounted ext4. They run in a guest.
package vm_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/scratch"
	"github.com/berth-csi/berth/test/harness/vm"
)

const (
	mib = volume.MiB
	// podUser owns what a test's pod writes. Root would not be held by ext4's quotas.
	podUser = 1000
)

func TestMain(m *testing.M) { vm.Main(m) }

// quotaFilesystem is how one filesystem deals with project quotas.
type quotaFilesystem struct {
	scratch.Type
	mkfsArgs []string
	// countOnly is the mount option under which usage is counted and no limit holds.
	countOnly string
	// full is the error for a write past a limit.
	full string
}

var quotaFilesystems = []quotaFilesystem{
	{Type: scratch.Ext4, mkfsArgs: []string{"-O", "quota,project", "-I", "256", "-N", "20000"}, countOnly: "rw", full: "Disk quota exceeded"},
	{Type: scratch.XFS, countOnly: "pqnoenforce", full: "No space left on device"},
}

// quotaDisk is a scratch filesystem that enforces project quotas.
type quotaDisk struct {
	*scratch.Filesystem
	quotaFilesystem
}

func (f quotaFilesystem) newDisk(t *testing.T) quotaDisk {
	t.Helper()
	return quotaDisk{scratch.New(t, f.options()), f}
}

func (f quotaFilesystem) options() scratch.Options {
	return scratch.Options{Type: f.Type, Size: 512 * mib, MkfsArgs: f.mkfsArgs, MountOptions: []string{"prjquota"}}
}

func onEachQuotaDisk(t *testing.T, test func(*testing.T, quotaDisk)) {
	t.Parallel()
	for _, f := range quotaFilesystems {
		t.Run(string(f.Type), func(t *testing.T) { test(t, f.newDisk(t)) })
	}
}

func (d quotaDisk) quotas(t *testing.T) *quota.Filesystem {
	t.Helper()
	quotas, err := quota.On(d.Path)
	require.NoError(t, err)
	return quotas
}

func (d quotaDisk) quotaOf(t *testing.T, project quota.Project) quota.Quota {
	t.Helper()
	q, err := d.quotas(t).Get(project)
	require.NoError(t, err)
	return q
}

// identity is who a pod's process runs as.
type identity syscall.SysProcAttr

var (
	ordinaryPod   = identity{Credential: &syscall.Credential{Uid: podUser, Gid: podUser}}
	privilegedPod = identity{}
)

// run runs a shell script in dir. The error holds the script's output.
func (p identity) run(dir, script string) error {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.SysProcAttr = dir, (*syscall.SysProcAttr)(&p)
	if output, err := cmd.CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(string(output)))
	}
	return nil
}

// write appends to a file in dir.
func (p identity) write(dir, name string, size int64) error {
	return p.run(dir, fmt.Sprintf("dd if=/dev/zero of=%s bs=1M count=%d oflag=append conv=notrunc,fsync", name, size/mib))
}

func sizeOf(t *testing.T, elements ...string) int64 {
	t.Helper()
	info, err := os.Stat(filepath.Join(elements...))
	require.NoError(t, err)
	return info.Size()
}

// df returns the figures that a pod sees.
func df(t *testing.T, path string) volume.Usage {
	t.Helper()
	var s unix.Statfs_t
	require.NoError(t, unix.Statfs(path, &s))
	return volume.Usage{
		Bytes:  volume.Amount{Total: int64(s.Blocks) * s.Bsize, Used: int64(s.Blocks-s.Bfree) * s.Bsize, Available: int64(s.Bavail) * s.Bsize},
		Inodes: volume.Amount{Total: int64(s.Files), Used: int64(s.Files - s.Ffree), Available: int64(s.Ffree)},
	}
}
