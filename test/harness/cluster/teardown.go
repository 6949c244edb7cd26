package cluster

import (
	"errors"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"
)

// guardName is the argv[0] under which any program that links this package acts as a guard.
const guardName = "berth-cluster-guard"

// guardLock is a file that a cluster has unless it is detached, and that its guard keeps locked.
const guardLock = "guard.lock"

// guard is a process that removes a cluster when its owner dies, however that happens.
type guard struct {
	cmd *exec.Cmd
	// lifeline is held so that it closes only with the owner.
	lifeline io.Closer
}

func init() {
	if os.Args[0] != guardName {
		return
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	if err := Remove(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func startGuard(t T, dir string) *guard {
	t.Helper()
	lock, err := os.CreateTemp(dir, "")
	require.NoError(t, err)
	defer lock.Close()
	require.NoError(t, errors.Join(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX), os.Rename(lock.Name(), filepath.Join(dir, guardLock))))
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{guardName, dir}, Stderr: os.Stderr, ExtraFiles: []*os.File{lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	lifeline, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	return &guard{cmd, lifeline}
}

// RemoveAbandoned removes the clusters whose guards were killed together with their owners.
func RemoveAbandoned(t T) {
	t.Helper()
	locks, err := filepath.Glob(filepath.Join(Dir(t, "*"), guardLock))
	require.NoError(t, err)
	for _, path := range locks {
		lock, err := os.Open(path)
		if err != nil {
			continue
		}
		if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			err = Remove(filepath.Dir(path))
		}
		require.NoError(t, errors.Join(err, lock.Close()))
	}
}

// Detach lets the cluster outlive this process.
func (c *Cluster) Detach(t T) {
	t.Helper()
	require.NoError(t, os.RemoveAll(c.path(guardLock)))
	c.dismissGuard()
}

func (c *Cluster) dismissGuard() {
	if c.guard != nil {
		_ = c.guard.cmd.Process.Kill()
		_ = c.guard.cmd.Wait()
		c.guard = nil
	}
}

// Close removes the cluster.
func (c *Cluster) Close() error {
	defer c.dismissGuard()
	return Remove(c.Dir)
}

// Remove ends the cluster in a directory, if there is one, and removes its cgroups, its loop
// devices and its files.
func Remove(dir string) error {
	c, err := load(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	disks, err := filepath.Glob(c.path("disks", "*"))
	if err != nil {
		return err
	}
	if err := c.powerOff(c.state.Cgroups, disks); err != nil {
		return err
	}
	for _, disk := range disks {
		if err := Disk(disk).detach(); err != nil {
			return err
		}
	}
	return os.RemoveAll(dir)
}
