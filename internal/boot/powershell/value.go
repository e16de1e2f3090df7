package powershell

import (
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

type kind int

const (
	null kind = iota
	unknownKind
	stringKind
	intKind
	boolKind
	arrayKind
	hashKind
	blockKind
)

// value is immutable, so paths can share it.
type value struct {
	kind kind
	// text is the value as a string, but for an array.
	text trace.Text
	n    int
	// items holds an array's items, or a hash table's values in the order of keys.
	items []value
	keys  []trace.Text
	// table is a hash table's identity: variables that share it change together.
	table *hashExpr
	block *blockExpr
	// src is the script that holds the block.
	src *trace.Text
}

var unknown = value{kind: unknownKind, text: trace.Plain(trace.Unknown)}

func str(text trace.Text) value { return value{kind: stringKind, text: text} }

func integer(n int) value { return value{kind: intKind, n: n, text: trace.Plain(strconv.Itoa(n))} }

func array(items []value) value { return value{kind: arrayKind, items: items} }

func boolean(t trace.Truth) value {
	switch t {
	case trace.Yes:
		return value{kind: boolKind, n: 1, text: trace.Plain("True")}
	case trace.No:
		return value{kind: boolKind, text: trace.Plain("False")}
	}
	return unknown
}

// collected is what a pipeline's output becomes when it is assigned.
func collected(out []value) value {
	switch len(out) {
	case 0:
		return value{}
	case 1:
		return out[0]
	}
	return array(out)
}

// unrolled is what a value becomes when it is written to a pipeline.
func (v value) unrolled() []value {
	if v.kind == arrayKind {
		return v.items
	}
	return []value{v}
}

// counted says that the number of items is known: an unknown item may stand for several, or none.
func (v value) counted() bool {
	return !slices.ContainsFunc(v.unrolled(), func(item value) bool { return item.kind == unknownKind })
}

func (v value) known() bool {
	return v.kind <= boolKind && v.text.Known()
}

func (v value) truth() trace.Truth {
	switch v.kind {
	case null:
		return trace.No
	case stringKind:
		if v.text.Len() > 0 && !v.text.Filled() {
			return trace.Maybe
		}
		return trace.Is(v.text.Len() > 0)
	case intKind, boolKind:
		return trace.Is(v.n != 0)
	case hashKind, blockKind:
		return trace.Yes
	case arrayKind:
		if len(v.items) == 1 && v.items[0].kind != arrayKind {
			return v.items[0].truth()
		}
		if v.counted() && len(v.items) != 1 {
			return trace.Is(len(v.items) > 0)
		}
	}
	return trace.Maybe
}

func (v value) find(key string) int {
	return slices.IndexFunc(v.keys, func(k trace.Text) bool { return strings.EqualFold(k.String(), key) })
}

// with is the hash table with one entry set.
func (v value) with(key trace.Text, item value) value {
	if !key.Known() {
		return unknown
	}
	v.keys = slices.Clone(v.keys)
	v.items = slices.Clone(v.items)
	if i := v.find(key.String()); i >= 0 {
		v.items[i] = item
	} else {
		v.keys = append(v.keys, key)
		v.items = append(v.items, item)
	}
	return v
}

// same says that two values are certainly alike. It looks only one level into a collection.
func same(a, b value) bool {
	alike := func(x, y value) bool {
		sharesItems := len(x.items) == len(y.items) && (len(x.items) == 0 || &x.items[0] == &y.items[0])
		return x.kind == y.kind && x.block == y.block && x.text.String() == y.text.String() && sharesItems
	}
	if len(a.items) == 0 {
		return alike(a, b)
	}
	sameKeys := slices.Equal(trace.Strings(a.keys), trace.Strings(b.keys))
	return a.kind == b.kind && sameKeys && slices.EqualFunc(a.items, b.items, alike)
}

// either is a value that is a or b. It looks only one level into a collection.
func either(a, b value) value {
	switch {
	case a.kind != b.kind || a.block != b.block || a.table != b.table || a.n != b.n || len(a.items) != len(b.items):
		return unknown
	case a.kind == stringKind:
		return str(trace.Either(a.text, b.text))
	case len(a.items) == 0 || &a.items[0] == &b.items[0]:
		return a
	case !slices.Equal(trace.Strings(a.keys), trace.Strings(b.keys)):
		return unknown
	}
	a.items = slices.Clone(a.items)
	for i, item := range a.items {
		a.items[i] = unknown
		if len(item.items) == 0 {
			a.items[i] = either(item, b.items[i])
		}
	}
	return a
}

// joined is the value as a string, with a separator between an array's items.
func (r *runner) joined(v value, separator string) trace.Text {
	if v.kind != arrayKind {
		return v.text
	}
	texts := make([]trace.Text, len(v.items))
	for i, item := range v.items {
		texts[i] = item.text
		if item.kind == arrayKind {
			texts[i] = unknown.text
		}
	}
	return r.Record.Join(texts, separator)
}

func (r *runner) text(v value) trace.Text { return r.joined(v, " ") }
