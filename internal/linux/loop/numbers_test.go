package loop

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

func TestMain(m *testing.M) { sandbox.Main(m) }

func TestSparesAreFewAreTakenFirstAndAreAllRemoved(t *testing.T) {
	sandbox.Dir(t) // Skips without root.
	s := newNumbers()
	t.Cleanup(func() { s.removeIdle(0) })
	ended, end := context.WithCancel(t.Context())
	end()
	s.addSpare(ended)
	require.Empty(t, s.idle)

	// With a timer there, none is set that could remove a spare early.
	s.timer = &time.Timer{}
	var burst sync.WaitGroup
	for range 2 * enoughSpares {
		burst.Go(func() { s.addSpare(t.Context()) })
	}
	burst.Wait()
	for range enoughSpares {
		s.addSpare(t.Context())
	}
	spares := slices.Clone(s.idle)
	require.Len(t, spares, enoughSpares)
	taken, err := s.take()
	require.NoError(t, err)
	require.Equal(t, spares[len(spares)-1].Number, taken)
	require.FileExists(t, taken.attribute(discardLimit))

	s.giveBack(taken)
	sandbox.Await(t, func() error {
		s.removeIdle(0)
		for _, spare := range spares {
			if _, err := os.Stat(spare.attribute(discardLimit)); err == nil {
				return fmt.Errorf("%s is left", spare.Path())
			}
		}
		return nil
	})
}
