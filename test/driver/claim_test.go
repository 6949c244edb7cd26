package driver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
)

func TestAVolumeRemembersItsNewClaim(t *testing.T) {
	t.Parallel()
	d := start(t)
	v := inUse(t, d, ext4)
	requireRefused(t, d, "NAMESPACE/NAME", "set-claim", v.ID, "data")
	require.NoError(t, failure(d.Admin("set-claim", v.ID, " Shop/data-db-0")))
	d.Restart()
	assert.Equal(t, volume.Claim{Namespace: "shop", Name: "data-db-0"}, d.Report().Volumes[0].Record.Claim)
	requireKept(t, v, precious)
}
