package vm_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/crash"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

var long = flag.Bool("long", false, "kill the driver before every step of creating, growing and deleting a quota volume")

func TestCrashNeitherLeaksAProjectNorLosesALimit(t *testing.T) {
	t.Parallel()
	for _, f := range quotaFilesystems {
		t.Run(string(f.Type), func(t *testing.T) {
			t.Parallel()
			node := crash.NewNode(t, f.options())
			node.ExtraAudit = func() { quotaDisk{node.PoolDisk, f}.awaitRecordedProjects(t) }
			if *long {
				node.Sweep(driver.Quota, crash.Kill, crash.Create, crash.Grow, crash.Delete)
				return
			}
			// At this step a draft's limit has just been set, and a deleted volume's is about to be cleared.
			const riskiestStep = 3
			node.Try(driver.Quota, crash.Kill, riskiestStep, crash.Create, crash.Delete)
		})
	}
}

// awaitRecordedProjects waits until the filesystem has just the projects that the pool's records name.
// A growth that was not acknowledged may have raised a limit already.
func (d quotaDisk) awaitRecordedProjects(t *testing.T) {
	t.Helper()
	sizes := map[quota.Project]int64{}
	paths, _ := filepath.Glob(d.Join("pool/volumes/*/record.json")) // The pattern is valid.
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		record, err := volume.ParseRecord(text, volume.Key(filepath.Base(filepath.Dir(path))))
		require.NoError(t, err)
		sizes[quota.Project(record.Project)] = record.Size
	}
	sandbox.Await(t, func() error {
		if limits := d.projects(t); !maps.EqualFunc(limits, sizes, func(limit, size int64) bool { return limit >= size }) {
			return fmt.Errorf("the projects' limits are %v, and the volumes' sizes %v", limits, sizes)
		}
		return nil
	})
}
