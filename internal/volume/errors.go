// Package volume holds the types and errors that every layer shares. It does no I/O.
package volume

import (
	"errors"
	"fmt"
)

// The kinds of failure. The server turns each into a gRPC code.
var (
	ErrInvalid      = errors.New("invalid request")
	ErrNotFound     = errors.New("not found")
	ErrConflict     = errors.New("exists with other settings")
	ErrBusy         = errors.New("busy with another call")
	ErrPrecondition = errors.New("not possible in this state")
	ErrNoRoom       = errors.New("does not fit here")
	ErrOutOfRange   = errors.New("size out of range")
	ErrUnavailable  = errors.New("pool unavailable")
	ErrPageToken    = errors.New("unknown page token")
)

type kindError struct {
	kind    error
	message string
}

func (e *kindError) Error() string { return e.message }
func (e *kindError) Unwrap() error { return e.kind }

// Errorf returns an error of the given kind. Users read the message, so the kind is left out of it.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind: kind, message: fmt.Sprintf(format, args...)}
}

// Invalid returns an ErrInvalid.
func Invalid(format string, args ...any) error {
	return Errorf(ErrInvalid, format, args...)
}

// Precondition returns an ErrPrecondition.
func Precondition(format string, args ...any) error {
	return Errorf(ErrPrecondition, format, args...)
}
