package directory

import "github.com/berth-csi/berth/internal/pool"

// Reserve makes an empty directory. Its limit is twice its size for now, because a file that was renamed
// between two passes is there twice for a while.
func (*Backend) Reserve(draft *pool.Item) error {
	if err := makeData(draft); err != nil {
		return err
	}
	return setLimit(draft, 2*draft.Size)
}

// Flush has nothing to do: pods and the driver share the directory's cache.
func (*Backend) Flush(*pool.Item) error { return nil }

// Settle holds the volume to its size.
func (*Backend) Settle(v *pool.Item) error { return setLimit(v, v.Size) }
