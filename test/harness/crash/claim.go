package crash

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// belief is what a tenant may take for granted. While a call is unanswered, either outcome is right.
type belief int

const (
	no belief = iota
	maybe
	yes
)

// change sets a belief by a call.
func (n *Node) change(b *belief, to belief, call func() error) error {
	*b = maybe
	if err := n.retry(call); err != nil {
		return err
	}
	*b = to
	return nil
}

// claim is a volume, and what has been acknowledged about it.
type claim struct {
	node     *Node
	spec     driver.Spec
	volume   *driver.Volume
	exists   belief
	mounted  belief
	contents contents
	// outgrown is the total that the pod saw before the last growth that was acknowledged.
	outgrown int64
	seen     int64
}

func (c *claim) create() error {
	return c.node.change(&c.exists, yes, func() (err error) {
		c.volume, err = c.node.Create(c.spec)
		return err
	})
}

func (c *claim) delete() error {
	if err := c.node.change(&c.exists, no, c.volume.Delete); err != nil {
		return err
	}
	return c.node.awaitReclaim()
}

func (c *claim) mount() error {
	if err := c.node.change(&c.mounted, yes, c.volume.Mount); err != nil {
		return err
	}
	return c.verify()
}

func (c *claim) unmount() error { return c.node.change(&c.mounted, no, c.volume.Unmount) }

func (c *claim) write() error {
	err := c.contents.writeNext(c.volume.Path)
	if c.node.powerless.Load() {
		return errCrashed
	}
	if err == nil {
		c.contents.chunks++
	}
	return err
}

// verify reads all that the pod has synced, and checks that the volume has not shrunk.
func (c *claim) verify() error {
	err := c.contents.verify(c.volume.Path)
	if c.node.powerless.Load() {
		return errCrashed
	}
	if err != nil || c.spec.Kind == driver.Unenforced {
		return err
	}
	return c.node.retry(func() error {
		usage, err := c.volume.Usage()
		if c.seen = usage.Bytes.Total; err == nil && c.seen <= c.outgrown {
			return fmt.Errorf("a growth was lost: the pod sees %d bytes, and saw %d before it", c.seen, c.outgrown)
		}
		return err
	})
}

// grow asks for size. If the kernel will not grow a mounted ext4, restage finishes the job.
func (c *claim) grow(size, before int64) error {
	return c.node.retry(func() error {
		err := c.volume.Expand(size)
		if err == nil {
			c.outgrown = before
		}
		if c.spec.Kind == driver.Ext4 && status.Code(err) == codes.FailedPrecondition {
			return nil
		}
		return err
	})
}

// check has the volume's own filesystem checked, after a mount that replays its journal.
func (c *claim) check() error {
	if err := inOrder(c.mount, c.unmount); err != nil || c.spec.Kind != driver.Ext4 && c.spec.Kind != driver.XFS {
		return err
	}
	var output string
	err := c.node.retry(func() (err error) {
		if output, err = c.node.Admin("fsck", c.volume.ID); err != nil && output == "" {
			return status.Error(codes.Unavailable, err.Error())
		}
		return nil
	})
	if err != nil {
		return err
	}
	var result report.Check
	if err := json.Unmarshal([]byte(output), &result); err != nil || !result.Clean {
		return errors.Join(err, fmt.Errorf("the filesystem has errors: %s", result.Output))
	}
	return nil
}

// resume does what kubelet does after a reboot, and checks what a running pod would find.
func (c *claim) resume(rebooted bool) error {
	switch {
	case c.mounted != yes:
		return nil
	case rebooted:
		return c.mount()
	case sandbox.ThawOne(c.volume.Path):
		return errors.New("it was left frozen")
	default:
		return c.verify()
	}
}

func inOrder(calls ...func() error) error {
	for _, call := range calls {
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}
