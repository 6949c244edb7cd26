package volume_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
)

// requireRefusal also checks that the message suits an event or a terminal, whatever the input was.
func requireRefusal(t require.TestingT, err, kind error) {
	require.ErrorIs(t, err, kind)
	require.Less(t, len(err.Error()), 2048)
	require.NotRegexp(t, `\p{Cc}`, err.Error())
}

func TestAnErrorKeepsItsKindOutOfItsMessage(t *testing.T) {
	err := fmt.Errorf("create: %w", volume.Errorf(volume.ErrNoRoom, "pool %q is full", "fast"))
	require.EqualError(t, err, `create: pool "fast" is full`)
	require.ErrorIs(t, err, volume.ErrNoRoom)
	require.NotErrorIs(t, err, volume.ErrInvalid)
}
