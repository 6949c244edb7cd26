package driver_test

import (
	"os"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/linux/extent"
	"github.com/berth-csi/berth/internal/linux/filesystem"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/scratch"
)

// bytesWritten counts the writes of the driver and its programs. To look in an image would end its prewriting.
func bytesWritten(t *testing.T, d node) int64 {
	return int64(must(must(procfs.NewProc(d.PID()))(t).IO())(t).WChar)
}

func TestAVolumeThatWaitsForItsPodHasItsJournalWrittenAhead(t *testing.T) {
	t.Parallel()
	onEachPool(t, func(t *testing.T, d node) {
		for spec, journalBytes := range map[*driver.Spec]int64{&ext4: 4 * MiB, &xfs: 64 * MiB} {
			before := bytesWritten(t, d)
			v := d.Created(*spec)
			journal := func() extent.Ranges {
				return must(filesystem.Journal(filesystem.Kind(spec.Kind), imageOf(v), spec.Size))(t)
			}
			await(t, "most of the journal is written", func() bool { return bytesWritten(t, d) >= before+journalBytes-MiB/8 })
			require.Equal(t, journalBytes, journal().Bytes())
			require.NoError(t, pod.With(imageOf(v), os.O_RDONLY, func(image *os.File) error {
				assert.LessOrEqual(t, journal().Without(must(extent.Written(image))(t)).Bytes(), 2*MiB, spec.Kind)
				return nil
			}))

			require.NoError(t, v.Mount())
			require.NoError(t, pod.Write(v, precious))
			requireKept(t, v, precious)
		}
	})
}

func TestAVolumeIsUsedAtAnyMomentOfItsPrewritingAndKeepsWhatWasSynced(t *testing.T) {
	t.Parallel()
	d := startOn(t, scratch.Options{Size: 64 * GiB})
	var volumes []*driver.Volume
	for pause := 40 * time.Millisecond; pause < 120*time.Millisecond; pause += 20 * time.Millisecond {
		used, deleted := d.Created(sized(ext4, 4*GiB)), d.Created(sized(ext4, 4*GiB))
		time.Sleep(pause)
		require.NoError(t, used.Mount())
		require.NoError(t, pod.Write(used, precious))
		require.NoError(t, deleted.Delete())
		volumes = append(volumes, used)
	}
	// The files are known only to the journals.
	for _, v := range volumes {
		require.NoError(t, scratch.Shutdown(v.StagingPath))
		requireKept(t, v, precious)
		require.NoError(t, v.Remove())
	}
	d.RequireEmpty()
}
