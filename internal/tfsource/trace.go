package tfsource

// This file keeps track of where each string comes from, while HCL evaluates expressions. cty, the library that holds
// the values, lets a value carry marks of any type. evidence.Mask stands for an unknown part of a string.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

// trace is a cty mark on a string, which says where the string comes from. cty copies a mark to every value that is
// computed from the marked one. A trace therefore counts only on a string that is equal to its value.
type trace struct {
	value string
	// text is the string with its places, before any base64 or gzip.
	text source.Text
	// layers counts how often the text is encoded in base64, and gzip is true if it is also compressed.
	layers int
	gzip   bool
	// isEmptyDefault is true for a variable of the root module that has only an empty default.
	isEmptyDefault bool
	// block is the resource or the data source whose ID or name the string is, if any.
	block *blockInstance
	// order is higher for a later trace. Of several that fit a string, the latest wins.
	order int
}

// sourceLine is a line of a file. It is also used as a cty mark, which says where a value is written.
type sourceLine struct {
	file   *source.File
	number int
}

func (s *session) lineOf(at hcl.Range) sourceLine {
	return sourceLine{s.files[at.Filename], at.Start.Line}
}

// computed returns a text that an expression on this line produces.
func (l sourceLine) computed(text string) source.Text {
	if l.file == nil {
		return source.Added(text)
	}
	return l.file.Computed(text, l.number)
}

func (l sourceLine) place() evidence.Place { return l.file.Place(l.number) }

// withTrace returns a trace's string, marked with the trace.
func (s *session) withTrace(traced trace) cty.Value {
	if traced.value == "" {
		traced.value = traced.text.String()
	}
	s.traceCount++
	traced.order = s.traceCount
	value := cty.StringVal(traced.value)
	traced.value = value.AsString() // cty normalizes Unicode, which may change the string.
	return value.Mark(&traced)
}

// traceOf converts a value to a string, and returns that string's trace. A value without one counts as computed on
// the line that it is marked with, or else on the line at.
func traceOf(value cty.Value, at sourceLine) trace {
	at = lineIn(value, at)
	value, marks := value.Unmark()
	if value.IsNull() {
		return trace{}
	}
	text, err := convert.Convert(value, cty.String)
	if err != nil || !text.IsKnown() {
		return trace{value: evidence.Mask, text: at.computed(evidence.Mask)}
	}
	found := trace{value: text.AsString()}
	for mark := range marks {
		if traced, ok := mark.(*trace); ok && traced.value == found.value && traced.order > found.order {
			found = *traced
		}
	}
	if found.order == 0 {
		found.text = at.computed(found.value)
	}
	return found
}

// lineIn returns the last of the lines that a value is marked with, which is the innermost. Without any, it
// returns otherwise.
func lineIn(value cty.Value, otherwise sourceLine) sourceLine {
	var lines []sourceLine
	for mark := range value.Marks() {
		if l, ok := mark.(sourceLine); ok && l.file != nil {
			lines = append(lines, l)
		}
	}
	if lines == nil {
		return otherwise
	}
	return slices.MaxFunc(lines, func(a, b sourceLine) int {
		return cmp.Or(strings.Compare(a.file.Name, b.file.Name), a.number-b.number)
	})
}

// isPartlyUnknown reports whether a value is a string of which a part is not known.
func isPartlyUnknown(value cty.Value) bool {
	value, _ = value.Unmark()
	isString := value.Type() == cty.String && value.IsKnown() && !value.IsNull()
	return isString && strings.Contains(value.AsString(), evidence.Mask)
}

// elements returns the keys and values of a list, a set, a map or an object. A value without marks gets those of
// the whole.
func elements(value cty.Value) (keys, values []cty.Value, isKnown bool) {
	value, marks := value.Unmark()
	if value.IsNull() {
		return nil, nil, true
	}
	if !value.IsKnown() || !value.CanIterateElements() {
		return nil, nil, false
	}
	for key, element := range value.Elements() {
		if !element.IsMarked() {
			element = element.WithMarks(marks)
		}
		keys = append(keys, key)
		values = append(values, element)
	}
	return keys, values, true
}

// joinList puts a separator between the strings of a list.
func (s *session) joinList(list cty.Value, separator source.Text, at sourceLine) source.Text {
	_, items, isKnown := elements(list)
	s.budget -= len(items) * (separator.Len() + valueCost*len(separator))
	if !isKnown || s.budget < 0 {
		return at.computed(evidence.Mask)
	}
	texts := make([]source.Text, len(items))
	for i, item := range items {
		texts[i] = traceOf(item, at).plain()
	}
	return source.Join(texts, separator)
}

// plain returns the string with its places. For an encoded string, that is the encoded text.
func (t trace) plain() source.Text {
	if t.layers > 0 {
		return t.text.Instead(t.value)
	}
	return t.text
}

// textOf returns a value as a string with the places of its parts.
func textOf(value cty.Value) source.Text { return traceOf(value, sourceLine{}).plain() }

// stringOf returns a value as a string. It returns "" for null, and has the mask in place of what is unknown.
func stringOf(value cty.Value) string { return traceOf(value, sourceLine{}).value }

var null = cty.NullVal(cty.DynamicPseudoType)

// holdsUnknown reports whether any part of a value is unknown, at any depth.
func holdsUnknown(value cty.Value) bool {
	_, inner, _ := elements(value)
	return !value.IsKnown() || isPartlyUnknown(value) || slices.ContainsFunc(inner, holdsUnknown)
}
