package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Loop is an attached loop device.
type Loop struct {
	// Device is a path such as /dev/loop7.
	Device string
	File   string
}

// Loops lists the loop devices whose files are under one of dirs. It opens none, because that
// would delay the detaching of other programs' devices.
func Loops(dirs ...string) []Loop {
	var loops []Loop
	attributes, _ := filepath.Glob("/sys/block/loop*/loop/backing_file") // The pattern is valid.
	for _, attribute := range attributes {
		content, err := os.ReadFile(attribute)
		if file := strings.TrimSpace(string(content)); err == nil && under(file, dirs) {
			loops = append(loops, Loop{Device: "/dev/" + strings.Split(attribute, "/")[3], File: file})
		}
	}
	return loops
}

// Mounts lists the mount points at and under dir, oldest first, once for each mount.
func Mounts(dir string) ([]string, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	var points []string
	for _, mount := range mounts {
		points = append(points, mount.Mountpoint)
	}
	return points, err
}

// holdings are the mounts and loop devices that depend on a directory, at any depth of nesting.
type holdings struct {
	mounts []*mountinfo.Info
	loops  []Loop
}

func holdingsOf(dir string) (holdings, error) {
	if !inside(dir) {
		return holdings{}, fmt.Errorf("%q is not in a sandbox", dir)
	}
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return holdings{}, err
	}
	var h holdings
	dirs := []string{dir}
	for known := 0; known < len(dirs); {
		known = len(dirs)
		h = holdings{loops: Loops(dirs...)}
		for _, mount := range table {
			switch {
			case under(mount.Mountpoint, dirs):
			case slices.ContainsFunc(h.loops, func(l Loop) bool { return l.serves(mount) }):
				dirs = append(dirs, mount.Mountpoint)
			default:
				continue
			}
			h.mounts = append(h.mounts, mount)
		}
	}
	return h, nil
}

// serves reports whether the mount is of the device's filesystem, or of its node.
func (l Loop) serves(mount *mountinfo.Info) bool {
	return mount.Source == l.Device || mount.FSType == "devtmpfs" && "/dev"+mount.Root == l.Device
}

func inside(path string) bool { return Root() != "" && under(path, []string{Root()}) }

func under(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") })
}

// CheckOwnFilesystem fails unless path is on a filesystem that was made in the sandbox. It keeps a
// fault from reaching the machine's disk through an empty mount point, or through a bind of that disk.
func CheckOwnFilesystem(path string) error {
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(path))
	if err != nil {
		return err
	}
	if len(mounts) == 1 && inside(path) {
		ours := func(l Loop) bool { return l.Device == mounts[0].Source }
		if mounts[0].FSType == "tmpfs" || slices.ContainsFunc(Loops(Root()), ours) {
			return nil
		}
	}
	return fmt.Errorf("%s is not the mount point of a scratch filesystem", path)
}
