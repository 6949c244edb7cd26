package volume_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/seeded"
)

const (
	somePool = "0123456789abcdef"
	// The first half of `printf abc | sha256sum`.
	keyOfABC = "ba7816bf8f01cfea414140de5dae2223"
)

// PVs and pools hold these forms, so they can never change.
func TestIDsKeepTheirStoredForm(t *testing.T) {
	key := volume.KeyOf("abc")
	assert.Equal(t, "v-"+somePool+"-"+keyOfABC, volume.ID{Pool: somePool, Key: key}.String())
	assert.Equal(t, "s-"+somePool+"-"+keyOfABC+"-worker-1", volume.SnapshotID{Pool: somePool, Key: key, Node: "worker-1"}.String())
}

func TestAnyNameOnAnyNodeGivesShortIDsThatParseBack(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		id := volume.ID{Pool: volume.NewPoolID(), Key: volume.KeyOf(rapid.String().Draw(t, "name"))}
		parsed, err := volume.ParseID(id.String())
		require.NoError(t, err)
		require.Equal(t, id, parsed)

		node := volume.TopologyValue(rapid.StringMatching(`[-a-z0-9.]{1,253}`).Draw(t, "node"))
		snapshot := volume.SnapshotID{Pool: id.Pool, Key: id.Key, Node: node}
		parsedSnapshot, err := volume.ParseSnapshotID(snapshot.String())
		require.NoError(t, err)
		require.Equal(t, snapshot, parsedSnapshot)
		require.LessOrEqual(t, len(snapshot.String()), 128)
	})
}

func TestNewPoolIDsDiffer(t *testing.T) {
	first, second := volume.NewPoolID(), volume.NewPoolID()
	assert.NotEqual(t, first, second)
}

func FuzzAnIDIsCanonicalAndPathSafeOrNotFound(f *testing.F) {
	const middle = "-" + somePool + "-" + keyOfABC
	for _, text := range []string{
		"", "v--", "../../etc", "v" + middle, "s" + middle, "v" + middle + "-n1", "s" + middle + "-n1", "s" + middle + "-",
		"s" + middle + "-../n1", "s" + middle + "-" + strings.Repeat("n", 64), "v" + middle + "\n", strings.ToUpper("v" + middle),
		"v-" + somePool + "-a/../../../../../../../../../..a", "v-0123456/89abcdef-" + keyOfABC, strings.Repeat("v-", 5000),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := volume.ParseID(text)
		checkParsed(t, text, `^v-[0-9a-f]{16}-[0-9a-f]{32}$`, id.String(), err)
		snapshot, err := volume.ParseSnapshotID(text)
		checkParsed(t, text, `^s-[0-9a-f]{16}-[0-9a-f]{32}-[[:alnum:]]([-\w.]{0,61}[[:alnum:]])?$`, snapshot.String(), err)
	})
}

func checkParsed(t *testing.T, text, form, written string, err error) {
	t.Helper()
	if err != nil {
		requireRefusal(t, err, volume.ErrNotFound)
		require.NotRegexp(t, form, text)
		return
	}
	require.Regexp(t, form, text)
	require.Equal(t, text, written)
}

func TestANameIsRefusedOnlyForWhatTheSpecBans(t *testing.T) {
	for _, name := range []string{"a", "../x", "a b\t\r\n", "データ", strings.Repeat("n", 128)} {
		assert.NoError(t, volume.CheckName(name), name)
	}
	for _, name := range []string{"", "a\x00", "\x1b[2J", "\x7f", "\u0085", strings.Repeat("n", 129), strings.Repeat("é", 65)} {
		requireRefusal(t, volume.CheckName(name), volume.ErrInvalid)
	}
}
