package volume_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
)

const storedRecord = `{
	"name": "abc", "claim": {"namespace": "shop", "name": "orders"}, "created": "2026-01-02T03:04:05Z",
	"backend": "loop", "filesystem": "ext4", "enforceSize": true, "size": 8192, "requestedSize": 5000,
	"growth": "started", "frozen": true, "overruns": [{"key": "` + keyOfABC + `", "maxPauseNanoseconds": 1000000000}]
}`

func TestAStoredRecordIsReadWhole(t *testing.T) {
	record, err := volume.ParseRecord([]byte(storedRecord), keyOfABC)
	require.NoError(t, err)
	assert.Equal(t, volume.Record{
		Name: "abc", Claim: volume.Claim{Namespace: "shop", Name: "orders"}, Created: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Backend: volume.Loop, Filesystem: volume.Ext4, EnforceSize: true, Size: 8192, RequestedSize: 5000,
		Growth: volume.GrowStarted, Frozen: true, Overruns: []volume.Overrun{{Key: keyOfABC, MaxPause: time.Second}},
	}, record)
}

func TestNoTruncatedRecordIsAccepted(t *testing.T) {
	for length := range len(storedRecord) {
		_, err := volume.ParseRecord([]byte(storedRecord[:length]), keyOfABC)
		require.Error(t, err, length)
	}
}

var recordEdits = []struct{ from, to, says string }{
	{`"abc"`, `"another"`, "name"},
	{`"loop"`, `"lvm"`, "backend"},
	{`"loop"`, `"directory"`, "filesystem"},
	{`"ext4"`, `"vfat"`, "filesystem"},
	{`"started"`, `"later"`, "growth"},
	{`"filesystem"`, `"filesytem"`, "filesytem"},
	{`"enforceSize": true,`, ``, "enforceSize"},
	{"\n}", "\n}}", "after its closing brace"},
	{`8192`, `0`, "size"},
	{`8192`, `-8192`, "size"},
	{`8192`, `8193`, "size"},
	{`8192`, `"8Ki"`, "size"},
	{`8192`, `9223372036854771712`, "size"},
	{`5000`, `9000`, "size"},
}

func TestARecordThatCannotBeTrueIsRefusedWithTheField(t *testing.T) {
	for _, edit := range recordEdits {
		_, err := volume.ParseRecord([]byte(strings.Replace(storedRecord, edit.from, edit.to, 1)), keyOfABC)
		assert.ErrorContains(t, err, edit.says, edit.to)
	}
}

func FuzzAnAcceptedRecordIsSoundAndSurvivesRewriting(f *testing.F) {
	f.Add(storedRecord)
	f.Add("null")
	for _, edit := range recordEdits {
		f.Add(strings.Replace(storedRecord, edit.from, edit.to, 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		record, err := volume.ParseRecord([]byte(text), keyOfABC)
		if err != nil {
			require.Zero(t, record)
			return
		}
		require.Equal(t, "abc", record.Name)
		require.Positive(t, record.Size)
		require.Zero(t, record.Size%volume.BlockSize)
		written, err := json.Marshal(record)
		require.NoError(t, err)
		again, err := volume.ParseRecord(written, keyOfABC)
		require.NoError(t, err)
		rewritten, err := json.Marshal(again)
		require.NoError(t, err)
		require.Equal(t, written, rewritten)
	})
}

func TestAVolumeIsUsedOnlyAsWhatItIs(t *testing.T) {
	block := volume.Record{Backend: volume.Loop}
	ext4 := volume.Record{Backend: volume.Loop, Filesystem: volume.Ext4}
	directory := volume.Record{Backend: volume.Directory}
	for _, c := range []struct {
		access  volume.Access
		allowed map[string]bool
	}{
		{volume.Access{Block: true}, map[string]bool{"block": true}},
		{volume.Access{}, map[string]bool{"ext4": true, "directory": true}},
		{volume.Access{Filesystem: volume.Ext4}, map[string]bool{"ext4": true, "directory": true}},
		{volume.Access{Filesystem: volume.XFS}, map[string]bool{"directory": true}},
	} {
		for name, record := range map[string]volume.Record{"block": block, "ext4": ext4, "directory": directory} {
			if err := record.Allows(c.access); c.allowed[name] {
				require.NoError(t, err)
			} else {
				requireRefusal(t, err, volume.ErrPrecondition)
			}
		}
	}
}
