package vm_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

func TestAQuotaVolumeIsPromisedItsSpaceAndKeepsItsLimitWhenItMoves(t *testing.T) {
	t.Parallel()
	sandbox.Command(t, "ip", "link", "set", "lo", "up")
	ext4, xfs := quotaFilesystems[0], quotaFilesystems[1]
	from, to := driver.StartOn(t, ext4.newDisk(t).Filesystem), driver.StartOn(t, xfs.newDisk(t).Filesystem)
	spec := driver.Spec{Kind: driver.Quota, Size: 8 * mib}
	m := from.Mounted(spec).MoveTo(to)
	require.NoError(t, ordinaryPod.run(m.Source.Path, "mkdir old; yes | head -c 6000000 >old/file"))

	require.NoError(t, m.Reserve())
	require.GreaterOrEqual(t, to.Pool("default").Promised, spec.Size-mib)
	route, err := m.Listen()
	require.NoError(t, err)
	sending := m.Send(route)
	sending.Await(func(p report.Progress) bool { return p.Activity == report.Waiting })
	// The destination holds the file twice for a moment.
	require.NoError(t, ordinaryPod.run(m.Source.Path, "mv old new"))
	require.NoError(t, m.Take(report.Fence))
	require.NoError(t, m.Source.Unmount())
	require.NoError(t, sending.Wait())
	require.NoError(t, m.Take(report.Open))
	require.NoError(t, m.Take(report.Retire))
	from.RequireEmpty()
	to.AwaitReclaim()

	require.NoError(t, m.Target.Mount())
	require.NoError(t, ordinaryPod.run(m.Target.Path, "test ! -e old; yes | head -c 6000000 | cmp - new/file"))
	require.Equal(t, spec.Size, df(t, m.Target.Path).Bytes.Total)
	require.ErrorContains(t, ordinaryPod.write(m.Target.Path, "more", 4*mib), xfs.full)
	require.NoError(t, m.Target.Remove())
	to.RequireEmpty()
}
