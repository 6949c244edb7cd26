package filesystem

import (
	"encoding/binary"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// superblock is the first block of an ext4 or an XFS.
type superblock []byte

// Where ext4 keeps its fields in that block.
const (
	ext4Gap = 1024

	ext4Blocks         = ext4Gap + 0x04
	ext4BlocksPerGroup = ext4Gap + 0x20
	ext4Magic          = ext4Gap + 0x38
	ext4State          = ext4Gap + 0x3a
	ext4UUID           = ext4Gap + 0x68
	ext4SpareTable     = ext4Gap + 0xce
	ext4HashSeed       = ext4Gap + 0xec
	ext4BlocksHigh     = ext4Gap + 0x150
	ext4Checksum       = ext4Gap + 0x3fc

	ext4StateErrors = 2
)

// readSuperblock bypasses the page cache, which is stale behind a loop device.
func readSuperblock(path string) (superblock, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Go aligns an allocation of this size to its size.
	block := make([]byte, blockBytes)
	_, err = io.ReadFull(file, block)
	return block, err
}

func (s superblock) short(offset int) int64 { return int64(binary.LittleEndian.Uint16(s[offset:])) }
func (s superblock) long(offset int) int64  { return int64(binary.LittleEndian.Uint32(s[offset:])) }

func (s superblock) is(kind Kind) bool {
	if kind == XFS {
		return string(s[:4]) == "XFSB"
	}
	return s.short(ext4Magic) == unix.EXT4_SUPER_MAGIC
}

// ext4GrowthLimit is the size that the table of block groups has room for, with its spare blocks.
func (s superblock) ext4GrowthLimit() int64 {
	const groupsPerBlock = blockBytes / 64
	covered := max(1, groupsPerBlock*s.long(ext4BlocksPerGroup))
	blocks := s.long(ext4BlocksHigh)<<32 | s.long(ext4Blocks)
	return ((blocks+covered-1)/covered + s.short(ext4SpareTable)) * covered * blockBytes
}
