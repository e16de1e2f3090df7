package powershell

import (
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file declares PowerShell's values as replay knows them, and merges the values that a variable has on two
// branches of a condition.

// kind is the type of a value.
type kind int

const (
	nullKind kind = iota
	unknownKind
	stringKind
	intKind
	boolKind
	arrayKind
	hashKind
	blockKind
)

// value is a PowerShell value. It never changes, so paths can share it. The zero value is $null.
type value struct {
	kind kind
	// text is the value as a string. It is empty for an array.
	text trace.Text
	// number is the value of an integer. It is 1 for $true.
	number int
	// items holds the items of an array, or the values of a hash table in the order of keys.
	items []value
	keys  []trace.Text
	// table is the identity of a hash table. The variables that have the same one change together.
	table *hashExpr
	// block is the code of a script block or function, and source is the text that it was parsed from.
	block  *blockExpr
	source *source
}

var (
	// unknown is a value that only the node can know. In a pipeline it may be any number of items, also none.
	unknown = value{kind: unknownKind, text: trace.Plain(trace.UnknownMarker)}
	// noOutput is the result of a method that returns nothing.
	noOutput = array(nil)
)

func stringOf(text trace.Text) value { return value{kind: stringKind, text: text} }

func intOf(number int) value {
	return value{kind: intKind, number: number, text: trace.Plain(strconv.Itoa(number))}
}

func boolOf(truth trace.Truth) value {
	switch truth {
	case trace.Yes:
		return value{kind: boolKind, number: 1, text: trace.Plain("True")}
	case trace.No:
		return value{kind: boolKind, text: trace.Plain("False")}
	}
	return unknown
}

func array(items []value) value { return value{kind: arrayKind, items: items} }

func stringArray(texts []trace.Text) value {
	items := make([]value, len(texts))
	for i, text := range texts {
		items[i] = stringOf(text)
	}
	return array(items)
}

// parseInt reads a plain decimal integer. Anything else is unknown.
func parseInt(text trace.Text) value {
	// Most words are not numbers, and Atoi is slow to build its error.
	if text.Len() == 0 || !lex.IsDigit(text.String()[text.Len()-1]) {
		return unknown
	}
	number, err := strconv.Atoi(text.String())
	if err != nil || strconv.Itoa(number) != text.String() {
		return unknown
	}
	return value{kind: intKind, number: number, text: text}
}

// fromOutput returns what the output of a pipeline becomes when it is assigned: $null, its one item, or an array.
func fromOutput(output []value) value {
	switch len(output) {
	case 0:
		return value{}
	case 1:
		return output[0]
	}
	return array(output)
}

// asItems returns what a value becomes when it is written to a pipeline: the items of an array, or the value itself.
func (v value) asItems() []value {
	if v.kind == arrayKind {
		return v.items
	}
	return []value{v}
}

// hasKnownLength says whether the number of items is known.
func (v value) hasKnownLength() bool {
	return !slices.ContainsFunc(v.asItems(), func(item value) bool { return item.kind == unknownKind })
}

// isKnownScalar says whether v is $null, a string, an integer or a boolean, with no unknown part.
func (v value) isKnownScalar() bool {
	isScalar := v.kind != arrayKind && v.kind != hashKind && v.kind != blockKind
	return isScalar && v.text.Known()
}

// truth returns the value as a condition.
func (v value) truth() trace.Truth {
	switch v.kind {
	case nullKind:
		return trace.No
	case stringKind:
		return v.text.HasContent()
	case intKind, boolKind:
		return trace.Is(v.number != 0)
	case hashKind, blockKind:
		return trace.Yes
	case arrayKind:
		if len(v.items) == 1 && v.items[0].kind != arrayKind {
			return v.items[0].truth()
		}
		if v.hasKnownLength() && len(v.items) != 1 {
			return trace.Is(len(v.items) > 0)
		}
	}
	return trace.Maybe
}

// indexOfKey returns the position of a key in a hash table, or -1. It ignores case.
func (v value) indexOfKey(key string) int {
	return slices.IndexFunc(v.keys, func(each trace.Text) bool { return strings.EqualFold(each.String(), key) })
}

// withEntry returns a copy of a hash table, with one entry set.
func (v value) withEntry(key trace.Text, item value) value {
	if !key.Known() {
		return unknown
	}
	v.keys = slices.Clone(v.keys)
	v.items = slices.Clone(v.items)
	if i := v.indexOfKey(key.String()); i >= 0 {
		v.items[i] = item
	} else {
		v.keys = append(v.keys, key)
		v.items = append(v.items, item)
	}
	return v
}

// shareItems says whether two values have no items, or the very same slice of them.
func shareItems(a, b value) bool {
	return len(a.items) == len(b.items) && (len(a.items) == 0 || &a.items[0] == &b.items[0])
}

func haveSameKeys(a, b value) bool { return slices.Equal(trace.Strings(a.keys), trace.Strings(b.keys)) }

// same says whether two values are certainly equal. To stay fast, it looks only one level into an array or table.
func same(a, b value) bool {
	identical := func(x, y value) bool {
		return x.kind == y.kind && x.block == y.block && x.text.String() == y.text.String() && shareItems(x, y)
	}
	if len(a.items) == 0 {
		return identical(a, b)
	}
	return a.kind == b.kind && haveSameKeys(a, b) && slices.EqualFunc(a.items, b.items, identical)
}

// either returns a value that stands for both a and b. To stay fast, it looks only one level into an array or table.
func either(a, b value) value {
	sameIdentity := a.block == b.block && a.table == b.table
	switch {
	case a.kind != b.kind || !sameIdentity || a.number != b.number || len(a.items) != len(b.items):
		return unknown
	// Two strings keep the words that they both start with.
	case a.kind == stringKind:
		return stringOf(trace.Either(a.text, b.text))
	case shareItems(a, b):
		return a
	case !haveSameKeys(a, b):
		return unknown
	}
	a.items = slices.Clone(a.items)
	for i, item := range a.items {
		if len(item.items) == 0 {
			a.items[i] = either(item, b.items[i])
		} else {
			a.items[i] = unknown
		}
	}
	return a
}
