package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-csi/berth/internal/cli"
)

// run uses a kubeconfig whose client cannot be built, so that no command can reach a cluster.
func run(t *testing.T, args ...string) (printed string, code int) {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte("not a kubeconfig"), 0o600))
	var out strings.Builder
	code = cli.Run(t.Context(), genericiooptions.IOStreams{In: strings.NewReader(""), Out: &out, ErrOut: &out}, append(args, "--kubeconfig="+kubeconfig))
	return out.String(), code
}

func TestBadInputIsRefusedWithItsRemedy(t *testing.T) {
	for want, args := range map[string][]string{
		"Did you mean this?":         {"docter"},
		"use wide, json or yaml":     {"status", "-o", "xml"},
		"give a positive time":       {"status", "--node-timeout=0"},
		"name the node to release":   {"release"},
		"not the name of a node":     {"release", ""},
		"not a pool name":            {"release", "worker-1", "--pool", ""},
		"leave out --namespace":      {"release", "worker-1", "-n", "shop"},
		"name each volume to delete": {"prune"},
		"VOLUME=NAMESPACE/CLAIM":     {"adopt", "pvc-1="},
		"name the claim to check":    {"fsck", "a", "b"},
		"is not in namespace shop":   {"fsck", "-n", "shop", "other/data"},
		"leave out -A":               {"doctor", "-A", "db-0"},
		"the name is empty":          {"doctor", " "},
		`unknown flag: --\x1b[2J`:    {"status", "--\x1b[2J"},
	} {
		printed, code := run(t, args...)
		assert.Equal(t, 2, code, args)
		assert.Contains(t, printed, want, args)
	}
}

func TestHelpHasExamples(t *testing.T) {
	for _, command := range []string{"status", "volumes", "doctor", "release", "adopt", "prune", "fsck"} {
		printed, code := run(t, command, "--help")
		assert.Zero(t, code)
		assert.Regexp(t, `(?s)Usage:\n  kubectl berth `+command+`.*Examples:\n.*kubectl berth `+command, printed)
	}
}
