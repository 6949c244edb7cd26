package ext4_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/berth-csi/berth/internal/linux/ext4"
	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/test/harness/seeded"
)

const (
	block         = int64(ext4.BlockBytes)
	mib, gib, tib = int64(1) << 20, int64(1) << 30, int64(1) << 40
	group         = 128 * mib
)

// The sizes at which the layout changes its shape, and their neighbours.
var edges = []int64{
	16 * mib, 16*mib + block, 200 * mib, 10e9 / block * block,
	group - block, group, group + block, 2*group - block,
	3*group + 600*block, 3*group + 700*block, // A last group that would hold a superblock.
	gib - block, gib, 2 * gib, 2*gib + 3*mib, // A last flex group of one.
	4*gib - group, 4 * gib, // The journal leaves the first flex group.
	8 * gib, 8*gib + 16*mib, // A second block of descriptors.
	16 * gib, 32 * gib, 64 * gib, 128 * gib, // The journal's extents outgrow its inode.
	tib,
}

// The last size with spare descriptor blocks, and the first ones without.
var hugeEdges = []int64{16*tib - block, 16 * tib, 16*tib + group + 100*mib}

var long = flag.Bool("long", false, "have e2fsck check every size of about 16 TiB, which takes 20 s each")

type tester interface {
	require.TestingT
	Cleanup(func())
}

// image is a sparse file in memory, which may be larger than any that the disk takes.
type image struct {
	t tester
	*os.File
}

func newImage(t tester, size int64) image {
	fd, err := unix.MemfdCreate("image", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	file := os.NewFile(uintptr(fd), "image")
	t.Cleanup(func() { _ = file.Close() })
	require.NoError(t, file.Truncate(size))
	return image{t, file}
}

func formatted(t tester, size int64) image {
	i := newImage(t, size)
	require.NoError(t, ext4.Format(i, size))
	return i
}

// run runs one of e2fsprogs, with the image as its last argument.
func (i image) run(program string, args ...string) string {
	cmd := exec.Command("/usr/sbin/"+program, append(args, "/proc/self/fd/3")...)
	cmd.ExtraFiles, cmd.Env = []*os.File{i.File}, []string{"LC_ALL=C", "RESIZE2FS_FORCE_LAZY_ITABLE_INIT=1"}
	output, err := cmd.CombinedOutput()
	require.NoError(i.t, err, "%s", output)
	return string(output)
}

// requireSound takes any remark of e2fsck's for a fault, since it exits with 0 after some.
func (i image) requireSound(args ...string) {
	usual := regexp.MustCompile(`^(e2fsck \d|Pass \d: |/lost\+found not found|/proc/self/fd/3: \d+/\d+ files|\s*$)`)
	remarks := slices.DeleteFunc(strings.Split(i.run("e2fsck", append(args, "-fn")...), "\n"), usual.MatchString)
	require.Empty(i.t, remarks)
}

// header returns the fields of the superblock and the journal, as dumpe2fs names them.
func (i image) header(args ...string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(i.run("dumpe2fs", append(args, "-h")...)) {
		if name, value, found := strings.Cut(line, ":"); found {
			fields[name] = strings.TrimSpace(value)
		}
	}
	return fields
}

func (i image) superblock() *ext4.Superblock {
	var first [ext4.BlockBytes]byte
	_, err := i.ReadAt(first[:], 0)
	require.NoError(i.t, err)
	return ext4.ParseSuperblock(&first)
}

func number(t tester, text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	require.NoError(t, err)
	return n
}

func anySize(t *rapid.T) int64 {
	groups := rapid.OneOf(rapid.Int64Range(0, 70), rapid.Int64Range(0, 1100)).Draw(t, "groups")
	return max(16*mib, groups*group+block*rapid.Int64Range(0, group/block).Draw(t, "blocks"))
}

func eachSize(t *testing.T, sizes []int64, check func(t tester, size int64)) {
	t.Parallel()
	for _, size := range sizes {
		t.Run(strconv.FormatInt(size, 10), func(t *testing.T) { check(t, size) })
	}
	t.Run("any", func(t *testing.T) { seeded.Check(t, func(t *rapid.T) { check(t, anySize(t)) }) })
}

func TestE2fsckHasNothingToSayOfANewFilesystem(t *testing.T) {
	huge := hugeEdges
	if !*long {
		huge = huge[len(huge)-1:]
	}
	eachSize(t, slices.Concat(edges, huge), func(t tester, size int64) {
		i := formatted(t, size)
		i.requireSound()
	})
}

func TestAFilesystemIsTheOneThatMke2fsWouldMake(t *testing.T) {
	eachSize(t, slices.Concat(edges, hugeEdges), func(t tester, size int64) {
		ours := formatted(t, size)
		got := ours.header()
		blocks := number(t, got["Block count"])
		assert.Less(t, size-blocks*block, 16*mib, "what is left out at the end")

		growth := "resize_inode"
		if blocks*block >= 16*tib {
			growth = "meta_bg"
		}
		theirs := newImage(t, blocks*block)
		theirs.run("mkfs.ext4", "-q", "-b", "4096", "-I", "256", "-i", "16384", "-m", "0", "-e", "remount-ro",
			"-E", "nodiscard,assume_storage_prezeroed=1", "-O", "none,has_journal,ext_attr,dir_index,filetype,extent,64bit,flex_bg,"+
				"sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum,metadata_csum_seed,"+growth)
		theirs.run("debugfs", "-w", "-R", "rmdir lost+found")
		want := theirs.header()
		assert.InDelta(t, number(t, want["Free blocks"]), number(t, got["Free blocks"]), 1, "a journal's extents may take a block")
		for _, own := range []string{
			"Filesystem UUID", "Directory Hash Seed", "Checksum", "Checksum seed", "Lifetime writes",
			"Filesystem created", "Last write time", "Last checked", "Free blocks",
			"Filesystem flags", // mke2fs hashes names with the sign that its processor gives a char.
		} {
			delete(want, own)
			delete(got, own)
		}
		assert.Equal(t, want, got)
	})
}

func TestEveryBackupCanStandInForTheSuperblockAndTheDescriptors(t *testing.T) {
	t.Parallel()
	for _, backup := range []int64{1, 3, 5, 7, 9, 25, 27, 49, 81} {
		i := formatted(t, 11*gib)
		before := i.header()
		_, err := i.WriteAt(make([]byte, 3*block), 0)
		require.NoError(t, err)
		require.Nil(t, i.superblock())

		repair := exec.Command("/usr/sbin/e2fsck", "-fy", "-B", "4096", "-b", fmt.Sprint(backup*group/block), "/proc/self/fd/3")
		repair.ExtraFiles = []*os.File{i.File}
		output, _ := repair.CombinedOutput()
		require.Equal(t, 1, repair.ProcessState.ExitCode(), "%s", output)
		i.requireSound()
		assert.Equal(t, before["Filesystem UUID"], i.header()["Filesystem UUID"])
	}
}

func TestAFilesystemGrowsToItsLimitWithNothingMoved(t *testing.T) {
	t.Parallel()
	for _, size := range []int64{16 * mib, 200 * mib} {
		i := formatted(t, size)
		firstTable := regexp.MustCompile(`Inode table at \d+`)
		before, limit := firstTable.FindString(i.run("dumpe2fs")), i.superblock().GrowthLimit()
		require.GreaterOrEqual(t, limit, 1024*size)
		require.NoError(t, i.Truncate(limit))
		i.run("resize2fs")
		i.requireSound()
		assert.Equal(t, fmt.Sprint(limit/block), i.header()["Block count"])
		assert.Equal(t, before, firstTable.FindString(i.run("dumpe2fs")))
	}
}

func TestTheJournalLiesWhereItIsSaidTo(t *testing.T) {
	t.Parallel()
	for _, size := range edges {
		i, journal := formatted(t, size), ext4.Journal(size)
		var listed extent.Ranges
		for _, match := range regexp.MustCompile(`\(\d+-\d+\):(\d+)-(\d+)`).FindAllStringSubmatch(i.run("debugfs", "-R", "stat <8>"), -1) {
			first, last := number(t, match[1]), number(t, match[2])
			listed = append(listed, extent.Range{Start: first * block, Length: (last - first + 1) * block})
		}
		assert.Equal(t, listed, journal)
		assert.NotEmpty(t, journal)
	}
}

func TestEachFilesystemHasAnIdentityOfItsOwn(t *testing.T) {
	t.Parallel()
	first := formatted(t, gib)
	second := formatted(t, gib)
	assert.NotEqual(t, first.superblock().UUID, second.superblock().UUID)
	assert.NotEqual(t, first.superblock().HashSeed, second.superblock().HashSeed)
}

// failingImage fails one write, and takes the rest.
type failingImage struct{ writesLeft int }

var errDisk = errors.New("the disk failed")

func (f *failingImage) WriteAt(data []byte, _ int64) (int, error) {
	if f.writesLeft--; f.writesLeft == -1 {
		return 0, errDisk
	}
	return len(data), nil
}

func TestAnyFailedWriteFailsTheFormat(t *testing.T) {
	t.Parallel()
	for writes := 0; ; writes++ {
		image := &failingImage{writes}
		err := ext4.Format(image, 10*gib)
		if image.writesLeft >= 0 {
			require.NoError(t, err)
			require.Greater(t, writes, 1)
			return
		}
		require.ErrorIs(t, err, errDisk)
	}
}
