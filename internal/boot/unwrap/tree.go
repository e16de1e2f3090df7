// Package unwrap takes user data apart as a node's agents do, and keeps the way back to its lines.
package unwrap

import (
	"errors"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/unpack"
)

// Kind is the type of a value in YAML or TOML.
type Kind string

// The kinds, as a message names them.
const (
	Null   Kind = "nothing"
	String Kind = "text"
	Int    Kind = "a whole number"
	Float  Kind = "a number"
	Bool   Kind = "true or false"
	List   Kind = "a list"
	Map    Kind = "a table"
)

// Node is a value in YAML or TOML. Its methods take a nil Node for a missing one.
type Node struct {
	Kind Kind
	// Key is set on the entries of a Map.
	Key   trace.Text
	Text  trace.Text
	Items []*Node
	// At is the key, or else the value.
	At trace.Span
	// From names where a value is written, if that is not the user data.
	From string
}

// Get follows keys. Of two entries with one key, it takes the last.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		var found *Node
		for _, entry := range n.Entries() {
			if entry.Key.String() == key {
				found = entry
			}
		}
		n = found
	}
	return n
}

// Is says whether the node is there, and of this kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Entries lists a Map's entries.
func (n *Node) Entries() []*Node {
	if !n.Is(Map) {
		return nil
	}
	return n.Items
}

// Elements lists a List's items, or a scalar alone.
func (n *Node) Elements() []*Node {
	switch {
	case n == nil || n.Kind == Null || n.Kind == Map:
		return nil
	case n.Kind == List:
		return n.Items
	}
	return []*Node{n}
}

// Value is a scalar's text, and empty for anything else.
func (n *Node) Value() trace.Text {
	if n == nil || n.Kind == Null {
		return trace.Text{}
	}
	return n.Text
}

// SyntaxError is a document that does not parse.
type SyntaxError struct {
	At      trace.Span
	Message string
	// Earlier is where a repeated key or table first stands, or is empty.
	Earlier trace.Span
}

func (e *SyntaxError) Error() string { return e.Message }

// ErrLimit is a document that is too large or too deep once it is unpacked.
var ErrLimit = errors.New("it unpacks to too much")

// Decode undoes base64 and gzip, where the text is encoded in them.
func Decode(text trace.Text) (trace.Text, error) {
	data := []byte(text.String())
	if decoded, err := unpack.Base64(text.String()); err == nil {
		data = decoded
	}
	if unpack.IsGzip(data) {
		var err error
		if data, err = unpack.Gzip(data, trace.MaxSize); err != nil && !errors.Is(err, unpack.ErrTooLarge) {
			return text.Unknown(), nil // a damaged stream holds something that cannot be known
		}
	}
	if len(data) > trace.MaxSize {
		return text.Unknown(), ErrLimit
	}
	if string(data) == text.String() {
		return text, nil
	}
	return text.Derive(string(data)), nil
}

// lineStarts holds the offset of each line.
func lineStarts(s string) []int {
	starts := []int{0}
	for i := range len(s) {
		if s[i] == '\n' {
			starts = append(starts, i+1)
		}
	}
	return starts
}

// lineAt is the span of the line that starts at an offset, without the space around it.
func lineAt(text trace.Text, start int) trace.Span {
	line, _, _ := text.From(start).Cut("\n")
	if line.TrimSpace().Len() == 0 {
		return text.Between(start, start+1)
	}
	return line.TrimSpace().Span()
}

// align finds a scalar's value in its source, where quotes, escapes and indentation stand between
// its bytes.
func align(text trace.Text, start int, value string) trace.Text {
	src := text.String()
	start = min(start, len(src))
	if strings.HasPrefix(src[start:], value) {
		return text.Slice(start, start+len(value))
	}
	from := make([]int, len(value))
	at := start
	for i := range from {
		c := value[i]
		for at < len(src) && src[at] != c && c != ' ' && strings.IndexByte(" \t\r\n'\"", src[at]) >= 0 {
			at++
		}
		from[i] = at
		switch {
		case at < len(src) && src[at] == '\\' && at+1 < len(src) && src[max(start-1, 0)] == '"':
			at += 2
		case at < len(src) && src[at] == c:
			at++
		}
	}
	return text.Pick(value, from)
}
