package filesystem

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/ext4"
	"github.com/berth-csi/berth/internal/linux/extent"
)

// What Linux 5.10 mounts, whatever a newer mkfs would choose.
const xfsFeatureFile = "/usr/share/xfsprogs/mkfs/lts_5.10.conf"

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

// Format makes an empty filesystem that anyone can write to, in an image that reads as zeros. It punches
// no holes, and leaves the image to be synced.
func Format(ctx context.Context, kind Kind, image string, size int64) error {
	if kind == XFS {
		return formatXFS(ctx, image)
	}
	// Through the page cache, so that one sync sends the scattered blocks together.
	file, err := os.OpenFile(image, os.O_WRONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	return errors.Join(ext4.Format(file, size), file.Close())
}

// Journal returns where the journal lies in an image that Format made with that size.
func Journal(kind Kind, image string, size int64) (extent.Ranges, error) {
	if kind == Ext4 {
		return ext4.Journal(size), nil
	}
	first, err := readFirstBlock(image)
	if err != nil {
		return nil, err
	}
	return extent.Ranges{xfsLog(first)}, nil
}

func formatXFS(ctx context.Context, image string) error {
	features, err := xfsFeatures()
	if err != nil {
		return err
	}
	const emptyRoot = "none\n0 0\nd--777 0 0\n$\n"
	argv := append([]string{"mkfs.xfs", "-q", "-K", "-s", "size=4096", "-p", inputPath}, features...)
	_, err = setting{input: emptyRoot}.run(ctx, append(argv, image)...)
	return err
}

// MountOptions are the options that every mount of the kind needs.
func MountOptions(kind Kind) []string {
	if kind == XFS {
		// A copy has its source's UUID, and must mount beside it.
		return []string{"nouuid"}
	}
	return nil
}
