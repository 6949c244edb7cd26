package ext4

import "encoding/binary"

// descriptor is the kernel's struct ext4_group_desc. No count of one group needs its high half.
type descriptor struct {
	BlockBitmapLow, InodeBitmapLow, InodeTableLow    uint32
	FreeBlocks, FreeInodes, Directories, Flags       uint16
	_                                                uint32
	BlockBitmapSumLow, InodeBitmapSumLow             uint16
	UnusedInodes, Checksum                           uint16
	BlockBitmapHigh, InodeBitmapHigh, InodeTableHigh uint32
	_                                                [12]byte
	BlockBitmapSumHigh, InodeBitmapSumHigh           uint16
	_                                                uint32
}

// A group's flags. The first two spare the writing of a bitmap that the kernel can work out. The third
// keeps it from zeroing the inode table in the background.
const noInodeBitmap, noBlockBitmap, tableZeroed = 0x1, 0x2, 0x4

// descriptors returns the whole table.
func (f *formatter) descriptors() []byte {
	const checksumAt = 0x1e
	table, bitmap := make([]byte, f.descriptorBlocks*BlockBytes), make([]byte, BlockBytes)
	for group := range f.groups {
		encoded := put(table[group*descriptorBytes:], f.describe(group, bitmap))
		binary.LittleEndian.PutUint16(encoded[checksumAt:], uint16(f.seed.addNumber(uint32(group)).add(encoded)))
	}
	return table
}

// describe uses bitmap as scratch space.
func (f *formatter) describe(group int64, bitmap []byte) descriptor {
	blocks, inodes, table := f.blockBitmap(group), f.inodeBitmap(group), f.inodeTable(group)
	d := descriptor{
		BlockBitmapLow: uint32(blocks), BlockBitmapHigh: uint32(blocks >> 32),
		InodeBitmapLow: uint32(inodes), InodeBitmapHigh: uint32(inodes >> 32),
		InodeTableLow: uint32(table), InodeTableHigh: uint32(table >> 32),
		FreeBlocks: uint16(f.length(group) - f.used[group]), FreeInodes: uint16(f.inodesPerGroup()), Flags: tableZeroed,
	}
	if f.needsBlockBitmap(group) {
		f.fillBlockBitmap(bitmap, group)
		sum := f.seed.add(bitmap)
		d.BlockBitmapSumLow, d.BlockBitmapSumHigh = uint16(sum), uint16(sum>>16)
	} else {
		d.Flags |= noBlockBitmap
	}
	if group == 0 {
		f.fillInodeBitmap(bitmap)
		sum := f.seed.add(bitmap[:f.inodesPerGroup()/8])
		d.InodeBitmapSumLow, d.InodeBitmapSumHigh = uint16(sum), uint16(sum>>16)
		d.FreeInodes, d.Directories = d.FreeInodes-reservedInodes, 1
	} else {
		d.Flags |= noInodeBitmap
	}
	d.UnusedInodes = d.FreeInodes
	return d
}

func (f *formatter) needsBlockBitmap(group int64) bool {
	return f.used[group] > f.head(group) || group == f.groups-1
}

// writeBlockBitmaps writes those of the flex group that starts with first.
func (f *formatter) writeBlockBitmaps(first int64) {
	for group := first; group < first+f.flexLength(first); group++ {
		if f.needsBlockBitmap(group) {
			f.fillBlockBitmap(f.out.block(f.blockBitmap(group)), group)
		}
	}
}

func (f *formatter) fillBlockBitmap(bitmap []byte, group int64) {
	fillBitmap(bitmap, f.used[group], f.length(group))
}

// fillInodeBitmap is for the first group, since no other has an inode in use.
func (f *formatter) fillInodeBitmap(bitmap []byte) {
	fillBitmap(bitmap, reservedInodes, f.inodesPerGroup())
}

// fillBitmap sets the first bits, which are in use, and the last, which stand for nothing.
func fillBitmap(bitmap []byte, used, length int64) {
	clear(bitmap)
	setBits(bitmap, 0, used)
	setBits(bitmap, length, 8*BlockBytes)
}

func setBits(bitmap []byte, from, to int64) {
	for bit := from; bit < to; {
		if bit%8 == 0 && to-bit >= 8 {
			bitmap[bit/8] = 0xff
			bit += 8
		} else {
			bitmap[bit/8] |= 1 << (bit % 8)
			bit++
		}
	}
}
