// Package unwrap parses the formats of user data as the programs on a node do: MIME, YAML and TOML. Every value
// keeps its place in the user data.
package unwrap

import (
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// Kind is the type of a value in YAML or TOML.
type Kind string

// The kinds, in the words that a message uses.
const (
	Null   Kind = "nothing"
	String Kind = "text"
	Int    Kind = "a whole number"
	Float  Kind = "a number"
	Bool   Kind = "true or false"
	List   Kind = "a list"
	Map    Kind = "a table"
)

// Value is a value in YAML or TOML. A nil one is a missing value, and every method accepts one.
type Value struct {
	Kind Kind
	// Key is set on the entries of a Map.
	Key trace.Text
	// Text is the value of a scalar.
	Text trace.Text
	// Items holds the items of a List, or the entries of a Map.
	Items []*Value
	// At is the place of the key. For a node that has no key, it is the place of the value.
	At trace.Span
	// From says where the value is written. It is "" for the user data.
	From string
}

// Get returns the value at a path of keys, or nil. Of two entries with the same key, it takes the last.
func (n *Value) Get(keys ...string) *Value {
	for _, key := range keys {
		var found *Value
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
func (n *Value) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Entries lists a Map's entries.
func (n *Value) Entries() []*Value {
	if !n.Is(Map) {
		return nil
	}
	return n.Items
}

// Elements lists a List's items. It treats a scalar as a list of one item.
func (n *Value) Elements() []*Value {
	switch {
	case n == nil || n.Kind == Null || n.Kind == Map:
		return nil
	case n.Kind == List:
		return n.Items
	}
	return []*Value{n}
}

// Scalar returns a scalar's text. For anything else, it returns an empty text.
func (n *Value) Scalar() trace.Text {
	if n == nil || n.Kind == Null {
		return trace.Text{}
	}
	return n.Text
}

// Switch reads true or false, as a flag or YAML writes them. isSwitch is false for any other value.
func (n *Value) Switch() (on, isSwitch bool) {
	written := n.Scalar().String()
	if on, err := strconv.ParseBool(written); err == nil {
		return on, true
	}
	return strings.EqualFold(written, "yes") || strings.EqualFold(written, "on"), n.Is(Bool)
}
