package vm_test

import (
	"testing"

	"github.com/berth-csi/berth/test/harness/conformance"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestDriverPassesCSISanity(t *testing.T) {
	t.Parallel()
	var cases []conformance.Case
	for _, f := range quotaFilesystems {
		d := driver.StartOn(t, f.newDisk(t).Filesystem)
		cases = append(cases, conformance.Case{Name: "quota directories on " + string(f.Type), Driver: d, Kind: driver.Quota})
	}
	d := driver.StartOn(t, scratch.New(t, scratch.Options{Type: scratch.XFS}))
	conformance.Run(t, append(cases, conformance.Case{Name: "ext4 volumes on XFS", Driver: d, Kind: driver.Ext4})...)
}
