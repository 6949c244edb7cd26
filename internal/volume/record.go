package volume

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Growth says how far a filesystem has followed its image to a larger size.
type Growth string

// The stages of growth. A filesystem that fills its image has none.
const (
	// GrowPending marks a filesystem that is smaller than its image.
	GrowPending Growth = "pending"
	// GrowStarted marks the growth of an unmounted ext4, which may have been interrupted.
	GrowStarted Growth = "started"
)

// Record describes a volume or a snapshot. It is stored as JSON beside the data.
type Record struct {
	Name    string    `json:"name"`
	Claim   Claim     `json:"claim,omitzero"`
	Created time.Time `json:"created"`

	Backend     Backend    `json:"backend"`
	Filesystem  Filesystem `json:"filesystem,omitempty"`
	EnforceSize bool       `json:"enforceSize"`
	Size        int64      `json:"size"`
	// RequestedSize is Size before rounding, and so the least that a restore may ask for.
	RequestedSize int64 `json:"requestedSize"`
	// SinglePod is set if the claim was ReadWriteOncePod, which binds only to such a PV.
	SinglePod bool `json:"singlePod,omitempty"`
	// Project is the quota project of a directory volume that keeps to its size.
	Project uint32 `json:"project,omitempty"`
	// Source is the ID of the volume or snapshot that this is a copy of.
	Source string `json:"source,omitempty"`

	Growth Growth `json:"growth,omitempty"`
	// Frozen is set before a freeze and cleared after the thaw.
	Frozen bool `json:"frozen,omitempty"`
	// Overruns are the copies that kept the volume frozen for their whole bound, oldest first.
	Overruns []Overrun `json:"overruns,omitempty"`

	// Move is set on both copies of a volume that is being moved to another node.
	Move Move `json:"move,omitzero"`
}

// Overrun remembers a snapshot or a clone whose retries must not freeze the volume again.
type Overrun struct {
	Key      Key           `json:"key"`
	MaxPause time.Duration `json:"maxPauseNanoseconds"`
}

// Block reports whether this is a raw block volume.
func (r Record) Block() bool { return r.Backend == Loop && r.Filesystem == "" }

// Describe names the kind of volume, for messages.
func (r Record) Describe() string {
	switch {
	case r.Block():
		return "raw block"
	case r.Backend == Loop:
		return "loop (" + string(r.Filesystem) + ")"
	case r.EnforceSize:
		return "directory"
	}
	return "directory (size not enforced)"
}

// ParseRecord reads the record that is stored under key.
func ParseRecord(data []byte, key Key) (Record, error) {
	var r Record
	decoder := json.NewDecoder(bytes.NewReader(data))
	// A misspelt field would change the kind of volume, and a newer one would be lost at the next update.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return Record{}, err
	}
	switch {
	case !json.Valid(data):
		return Record{}, errors.New("it has text after its closing brace")
	case !r.EnforceSize && (r.Backend == Loop || r.Project != 0):
		return Record{}, errors.New("enforceSize must be true for a loop volume, and for a directory with a project")
	case KeyOf(r.Name) != key:
		return Record{}, errors.New("its name is not that of this directory's volume")
	case r.Backend != Loop && r.Backend != Directory:
		return Record{}, fmt.Errorf("unknown backend %.40q", r.Backend)
	case r.Filesystem != "" && (r.Backend != Loop || r.Filesystem != Ext4 && r.Filesystem != XFS):
		return Record{}, fmt.Errorf("unknown filesystem %.40q", r.Filesystem)
	case r.Size <= 0 || r.Size > hugeSize || r.Size%BlockSize != 0 || r.RequestedSize < 0 || r.RequestedSize > r.Size:
		return Record{}, fmt.Errorf("impossible size %d (requested %d)", r.Size, r.RequestedSize)
	case r.Growth != "" && r.Growth != GrowPending && r.Growth != GrowStarted:
		return Record{}, fmt.Errorf("unknown growth %.40q", r.Growth)
	case !r.Move.Stage.valid():
		return Record{}, fmt.Errorf("unknown stage of a move %.40q", r.Move.Stage)
	}
	return r, nil
}
