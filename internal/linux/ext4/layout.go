package ext4

import "slices"

// BlockBytes is the size of a block.
const BlockBytes = 4096

const (
	groupBlocks = 8 * BlockBytes
	// The bitmaps and inode tables of this many groups lie together, in the first of them.
	flexLog    = 4
	flexGroups = 1 << flexLog

	descriptorBytes     = 64
	descriptorsPerBlock = BlockBytes / descriptorBytes
	inodeBytes          = 256
	inodesPerBlock      = BlockBytes / inodeBytes
	blocksPerInode      = 4
	addressesPerBlock   = BlockBytes / 4

	maxInodes = 1<<32 - 1
	// Spare descriptor blocks are tracked by addresses of 32 bits.
	maxShortAddress = 1<<32 - 1
	// The spare descriptor blocks let a filesystem grow this many times larger with nothing moved.
	growthFactor = 1024
)

// span is a run of blocks.
type span struct{ first, count int64 }

// geometry is the numbers that follow from a filesystem's size. They are those that mke2fs would choose.
type geometry struct {
	blocks, groups int64
	// tableBlocks is the length of each group's inode table.
	tableBlocks                   int64
	descriptorBlocks, spareBlocks int64
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

func newGeometry(blocks int64) geometry {
	g := geometry{blocks: blocks, groups: ceilDiv(blocks, groupBlocks)}
	g.tableBlocks = min(ceilDiv(blocks/blocksPerInode, g.groups*inodesPerBlock), maxInodes/(g.groups*inodesPerBlock))
	g.descriptorBlocks = ceilDiv(g.groups, descriptorsPerBlock)
	if !g.scattered() {
		grown := ceilDiv(min(blocks*growthFactor, maxShortAddress), groupBlocks*descriptorsPerBlock)
		g.spareBlocks = min(grown-g.descriptorBlocks, addressesPerBlock)
	}
	// A last group with little room beside its own metadata is left out.
	const leastUseful = 50
	if last := g.groups - 1; g.length(last) < g.head(last)+2+g.tableBlocks+leastUseful {
		return newGeometry(last * groupBlocks)
	}
	return g
}

// scattered reports whether each descriptor block lies among its own groups (meta_bg). That is how a
// filesystem too large for spare blocks can grow.
func (g geometry) scattered() bool { return g.blocks > maxShortAddress }

func (g geometry) inodesPerGroup() int64 { return g.tableBlocks * inodesPerBlock }

func (g geometry) length(group int64) int64 { return min(groupBlocks, g.blocks-group*groupBlocks) }

// hasSuperblock is true of group 0, and of the powers of 3, 5 and 7.
func hasSuperblock(group int64) bool {
	return group == 0 || slices.ContainsFunc([]int64{3, 5, 7}, func(base int64) bool {
		power := int64(1)
		for power < group {
			power *= base
		}
		return power == group
	})
}

// descriptorsIn returns the part of the descriptor table that a group has a copy of.
func (g geometry) descriptorsIn(group int64) span {
	switch place := group % descriptorsPerBlock; {
	case !g.scattered() && hasSuperblock(group):
		return span{0, g.descriptorBlocks}
	case g.scattered() && (place <= 1 || place == descriptorsPerBlock-1):
		return span{group / descriptorsPerBlock, 1}
	}
	return span{}
}

// head counts the blocks at a group's start that hold a superblock, descriptors and spares.
func (g geometry) head(group int64) int64 {
	blocks := g.descriptorsIn(group).count
	if hasSuperblock(group) {
		blocks += 1 + g.spareBlocks
	}
	return blocks
}

func (g geometry) journalBlocks() int64 {
	const mib, gib = (1 << 20) / BlockBytes, (1 << 30) / BlockBytes
	for _, step := range []struct{ below, journal int64 }{
		{128 * mib, 4 * mib}, {gib, 16 * mib}, {2 * gib, 32 * mib}, {16 * gib, 64 * mib},
		{32 * gib, 128 * mib}, {64 * gib, 256 * mib}, {128 * gib, 512 * mib},
	} {
		if g.blocks < step.below {
			return step.journal
		}
	}
	return gib
}

// layout says where everything lies. The blocks in use are always the first of their group.
type layout struct {
	geometry
	// used counts them, for each group.
	used []int64
	// flexes has the first bitmap of each flex group.
	flexes []int64

	rootBlock int64
	// spareIndex lists the spare descriptor blocks, and journalLeaf the journal's extents. Each is 0 if not needed.
	spareIndex, journalLeaf int64
	journal                 []span
	// overhead counts the blocks that statfs leaves out of the size.
	overhead int64
}

func newLayout(blocks int64) *layout {
	l := &layout{geometry: newGeometry(blocks)}
	l.used = make([]int64, l.groups)
	for group := range l.groups {
		l.used[group] = l.head(group)
		l.overhead += l.used[group] + 2 + l.tableBlocks
		if group%flexGroups == 0 {
			l.flexes = append(l.flexes, l.take(group, l.flexLength(group)*(2+l.tableBlocks)))
		}
	}
	l.rootBlock = l.take(0, 1)
	if !l.scattered() {
		l.spareIndex = l.take(0, 1)
	}

	// In the middle, the journal is a short seek from everything.
	l.overhead += l.journalBlocks()
	for group, left := l.groups/2/flexGroups*flexGroups, l.journalBlocks(); left > 0; group++ {
		count := min(left, l.length(group)-l.used[group])
		l.journal = append(l.journal, span{l.take(group, count), count})
		left -= count
	}
	if len(l.journal) > extentsInInode {
		l.journalLeaf = l.take(0, 1)
	}
	return l
}

// take returns the first of a group's next free blocks.
func (l *layout) take(group, count int64) int64 {
	first := group*groupBlocks + l.used[group]
	l.used[group] += count
	return first
}

// flexLength counts the groups in a group's flex group.
func (l *layout) flexLength(group int64) int64 {
	return min(flexGroups, l.groups-group/flexGroups*flexGroups)
}

func (l *layout) blockBitmap(group int64) int64 { return l.flexes[group/flexGroups] + group%flexGroups }

func (l *layout) inodeBitmap(group int64) int64 { return l.blockBitmap(group) + l.flexLength(group) }

func (l *layout) inodeTable(group int64) int64 {
	return l.flexes[group/flexGroups] + 2*l.flexLength(group) + group%flexGroups*l.tableBlocks
}

func (l *layout) freeBlocks() int64 {
	free := l.blocks
	for _, used := range l.used {
		free -= used
	}
	return free
}

// backups returns the groups that have a copy of the superblock.
func (l *layout) backups() (groups []int64) {
	for group := int64(1); group < l.groups; group += 2 {
		if hasSuperblock(group) {
			groups = append(groups, group)
		}
	}
	return groups
}
