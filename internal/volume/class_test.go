package volume_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/volume"
)

type parameters = map[string]string

func TestAClassIsReadAsPeopleTypeIt(t *testing.T) {
	defaultPool := []string{"default"}
	for name, c := range map[string]struct {
		given parameters
		want  volume.Class
	}{
		"defaults":  {nil, volume.Class{Backend: volume.Loop, Pools: defaultPool, EnforceSize: true}},
		"directory": {parameters{"backend": " Directory\n"}, volume.Class{Backend: volume.Directory, Pools: defaultPool, EnforceSize: true}},
		"unenforced": {
			parameters{"backend": "directory", "enforceSize": "False "},
			volume.Class{Backend: volume.Directory, Pools: defaultPool},
		},
		"pools": {
			parameters{"pool": " Fast, bulk_2 ,fast,"},
			volume.Class{Backend: volume.Loop, Pools: []string{"fast", "bulk_2"}, EnforceSize: true},
		},
		"standard ones": {
			parameters{
				"csi.storage.k8s.io/fstype": "XFS", "csi.storage.k8s.io/pv/name": "pvc-1",
				"csi.storage.k8s.io/pvc/namespace": "shop", "csi.storage.k8s.io/pvc/name": "orders",
			},
			volume.Class{Backend: volume.Loop, Pools: defaultPool, EnforceSize: true, Filesystem: volume.XFS, Claim: volume.Claim{Namespace: "shop", Name: "orders"}},
		},
	} {
		class, err := volume.ParseClass(c.given)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, class, name)
		assert.Equal(t, name == "directory", class.NeedsQuota(), name)
	}
}

func TestABadClassIsRefusedWithItsRemedy(t *testing.T) {
	for _, c := range []struct{ key, value, says string }{
		{"backnd", "loop", `"backnd".*backend, pool, enforceSize`},
		{"enforcesize", "false", "letter case"},
		{"fsType", "xfs", "csi.storage.k8s.io/fstype"},
		{"backend", "lvm", `"lvm".*"loop" or "directory"`},
		{"backend", "", `"loop" or "directory"`},
		{"enforceSize", "no", `"true" or "false"`},
		{"enforceSize", "false", `backend to "directory"`},
		{"pool", "", "not a pool name"},
		{"pool", "fast bulk", "separated by commas"},
		{"pool", "fast,,bulk", "not a pool name"},
		{"pool", "/mnt/nvme", "not a pool name"},
		{"pool", "..", "not a pool name"},
		{"pool", strings.Repeat("p", 64), "at most 63"},
		{"csi.storage.k8s.io/fstype", "btrfs", `"btrfs".*ext4 or xfs`},
		{"csi.storage.k8s.io/pvc/name", strings.Repeat("n", 1<<20), "at most 16384"},
	} {
		_, err := volume.ParseClass(parameters{c.key: c.value})
		requireRefusal(t, err, volume.ErrInvalid)
		assert.Regexp(t, c.says, err.Error())
	}
}

func TestThePauseBoundNeedsAPositiveTimeWithAUnit(t *testing.T) {
	class, err := volume.ParseSnapshotClass(parameters{
		"csi.storage.k8s.io/volumesnapshot/namespace": "shop", "csi.storage.k8s.io/volumesnapshot/name": "nightly",
	})
	require.NoError(t, err)
	assert.Equal(t, volume.SnapshotClass{MaxPause: 10 * time.Second, Claim: volume.Claim{Namespace: "shop", Name: "nightly"}}, class)

	for text, want := range map[string]time.Duration{"500ms": time.Second / 2, " 30 S": 30 * time.Second, "1m 30s": 90 * time.Second} {
		class, err := volume.ParseSnapshotClass(parameters{"maxPause": text})
		require.NoError(t, err)
		assert.Equal(t, want, class.MaxPause)
	}
	for _, text := range []string{"", "30", "0s", "-1s", "1,5s", "soon", "9999999h"} {
		_, err := volume.ParseSnapshotClass(parameters{"maxPause": text})
		requireRefusal(t, err, volume.ErrInvalid)
		assert.ErrorContains(t, err, `"30s"`)
	}
}

func FuzzParametersGiveAUsableClassOrARefusal(f *testing.F) {
	f.Add("backend", "directory", "enforceSize", "false")
	f.Add("pool", "a, B,a", "csi.storage.k8s.io/fstype", "xfs")
	f.Add("maxPause", "1h", "csi.storage.k8s.io/x", "\x00")
	f.Add("\x1b[2J", "", "pool", strings.Repeat("\xff", 9000))
	f.Add(strings.Repeat(" ", 9000)+"fstype", "xfs", "pool", "a")
	f.Fuzz(func(t *testing.T, key, value, otherKey, otherValue string) {
		given := parameters{key: value, otherKey: otherValue}
		if class, err := volume.ParseSnapshotClass(given); err != nil {
			requireRefusal(t, err, volume.ErrInvalid)
		} else {
			require.Positive(t, class.MaxPause)
		}
		class, err := volume.ParseClass(given)
		if err != nil {
			requireRefusal(t, err, volume.ErrInvalid)
			return
		}
		require.True(t, class.Backend == volume.Directory || class.Backend == volume.Loop && class.EnforceSize)
		require.Contains(t, []volume.Filesystem{"", volume.Ext4, volume.XFS}, class.Filesystem)
		require.NotEmpty(t, class.Pools)
		for i, pool := range class.Pools {
			require.Regexp(t, `^[a-z0-9][-a-z0-9_.]{0,62}$`, pool)
			require.Equal(t, i, slices.Index(class.Pools, pool))
		}
	})
}
