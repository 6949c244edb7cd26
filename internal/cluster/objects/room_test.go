package objects_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

func TestRoomIsThatOfTheRoomiestPoolThatServesTheClass(t *testing.T) {
	pools := []report.Pool{
		{Name: "small", Available: 1},
		{Name: "large", Available: 5},
		{Name: "full"},
		{Name: "tmpfs", Available: 9, Refusals: report.Refusals{Loop: "cannot reserve"}},
		{Name: "gone", Refusals: report.Refusals{All: "is missing"}},
	}
	for _, test := range []struct {
		pools   []string
		largest int64
		refusal string
	}{
		{[]string{"small", "large"}, 5, "^$"},
		{[]string{"tmpfs", "gone", "unknown", "small"}, 1, "^$"},
		{[]string{"full"}, 0, "^$"},
		{[]string{"tmpfs", "gone", "unknown"}, 0, `^cannot reserve; is missing; there is no pool "unknown"`},
	} {
		largest, refusal := objects.Room(volume.Class{Backend: volume.Loop, Pools: test.pools}, pools)
		assert.Equal(t, test.largest, largest, test.pools)
		assert.Regexp(t, test.refusal, refusal, test.pools)
	}
}
