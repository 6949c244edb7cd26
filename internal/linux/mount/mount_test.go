package mount

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

func TestMain(m *testing.M) { sandbox.Main(m) }

func TestOptionsAreReadAsPeopleWriteThem(t *testing.T) {
	options, err := ParseOptions([]string{" NoAtime, nodev,", "defaults", `context="a,b"`, "Data = ordered", "discard", "strictatime"})
	require.NoError(t, err)
	assert.Equal(t, Options{
		set: unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_STRICTATIME, clear: unix.MOUNT_ATTR__ATIME,
		filesystem: []string{"context=a,b", "data=ordered", "discard"},
	}, options)
}

func TestARefusedOptionIsNamedWithoutItsValue(t *testing.T) {
	_, err := ParseOptions([]string{"source=/dev/secret"})
	require.ErrorIs(t, err, ErrOption)
	assert.Contains(t, err.Error(), `"source"`)
	assert.NotContains(t, err.Error(), "secret")
}

// The kernels that need bindByRemount are older than any that the tests run on, so it is called directly.
func TestABindHasItsOwnOptionsAndItsSourcesOthers(t *testing.T) {
	for name, bind := range map[string]func(string, Options) (*Detached, error){"setattr": Bind, "remount": bindByRemount} {
		t.Run(name, func(t *testing.T) {
			disk, target := sandbox.Dir(t), sandbox.Dir(t)
			require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", unix.MS_NODEV, ""))
			t.Cleanup(func() { assert.NoError(t, Unmount(disk)) })
			source := filepath.Join(disk, "data")
			require.NoError(t, os.Mkdir(source, 0o700))

			options, err := ParseOptions([]string{"ro", "noatime"})
			require.NoError(t, err)
			detached, err := bind(source, options)
			require.NoError(t, err)
			require.NoError(t, detached.Attach(target))
			detached.Close()
			t.Cleanup(func() { assert.NoError(t, Unmount(target)) })

			point, err := At(target)
			require.NoError(t, err)
			const wanted = unix.ST_RDONLY | unix.ST_NOATIME | unix.ST_NODEV
			assert.EqualValues(t, wanted, point.Stats.Flags&wanted)
			require.NoError(t, os.WriteFile(filepath.Join(source, "file"), nil, 0o600))
			assert.FileExists(t, filepath.Join(target, "file"))
			leftOver, err := At(source)
			require.NoError(t, err)
			assert.Nil(t, leftOver)
		})
	}
}
