package filesystem

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/ext4"
)

// Condition is what is wrong with a filesystem.
type Condition struct {
	// Unrecognised is set if the superblock is not of the expected kind.
	Unrecognised bool
	// Errors is set if the kernel has found damage.
	Errors bool
	// Aborted is set if it takes no more writes.
	Aborted bool
}

// ConditionOfImage reads what the superblock in an image says.
func ConditionOfImage(kind Kind, image string) (Condition, error) {
	first, err := readFirstBlock(image)
	if err != nil {
		return Condition{}, err
	}
	if kind == XFS {
		return Condition{Unrecognised: !isXFS(first)}, nil
	}
	super := ext4.ParseSuperblock(first)
	return Condition{Unrecognised: super == nil, Errors: super != nil && super.HasErrors()}, nil
}

// ConditionOfMount asks the kernel about the filesystem on a device, which holds dir. It writes nothing.
func ConditionOfMount(kind Kind, dir string, device uint64) Condition {
	var status unix.Stat_t
	if errors.Is(unix.Stat(dir, &status), unix.EIO) {
		return Condition{Aborted: true}
	}
	switch kind {
	case Ext4:
		return conditionOfExt4(dir, device)
	case XFS:
		root, err := os.Open(dir)
		if err != nil {
			return Condition{Aborted: errors.Is(err, unix.EIO)}
		}
		defer root.Close()
		var geometry xfsGeometry
		return Condition{Errors: ioctl(root, "read the geometry", ioctlXFSGeometry, &geometry) == nil && geometry.sick != 0}
	}
	return Condition{}
}

func conditionOfExt4(dir string, device uint64) Condition {
	link, _ := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(device), unix.Minor(device)))
	name := filepath.Base(link)
	count, _ := os.ReadFile(filepath.Join("/sys/fs/ext4", name, "errors_count"))
	options, _ := os.ReadFile(filepath.Join("/proc/fs/ext4", name, "options"))
	// Older kernels turn an aborted ext4 "ro", and show a shutdown only by failing calls such as this one.
	_, err := unix.Getxattr(dir, "trusted.berth", nil)
	stopped := func(option string) bool { return option == "ro" || option == "emergency_ro" || option == "shutdown" }
	return Condition{
		Errors:  len(count) > 0 && string(count) != "0\n",
		Aborted: errors.Is(err, unix.EIO) || slices.ContainsFunc(strings.Fields(string(options)), stopped),
	}
}
