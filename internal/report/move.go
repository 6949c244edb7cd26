package report

import (
	"cmp"

	"github.com/berth-csi/berth/internal/volume"
)

// Step is one of the steps that `berth move` takes. Each can be repeated.
type Step string

// The steps, in the order of a move.
const (
	// Leave marks the source as the move's, and answers with its record.
	Leave Step = "leave"
	// Reserve makes the destination's volume.
	Reserve Step = "reserve"
	// Receive opens a port for one connection, and answers with its address.
	Receive Step = "receive"
	// Send copies the volumes while they are in use, waits until they are fenced and unmounted, sends
	// the rest and verifies them. It answers with a stream of Progress.
	Send Step = "send"
	// Fence keeps new pods from the source.
	Fence Step = "fence"
	// Open gives the verified copy to pods.
	Open Step = "open"
	// Retire deletes a source that has been sent.
	Retire Step = "retire"
)

// The steps that undo them.
const (
	// Unfence gives the source back to pods, and leaves it marked.
	Unfence Step = "unfence"
	// Stay takes the mark from the source.
	Stay Step = "stay"
	// Discard deletes a copy that has not been opened.
	Discard Step = "discard"
)

// KeyBytes is the length of a connection's key.
const KeyBytes = 32

// Order is what `berth move` reads from its standard input, which keeps keys out of arguments and logs.
type Order struct {
	Move volume.Move `json:"move"`
	// Route is what every step but Send is about.
	Route

	// Record describes the volume to Reserve, and Holds is how many bytes are in it, if that is known.
	Record volume.Record `json:"record,omitzero"`
	Holds  int64         `json:"holds,omitempty"`

	// Routes are what to Send, at no more than BytesPerSecond in all unless that is 0.
	Routes         []Route `json:"routes,omitempty"`
	BytesPerSecond int64   `json:"bytesPerSecond,omitempty"`
}

// Route is a volume on the driver's node and, for Receive and Send, the way to its other copy.
type Route struct {
	Volume string `json:"volume,omitempty"`
	// Address is the IP address to listen on, or the address and port to send to.
	Address string `json:"address,omitempty"`
	Key     []byte `json:"key,omitempty"`
}

// Outcome is the answer to every step but Send.
type Outcome struct {
	Record  volume.Record `json:"record,omitzero"`
	Address string        `json:"address,omitempty"`
}

// Activity is what is being done with a volume that is sent.
type Activity int

// The activities, in order.
const (
	// Comparing is the wait for the destination to say what it has.
	Comparing Activity = iota
	Copying
	// Waiting lasts until the source is fenced and unmounted.
	Waiting
	Finishing
	Verified
)

// Progress describes the volumes of one Send together.
type Progress struct {
	// Activity is that of the volume that is furthest behind.
	Activity Activity `json:"activity"`
	// Done of about Total bytes have been gone through in the present pass.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
	// Sent counts the bytes of data that have crossed the network, in all passes.
	Sent int64 `json:"sent"`
	// Obstacle says what keeps a fenced source from its last pass.
	Obstacle string `json:"obstacle,omitempty"`
}

// Plus describes the volumes of both.
func (p Progress) Plus(other Progress) Progress {
	return Progress{min(p.Activity, other.Activity), p.Done + other.Done, p.Total + other.Total, p.Sent + other.Sent, cmp.Or(p.Obstacle, other.Obstacle)}
}
