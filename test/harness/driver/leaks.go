package driver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

// RequireEmpty waits until the pools hold nothing, and no mount or loop device of a volume is left.
func (d *Driver) RequireEmpty() {
	d.t.Helper()
	sandbox.Await(d.t, func() error {
		return errors.Join(d.entriesIn("volumes", "snapshots", "drafts", "trash"), d.attachments())
	})
}

// AwaitReclaim waits until the pools have no drafts and no trash.
func (d *Driver) AwaitReclaim() {
	d.t.Helper()
	sandbox.Await(d.t, func() error { return d.entriesIn("drafts", "trash") })
}

// Loops lists the loop devices of the pools' images.
func (d *Driver) Loops() []sandbox.Loop {
	var paths []string
	for _, path := range d.Pools {
		paths = append(paths, filepath.Clean(path))
	}
	return sandbox.Loops(paths...)
}

func (d *Driver) entriesIn(directories ...string) error {
	var errs []error
	for _, pool := range d.Pools {
		for _, directory := range directories {
			entries, err := os.ReadDir(filepath.Join(pool, directory))
			if len(entries) > 0 {
				err = fmt.Errorf("%s/%s still holds %v", pool, directory, entries)
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (d *Driver) attachments() error {
	mounts, err := sandbox.Mounts(d.Dir)
	if loops := d.Loops(); len(mounts)+len(loops) > 0 {
		return fmt.Errorf("mounts %v and loop devices %v are left", mounts, loops)
	}
	return err
}
