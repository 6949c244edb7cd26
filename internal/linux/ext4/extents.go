package ext4

const (
	// usesExtents is the flag of an inode whose map is an extent tree.
	usesExtents = 0x80000

	// A node of the tree is a header and its entries, all of this size.
	extentBytes    = 12
	extentsInInode = len(blockMap{})/extentBytes - 1
)

func putExtentHeader(node []byte, entries int, depth uint16) {
	const magic = 0xf30a
	put(node, struct{ Magic, Entries, Capacity, Depth uint16 }{magic, uint16(entries), uint16(len(node)/extentBytes - 1), depth})
}

// putExtents fills a leaf with the blocks of a whole file. No span is longer than a group.
func putExtents(node []byte, spans []span) {
	putExtentHeader(node, len(spans), 0)
	offset := int64(0)
	for i, s := range spans {
		put(node[(1+i)*extentBytes:], struct {
			Offset           uint32
			Count, FirstHigh uint16
			FirstLow         uint32
		}{uint32(offset), uint16(s.count), uint16(s.first >> 32), uint32(s.first)})
		offset += s.count
	}
}

// putLeafAddress fills the top of a tree whose one leaf is in the first group.
func putLeafAddress(node []byte, leaf int64) {
	putExtentHeader(node, 1, 1)
	put(node[extentBytes:], struct{ Offset, Leaf uint32 }{0, uint32(leaf)})
}
