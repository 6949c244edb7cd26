package sandbox

import (
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long the harness waits for anything. It is far more than a healthy run needs.
const Patience = 2 * time.Minute

// Await calls attempt until it succeeds, and fails the test with its last error if Patience runs out.
func Await(t T, attempt func() error) {
	t.Helper()
	require.NoError(t, retry(attempt))
}

func retry(attempt func() error) error {
	for deadline := time.Now().Add(Patience); ; pause() {
		if err := attempt(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func pause() { time.Sleep(20 * time.Millisecond) }
