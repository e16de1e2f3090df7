package tfmodule

// This file holds what goes into a module, a [Value], and what comes out, a [Text] of user data.

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// Value is an argument, or a part of one. The zero Value is one that is not given, or is null.
type Value struct {
	// Text is a string, or a number or a bool as a string. It may hold [evidence.Mask] for parts that are not known.
	Text   string
	Items  []Value
	Fields map[string]Value
	// Unknown says that the value may be anything. An object with Fields may then have others too.
	Unknown bool
	// Ref is a number by which the caller knows the value. This package only passes it on to the [Piece] that the
	// value ends up in.
	Ref int
}

// Field returns an attribute of an object.
func (v Value) Field(name string) Value {
	if field, given := v.Fields[name]; given {
		return field
	}
	return Value{Unknown: v.Unknown, Ref: v.Ref}
}

// isGiven says that the value is, or may be, more than null or empty.
func (v Value) isGiven() bool {
	return v.Unknown || v.Text != "" || len(v.Items) > 0 || len(v.Fields) > 0
}

// hasUnknown says that not all of the text is known.
func (v Value) hasUnknown() bool { return v.Unknown || strings.Contains(v.Text, evidence.Mask) }

// Piece is a stretch of user data.
type Piece struct {
	Text string
	// Own is true if the text comes from a value that the user gave. Ref is then that value's Ref. The module
	// wrote every other piece.
	Own bool
	Ref int
}

// Text is user data. What is not known is [evidence.Mask].
type Text []Piece

func (t Text) String() string {
	var whole strings.Builder
	for _, piece := range t {
		whole.WriteString(piece.Text)
	}
	return whole.String()
}

// HasUnknownInput reports whether a part of what the user gave is unknown.
func (t Text) HasUnknownInput() bool {
	return slices.ContainsFunc(t, func(p Piece) bool { return p.Own && strings.Contains(p.Text, evidence.Mask) })
}

// fromModule returns text that the module writes.
func fromModule(text string) Text { return Text{{Text: text}} }

// fromUser returns the text of a value that the user gave.
func fromUser(v Value) Text {
	switch {
	case v.Unknown:
		return Text{{Text: evidence.Mask, Own: true, Ref: v.Ref}}
	case v.Text == "":
		return nil
	}
	return Text{{Text: v.Text, Own: true, Ref: v.Ref}}
}

// linesFromUser is fromUser for a value that should be whole lines. An unknown one is taken to end in a line
// break.
func linesFromUser(v Value) Text {
	if v.Unknown || strings.HasSuffix(v.Text, evidence.Mask) {
		return append(fromUser(v), fromModule("\n")...)
	}
	return fromUser(v)
}

// joinFromUser returns the items of a list that the user gave, with a separator between them.
func joinFromUser(list Value, separator string) Text {
	if list.Unknown {
		return fromUser(list)
	}
	var whole Text
	for i, item := range list.Items {
		if i > 0 {
			whole = append(whole, fromModule(separator)...)
		}
		whole = append(whole, fromUser(item)...)
	}
	return whole
}
