package mount

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrOption marks a mount option that cannot be used.
var ErrOption = errors.New("mount option")

// The CSI spec's limit.
const maxOptionBytes = 4 << 10

// Options are parsed mount options.
type Options struct {
	// set and clear are attributes of the one mount. Two mounts of a filesystem can differ in them.
	set, clear uint64
	filesystem []string
}

type attribute struct{ set, clear uint64 }

var attributes = map[string]attribute{
	"ro":          {set: unix.MOUNT_ATTR_RDONLY},
	"nosuid":      {set: unix.MOUNT_ATTR_NOSUID},
	"suid":        {clear: unix.MOUNT_ATTR_NOSUID},
	"nodev":       {set: unix.MOUNT_ATTR_NODEV},
	"dev":         {clear: unix.MOUNT_ATTR_NODEV},
	"noexec":      {set: unix.MOUNT_ATTR_NOEXEC},
	"exec":        {clear: unix.MOUNT_ATTR_NOEXEC},
	"nodiratime":  {set: unix.MOUNT_ATTR_NODIRATIME},
	"diratime":    {clear: unix.MOUNT_ATTR_NODIRATIME},
	"nosymfollow": {set: unix.MOUNT_ATTR_NOSYMFOLLOW},
	"noatime":     {set: unix.MOUNT_ATTR_NOATIME, clear: unix.MOUNT_ATTR__ATIME},
	"strictatime": {set: unix.MOUNT_ATTR_STRICTATIME, clear: unix.MOUNT_ATTR__ATIME},
	"relatime":    {clear: unix.MOUNT_ATTR__ATIME},
	"atime":       {clear: unix.MOUNT_ATTR__ATIME},
}

var (
	// These restate a default, or mean something only in fstab.
	idleOptions = []string{"", "rw", "defaults", "async", "auto", "noauto", "nofail", "nouser", "_netdev"}
	// These would mount something other than the volume, or in another way.
	refusedOptions = []string{
		"bind", "rbind", "move", "remount", "loop", "offset", "sizelimit", "source",
		"shared", "rshared", "slave", "rslave", "private", "rprivate", "unbindable", "runbindable",
	}
	// A comma between quotes, as in an SELinux context, separates nothing.
	oneOption = regexp.MustCompile(`(?:[^,"]|"[^"]*")+`)
)

// ParseOptions reads options as mount(8) does. Its errors leave values out, which may be confidential.
func ParseOptions(list []string) (Options, error) {
	text := strings.Join(list, ",")
	if len(text) > maxOptionBytes {
		return Options{}, fmt.Errorf("the %ws take %d bytes: shorten them to at most %d", ErrOption, len(text), maxOptionBytes)
	}
	var options Options
	for _, option := range oneOption.FindAllString(text, -1) {
		name, value, hasValue := strings.Cut(option, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		a, isAttribute := attributes[name]
		switch {
		case slices.Contains(refusedOptions, name):
			return Options{}, fmt.Errorf("%w %q does not apply to a volume: remove it from mountOptions", ErrOption, name)
		case hasValue:
			options.filesystem = append(options.filesystem, name+"="+strings.Trim(value, `" `))
		case isAttribute:
			options.set = options.set&^a.clear | a.set
			options.clear |= a.clear
		case !slices.Contains(idleOptions, name):
			options.filesystem = append(options.filesystem, name)
		}
	}
	return options, nil
}

// ReadOnly reports whether the mount refuses writes.
func (o Options) ReadOnly() bool { return o.set&unix.MOUNT_ATTR_RDONLY != 0 }

// AsReadOnly returns the options with "ro" added.
func (o Options) AsReadOnly() Options {
	o.set |= unix.MOUNT_ATTR_RDONLY
	return o
}

// With returns the options with more of the filesystem's own before them.
func (o Options) With(filesystem ...string) Options {
	o.filesystem = slices.Concat(filesystem, o.filesystem)
	return o
}

// CheckBind refuses the options that only a filesystem of one's own can have.
func (o Options) CheckBind() error {
	if len(o.filesystem) == 0 {
		return nil
	}
	name, _, _ := strings.Cut(o.filesystem[0], "=")
	return fmt.Errorf("%w %.40q applies to a whole filesystem, and a directory shares its pool's: remove it from mountOptions, or use a loop class", ErrOption, name)
}
