package tree_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/test/harness/scratch"
	"github.com/berth-csi/berth/test/harness/seeded"
)

func TestCopyEqualsItsSourceForAnyTree(t *testing.T) {
	onEachFilesystem(t, func(t *testing.T, disk *scratch.Filesystem) {
		seeded.Check(t, func(t *rapid.T) {
			from, to := mkdir(t, disk.Path, "from"), mkdir(t, disk.Path, "to")
			defer func() {
				require.NoError(t, tree.Remove(t.Context(), from))
				require.NoError(t, tree.Remove(t.Context(), to))
			}()
			growTree(t, from)
			// The target passes on an ACL and a group, unless Copy sees to it.
			require.NoError(t, unix.Setxattr(to, "system.posix_acl_default", acl(77), 0))
			require.NoError(t, unix.Setxattr(to, "system.posix_acl_access", acl(78), 0))
			require.NoError(t, unix.Chown(to, 0, 79))
			require.NoError(t, unix.Chmod(to, 0o2777))

			require.NoError(t, tree.Copy(t.Context(), from, to))
			require.Equal(t, describeTree(t, from), describeTree(t, to))
		})
	})
}

func growTree(t *rapid.T, root string) {
	dirs, files := []string{root}, []string(nil)
	for i := range rapid.IntRange(0, 20).Draw(t, "entries") {
		name := rapid.SampledFrom([]string{"", ".", "..", "a b\n", "\xff", strings.Repeat("n", 250)}).Draw(t, "name")
		path := filepath.Join(rapid.SampledFrom(dirs).Draw(t, "parent"), name+strconv.Itoa(i))
		const hardLink = 0
		kind := rapid.SampledFrom([]uint32{
			unix.S_IFREG, unix.S_IFDIR, hardLink, unix.S_IFLNK, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK,
		}).Draw(t, "kind")
		switch {
		case kind == unix.S_IFDIR:
			dirs = append(dirs, mkdir(t, path, ""))
			continue
		case kind == hardLink && len(files) > 0:
			require.NoError(t, os.Link(rapid.SampledFrom(files).Draw(t, "linked"), path))
		case kind == unix.S_IFLNK:
			require.NoError(t, os.Symlink(rapid.SampledFrom([]string{root, ".", "absent", strings.Repeat("x/", 400)}).Draw(t, "target"), path))
		case kind == unix.S_IFREG || kind == hardLink:
			writeSparse(t, path)
		default:
			// Major 240 is kept for local use, so these nodes lead to no device.
			require.NoError(t, unix.Mknod(path, kind, int(unix.Mkdev(240, rapid.Uint32Range(0, 70000).Draw(t, "minor")))))
		}
		files = append(files, path)
	}
	for _, path := range append(files, dirs...) {
		decorate(t, path)
	}
}

func writeSparse(t *rapid.T, path string) {
	file, err := os.Create(path)
	require.NoError(t, err)
	offset := rapid.Int64Range(0, 1<<21)
	for i := range rapid.IntRange(0, 3).Draw(t, "writes") {
		_, err := file.WriteAt(bytes.Repeat([]byte{byte(i + 1), 0xee, 0}, rapid.IntRange(1, 400_000).Draw(t, "length")), offset.Draw(t, "offset"))
		require.NoError(t, err)
	}
	if rapid.Bool().Draw(t, "truncated") {
		require.NoError(t, file.Truncate(offset.Draw(t, "size")))
	}
	require.NoError(t, file.Close())
}

func decorate(t *rapid.T, path string) {
	kind := lstat(t, path).Mode & unix.S_IFMT
	id := rapid.IntRange(0, 1<<31)
	require.NoError(t, unix.Lchown(path, id.Draw(t, "owner"), id.Draw(t, "group")))
	bindServiceCapability := []byte{1, 0, 0, 2, 0, 4, 0, 0, 19: 0}
	for _, attribute := range []struct {
		name    string
		value   []byte
		allowed bool
	}{
		{"trusted.note", []byte("any\x00bytes"), true},
		{"user.empty", nil, kind == unix.S_IFREG || kind == unix.S_IFDIR},
		{"security.capability", bindServiceCapability, kind == unix.S_IFREG},
		{"system.posix_acl_access", acl(1000), kind != unix.S_IFLNK},
		{"system.posix_acl_default", acl(1001), kind == unix.S_IFDIR},
	} {
		if attribute.allowed && rapid.Bool().Draw(t, attribute.name) {
			require.NoError(t, unix.Lsetxattr(path, attribute.name, attribute.value, 0))
		}
	}
	if kind != unix.S_IFLNK {
		require.NoError(t, unix.Chmod(path, 0o7777&^rapid.Uint32Range(0, 0o7777).Draw(t, "mask")))
	}
	modified := unix.NsecToTimespec(rapid.Int64Range(-1e18, 2e18).Draw(t, "modified"))
	require.NoError(t, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
}

// acl gives the kernel's encoding of an ACL that lets one more user read.
func acl(user uint32) []byte {
	const version, owner, namedUser, group, mask, other = 2, 0x01, 0x02, 0x04, 0x10, 0x20
	encoded := binary.LittleEndian.AppendUint32(nil, version)
	for _, tag := range []uint16{owner, namedUser, group, mask, other} {
		encoded = binary.LittleEndian.AppendUint16(encoded, tag)
		encoded = binary.LittleEndian.AppendUint16(encoded, unix.R_OK)
		encoded = binary.LittleEndian.AppendUint32(encoded, user)
	}
	return encoded
}

type description struct {
	Mode, Owner, Group uint32
	Device             uint64
	Names              int
	Modified           unix.Timespec
	FirstName, Target  string
	Digest             [sha256.Size]byte
	Attributes         map[string]string
}

func describeTree(t *rapid.T, root string) map[string]description {
	described, firstNames := map[string]description{}, map[uint64]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		require.NoError(t, err)
		name, status := strings.TrimPrefix(path, root), lstat(t, path)
		if _, seen := firstNames[status.Ino]; !seen {
			firstNames[status.Ino] = name
		}
		d := description{
			Mode: status.Mode, Owner: status.Uid, Group: status.Gid, Device: status.Rdev, Names: int(status.Nlink),
			Modified: status.Mtim, FirstName: firstNames[status.Ino], Attributes: extendedAttributes(t, path),
		}
		switch status.Mode & unix.S_IFMT {
		case unix.S_IFLNK:
			d.Target, err = os.Readlink(path)
		case unix.S_IFREG:
			var data []byte
			data, err = os.ReadFile(path)
			d.Digest = sha256.Sum256(data)
		}
		described[name] = d
		return err
	}))
	return described
}

func extendedAttributes(t *rapid.T, path string) map[string]string {
	attributes, buffer := map[string]string{}, make([]byte, 4096)
	n, err := unix.Llistxattr(path, buffer)
	require.NoError(t, err)
	for _, name := range strings.FieldsFunc(string(buffer[:n]), func(r rune) bool { return r == 0 }) {
		n, err := unix.Lgetxattr(path, name, buffer)
		require.NoError(t, err)
		attributes[name] = string(buffer[:n])
	}
	return attributes
}
