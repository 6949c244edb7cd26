package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

// Spawn starts a command in the background, in a cgroup of that name under the cluster's, with its
// output in logs/NAME.log. It ends with Kill or with the cluster.
func (c *Cluster) Spawn(t T, name string, cmd *exec.Cmd) {
	t.Helper()
	log, err := os.OpenFile(c.path("logs", name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true

	group := c.state.Cgroups.child(name)
	require.NoError(t, group.create())
	require.NoError(t, cmd.Start())
	go func() { _ = cmd.Wait() }()
	if err := group.add(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		require.NoError(t, err)
	}
	c.write(t, filepath.Join("pids", name), strconv.Itoa(cmd.Process.Pid))
}

// Kill ends what Spawn started under that name.
func (c *Cluster) Kill(t T, name string) {
	t.Helper()
	require.NoError(t, os.RemoveAll(c.path("pids", name)))
	require.NoError(t, c.state.Cgroups.child(name).destroy())
}

// pid is that of a spawned process, or a word that no path or command takes for one.
func (c *Cluster) pid(name string) string {
	pid, err := os.ReadFile(c.path("pids", name))
	if err != nil {
		return name + "-is-stopped"
	}
	return string(pid)
}

func (c *Cluster) logTails(t T) {
	logs, _ := filepath.Glob(c.path("logs", "*.log"))
	for _, log := range logs {
		data, _ := os.ReadFile(log)
		if len(data) > 0 {
			t.Logf("%s ends:\n%s", filepath.Base(log), lastLines(string(data), 12))
		}
	}
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
