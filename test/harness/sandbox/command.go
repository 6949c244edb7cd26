package sandbox

import (
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"
)

// Command runs a program that must succeed, and returns its standard output without the outer white space.
func Command(t T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return strings.TrimSpace(string(stdout))
}

// Repository returns the directory that holds go.mod.
func Repository(t T) string {
	t.Helper()
	return strings.TrimSuffix(Command(t, "go", "env", "GOMOD"), "/go.mod")
}
