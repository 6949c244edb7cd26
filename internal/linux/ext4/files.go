package ext4

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// The inodes that a filesystem starts with.
const (
	rootNumber     = 2
	sparesNumber   = 7
	journalNumber  = 8
	reservedInodes = 10
)

// inodeExtraBytes is how much of an inode lies past its first 128 bytes.
const inodeExtraBytes = 32

// inode is the kernel's struct ext4_inode.
type inode struct {
	Mode, _                                             uint16
	SizeLow, Accessed, Changed, Modified, _             uint32
	_, Links                                            uint16
	Sectors, Flags, _                                   uint32
	Map                                                 blockMap
	_, _, SizeHigh, _, _, _                             uint32
	ChecksumLow, _, ExtraBytes, ChecksumHigh            uint16
	ChangedEra, ModifiedEra, AccessedEra, Born, BornEra uint32
	_                                                   [104]byte
}

// blockMap holds the top of an extent tree, or the addresses of blocks.
type blockMap [60]byte

// writeFiles writes the first inodes and the blocks that they own, but for the journal and the spares.
func (f *formatter) writeFiles(journal inode) {
	inodes := map[uint32]inode{rootNumber: f.rootInode(), journalNumber: journal}
	if f.spareIndex != 0 {
		inodes[sparesNumber] = f.sparesInode()
	}
	table := f.out.block(f.inodeTable(0))
	// The unused ones have checksums too, or the kernel would take a look at one for damage.
	for number := uint32(1); number <= reservedInodes; number++ {
		place, node := table[(number-1)*inodeBytes:], inodes[number]
		node.ExtraBytes = inodeExtraBytes
		sum := f.seedOf(number).add(put(place, node))
		node.ChecksumLow, node.ChecksumHigh = uint16(sum), uint16(sum>>16)
		put(place, node)
	}
	f.writeRoot()
	if f.spareIndex != 0 {
		f.writeSpareIndex()
	}
	if f.journalLeaf != 0 {
		leaf := f.out.block(f.journalLeaf)
		putExtents(leaf, f.journal)
		seal(leaf, f.seedOf(journalNumber))
	}
}

// seedOf starts the checksums of an inode and its blocks.
func (f *formatter) seedOf(number uint32) checksum {
	const generation = 0
	return f.seed.addNumber(number).addNumber(generation)
}

func (f *formatter) newInode(mode uint16, size, blocks int64) inode {
	// The low half of a time is signed, so the era changes in 2038.
	now, era := uint32(f.now), uint32((f.now-int64(int32(f.now)))>>32)
	return inode{
		Mode: mode, Links: 1, SizeLow: uint32(size), SizeHigh: uint32(size >> 32), Sectors: uint32(blocks * BlockBytes / 512),
		Accessed: now, Changed: now, Modified: now, Born: now, AccessedEra: era, ChangedEra: era, ModifiedEra: era, BornEra: era,
	}
}

func (f *formatter) rootInode() inode {
	root := f.newInode(unix.S_IFDIR|0o777, BlockBytes, 1)
	root.Links, root.Flags = 2, usesExtents
	putExtents(root.Map[:], []span{{f.rootBlock, 1}})
	return root
}

func (f *formatter) writeRoot() {
	type entry struct {
		Inode            uint32
		Length           uint16
		NameLength, Kind uint8
		// The last entry has its block's checksum here.
		Name [4]byte
	}
	const entryBytes, directory, checksumHolder = 12, 2, 0xde
	block := f.out.block(f.rootBlock)
	put(block, [...]entry{
		{rootNumber, entryBytes, 1, directory, [4]byte{'.'}},
		{rootNumber, BlockBytes - 2*entryBytes, 2, directory, [4]byte{'.', '.'}},
	})
	last := entry{Length: entryBytes, Kind: checksumHolder}
	binary.LittleEndian.PutUint32(last.Name[:], uint32(f.seedOf(rootNumber).add(block[:BlockBytes-entryBytes])))
	put(block[BlockBytes-entryBytes:], last)
}

// sparesInode owns the spare descriptor blocks. They are the indirect blocks of its map, and their
// copies in other groups are its data.
func (f *formatter) sparesInode() inode {
	const direct, doublyIndirectAt = 12, 13
	size := int64(direct+addressesPerBlock+addressesPerBlock*addressesPerBlock) * BlockBytes
	spares := f.newInode(unix.S_IFREG|0o600, size, 1+f.spareBlocks*int64(1+len(f.backups())))
	putAddress(spares.Map[:], doublyIndirectAt, f.spareIndex)
	return spares
}

func (f *formatter) writeSpareIndex() {
	index := f.out.block(f.spareIndex)
	for place := f.descriptorBlocks; place < f.descriptorBlocks+f.spareBlocks; place++ {
		putAddress(index, place%addressesPerBlock, 1+place)
	}
}

func (f *formatter) writeSpares() {
	backups := f.backups()
	for number := 1 + f.descriptorBlocks; number <= f.descriptorBlocks+f.spareBlocks; number++ {
		spare := f.out.block(number)
		for i, group := range backups {
			putAddress(spare, int64(i), group*groupBlocks+number)
		}
	}
}

func putAddress(addresses []byte, place, block int64) {
	binary.LittleEndian.PutUint32(addresses[4*place:], uint32(block))
}

func (f *formatter) journalInode() inode {
	size, blocks := f.journalBlocks()*BlockBytes, f.journalBlocks()
	var top blockMap
	if f.journalLeaf == 0 {
		putExtents(top[:], f.journal)
	} else {
		putLeafAddress(top[:], f.journalLeaf)
		blocks++
	}
	journal := f.newInode(unix.S_IFREG|0o600, size, blocks)
	journal.Flags, journal.Map = usesExtents, top
	return journal
}

// writeJournal writes the superblock of an empty journal, which alone is big-endian. The kernel adds
// its features at the first mount.
func (f *formatter) writeJournal() {
	const magic, superblockV2 = 0xc03b3998, 4
	_, _ = binary.Encode(f.out.block(f.journal[0].first), binary.BigEndian, struct { // It fits.
		Magic, Kind, _, BlockBytes, Blocks, FirstBlock, FirstSequence uint32
		_                                                             [20]byte
		UUID                                                          [16]byte
		Users                                                         uint32
	}{Magic: magic, Kind: superblockV2, BlockBytes: BlockBytes, Blocks: uint32(f.journalBlocks()), FirstBlock: 1, FirstSequence: 1, UUID: f.uuid, Users: 1})
}
