package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience bounds every wait. It is far above what anything needs, so that a busy machine fails no test.
const Patience = 4 * time.Minute

const pollInterval = 200 * time.Millisecond

// Wait calls check until it returns nil, and fails with its last error when Patience runs out.
func Wait(t T, what string, check func(context.Context) error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		err := check(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			require.NoError(t, err, "waited %s for %s", Patience, what)
		}
		time.Sleep(pollInterval)
	}
}

// Expect is nil if the condition holds, and otherwise an error for Wait that says what was seen.
func Expect(condition bool, format string, args ...any) error {
	if condition {
		return nil
	}
	return fmt.Errorf(format, args...)
}
