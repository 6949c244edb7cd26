package volume

// Stage says how far a move has brought one of the two copies of a volume.
type Stage string

// The stages. At most one copy can be mounted: the source while it is Leaving, and the destination
// once it has no stage, which it gets only after the source is Sent.
const (
	// Leaving marks a source that pods may still use.
	Leaving Stage = "leaving"
	// Fenced marks a source that gets no new mount.
	Fenced Stage = "fenced"
	// Sent marks a fenced source whose copy has been verified.
	Sent Stage = "sent"
	// Arriving marks a copy that is not complete.
	Arriving Stage = "arriving"
	// Arrived marks a copy that is verified and synced, and that no pod has had.
	Arrived Stage = "arrived"
)

// Incoming reports whether the stage is one of the destination's.
func (s Stage) Incoming() bool { return s == Arriving || s == Arrived }

// Closed reports whether the stage keeps pods out.
func (s Stage) Closed() bool { return s != "" && s != Leaving }

func (s Stage) valid() bool {
	return s == "" || s == Leaving || s == Fenced || s == Sent || s.Incoming()
}

// Move marks a volume that is being moved to or from another node.
type Move struct {
	ID string `json:"id"`
	// Turn counts the runs of the move. A driver takes no order from an earlier run than the last that it saw.
	Turn  int   `json:"turn"`
	Stage Stage `json:"stage,omitempty"`
}

// Class returns a class that would make a volume like this one in a pool.
func (r Record) Class(pool string) Class {
	return Class{Backend: r.Backend, Pools: []string{pool}, EnforceSize: r.EnforceSize, Filesystem: r.Filesystem}
}
