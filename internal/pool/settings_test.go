package pool_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

func TestSettingsAreReadAsPeopleTypeThem(t *testing.T) {
	settings, err := pool.ParseSettings([]string{" Fast = /mnt/a=b/ ", "bulk=/mnt//a"}, []string{"FAST= 5 GiB"}, []string{"bulk "})
	require.NoError(t, err)
	assert.Equal(t, []pool.Settings{
		{Name: "fast", Path: "/mnt/a=b", Headroom: &pool.Headroom{Bytes: 5 * volume.GiB}},
		{Name: "bulk", Path: "/mnt/a", OwnDisk: true},
	}, settings)
}

func TestAHeadroomIsAShareOrASizeAndNeverAGuess(t *testing.T) {
	for text, want := range map[string]pool.Headroom{
		"0": {}, "20%": {Percent: 20}, ".5 %": {Percent: 0.5}, "10G": {Bytes: 1e10}, "1.5gi": {Bytes: 3 << 29}, "1048576": {Bytes: 1 << 20},
	} {
		headroom, err := pool.ParseHeadroom(text)
		require.NoError(t, err)
		assert.Equal(t, want, headroom, text)
	}
	for _, text := range []string{"", "20", "0.2", "100%", "-1%", "1,5Gi", "NaN", "5 Gi free", "9999Pi"} {
		_, err := pool.ParseHeadroom(text)
		assert.ErrorIs(t, err, volume.ErrInvalid, text)
	}
}

func FuzzAcceptedSettingsNameSeparatePlacesAndPossibleHeadrooms(f *testing.F) {
	f.Add("a=/mnt/a", "b=/mnt/ab", "a=20%", "b")
	f.Add("a=/mnt/a", "b=/mnt/b/../a/c", "b=1Gi", "a")
	f.Add("a=/..", "A=/b", "a=1e400", "")
	f.Add("a=/a", "b=/b", "a="+strings.Repeat("9", 400), "\x1b[2J")
	f.Fuzz(func(t *testing.T, first, second, headroom, ownDisk string) {
		all, err := pool.ParseSettings([]string{first, second}, []string{headroom}, []string{ownDisk})
		if err != nil {
			require.ErrorIs(t, err, volume.ErrInvalid)
			require.NotRegexp(t, `\p{Cc}`, err.Error())
			return
		}
		require.NotEqual(t, all[0].Name, all[1].Name)
		for i, settings := range all {
			require.True(t, filepath.IsLocal(settings.Name) && filepath.IsAbs(settings.Path))
			toOther, err := filepath.Rel(settings.Path, all[1-i].Path)
			require.NoError(t, err)
			require.False(t, filepath.IsLocal(toOther))
			if h := settings.Headroom; h != nil {
				require.True(t, h.Bytes >= 0 && h.Percent >= 0 && h.Percent < 100, "%+v", h)
			}
		}
	})
}
