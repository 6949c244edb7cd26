package vm_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/driver"
)

// bookkeeping is the most that records and directories take in these tests, with the rounding of capacity.
const bookkeeping = float64(2 * mib)

func twoPools(t *testing.T, disk quotaDisk) *driver.Driver {
	t.Helper()
	return driver.Start(t, driver.Config{Pools: map[string]string{volume.DefaultPool: disk.Join("one"), "other": disk.Join("other")}})
}

func TestPromisedBytesAreCountedOnceAcrossPools(t *testing.T) {
	onEachQuotaDisk(t, func(t *testing.T, disk quotaDisk) {
		d := twoPools(t, disk)
		here, there := driver.Spec{Kind: driver.Quota, Size: 64 * mib}, driver.Spec{Kind: driver.Quota, Pool: "other"}
		left := d.Capacity(here) - here.Size
		assertLeft := func(when string) {
			t.Helper()
			assert.InDelta(t, left, d.Capacity(here), bookkeeping, when)
			assert.InDelta(t, left, d.Capacity(there), bookkeeping, "in the other pool %s", when)
			assert.InDelta(t, left, d.Capacity(driver.Spec{Kind: driver.Ext4}), bookkeeping, "for loop volumes %s", when)
		}

		v := d.Mounted(here)
		assertLeft("before any write")
		require.NoError(t, ordinaryPod.write(v.Path, "data", 32*mib))
		assertLeft("with half written")
		require.NoError(t, ordinaryPod.run(v.Path, "truncate --size 8M data"))
		assertLeft("with some freed again")
		d.Restart()
		assertLeft("after a restart")

		there.Size = d.Capacity(there)
		rest := d.Created(there)
		_, err := d.Create(small)
		require.Equal(t, codes.ResourceExhausted, status.Code(err), "%v", err)
		require.Equal(t, codes.FailedPrecondition, status.Code(v.Expand(2*here.Size)))

		require.NoError(t, rest.Delete())
		d.AwaitReclaim()
		assertLeft("after a delete")
	})
}

func TestPromiseStandsWhileItsRecordOrItsPoolIsDamaged(t *testing.T) {
	onEachQuotaDisk(t, func(t *testing.T, disk quotaDisk) {
		d := twoPools(t, disk)
		empty := d.Capacity(small)
		here, there := d.Created(driver.Spec{Kind: driver.Quota, Size: 64 * mib}), d.Created(driver.Spec{Kind: driver.Quota, Size: 32 * mib, Pool: "other"})
		d.Stop()
		for _, path := range []string{filepath.Join(here.Home(), "record.json"), disk.Join("other", "berth-pool.json")} {
			require.NoError(t, os.Truncate(path, 0))
		}
		d.Start()
		assert.InDelta(t, empty-here.Size-there.Size, d.Capacity(small), bookkeeping)

		require.NoError(t, here.Delete())
		d.AwaitReclaim()
		assert.InDelta(t, empty-there.Size, d.Capacity(small), bookkeeping)
		disk.awaitProjects(t, map[quota.Project]int64{projectOf(t, filepath.Join(there.Home(), "data")): there.Size})
	})
}

func TestPoolThatStopsEnforcingOffersNothingAndIsReported(t *testing.T) {
	onEachQuotaPool(t, func(t *testing.T, disk quotaDisk, d *driver.Driver) {
		v := d.Mounted(small)
		require.NoError(t, ordinaryPod.write(v.Path, "data", mib))
		problems := func() []volume.Reason {
			reasons, err := v.Problems()
			require.NoError(t, err)
			return reasons
		}

		disk.setEnforcement(t, false)
		assert.Equal(t, []volume.Reason{volume.QuotaNotEnforced}, problems())
		assert.Zero(t, d.Capacity(small))
		assert.Positive(t, d.Capacity(driver.Spec{Kind: driver.Unenforced}))
		_, err := d.Create(small)
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
		require.ErrorContains(t, err, "prjquota")

		d.Stop()
		disk.Reboot(disk.countOnly)
		d.Start()
		require.NoError(t, v.Mount(), "a pod still gets its data")
		assert.Equal(t, mib, sizeOf(t, v.Path, "data"))
		assert.Equal(t, []volume.Reason{volume.QuotaNotEnforced}, problems())
		assert.Zero(t, d.Capacity(small))

		disk.setEnforcement(t, true)
		assert.Empty(t, problems())
		assert.Positive(t, d.Capacity(small))
		disk.requireLimit(t, v, volumeSize)
		require.NoError(t, v.Remove())
	})
}
