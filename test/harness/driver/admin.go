package driver

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/report"
)

// Admin runs a berth subcommand against the driver and returns its standard output.
// The error holds its standard error, and wraps the *exec.ExitError.
func (d *Driver) Admin(subcommand string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(Binary(d.t), append([]string{subcommand, "--state-dir", d.StateDir}, args...)...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("berth %s: %w: %s", subcommand, err, &stderr)
	}
	return string(stdout), err
}

// Report returns what `berth report` prints.
func (d *Driver) Report() report.Node {
	d.t.Helper()
	text, err := d.Admin("report")
	require.NoError(d.t, err)
	var node report.Node
	require.NoError(d.t, json.Unmarshal([]byte(text), &node))
	return node
}

// Pool returns one pool of the Report.
func (d *Driver) Pool(name string) report.Pool {
	d.t.Helper()
	pools := d.Report().Pools
	i := slices.IndexFunc(pools, func(p report.Pool) bool { return p.Name == name })
	require.NotEqual(d.t, -1, i, "the report has no pool %q", name)
	return pools[i]
}
