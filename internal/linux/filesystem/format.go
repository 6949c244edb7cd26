package filesystem

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
)

// What Linux 5.10 mounts, whatever a newer mkfs would choose.
const (
	ext4Features = "none,has_journal,ext_attr,resize_inode,dir_index,filetype,extent,64bit,flex_bg," +
		"sparse_super,large_file,huge_file,dir_nlink,extra_isize,metadata_csum,metadata_csum_seed"
	xfsFeatureFile = "/usr/share/xfsprogs/mkfs/lts_5.10.conf"
)

// xfsFeatures turns the list that each xfsprogs ships for Linux 5.10 into flags. mkfs.xfs could read
// the file itself, but Debian 12's has nrext64 in the wrong section.
var xfsFeatures = sync.OnceValues(func() ([]string, error) {
	text, err := os.ReadFile(xfsFeatureFile)
	if err != nil {
		return nil, fmt.Errorf("XFS volumes need xfsprogs 5.15 or later: %w", err)
	}
	// Linux 5.10 has bigtime, without which timestamps end in 2038.
	flags, section := []string{"-m", "bigtime=1", "-i", "nrext64=0"}, ""
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		name, _, isOption := strings.Cut(line, "=")
		switch {
		case len(line) > 1 && line[0] == '[':
			section = "-" + line[1:2]
		case isOption && line[0] != '#' && name != "bigtime" && name != "nrext64":
			flags = append(flags, section, line)
		}
	}
	return flags, nil
})

// Format makes an empty filesystem that anyone can write to, in a file that reads as zeros. It punches no holes.
func (f *Formatter) Format(ctx context.Context, kind Kind, image string, size int64) error {
	if kind == XFS {
		return formatXFS(ctx, image)
	}
	if size > largestBlank {
		file, err := os.Open(image)
		if err != nil {
			return err
		}
		defer file.Close()
		return formatExt4(ctx, file)
	}
	empty, err := f.blank(ctx, size)
	if err != nil {
		return err
	}
	defer empty.file.Close()
	return empty.copyTo(image)
}

func formatExt4(ctx context.Context, image *os.File) error {
	// mkfs would look for the file, which is a moment old, in every mount of the node. The variable
	// makes it take the file to be mounted without looking, and the second -F makes it go on.
	_, err := setting{file: image, variables: []string{"EXT2FS_PRETEND_RO_MOUNT=1"}}.run(ctx, "mkfs.ext4", "-q", "-F", "-F",
		"-b", "4096", "-I", "256", "-T", "default", "-m", "0", "-e", "remount-ro",
		"-O", ext4Features, "-E", "nodiscard,assume_storage_prezeroed=1", givenFile)
	if err != nil {
		return err
	}
	// initdb refuses a directory that holds lost+found. e2fsck makes it again when it needs it.
	return editExt4(ctx, image, "rmdir lost+found\nset_inode_field / mode 040777\n")
}

func formatXFS(ctx context.Context, image string) error {
	features, err := xfsFeatures()
	if err != nil {
		return err
	}
	const emptyRoot = "none\n0 0\nd--777 0 0\n$\n"
	argv := append([]string{"mkfs.xfs", "-q", "-K", "-s", "size=4096", "-p", "/proc/self/fd/0"}, features...)
	_, err = setting{input: emptyRoot}.run(ctx, append(argv, image)...)
	return err
}

func editExt4(ctx context.Context, image *os.File, commands string) error {
	output, err := setting{file: image, input: commands}.run(ctx, "debugfs", "-w", "-f", "-", givenFile)
	if err != nil {
		return err
	}
	// debugfs exits with 0 whatever happens. When all is well it prints its version and echoes the commands.
	for line := range strings.Lines(output) {
		if !strings.HasPrefix(line, "debugfs ") && !strings.Contains(commands, strings.TrimSpace(strings.TrimPrefix(line, "debugfs:"))) {
			return fmt.Errorf("debugfs: %s", strings.TrimSpace(line))
		}
	}
	return nil
}

// MountOptions are the options that every mount of the kind needs.
func MountOptions(kind Kind) []string {
	if kind == XFS {
		// A copy has its source's UUID, and must mount beside it.
		return []string{"nouuid"}
	}
	return nil
}
