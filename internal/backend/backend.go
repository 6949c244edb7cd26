// Package backend says what a way to hold volumes must do. Its subpackages are the two ways.
package backend

import (
	"context"
	"time"

	"github.com/berth-csi/berth/internal/linux/mount"
	"github.com/berth-csi/berth/internal/pool"
	"github.com/berth-csi/berth/internal/volume"
)

// Backend is a way to hold volumes. The caller has locked the volumes that it changes or copies.
type Backend interface {
	Contents
	Mounter
	Observer
	Mover
}

// Contents makes and changes what a volume holds.
type Contents interface {
	// Create gives a draft empty contents.
	Create(ctx context.Context, draft *pool.Item) error
	// Copy gives a draft a copy of what source holds at one moment, and syncs what the draft's commit
	// will not. It admits a snapshot's space itself.
	Copy(ctx context.Context, source, draft *pool.Item, cut Cut) error
	// Grow makes a volume at least size bytes large, or finishes doing so.
	Grow(ctx context.Context, v *pool.Item, size, requested int64) error
	// Retire comes before the deletion of an item that Berth has not mounted, and refuses one that is in use all the same.
	Retire(item *pool.Item) error
}

// Mounter hands a volume to pods.
type Mounter interface {
	// Prepare stages a volume that has no filesystem of its own to mount.
	Prepare(ctx context.Context, v *pool.Item) error
	// Mount returns a new mount of the volume, staged or not.
	Mount(ctx context.Context, v *pool.Item, options mount.Options) (*mount.Detached, error)
	// Holds reports whether it is the volume that is mounted at a point.
	Holds(v *pool.Item, point *mount.Point) (bool, error)
}

// Observer looks at a volume, and needs no lock. The point is one of the volume's mounts, or nil.
type Observer interface {
	// Usage returns an ErrUnavailable if it is not known.
	Usage(ctx context.Context, v *pool.Item, point *mount.Point) (volume.Usage, error)
	Problems(v *pool.Item, point *mount.Point) []volume.Problem
}

// Mover does what differs between backends when a volume moves to another node.
type Mover interface {
	// Reserve gives a draft empty contents to receive a volume into.
	Reserve(draft *pool.Item) error
	// Flush makes a volume's contents hold what its pods have written so far.
	Flush(v *pool.Item) error
	// Settle gives a volume that has been received the space and the limit of any other.
	Settle(v *pool.Item) error
}

// Cut says how the moment of a copy may be taken.
type Cut struct {
	// Published is set if a pod may be writing to the source.
	Published bool
	// MaxPause bounds how long the source's writers are held.
	MaxPause time.Duration
	// Taken lets go of the source, when the rest of the copy does not need it.
	Taken func()
}

// DataMissing describes an item whose contents cannot be found.
func DataMissing(item *pool.Item, cause error) volume.Problem {
	return volume.NewProblem(volume.DataLoss, volume.DataMissing,
		"the data is gone from %s (%v): put it back, or restore the volume from a backup", item.Pool, cause)
}

// Refuse turns a problem into the error of a call that it stops.
func Refuse(problem volume.Problem) error { return volume.Precondition("%s", problem.Message) }
