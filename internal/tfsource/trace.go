package tfsource

import (
	"cmp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

// trace is a mark on a string that says where it comes from. Marks spread to all that is made of a
// value, so one counts only on the string that it was made for.
type trace struct {
	value string
	// text is the value without its layers of base64.
	text   source.Text
	layers int
	gzip   bool
	// isEmptyDefault says that it is a root module's variable that was not given.
	isEmptyDefault bool
	// owner is the resource or the data source whose ID or name it is.
	owner *instance
	order int
}

// traced returns the string that a trace is of.
func (r *reading) traced(t trace) cty.Value {
	if t.value == "" {
		t.value = t.text.String()
	}
	r.traces++
	t.order = r.traces
	value := cty.StringVal(t.value)
	t.value = value.AsString() // cty composes accents
	return value.Mark(&t)
}

// traceOf reads a value as a string. What has no trace is taken as computed on its own line, or else on this one.
func traceOf(value cty.Value, at line) trace {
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
		if t, is := mark.(*trace); is && t.value == found.value && t.order > found.order {
			found = *t
		}
	}
	if found.order == 0 {
		found.text = at.computed(found.value)
	}
	return found
}

// lineIn is the innermost line that a value is marked with, or else the one given.
func lineIn(value cty.Value, otherwise line) line {
	var lines []line
	for mark := range value.Marks() {
		if l, is := mark.(line); is && l.file != nil {
			lines = append(lines, l)
		}
	}
	if lines == nil {
		return otherwise
	}
	return slices.MaxFunc(lines, func(a, b line) int {
		return cmp.Or(strings.Compare(a.file.Name, b.file.Name), a.number-b.number)
	})
}

// isOpen says whether a value is a string of which a part is not known.
func isOpen(value cty.Value) bool {
	value, _ = value.Unmark()
	isString := value.Type() == cty.String && value.IsKnown() && !value.IsNull()
	return isString && strings.Contains(value.AsString(), evidence.Mask)
}

// elements returns those of a list, a set, a map or an object, each with the traces of the whole.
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

// joined puts a separator between the strings of a list.
func (r *reading) joined(list cty.Value, separator source.Text, at line) source.Text {
	_, items, isKnown := elements(list)
	if r.budget -= len(items) * (separator.Len() + valueCost*len(separator)); !isKnown || r.budget < 0 {
		return at.computed(evidence.Mask)
	}
	texts := make([]source.Text, len(items))
	for i, item := range items {
		texts[i] = traceOf(item, at).plain()
	}
	return source.Join(texts, separator)
}

// plain is the string itself, whatever it encodes.
func (t trace) plain() source.Text {
	if t.layers > 0 {
		return t.text.Instead(t.value)
	}
	return t.text
}
