package driver

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

// BinaryVariable names a berth binary to run in place of one built from this tree.
const BinaryVariable = "BERTH_BINARY"

var building sync.Mutex

// Binary returns the path of the real berth program, which is built once in each sandbox.
func Binary(t sandbox.T) string {
	t.Helper()
	if path := os.Getenv(BinaryVariable); path != "" {
		return path
	}
	building.Lock()
	defer building.Unlock()
	path := filepath.Join(sandbox.Root(), "berth")
	if _, err := os.Stat(path); err != nil {
		built := filepath.Join(sandbox.Dir(t), "berth")
		sandbox.Command(t, "env", "CGO_ENABLED=0", "go", "build", "-C", sandbox.Repository(t), "-ldflags=-w", "-o", built, "./cmd/driver")
		require.NoError(t, os.Rename(built, path))
	}
	return path
}
