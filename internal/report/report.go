// Package report holds what a driver tells berth-controller and the kubectl plugin about its node.
// It does no I/O.
package report

import "github.com/berth-csi/berth/internal/volume"

// The read-only paths of the driver's HTTP endpoint. They name no claim and change nothing.
const (
	// PoolsPath answers with a []Pool.
	PoolsPath = "/pools"
	// PlacementPath, followed by a volume or snapshot ID, answers with a Placement or with 404.
	PlacementPath = "/placement/"
)

// Node is all that a driver knows. `berth report` prints it as JSON.
type Node struct {
	Name       string     `json:"name"`
	Version    string     `json:"version"`
	KubeletDir string     `json:"kubeletDir,omitempty"`
	Registered bool       `json:"registered"`
	Pools      []Pool     `json:"pools"`
	Volumes    []Volume   `json:"volumes"`
	Snapshots  []Snapshot `json:"snapshots"`
}

// Pool is the state of one configured pool. Sizes are in bytes.
type Pool struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// ID is that of the pool last seen under this name. It is empty if none has been.
	ID         volume.PoolID `json:"id,omitempty"`
	Present    bool          `json:"present"`
	Filesystem string        `json:"filesystem,omitempty"`
	OnNodeDisk bool          `json:"onNodeDisk"`
	// Disk is the filesystem's device number, and so the same for pools that share their space.
	Disk string `json:"disk,omitempty"`

	// Size, Used and Free are those of the whole filesystem. What it keeps for root is neither used nor free.
	Size     int64 `json:"size"`
	Used     int64 `json:"used"`
	Free     int64 `json:"free"`
	Headroom int64 `json:"headroom"`
	// Promised is space that is spoken for and not yet written.
	Promised int64 `json:"promised"`
	// Provisioned is the sum of the volumes' sizes.
	Provisioned int64 `json:"provisioned"`
	// Available is the largest volume, or growth, that the pool would admit now.
	Available int64 `json:"available"`

	Volumes   int `json:"volumes"`
	Snapshots int `json:"snapshots"`
	// Trash counts the deleted items whose space is still to come back.
	Trash int `json:"trash"`

	Refusals Refusals         `json:"refusals,omitzero"`
	Problems []volume.Problem `json:"problems,omitempty"`
}

// Refusals say why a pool takes no new volumes of some kind, with the remedy. Empty means that it does.
type Refusals struct {
	All   string `json:"all,omitempty"`
	Loop  string `json:"loop,omitempty"`
	Quota string `json:"quota,omitempty"`
}

// For returns the refusal that applies to a class, if any.
func (r Refusals) For(class volume.Class) string {
	switch {
	case r.All != "":
		return r.All
	case class.Backend == volume.Loop:
		return r.Loop
	case class.NeedsQuota():
		return r.Quota
	}
	return ""
}

// Placement is where a volume or a snapshot is, and the size that it has been given so far.
type Placement struct {
	Pool string `json:"pool"`
	Size int64  `json:"size"`
}

// Volume is the state of one volume. A damaged record leaves Record all but empty.
type Volume struct {
	ID     string        `json:"id"`
	Pool   string        `json:"pool"`
	Record volume.Record `json:"record"`
	InUse  bool          `json:"inUse"`
	// Busy is set while a call is changing the volume.
	Busy bool `json:"busy"`
	// Usage is nil where it is not known, as for a loop volume that is not mounted.
	Usage    *volume.Usage    `json:"usage,omitempty"`
	Problems []volume.Problem `json:"problems,omitempty"`
}

// Snapshot is the state of one snapshot.
type Snapshot struct {
	ID     string        `json:"id"`
	Pool   string        `json:"pool"`
	Record volume.Record `json:"record"`
}

// Check is the outcome of `berth fsck`, which prints it as JSON.
type Check struct {
	// Clean is set if the filesystem has no errors left.
	Clean  bool   `json:"clean"`
	Output string `json:"output"`
}
