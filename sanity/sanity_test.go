// Package sanity_test runs csi-sanity on the real binary. The cases that need project quotas, or the
// growth of a mounted ext4, are in test/vm.
package sanity_test

import (
	"testing"

	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/conformance"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestMain(m *testing.M) { sandbox.Main(m) }

func TestDriverPassesCSISanity(t *testing.T) {
	on := func(pool scratch.Type) *driver.Driver {
		return driver.StartOn(t, scratch.New(t, scratch.Options{Type: pool, Size: 32 * volume.GiB}))
	}
	conformance.Run(t,
		conformance.Case{Name: "XFS volumes on an XFS pool", Driver: on(scratch.XFS), Kind: driver.XFS},
		conformance.Case{Name: "block volumes on an ext4 pool", Driver: on(scratch.Ext4), Kind: driver.Block},
		conformance.Case{Name: "directories on an ext4 pool", Driver: on(scratch.Ext4), Kind: driver.Unenforced},
	)
}
