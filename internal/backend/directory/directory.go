// Package directory holds volumes as directories of their pool, under project quotas or under no limit.
package directory

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/berth-csi/berth/internal/backend"
	"github.com/berth-csi/berth/internal/linux/durable"
	"github.com/berth-csi/berth/internal/linux/mount"
	"github.com/berth-csi/berth/internal/linux/quota"
	"github.com/berth-csi/berth/internal/linux/tree"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Backend holds volumes as directories.
type Backend struct{ walks *walks }

// New returns a Backend whose background work ends with ctx.
func New(ctx context.Context) *Backend { return &Backend{walks: newWalks(ctx)} }

// limit gives a volume as many inodes as an ext4 of its size would have.
func limit(size int64) quota.Amount {
	const bytesPerInode, leastInodes = 16 * volume.KiB, 1024
	return quota.Amount{Bytes: size, Inodes: max(size/bytesPerInode, leastInodes)}
}

// Create makes a directory that any user can write to.
func (*Backend) Create(_ context.Context, draft *pool.Item) error {
	err := makeData(draft)
	if err == nil {
		err = os.Chmod(draft.Data(), 0o777)
	}
	if err == nil {
		err = setLimit(draft, draft.Size)
	}
	return err
}

func makeData(draft *pool.Item) error {
	if err := os.Mkdir(draft.Data(), 0o700); err != nil || draft.Kind != pool.Volumes || !draft.EnforceSize {
		return err
	}
	project, err := draft.Pool.Quotas.Claim(draft.Data())
	draft.Project = uint32(project)
	return err
}

func setLimit(v *pool.Item, size int64) error {
	if v.Project == 0 {
		return nil
	}
	return v.Pool.Quotas.SetLimit(quota.Project(v.Project), limit(size))
}

// Copy copies a directory that no pod is using.
func (*Backend) Copy(ctx context.Context, source, draft *pool.Item, cut backend.Cut) error {
	if cut.Published {
		return volume.Precondition("a directory cannot be copied at one moment while it is in use: stop the pod, or use a loop class such as berth, which can")
	}
	if _, err := statData(source); err != nil {
		return err
	}
	usage, err := tree.Measure(ctx, source.Data())
	if err != nil {
		return err
	}
	if draft.Kind == pool.Snapshots || !draft.EnforceSize {
		// Nothing else reserves what such a copy takes.
		promise, err := draft.Pool.Admit(ctx, usage.Bytes, "the copy")
		if err != nil {
			return err
		}
		defer promise.Release()
	} else if most := limit(draft.Size); !source.EnforceSize && (usage.Bytes > most.Bytes || usage.Inodes > most.Inodes) {
		return volume.Errorf(volume.ErrOutOfRange, "the source holds %s in %d files, and a volume of %s has room for %d files: ask for a larger one",
			volume.FormatSize(usage.Bytes), usage.Inodes, volume.FormatSize(draft.Size), most.Inodes)
	}
	if err := makeData(draft); err != nil {
		return err
	}
	if err := tree.Copy(ctx, source.Data(), draft.Data()); err != nil {
		return err
	}
	cut.Taken()
	// The limit comes last, because the copy of a full volume may take a few blocks more than it.
	if err := setLimit(draft, draft.Size); err != nil {
		return err
	}
	return durable.SyncFilesystem(draft.Data())
}

// Grow raises the volume's limit.
func (*Backend) Grow(ctx context.Context, v *pool.Item, size, requested int64) error {
	if size <= v.Size {
		return nil
	}
	if problem := quotaProblem(v); problem != nil {
		return backend.Refuse(*problem)
	}
	promise, err := v.Pool.Admit(ctx, size-v.Size, "the growth")
	if err != nil {
		return err
	}
	defer promise.Release()
	// Syncing the record commits the limit with it. If only the limit survives, the next mount puts it back.
	if err := setLimit(v, size); err != nil {
		return err
	}
	if err := v.Update(func(r *volume.Record) { r.Size, r.RequestedSize = size, requested }); err != nil {
		return errors.Join(err, setLimit(v, v.Size))
	}
	return nil
}

// Retire forgets the volume's usage.
func (b *Backend) Retire(item *pool.Item) error {
	if item.Kind == pool.Volumes {
		b.walks.forget(item.ID())
	}
	return nil
}

// Prepare checks that the directory is there.
func (*Backend) Prepare(_ context.Context, v *pool.Item) error {
	_, err := statData(v)
	return err
}

// Mount binds the directory. A lost quota is reported as a problem, and does not keep pods from their data.
func (*Backend) Mount(_ context.Context, v *pool.Item, options mount.Options) (*mount.Detached, error) {
	if _, err := statData(v); err != nil {
		return nil, err
	}
	// Limits are lost when quotas are turned off and on again.
	if err := setLimit(v, v.Size); err != nil {
		klog.ErrorS(err, "Volume is not held to its size", "volume", v.ID())
	}
	return mount.Bind(v.Data(), options)
}

// Holds compares the mount's top directory with the volume's.
func (*Backend) Holds(v *pool.Item, point *mount.Point) (bool, error) {
	status, err := statData(v)
	return err == nil && point.Device == status.Dev && point.Inode == status.Ino, err
}

func statData(item *pool.Item) (status unix.Stat_t, err error) {
	if err = unix.Lstat(item.Data(), &status); err == nil && status.Mode&unix.S_IFMT != unix.S_IFDIR {
		err = unix.ENOTDIR
	}
	if err == nil {
		return status, nil
	}
	err = &fs.PathError{Op: "stat", Path: item.Data(), Err: err}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		err = backend.Refuse(backend.DataMissing(item, err))
	}
	return status, err
}
