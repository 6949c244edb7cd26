package growth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/keymutex"

	"github.com/berth-csi/berth/internal/cluster/drivers"
	"github.com/berth-csi/berth/internal/cluster/mirror"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

const (
	// By then csi-resizer has written the size into the PV, which outlives this process.
	rememberApproval = 2 * time.Minute
	nodeLocks        = 256
)

// Vetter decides whether a growth fits beside those that it has approved and the node has yet to make.
type Vetter struct {
	cluster *mirror.Cluster
	drivers *drivers.Client
	nodes   keymutex.KeyMutex
	// approved maps a volume handle to an int64 size.
	approved *cache.Expiring
}

// NewVetter returns a Vetter.
func NewVetter(cluster *mirror.Cluster, drivers *drivers.Client) *Vetter {
	return &Vetter{cluster: cluster, drivers: drivers, nodes: keymutex.NewHashed(nodeLocks), approved: cache.NewExpiring()}
}

// Approve returns volume.ErrOutOfRange if the growth does not fit.
func (v *Vetter) Approve(ctx context.Context, id volume.ID, wanted volume.SizeRange) error {
	node, err := v.nodeOf(id)
	if err != nil {
		return err
	}
	v.nodes.LockKey(node)
	defer v.nodes.UnlockKey(node) //nolint:errcheck // Always nil.

	placement, err := v.drivers.Placement(ctx, node, id)
	if err != nil {
		return err
	}
	size, err := wanted.Fit(placement.Size)
	if err != nil || size == placement.Size {
		return err
	}
	free, spokenFor, err := v.room(ctx, node, id)
	if err != nil {
		return err
	}
	if room := max(free-spokenFor, 0); size-placement.Size > room {
		return volume.Errorf(volume.ErrOutOfRange, "pool %q on %s has %s free%s, and growing from %s to %s needs %s: %s",
			placement.Pool, node, volume.FormatSize(free), describeOthers(spokenFor),
			volume.FormatSize(placement.Size), volume.FormatSize(size), volume.FormatSize(size-placement.Size), remedy(placement.Size, room))
	}
	v.approved.Set(id.String(), wanted.Required, rememberApproval)
	return nil
}

func describeOthers(spokenFor int64) string {
	if spokenFor == 0 {
		return ""
	}
	return fmt.Sprintf(", less %s for other claims that are waiting to grow", volume.FormatSize(spokenFor))
}

func remedy(size, room int64) string {
	// Rounded down and exact, so that the figure fits when it is typed in.
	if largest := (size + room) / volume.MiB; largest*volume.MiB > size {
		return fmt.Sprintf("lower the claim's request to at most %dMi, or free space there", largest)
	}
	return "free space there, or move the volume to another node"
}

func (v *Vetter) nodeOf(id volume.ID) (string, error) {
	for _, pv := range v.cluster.VolumesIn(id.Pool) {
		if pv.Spec.CSI.VolumeHandle != id.String() || pv.Status.Phase != corev1.VolumeBound {
			continue
		}
		if node := v.cluster.NodeAt(objects.PinnedTo(pv)); node != nil {
			return node.Name, nil
		}
		return "", volume.Errorf(volume.ErrUnavailable, "PV %s is pinned to no node of this cluster: see `kubectl berth doctor`", pv.Name)
	}
	return "", volume.Errorf(volume.ErrNotFound, "no bound PV has the handle %s", id)
}

// room returns the free space of a volume's pool, and how much of it other volumes' growth will take.
func (v *Vetter) room(ctx context.Context, node string, id volume.ID) (free, spokenFor int64, err error) {
	pools, own, err := v.pools(ctx, node, id.Pool)
	if err != nil {
		return 0, 0, err
	}
	for _, pool := range pools {
		if pool.Disk != own.Disk {
			continue
		}
		for _, pv := range v.cluster.VolumesIn(pool.ID) {
			if pv.Spec.CSI.VolumeHandle == id.String() {
				continue
			}
			owed, err := v.owed(ctx, node, pv)
			if err != nil {
				return 0, 0, err
			}
			spokenFor += owed
		}
	}
	// Read again: a growth made since the first reading would be in neither figure.
	_, own, err = v.pools(ctx, node, id.Pool)
	return own.Available, spokenFor, err
}

func (v *Vetter) pools(ctx context.Context, node string, id volume.PoolID) (all []report.Pool, own report.Pool, err error) {
	if all, err = v.drivers.Pools(ctx, node); err != nil {
		return nil, own, err
	}
	i := slices.IndexFunc(all, func(pool report.Pool) bool { return pool.ID == id })
	switch {
	case i < 0:
		return nil, own, volume.Errorf(volume.ErrUnavailable, "the volume's pool is no longer on %s: see `kubectl berth doctor`", node)
	case all[i].Refusals.All != "":
		return nil, own, volume.Errorf(volume.ErrUnavailable, "%s", all[i].Refusals.All)
	}
	return all, all[i], nil
}

// owed returns the growth that a PV has been granted and its node has not made, as when no pod mounts it.
func (v *Vetter) owed(ctx context.Context, node string, pv *corev1.PersistentVolume) (int64, error) {
	if pv.Spec.ClaimRef == nil {
		return 0, nil
	}
	granted := pv.Spec.Capacity.Storage().Value()
	if size, ok := v.approved.Get(pv.Spec.CSI.VolumeHandle); ok {
		granted = max(granted, size.(int64))
	}
	claim := v.cluster.Claims.Get(pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
	if claim == nil || claim.UID != pv.Spec.ClaimRef.UID || claim.Status.Capacity.Storage().Value() >= granted {
		return 0, nil
	}
	id, err := volume.ParseID(pv.Spec.CSI.VolumeHandle)
	if err != nil {
		return 0, err
	}
	placement, err := v.drivers.Placement(ctx, node, id)
	if errors.Is(err, volume.ErrNotFound) {
		return 0, nil
	}
	return max(volume.RoundUp(granted)-placement.Size, 0), err
}
