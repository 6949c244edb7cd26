// Package ext4 owns ext4's format on disk: it writes an empty filesystem, and reads a superblock.
//
// mke2fs and debugfs would take as long as all the rest of a volume's life, and sync the pool seven times.
// The tests hold what is written here to e2fsck, and to what mke2fs makes.
package ext4

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/berth-csi/berth/internal/linux/extent"
)

// The sizes that Format takes. Beyond the largest, a group would have less than one block of inodes.
const (
	smallest = 16 << 20
	largest  = maxInodes / inodesPerBlock * groupBlocks * BlockBytes
)

// formatter writes one filesystem.
type formatter struct {
	*layout
	out            blockWriter
	uuid, hashSeed [16]byte
	// seed starts every checksum but the superblock's.
	seed checksum
	now  int64
}

// Format writes an empty filesystem to an image that reads as zeros, and does not sync it. Anyone can
// write to its root. It has no lost+found, which initdb would refuse. e2fsck makes one at a repair.
func Format(image io.WriterAt, size int64) error {
	if size < smallest || size > largest {
		return fmt.Errorf("an ext4 takes from %d to %d bytes, and not %d", smallest, largest, size)
	}
	f := formatter{layout: newLayout(size / BlockBytes), out: newBlockWriter(image), now: time.Now().Unix()}
	rand.Read(f.uuid[:])
	rand.Read(f.hashSeed[:])
	f.uuid[6], f.uuid[8] = f.uuid[6]&0x0f|0x40, f.uuid[8]&0x3f|0x80 // A random UUID says that it is one.
	f.seed = firstChecksum.add(f.uuid[:])

	f.write()
	return f.out.close()
}

// Journal returns where Format puts the journal, for a size that it takes.
func Journal(size int64) (journal extent.Ranges) {
	for _, s := range newLayout(size / BlockBytes).journal {
		journal = append(journal, extent.Range{Start: s.first * BlockBytes, Length: s.count * BlockBytes})
	}
	return journal
}

// write goes through the image from its start, so that neighbouring blocks make one write.
func (f *formatter) write() {
	journal := f.journalInode()
	super, descriptors := f.superblock(journal), f.descriptors()
	for group := range f.groups {
		next := group * groupBlocks
		if hasSuperblock(group) {
			super.putCopy(f.out.block(next), group)
			next++
		}
		for part, i := f.descriptorsIn(group), int64(0); i < part.count; i++ {
			copy(f.out.block(next+i), descriptors[(part.first+i)*BlockBytes:])
		}
		if group == 0 {
			f.writeSpares()
		}
		if group%flexGroups == 0 {
			f.writeBlockBitmaps(group)
		}
		if group == 0 {
			f.fillInodeBitmap(f.out.block(f.inodeBitmap(0)))
			f.writeFiles(journal)
		}
		if group == f.journal[0].first/groupBlocks {
			f.writeJournal()
		}
	}
}

// checksum is a CRC-32C under way. ext4 does not invert it at either end.
type checksum uint32

const firstChecksum = ^checksum(0)

func (c checksum) add(data []byte) checksum {
	return ^checksum(crc32.Update(uint32(^c), crc32.MakeTable(crc32.Castagnoli), data))
}

func (c checksum) addNumber(n uint32) checksum {
	return c.add(binary.LittleEndian.AppendUint32(nil, n))
}

// put encodes a structure of fixed size at the start of a block, and returns its bytes there.
func put[Structure any](block []byte, value Structure) []byte {
	length, err := binary.Encode(block, binary.LittleEndian, value)
	if err != nil {
		panic(err) // The structures and their places are constant.
	}
	return block[:length]
}
