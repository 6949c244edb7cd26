package filesystem

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-csi/berth/internal/linux/ext4"
	"github.com/berth-csi/berth/internal/linux/extent"
)

// readFirstBlock reads the one that holds the superblock. It bypasses the page cache, which is stale behind a loop device.
func readFirstBlock(path string) (*[blockBytes]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Go aligns an allocation of this size to its size.
	block := new([blockBytes]byte)
	_, err = io.ReadFull(file, block[:])
	return block, err
}

func readExt4Superblock(path string) (*ext4.Superblock, error) {
	first, err := readFirstBlock(path)
	if err != nil {
		return nil, err
	}
	if super := ext4.ParseSuperblock(first); super != nil {
		return super, nil
	}
	return nil, fmt.Errorf("%s has no ext4 superblock", path)
}

func isXFS(first *[blockBytes]byte) bool { return string(first[:4]) == "XFSB" }

// xfsLog reads where an XFS keeps its log.
func xfsLog(first *[blockBytes]byte) extent.Range {
	const blockSizeAt, logStartAt, groupBlocksAt, logBlocksAt, groupBitsAt = 4, 48, 84, 96, 124
	number := func(offset int) int64 { return int64(binary.BigEndian.Uint32(first[offset:])) }
	// An address has its allocation group in its high bits.
	address, bits := int64(binary.BigEndian.Uint64(first[logStartAt:])), first[groupBitsAt]
	block := address>>bits*number(groupBlocksAt) + address&(1<<bits-1)
	return extent.Range{Start: block * number(blockSizeAt), Length: number(logBlocksAt) * number(blockSizeAt)}
}
