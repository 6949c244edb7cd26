package driver

import (
	"fmt"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

// Settle waits until every pool is open and has got back the space of what was deleted, which on btrfs
// comes later than an empty trash.
func (d *Driver) Settle() {
	d.t.Helper()
	sandbox.Await(d.t, func() error {
		for _, pool := range d.Report().Pools {
			if !pool.Present || pool.Trash > 0 {
				return fmt.Errorf("the pool has not settled: %+v", pool)
			}
		}
		return nil
	})
}
