package filesystem

import (
	"crypto/rand"
	"encoding/binary"
	"hash/crc32"
	"os"

	"golang.org/x/sys/unix"
)

// renewExt4Identity gives an empty ext4 a UUID and a seed for directory hashes of its own, in every
// copy of its superblock. With metadata_csum_seed no other checksum depends on them.
func renewExt4Identity(image *os.File, size int64) error {
	var uuid, hashSeed [16]byte
	rand.Read(uuid[:])
	rand.Read(hashSeed[:])
	uuid[6], uuid[8] = uuid[6]&0x0f|0x40, uuid[8]&0x3f|0x80 // A random UUID says that it is one.

	// The offsets of the fields allow for the gap before the first superblock, which its copies lack.
	super := make(superblock, 2*ext4Gap)
	for _, offset := range ext4Superblocks(size) {
		if _, err := image.ReadAt(super[ext4Gap:], offset); err != nil {
			return err
		}
		if super.short(ext4Magic) != unix.EXT4_SUPER_MAGIC {
			// mkfs leaves out a last group that is too small.
			continue
		}
		copy(super[ext4UUID:], uuid[:])
		copy(super[ext4HashSeed:], hashSeed[:])
		binary.LittleEndian.PutUint32(super[ext4Checksum:], ^crc32.Checksum(super[ext4Gap:ext4Checksum], crc32.MakeTable(crc32.Castagnoli)))
		if _, err := image.WriteAt(super[ext4Gap:], offset); err != nil {
			return err
		}
	}
	return nil
}

// ext4Superblocks returns the offsets of the superblock and its copies, which are in the groups that are powers of 3, 5 or 7.
func ext4Superblocks(size int64) []int64 {
	const groupBytes = 8 * blockBytes * blockBytes
	offsets := []int64{ext4Gap}
	for _, base := range []int64{3, 5, 7} {
		for group := int64(1); group*groupBytes < size; group *= base {
			offsets = append(offsets, group*groupBytes)
		}
	}
	return offsets
}
