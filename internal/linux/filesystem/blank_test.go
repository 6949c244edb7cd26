package filesystem

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFilesystemsFromOneBlankAreSoundAndEachHasItsOwnIdentity(t *testing.T) {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	identity := regexp.MustCompile(`(?m)^(Filesystem UUID|Directory Hash Seed):.*$`)
	var formatter Formatter
	var seen []string
	// The second pair ends in a group that is too small to keep, and that would hold a superblock.
	for _, size := range []int64{1 << 30, 1 << 30, 3<<27 + blockBytes, 3<<27 + blockBytes, largestBlank + blockBytes} {
		image := filepath.Join(t.TempDir(), "image")
		require.NoError(t, os.WriteFile(image, nil, 0o600))
		require.NoError(t, os.Truncate(image, size))
		require.NoError(t, formatter.Format(t.Context(), Ext4, image, size))

		output, err := exec.Command("e2fsck", "-fn", image).CombinedOutput()
		require.NoError(t, err, "%s", output)
		identityIn := func(args ...string) []string {
			output, err := exec.Command("dumpe2fs", append(args, "-h", image)...).CombinedOutput()
			require.NoError(t, err, "%s", output)
			return identity.FindAllString(string(output), -1)
		}
		own := identityIn()
		require.Len(t, own, 2)
		assert.Equal(t, own, identityIn("-o", "superblock=32768", "-o", "blocksize=4096"), "the superblock's first copy")
		assert.NotContains(t, seen, own[0])
		assert.NotContains(t, seen, own[1])
		seen = append(seen, own...)
	}
}
