package volume

import "fmt"

// Severity is how badly a problem affects a volume or a pool.
type Severity string

// The severities.
const (
	Degraded     Severity = "Degraded"
	Inaccessible Severity = "Inaccessible"
	DataLoss     Severity = "DataLoss"
)

// Reason names a kind of problem, for programs.
type Reason string

// The reasons.
const (
	PoolMissing       Reason = "PoolMissing"
	PoolUnusable      Reason = "PoolUnusable"
	PoolReadOnly      Reason = "PoolReadOnly"
	PoolErrors        Reason = "PoolErrors"
	RecordDamaged     Reason = "RecordDamaged"
	DataMissing       Reason = "DataMissing"
	ImageShort        Reason = "ImageShort"
	SuperblockDamaged Reason = "SuperblockDamaged"
	FilesystemAborted Reason = "FilesystemAborted"
	FilesystemErrors  Reason = "FilesystemErrors"
	ReservationLost   Reason = "ReservationLost"
	QuotaNotEnforced  Reason = "QuotaNotEnforced"
)

// Problem is one thing that is wrong with a volume or a pool.
type Problem struct {
	Severity Severity `json:"severity"`
	Reason   Reason   `json:"reason"`
	Message  string   `json:"message"`
}

// NewProblem returns a Problem with a formatted message.
func NewProblem(severity Severity, reason Reason, format string, args ...any) Problem {
	return Problem{Severity: severity, Reason: reason, Message: fmt.Sprintf(format, args...)}
}
