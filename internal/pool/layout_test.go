package pool_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/pool"
)

func TestANewerFormatIsNotCalledDamagedWhateverItsOtherFields(t *testing.T) {
	for _, marker := range []string{`{"format":2}`, `{"id":{"of":"another type"},"format":2}`} {
		_, err := pool.ParseMarker([]byte(marker))
		require.ErrorContains(t, err, "upgrade")
	}
}

func FuzzAMarkerGivesAValidIDOrARemedy(f *testing.F) {
	for _, marker := range []string{
		`{"format":1,"id":"0123456789abcdef"}`, `{"format":1,"id":"0123456789abcdef"`, `{"format":"1","id":"0123456789abcdef"}`,
		`{"format":1,"id":"../../../../../a"}`, `{"format":1}`, `null`, ``,
	} {
		f.Add([]byte(marker))
	}
	f.Fuzz(func(t *testing.T, marker []byte) {
		id, err := pool.ParseMarker(marker)
		if err != nil {
			require.Empty(t, id)
			require.Regexp(t, "upgrade Berth|write ", err.Error())
			return
		}
		require.True(t, json.Valid(marker))
		require.Regexp(t, `^[0-9a-f]{16}$`, string(id))
	})
}
