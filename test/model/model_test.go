package model_test

import (
	"google.golang.org/grpc/codes"

	"github.com/berth-csi/berth/test/harness/driver"
)

// Volumes and snapshots have a few fixed names, so that calls often meet. A name's number decides its
// family, and a family has one kind of volume, so that its members can be copies of each other.
const (
	families      = 2
	volumeNames   = 3 * families
	snapshotNames = 2 * families
	pods          = 2
)

// A model is all that the driver should remember. It is a value: a copy is another possible world.
type model struct {
	volumes   [volumeNames]item
	snapshots [snapshotNames]item
}

// An item is a volume or a snapshot. The zero value is one that does not exist.
type item struct {
	size int64
	// data is the seed of what was last written, or zero.
	data      byte
	origin    origin
	staged    bool
	published [pods]bool
}

func (i item) exists() bool { return i.size > 0 }
func (i item) inUse() bool  { return i.staged || i.inPod() }
func (i item) inPod() bool  { return i.published != [pods]bool{} }

// An origin is what an item was copied from.
type origin struct {
	kind   originKind
	number int
}

type originKind string

const (
	fromNothing  originKind = ""
	fromVolume   originKind = "volume"
	fromSnapshot originKind = "snapshot"
)

func (m *model) source(o origin) item {
	if o.kind == fromSnapshot {
		return m.snapshots[o.number]
	}
	return m.volumes[o.number]
}

// canCopy reports whether the family's pool can cut one moment of the source.
func (f family) canCopy(source item) bool {
	if f.kind == driver.Unenforced {
		return !source.inPod()
	}
	return f.kind != driver.Block || f.hasReflinks() || !source.inUse()
}

// tooLarge fits no pool. All other sizes fit together, so the order of admission cannot matter.
const tooLarge = 1 << 40

func (m *model) create(number int, size int64, from origin, f family) codes.Code {
	if v := m.volumes[number]; v.exists() {
		if v.origin != from || v.size < size {
			return codes.AlreadyExists
		}
		return codes.OK
	}
	var source item
	if from.kind != fromNothing {
		source = m.source(from)
	}
	switch {
	case from.kind != fromNothing && !source.exists():
		return codes.NotFound
	case size < source.size:
		return codes.OutOfRange
	case size == tooLarge:
		return codes.ResourceExhausted
	case !f.canCopy(source):
		return codes.FailedPrecondition
	}
	m.volumes[number] = item{size: size, data: source.data, origin: from}
	return codes.OK
}

func (m *model) snapshot(number int, from origin, f family) codes.Code {
	existing, source := m.snapshots[number], m.source(from)
	switch {
	case existing.exists() && existing.origin != from:
		return codes.AlreadyExists
	case existing.exists():
		return codes.OK
	case !source.exists():
		return codes.NotFound
	case !f.canCopy(source):
		return codes.FailedPrecondition
	}
	m.snapshots[number] = item{size: source.size, data: source.data, origin: from}
	return codes.OK
}

func (i *item) delete() codes.Code {
	if i.inUse() {
		return codes.FailedPrecondition
	}
	*i = item{}
	return codes.OK
}

func (i *item) find() codes.Code {
	if !i.exists() {
		return codes.NotFound
	}
	return codes.OK
}

func (i *item) stage() codes.Code {
	i.staged = i.exists()
	return i.find()
}

func (i *item) unstage(f family) codes.Code {
	if i.inPod() && f.kind == driver.Block {
		return codes.FailedPrecondition
	}
	i.staged = false
	return codes.OK
}

func (i *item) publish(pod int) codes.Code {
	i.published[pod] = i.exists()
	return i.find()
}

func (i *item) unpublish(pod int) codes.Code {
	i.published[pod] = false
	return codes.OK
}

func (i *item) findIn(pod int) codes.Code {
	if !i.published[pod] {
		return codes.NotFound
	}
	return codes.OK
}

func (i *item) expand(size int64) codes.Code {
	if !i.exists() {
		return codes.NotFound
	}
	if size == tooLarge {
		return codes.FailedPrecondition
	}
	i.size = max(i.size, size)
	return codes.OK
}
