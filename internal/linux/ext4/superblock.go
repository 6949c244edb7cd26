package ext4

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"
)

// Superblock is the kernel's struct ext4_super_block, without the fields that Berth leaves at zero.
type Superblock struct {
	Inodes, BlocksLow, _, FreeBlocksLow, FreeInodes, _ uint32
	BlockLog, ClusterLog                               uint32
	BlocksPerGroup, ClustersPerGroup, InodesPerGroup   uint32
	_, Written                                         uint32
	_, MountsBetweenChecks, Magic, State, OnError, _   uint16
	Checked, _, _, Revision, _, FirstInode             uint32
	InodeBytes, Group                                  uint16
	Compatible, Incompatible, ReadOnlyCompatible       uint32
	UUID                                               [16]byte
	_                                                  [86]byte
	SpareBlocks                                        uint16
	_                                                  [16]byte
	JournalInode, _, _                                 uint32
	HashSeed                                           [16]byte
	Hash, JournalCopyKind                              uint8
	DescriptorBytes                                    uint16
	MountOptions, _, Made                              uint32
	JournalMap                                         blockMap
	JournalSizeHigh, JournalSizeLow                    uint32
	BlocksHigh, _, FreeBlocksHigh                      uint32
	LeastExtraBytes, WantedExtraBytes                  uint16
	Flags                                              uint32
	_                                                  [16]byte
	FlexLog, ChecksumKind                              uint8
	_                                                  [210]byte
	Overhead                                           uint32
	_                                                  [36]byte
	ChecksumSeed                                       checksum
	WrittenHigh, _, MadeHigh, CheckedHigh              uint8
	_                                                  [388]byte
	Checksum                                           checksum
}

// The first superblock leaves this much room for a boot loader.
const bootBytes = 1024

// The features, all of which Linux 5.10 mounts.
const (
	hasJournal, extAttr, resizeInode, dirIndex = 0x4, 0x8, 0x10, 0x20

	fileType, metaBG, extents, is64Bit, flexBG, checksumSeed = 0x2, 0x10, 0x40, 0x80, 0x200, 0x2000

	sparseSuper, largeFile, hugeFile, dirNlink, extraIsize, metadataChecksum = 0x1, 0x2, 0x8, 0x20, 0x40, 0x400
)

const stateClean, stateErrors = 1, 2

// ParseSuperblock reads a filesystem's first block, and returns nil if that is not an ext4's.
func ParseSuperblock(block *[BlockBytes]byte) *Superblock {
	var s Superblock
	if _, err := binary.Decode(block[bootBytes:], binary.LittleEndian, &s); err != nil || s.Magic != unix.EXT4_SUPER_MAGIC {
		return nil
	}
	return &s
}

// HasErrors reports whether the kernel has found damage.
func (s *Superblock) HasErrors() bool { return s.State&stateErrors != 0 }

// GrowthLimit is the size that the descriptor table has room for, with its spare blocks.
func (s *Superblock) GrowthLimit() int64 {
	covered := max(1, descriptorsPerBlock*int64(s.BlocksPerGroup))
	return (ceilDiv(int64(s.BlocksHigh)<<32|int64(s.BlocksLow), covered) + int64(s.SpareBlocks)) * covered * BlockBytes
}

func (f *formatter) superblock(journal inode) Superblock {
	const (
		blockLog         = 2 // 1024 << 2 bytes
		never            = math.MaxUint16
		remountReadOnly  = 2
		dynamicRevision  = 1
		halfMD4          = 1
		signedHash       = 1
		copyOfBlockMap   = 1
		userXattrsAndACL = 0x4 | 0x8
		crc32c           = 1
	)
	inodes, free := f.groups*f.inodesPerGroup(), f.freeBlocks()
	now, nowHigh := uint32(f.now), uint8(f.now>>32)
	s := Superblock{
		Magic: unix.EXT4_SUPER_MAGIC, Revision: dynamicRevision, UUID: f.uuid, State: stateClean,
		Made: now, MadeHigh: nowHigh, Written: now, WrittenHigh: nowHigh, Checked: now, CheckedHigh: nowHigh,
		MountsBetweenChecks: never, OnError: remountReadOnly, MountOptions: userXattrsAndACL,

		Compatible:         hasJournal | extAttr | dirIndex,
		Incompatible:       fileType | extents | is64Bit | flexBG | checksumSeed,
		ReadOnlyCompatible: sparseSuper | largeFile | hugeFile | dirNlink | extraIsize | metadataChecksum,

		BlocksLow: uint32(f.blocks), BlocksHigh: uint32(f.blocks >> 32), FreeBlocksLow: uint32(free), FreeBlocksHigh: uint32(free >> 32),
		BlockLog: blockLog, ClusterLog: blockLog, BlocksPerGroup: groupBlocks, ClustersPerGroup: groupBlocks,
		FlexLog: flexLog, DescriptorBytes: descriptorBytes, SpareBlocks: uint16(f.spareBlocks), Overhead: uint32(f.overhead),

		Inodes: uint32(inodes), FreeInodes: uint32(inodes - reservedInodes), InodesPerGroup: uint32(f.inodesPerGroup()),
		FirstInode: reservedInodes + 1, InodeBytes: inodeBytes, LeastExtraBytes: inodeExtraBytes, WantedExtraBytes: inodeExtraBytes,

		JournalInode: journalNumber, JournalCopyKind: copyOfBlockMap, JournalMap: journal.Map,
		JournalSizeLow: journal.SizeLow, JournalSizeHigh: journal.SizeHigh,

		Hash: halfMD4, HashSeed: f.hashSeed, Flags: signedHash, ChecksumKind: crc32c, ChecksumSeed: f.seed,
	}
	if f.scattered() {
		s.Incompatible |= metaBG
	} else {
		s.Compatible |= resizeInode
	}
	return s
}

// putCopy fills a group's first block.
func (s Superblock) putCopy(block []byte, group int64) {
	if group == 0 {
		block = block[bootBytes:]
	} else {
		// A backup is never brought up to date, so whoever uses it must check the filesystem.
		s.State, s.Group = 0, uint16(min(group, math.MaxUint16))
	}
	seal(put(block, s), firstChecksum)
}

// seal puts the checksum of a structure into its last four bytes.
func seal(structure []byte, start checksum) {
	end := len(structure) - 4
	binary.LittleEndian.PutUint32(structure[end:], uint32(start.add(structure[:end])))
}
