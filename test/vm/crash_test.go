package vm_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/crash"
	"github.com/berth-csi/berth/test/harness/driver"
)

func TestCrashNeitherLeaksAProjectNorLosesALimit(t *testing.T) {
	t.Parallel()
	for _, f := range quotaFilesystems {
		t.Run(string(f.Type), func(t *testing.T) {
			t.Parallel()
			node := crash.NewNode(t, f.options())
			node.ExtraAudit = func() { quotaDisk{node.PoolDisk, f}.awaitRecordedProjects(t) }
			// At this step a draft's limit has just been set, and a deleted volume's is about to be cleared.
			const riskiestStep = 3
			node.Try(driver.Quota, crash.Kill, riskiestStep, crash.Create, crash.Delete)
		})
	}
}

// awaitRecordedProjects waits until the filesystem has just the projects that the pool's records name.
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
	d.awaitProjects(t, sizes)
}
