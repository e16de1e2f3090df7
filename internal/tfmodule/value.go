package tfmodule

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
	// Ref is the caller's own number for the value, such as an index of its places in source.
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

// isOpen says that not all of the text is known.
func (v Value) isOpen() bool { return v.Unknown || strings.Contains(v.Text, evidence.Mask) }

// Piece is a stretch of user data.
type Piece struct {
	Text string
	// Own says that the text is a value that the user gave, most often as it is, and Ref is that value's.
	// The module wrote every other piece.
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

// Open says that a part of what the user gave is not known.
func (t Text) Open() bool {
	return slices.ContainsFunc(t, func(p Piece) bool { return p.Own && strings.Contains(p.Text, evidence.Mask) })
}

func written(text string) Text { return Text{{Text: text}} }

// word is a value that stands within a line.
func word(v Value) Text {
	switch {
	case v.Unknown:
		return Text{{Text: evidence.Mask, Own: true, Ref: v.Ref}}
	case v.Text == "":
		return nil
	}
	return Text{{Text: v.Text, Own: true, Ref: v.Ref}}
}

// lines is a value that is meant to be whole lines. One that is not known is taken to end its last.
func lines(v Value) Text {
	if v.Unknown || strings.HasSuffix(v.Text, evidence.Mask) {
		return append(word(v), written("\n")...)
	}
	return word(v)
}

func joined(list Value, separator string) Text {
	if list.Unknown {
		return word(list)
	}
	var whole Text
	for i, item := range list.Items {
		if i > 0 {
			whole = append(whole, written(separator)...)
		}
		whole = append(whole, word(item)...)
	}
	return whole
}
