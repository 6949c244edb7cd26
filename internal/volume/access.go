package volume

import "cmp"

// Access is how a caller wants to use a volume.
type Access struct {
	Block bool
	// Filesystem is empty if the caller leaves it open.
	Filesystem   Filesystem
	MountOptions []string
	ReadOnly     bool
	// SinglePod is ReadWriteOncePod.
	SinglePod bool
}

// Allows returns an ErrPrecondition unless the volume can be used in that way.
func (r Record) Allows(access Access) error {
	switch {
	case access.Block && !r.Block():
		return Precondition("this is a %s volume: use volumeMode Filesystem", r.Describe())
	case !access.Block && r.Block():
		return Precondition("this is a raw block volume: use volumeMode Block")
	case r.Backend == Loop && access.Filesystem != "" && access.Filesystem != r.Filesystem:
		return Precondition("the volume holds %s and is never formatted again: set fsType to %s, not %s", r.Filesystem, r.Filesystem, access.Filesystem)
	}
	return nil
}

// Request asks for a new volume.
type Request struct {
	Name  string
	Class Class
	Size  SizeRange
	// Access has the mount options of all the capabilities asked for.
	Access Access
	// At most one source is set.
	FromSnapshot *SnapshotID
	FromVolume   *ID
}

// Source is the ID of the snapshot or the volume to copy, or empty.
func (r Request) Source() string {
	switch {
	case r.FromSnapshot != nil:
		return r.FromSnapshot.String()
	case r.FromVolume != nil:
		return r.FromVolume.String()
	}
	return ""
}

// Filesystem is the filesystem that the request names, or empty.
func (r Request) Filesystem() Filesystem { return cmp.Or(r.Access.Filesystem, r.Class.Filesystem) }

// Record is the record of the volume asked for, but for its size and time.
func (r Request) Record() Record {
	record := Record{
		Name: r.Name, Claim: r.Class.Claim, Source: r.Source(),
		Backend: r.Class.Backend, EnforceSize: r.Class.EnforceSize, SinglePod: r.Access.SinglePod,
	}
	if r.Class.Backend == Loop && !r.Access.Block {
		record.Filesystem = cmp.Or(r.Filesystem(), Ext4)
	}
	return record
}

// Volume is a volume as callers see it.
type Volume struct {
	ID       ID
	PoolName string
	Record
}

// Snapshot is a snapshot as callers see it.
type Snapshot struct {
	ID       SnapshotID
	PoolName string
	Record
}

// Amount is the use of one resource.
type Amount struct {
	Total     int64 `json:"total"`
	Used      int64 `json:"used"`
	Available int64 `json:"available"`
}

// Usage is how full a volume is. A raw block volume has only a total of bytes.
type Usage struct {
	Bytes  Amount `json:"bytes"`
	Inodes Amount `json:"inodes,omitzero"`
}
