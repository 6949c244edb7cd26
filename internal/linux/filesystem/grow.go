package filesystem

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/ext4"
)

const blockBytes = ext4.BlockBytes

// GrowMounted grows the filesystem that holds root to size, under its journal. It never shrinks it.
func GrowMounted(kind Kind, root *os.File, size int64) error {
	blocks := uint64(size / blockBytes)
	if kind == Ext4 {
		if err := ioctl(root, "grow", ioctlExt4Resize, &blocks); err != nil {
			return err
		}
	} else {
		var geometry xfsGeometry
		if err := ioctl(root, "read the geometry", ioctlXFSGeometry, &geometry); err != nil {
			return err
		}
		// XFS leaves out a last allocation group of under 64 blocks, and older kernels refuse what then is no growth.
		const smallestGroup = 64
		if blocks < geometry.blocks+smallestGroup {
			return nil
		}
		request := struct {
			blocks          uint64
			inodePercentage uint32
		}{blocks, geometry.inodePercentage}
		if err := ioctl(root, "grow", ioctlXFSGrow, &request); err != nil {
			return err
		}
	}
	// The new size is in the journal, which only a sync of the whole filesystem is sure to commit.
	return SyncAll(root)
}

// PrepareExt4Growth checks that an unmounted ext4 is sound, and that it can grow to size with no data
// being moved: an interruption of that could not be mended.
func PrepareExt4Growth(ctx context.Context, device string, size int64) error {
	// -p replays the journal, and mends only what loses nothing.
	if err := mendInPlace(ctx, "-p", device); err != nil {
		return err
	}
	super, err := readExt4Superblock(device)
	if err != nil {
		return err
	}
	if limit := super.GrowthLimit(); size > limit {
		return fmt.Errorf("this ext4 can grow past %d bytes only while mounted, which needs CAP_SYS_RESOURCE", limit)
	}
	return nil
}

// GrowExt4 grows an unmounted ext4 to fill its device. It runs to its end even if this process does not.
func GrowExt4(device string) error {
	cmd := exec.Command("resize2fs", device)
	// Left to itself it zeroes the new inode tables, which are zeros already.
	cmd.Env = append(os.Environ(), "RESIZE2FS_FORCE_LAZY_ITABLE_INIT=1")
	_, err := finish(cmd)
	return err
}

// MendExt4Growth mends the bookkeeping that an interrupted GrowExt4 left half done. No file is at stake:
// the filesystem was sound just before, and growing moved none.
func MendExt4Growth(ctx context.Context, device string) error {
	return mendInPlace(ctx, "-y", device)
}

// SyncAll writes out the whole filesystem that holds root.
func SyncAll(root *os.File) error { return os.NewSyscallError("syncfs", unix.Syncfs(int(root.Fd()))) }
