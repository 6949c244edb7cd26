// Package crash_test shows that no kill and no power cut loses or leaks anything. With -long it runs in full.
package crash_test

import (
	"flag"
	"testing"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/crash"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

var (
	long = flag.Bool("long", false, "try every combination, and 1,000 kills and 200 power cuts at random")
	seed = flag.Uint64("seed", 1, "seed for the order and the timing of random crashes")

	pools = []scratch.Type{scratch.Ext4, scratch.XFS}
	kinds = []driver.Kind{driver.Ext4, driver.XFS, driver.Block, driver.Unenforced}
)

func TestMain(m *testing.M) { sandbox.Main(m) }

func newNode(t sandbox.T, pool scratch.Type) *crash.Node {
	t.Helper()
	return crash.NewNode(t, scratch.Options{Type: pool, Size: 4 * volume.GiB})
}
