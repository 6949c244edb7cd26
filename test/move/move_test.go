package move_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/test/harness/driver"
	"github.com/berth-csi/berth/test/harness/pod"
	"github.com/berth-csi/berth/test/harness/sandbox"
	"github.com/berth-csi/berth/test/harness/scratch"
)

func TestEveryKindOfVolumeArrivesWithItsLastWrite(t *testing.T) {
	pools := []scratch.Type{scratch.Ext4, scratch.XFS, scratch.Btrfs}
	for i, spec := range allKinds {
		for j, from := range pools {
			if to := pools[(j+1)%len(pools)]; *long || j == i%len(pools) {
				inParallel(t, fmt.Sprintf("%s from %s to %s", spec.Kind, from, to), func(t *testing.T) {
					m := tripBetween(t, spec, from, to)
					sending := m.copyLive()
					live := sending.Progress().Sent
					require.GreaterOrEqual(t, live, int64(len(precious)), "sent while the pod ran")
					require.Less(t, live, spec.Size/2, "unwritten space is not sent")

					require.NoError(t, pod.Write(m.Source, later))
					require.Less(t, m.verify(sending)-live, int64(len(precious)), "the last pass sends only what changed")
					m.requireMoved(later)
				})
			}
		}
	}
}

func TestSpaceIsReservedBeforeTheCopyAndStaysSo(t *testing.T) {
	for _, pool := range []scratch.Type{scratch.Ext4, scratch.XFS, scratch.Btrfs} {
		inParallel(t, string(pool), func(t *testing.T) {
			m := tripBetween(t, block, scratch.Ext4, pool)
			requireReserved := func() {
				var image unix.Stat_t
				require.NoError(t, unix.Stat(filepath.Join(m.Target.Home(), "image"), &image))
				require.GreaterOrEqual(t, image.Blocks*512, block.Size)
			}
			require.NoError(t, m.Reserve())
			requireReserved()

			sending := m.copyLive()
			zeroed := slices.Concat(precious[:MiB+8192], make([]byte, 3*MiB), precious[4*MiB+8192:])
			require.NoError(t, pod.Write(m.Source, zeroed))
			m.verify(sending)
			requireReserved()
			m.requireMoved(zeroed)
		})
	}
}

func TestNeverAreBothCopiesOpen(t *testing.T) {
	t.Parallel()
	m := newTrip(t, ext4)
	sending := m.copyLive()
	requireClosed(t, m.Target)
	require.ErrorContains(t, m.Take(report.Open), "is arriving")
	require.ErrorContains(t, m.Take(report.Retire), "is leaving")
	require.ErrorContains(t, m.Source.Expand(2*ext4.Size), "is being moved")
	_, err := m.Target.Snapshot("half")
	require.ErrorContains(t, err, "is being moved")

	m.must(report.Fence)
	requireClosed(t, m.Source)
	require.NoError(t, m.Source.Unpublish())
	requireClosed(t, m.Source)
	require.ErrorContains(t, m.Take(report.Retire), "is fenced")
	sending.Await(func(p report.Progress) bool { return strings.Contains(p.Obstacle, m.Source.StagingPath) })

	m.verify(sending)
	for _, n := range []node{m.from, m.to} {
		n.cutPower()
	}
	requireClosed(t, m.Source)
	requireClosed(t, m.Target)
	m.requireMoved(precious)
}

func TestOnlyTheLatestRunOfOneMoveIsObeyed(t *testing.T) {
	t.Parallel()
	m := newTrip(t, directory)
	earlier, rival := *m.Move, m.Source.MoveTo(m.to.Driver)
	overtaken := m.copyLive()
	m.Turn++
	m.verify(m.copyLive())
	require.Error(t, overtaken.Wait())

	for _, step := range []report.Step{report.Leave, report.Unfence, report.Stay, report.Discard, report.Retire} {
		require.ErrorContains(t, earlier.Take(step), "a later run has taken over", step)
	}
	for _, step := range []report.Step{report.Leave, report.Unfence, report.Open, report.Retire} {
		require.ErrorContains(t, rival.Take(step), "belongs to another move", step)
	}
	// A move that lost the race is aborted, and that takes nothing from the winner.
	require.NoError(t, rival.Take(report.Stay))
	require.NoError(t, rival.Take(report.Discard))
	requireClosed(t, m.Source)
	m.requireMoved(precious)
}

func TestACopyThatWasVerifiedIsNotTrustedOnceTheSourceIsUsedAgain(t *testing.T) {
	t.Parallel()
	m := newTrip(t, ext4)
	m.verify(m.copyLive())
	m.must(report.Unfence)
	require.ErrorContains(t, m.Take(report.Retire), "is leaving")
	require.NoError(t, m.Source.Mount())
	require.NoError(t, pod.Write(m.Source, later))

	m.verify(m.copyLive())
	m.requireMoved(later)
}

func TestDamageToThePartialCopyIsFoundAndMended(t *testing.T) {
	t.Parallel()
	m := newTrip(t, block)
	m.copyLive().Abandon()
	require.NoError(t, pod.With(filepath.Join(m.Target.Home(), "image"), os.O_WRONLY|os.O_SYNC, func(image *os.File) error {
		_, err := image.WriteAt([]byte("rot"), 3*MiB)
		return err
	}))
	require.Equal(t, MiB, m.verify(m.copyLive()))
	m.requireMoved(precious)
}

func TestThePortTakesOneSenderWithTheKeyAndCloses(t *testing.T) {
	t.Parallel()
	m := newTrip(t, block)
	route := m.listen()

	silent, err := net.Dial("tcp", route.Address)
	require.NoError(t, err)
	defer silent.Close()
	anonymous, err := tls.Dial("tcp", route.Address, &tls.Config{InsecureSkipVerify: true})
	require.NoError(t, err)
	defer anonymous.Close()
	_, err = anonymous.Read(make([]byte, 1))
	require.ErrorContains(t, err, "certificate required")
	wrong := route
	wrong.Key = make([]byte, report.KeyBytes)
	require.ErrorContains(t, m.Send(wrong).Wait(), "certificate")

	sending := m.Send(route)
	sending.Await(func(p report.Progress) bool { return p.Activity == report.Waiting })
	awaitClosed(t, route)
	m.verify(sending)
	require.NotContains(t, m.from.Log()+m.to.Log(), string(route.Key))
	m.requireMoved(precious)
}

func TestAnAbortClosesThePort(t *testing.T) {
	t.Parallel()
	m := newTrip(t, directory)
	route := m.listen()
	m.requireAborted(precious)
	awaitClosed(t, route)
}

func awaitClosed(t *testing.T, route report.Route) {
	t.Helper()
	sandbox.Await(t, func() error {
		conn, err := net.Dial("tcp", route.Address)
		if err != nil {
			return nil //nolint:nilerr // A refusal is what is awaited.
		}
		_ = conn.Close()
		return fmt.Errorf("%s is open", route.Address)
	})
}

func TestAGrowthThatIsStillDueHappensAtTheDestination(t *testing.T) {
	t.Parallel()
	m := newTrip(t, xfs)
	require.NoError(t, m.Source.Unmount())
	require.NoError(t, m.Source.Expand(2*xfs.Size))
	m.verify(m.copyLive())
	m.must(report.Open)
	require.NoError(t, m.Target.Mount())
	usage, err := m.Target.Usage()
	require.NoError(t, err)
	require.Greater(t, usage.Bytes.Total, xfs.Size)
	m.requireMoved(precious)
}

func TestAVolumeThatDoesNotFitIsRefusedBeforeAnyCopy(t *testing.T) {
	t.Parallel()
	m := newTrip(t, driver.Spec{Kind: driver.Ext4, Size: 1200 * MiB})
	occupant := m.to.Created(m.Source.Spec)
	require.ErrorContains(t, m.Reserve(), "another volume of the same name")
	m.must(report.Discard)
	require.NoError(t, occupant.Mount(), "a volume that is not the move's is never discarded")
	require.NoError(t, occupant.Remove())

	occupant = m.to.Created(driver.Spec{Kind: driver.Block, Size: 1200 * MiB})
	require.ErrorContains(t, m.Reserve(), "the volume needs 1.2Gi")
	require.NoError(t, occupant.Delete())
	m.requireAborted(precious)
}

func TestADirectoryThatHasOutgrownItsSizeStaysOutOfTheHeadroom(t *testing.T) {
	t.Parallel()
	disk := scratch.New(t, scratch.Options{Size: 256 * MiB})
	headroom := disk.Free() - 24*MiB
	from, to := startNode(t, scratch.Ext4), node{driver.StartOn(t, disk, fmt.Sprint("--headroom=default=", headroom)), disk}
	v, much := from.Mounted(driver.Spec{Kind: driver.Unenforced, Size: MiB}), pod.Noise(3, 40*MiB)
	require.NoError(t, pod.Write(v, much))
	m := trip{v.MoveTo(to.Driver), t, from, to}
	require.ErrorContains(t, m.Send(m.listen()).Wait(), "the next part of the copy needs")
	require.GreaterOrEqual(t, disk.Free(), headroom)
	m.requireAborted(much)
}

func TestAnImageThatAnInterruptedGrowthLeftLongerIsNotCutShort(t *testing.T) {
	t.Parallel()
	m := newTrip(t, block)
	require.NoError(t, os.Truncate(filepath.Join(m.Source.Home(), "image"), block.Size+MiB))
	require.ErrorContains(t, m.Send(m.listen()).Wait(), "finish a growth")
	m.requireAborted(precious)
}
