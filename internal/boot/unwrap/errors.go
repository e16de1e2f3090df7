package unwrap

import (
	"errors"

	"eksjoin-doctor/internal/boot/trace"
)

// SyntaxError is a document that does not parse.
type SyntaxError struct {
	Kind    ErrorKind
	At      trace.Span
	Message string
	// Earlier is the first place of a key or table that is repeated. It is empty for other errors.
	Earlier trace.Span
}

func (e *SyntaxError) Error() string { return e.Message }

// ErrorKind tells apart the syntax errors that a program can fix. It is 0 for any other.
type ErrorKind int

// The kinds of error. Both are in MIME.
const (
	NoBlankLine ErrorKind = iota + 1
	NoClosingBoundary
)

// ErrLimit is a document that is too large, or nested too deeply, once it is unpacked.
var ErrLimit = errors.New("it is too large or too deeply nested once it is unpacked")
