package crash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
	"github.com/berth-csi/berth/test/harness/sandbox"
)

// audit compares a driver that has just come back with what its tenants were told.
func (n *Node) audit(rebooted bool) {
	n.t.Helper()
	require.NoError(n.t, n.retry(n.poolReady))
	n.auditEntries()
	for _, c := range n.claims() {
		require.NoError(n.t, c.resume(rebooted), c.spec.Name)
	}
	health, err := n.Controller.ControllerListVolumeHealth(context.Background(), &csi.ControllerListVolumeHealthRequest{})
	require.NoError(n.t, err)
	require.Empty(n.t, health.GetEntries(), "unhealthy volumes")
	n.AwaitReclaim()
	sandbox.Await(n.t, n.strayAttachment)
	if n.ExtraAudit != nil {
		n.ExtraAudit()
	}
}

func (n *Node) poolReady() error {
	capacity, err := n.Controller.GetCapacity(context.Background(), &csi.GetCapacityRequest{})
	if err == nil && capacity.GetAvailableCapacity() == 0 {
		return status.Error(codes.Unavailable, "the pool offers no space")
	}
	return err
}

func (n *Node) claims() []*claim {
	var claims []*claim
	for _, tenant := range n.tenants {
		claims = append(claims, tenant.claims()...)
	}
	return claims
}

func (n *Node) inPool(elements ...string) string {
	return filepath.Join(n.Pools[volume.DefaultPool], filepath.Join(elements...))
}

// auditEntries checks the driver's lists and the pool's directories against the tenants' beliefs.
func (n *Node) auditEntries() {
	n.t.Helper()
	volumes, err := n.Controller.ListVolumes(context.Background(), &csi.ListVolumesRequest{})
	require.NoError(n.t, err)
	sizes := map[volume.Key]int64{}
	for _, entry := range volumes.GetEntries() {
		id, err := volume.ParseID(entry.GetVolume().GetVolumeId())
		require.NoError(n.t, err)
		sizes[id.Key] = entry.GetVolume().GetCapacityBytes()
	}
	beliefs := map[string]belief{}
	for _, c := range n.claims() {
		beliefs[c.spec.Name] = c.exists
	}
	n.auditListing("volumes", sizes, beliefs)
	for _, c := range n.claims() {
		if c.exists == yes {
			size := sizes[volume.KeyOf(c.spec.Name)]
			require.GreaterOrEqual(n.t, size, c.volume.Capacity, "the acknowledged size of %s", c.spec.Name)
			n.auditReservation(c, size)
		}
	}

	snapshots, err := n.Controller.ListSnapshots(context.Background(), &csi.ListSnapshotsRequest{})
	require.NoError(n.t, err)
	clear(sizes)
	for _, entry := range snapshots.GetEntries() {
		id, err := volume.ParseSnapshotID(entry.GetSnapshot().GetSnapshotId())
		require.NoError(n.t, err)
		sizes[id.Key] = entry.GetSnapshot().GetSizeBytes()
	}
	clear(beliefs)
	for _, tenant := range n.tenants {
		beliefs[tenant.snapshot.name] = tenant.snapshot.exists
	}
	n.auditListing("snapshots", sizes, beliefs)
}

func (n *Node) auditListing(directory string, listed map[volume.Key]int64, beliefs map[string]belief) {
	n.t.Helper()
	var expected []string
	for name, exists := range beliefs {
		_, found := listed[volume.KeyOf(name)]
		require.False(n.t, exists == yes && !found, "%s was acknowledged and is lost", name)
		require.False(n.t, exists == no && found, "%s was deleted and is back", name)
		if found {
			expected = append(expected, n.inPool(directory, string(volume.KeyOf(name))))
		}
	}
	require.Len(n.t, listed, len(expected), "%s that nobody asked for", directory)
	stored, _ := filepath.Glob(n.inPool(directory, "*")) // The pattern is valid.
	require.ElementsMatch(n.t, expected, stored)
}

func (n *Node) auditReservation(c *claim, size int64) {
	n.t.Helper()
	if c.spec.Kind.Parameters()["backend"] == string(volume.Directory) {
		return
	}
	var image unix.Stat_t
	require.NoError(n.t, unix.Stat(filepath.Join(c.volume.Home(), "image"), &image))
	require.GreaterOrEqual(n.t, min(image.Size, image.Blocks*512), size, "the space reserved for %s", c.spec.Name)
}

// auditIdentity checks that the node has not forgotten a pool that holds volumes, or it would take a
// missing disk for a new pool, and that the pool is the one that it remembers.
func (n *Node) auditIdentity() {
	n.t.Helper()
	remembered, err := os.ReadFile(filepath.Join(n.StateDir, "pools", volume.DefaultPool))
	if errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc(n.claims(), func(c *claim) bool { return c.exists == yes }) {
		return
	}
	require.NoError(n.t, err, "the node has forgotten its pool")
	marker, err := os.ReadFile(n.inPool("berth-pool.json"))
	require.NoError(n.t, err)
	id, err := pool.ParseMarker(marker)
	require.NoError(n.t, err)
	require.Equal(n.t, string(id), strings.TrimSpace(string(remembered)), "the pool that the node remembers")
}

// strayAttachment finds a mount or a loop device that no tenant asked for.
func (n *Node) strayAttachment() error {
	allowed := map[string]bool{}
	for _, c := range n.claims() {
		if c.mounted != no {
			allowed[filepath.Join(c.volume.Home(), "image")], allowed[c.volume.Path] = true, true
			allowed[c.volume.StagingPath] = true
		}
	}
	found, err := sandbox.Mounts(n.PodsDir())
	for _, loop := range n.Loops() {
		found = append(found, loop.File)
	}
	for _, path := range found {
		if !allowed[path] {
			return fmt.Errorf("%s is mounted or attached once too often", path)
		}
		allowed[path] = false
	}
	return err
}

// awaitReclaim makes the emptying of the trash part of a delete, so that a crash can fall inside it.
func (n *Node) awaitReclaim() error {
	return n.retry(func() error {
		if trash, err := os.ReadDir(n.inPool("trash")); err != nil || len(trash) > 0 {
			return status.Errorf(codes.Unavailable, "the trash holds %v (%v)", trash, err)
		}
		return nil
	})
}

// finish lets every tenant end its life, and checks that the pool has all its space back.
func (n *Node) finish(capacity int64) {
	n.t.Helper()
	for _, tenant := range n.tenants {
		for !tenant.Done() {
			require.NoError(n.t, tenant.Act())
		}
	}
	n.RequireEmpty()
	if n.ExtraAudit != nil {
		n.ExtraAudit()
	}
	// Directories and inode tables may have grown. The smallest volume is far larger than this.
	const bookkeeping = 2 * volume.MiB
	sandbox.Await(n.t, func() error {
		if now := n.Pool(volume.DefaultPool).Available; now < capacity-bookkeeping {
			return fmt.Errorf("space has leaked: the empty pool offered %d bytes, and now offers %d", capacity, now)
		}
		return nil
	})
}
