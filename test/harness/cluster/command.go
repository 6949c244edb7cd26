package cluster

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

// Result is what a command printed, and its exit code.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Try runs a command that may fail.
func Try(t T, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Output runs a command that must succeed, and returns its trimmed standard output.
func Output(t T, cmd *exec.Cmd) string {
	t.Helper()
	result := Try(t, cmd)
	require.Zero(t, result.Code, "%s\n%s%s", cmd, result.Stdout, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

// Command prepares a command of the host's to run as the cluster's admin: in its network, with
// kubectl and helm on PATH.
func (c *Cluster) Command(name string, args ...string) *exec.Cmd {
	line := append(c.AdminPrefix(), name)
	return exec.Command(line[0], append(line[1:], args...)...)
}

// AdminPrefix is the start of every command line that Command prepares.
func (c *Cluster) AdminPrefix() []string {
	return []string{
		"nsenter", "--net=" + c.networkPath(), "env",
		"KUBECONFIG=" + c.Kubeconfig(), "KUBECACHEDIR=" + c.path("kubectl-cache"), "NO_PROXY=*",
		"PATH=" + c.path("bin") + ":" + os.Getenv("PATH"), DirVariable + "=" + c.Dir,
	}
}

// Kubectl runs a kubectl command that must succeed.
func (c *Cluster) Kubectl(t T, args ...string) string {
	t.Helper()
	return Output(t, c.Command("kubectl", args...))
}

// Helm runs a helm command that must succeed.
func (c *Cluster) Helm(t T, args ...string) string {
	t.Helper()
	return Output(t, c.Command("helm", args...))
}

// Plugin prepares `kubectl berth` for Try or Output.
func (c *Cluster) Plugin(t T, args ...string) *exec.Cmd {
	t.Helper()
	c.plugin.Do(func() {
		Output(t, exec.Command("go", "build", "-C", Source(t), "-trimpath", "-o", c.path("bin"), "./cmd/kubectl-berth"))
	})
	return c.Command("kubectl-berth", args...)
}

// Apply applies a manifest of objects that have no namespace or name their own, until the test ends.
func (c *Cluster) Apply(t T, manifest string) {
	t.Helper()
	t.Cleanup(func() { c.pipe(t, manifest, "delete", "--ignore-not-found", "--wait=false") })
	c.pipe(t, manifest, "apply")
}

func (c *Cluster) pipe(t T, manifest string, args ...string) {
	t.Helper()
	cmd := c.Command("kubectl", append(args, "--filename=-")...)
	cmd.Stdin = strings.NewReader(manifest)
	Output(t, cmd)
}

// Source returns a path in the checkout that holds the working directory.
func Source(t T, path ...string) string {
	t.Helper()
	return filepath.Join(sandbox.Repository(t), filepath.Join(path...))
}

// Tool returns the directory of a tool that scripts/tool.sh knows.
func Tool(t T, name string) string {
	t.Helper()
	return script(t, "tool.sh", name)
}

// script lets the progress of a slow first run through to the terminal.
func script(t T, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(Source(t, "scripts", name), args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s", cmd)
	return strings.TrimSpace(string(out))
}
