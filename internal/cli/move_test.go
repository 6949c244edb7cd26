package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

func TestBandwidthIsReadAsPeopleTypeItOrRefused(t *testing.T) {
	for text, want := range map[string]int64{
		" 50 MiB/s ": 50 * volume.MiB, //nolint:gocritic // People type the spaces.
		"50Mi":       50 * volume.MiB, "50mib": 50 * volume.MiB, "100M": 100e6, "100m": 100e6,
		"100MB/s": 100e6, "1.5Gi": 3 * volume.GiB / 2, "500K": 500e3, "500ki": 500 * volume.KiB, "1048576": volume.MiB, "0": 0,
	} {
		got, err := parseBandwidth(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, why := range map[string]string{
		"100Mb": "bits or bytes", "100Mbps": "bits or bytes", "1Gbit/s": "bits or bytes",
		"50": "add a unit", "": "give bytes a second", "-5Mi": "give bytes a second", "fast": "give bytes a second",
	} {
		_, err := parseBandwidth(text)
		assert.ErrorContains(t, err, why, text)
	}
}

func TestProgressShowsBytesRateAndTimeLeft(t *testing.T) {
	now := report.Progress{Activity: report.Copying, Done: volume.GiB / 2, Total: 2 * volume.GiB}
	assert.Equal(t, "[#####---------------] 512Mi of 2Gi, 128Mi/s, 12s left", progressLine(now, now.Done, 4*time.Second))
	assert.Equal(t, "[####################] 0B of 0B", progressLine(report.Progress{Activity: report.Copying}, 0, 0))
}
