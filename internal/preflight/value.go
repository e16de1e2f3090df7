package preflight

// This file holds the values of a Terraform plan, any part of which may be unknown until the apply, or sensitive.

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strconv"

	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/tfmodule"
)

// value is the attributes of a resource, or a part of them. Only the field for its type is set, so a value that is
// null, unknown or of another type reads as empty.
type value struct {
	text   string
	number int
	// isTrue and isFalse are both false unless the value is a known bool.
	isTrue, isFalse bool
	items           []value
	fields          map[string]value
	// unknown is true if the whole value is unknown until the apply. See also [value.isKnown].
	unknown bool
	// sensitive is true if Terraform would hide the whole value.
	sensitive bool
}

var unknownValue = value{unknown: true}

// nothingUnknown is the mark, for [parseValue], of a value in which no part is unknown.
var nothingUnknown json.RawMessage

// parseKnown reads a value in which no part is unknown or sensitive, such as a constant.
func parseKnown(data json.RawMessage) value { return parseValue(data, nil, nil) }

// parseValue reads a value from Terraform's JSON. unknown and sensitive have the same shape as data, with true at
// each part that is so. Either may be nil.
func parseValue(data, unknown, sensitive json.RawMessage) value {
	var trees [3]any
	for i, text := range []json.RawMessage{data, unknown, sensitive} {
		_ = json.Unmarshal(text, &trees[i]) // A tree that is left out stays nil.
	}
	return newValue(trees[0], trees[1], trees[2])
}

// newValue joins the three trees that Terraform gives: the data, and the marks of what is unknown
// and of what is sensitive. Their shapes are the provider's, so they come as plain JSON.
func newValue(data, unknown, sensitive any) value {
	v := value{unknown: unknown == true, sensitive: sensitive == true}
	switch data := data.(type) {
	case string:
		v.text = data
	case float64:
		v.number = int(data)
	case bool:
		v.isTrue = data
		v.isFalse = !data
	case []any:
		v.items = make([]value, len(data))
		for i, item := range data {
			v.items[i] = newValue(item, itemMarks(unknown, i), itemMarks(sensitive, i))
		}
	case map[string]any:
		v.fields = make(map[string]value, len(data))
		for key, field := range data {
			// Null attributes are left out to save memory. Most are null, and a missing one reads the same.
			if marks := fieldMarks(unknown, key); field != nil || marks == true {
				v.fields[key] = newValue(field, marks, fieldMarks(sensitive, key))
			}
		}
		// The data leaves out a field that is unknown.
		marked, _ := unknown.(map[string]any)
		for key, marks := range marked {
			if _, given := data[key]; !given {
				v.fields[key] = newValue(nil, marks, fieldMarks(sensitive, key))
			}
		}
	}
	return v
}

// itemMarks returns the marks of one item of a list. A list that is marked as a whole marks each item.
func itemMarks(marks any, i int) any {
	if list, ok := marks.([]any); ok && i < len(list) {
		return list[i]
	}
	return marks == true
}

// fieldMarks is itemMarks for a field of an object.
func fieldMarks(marks any, key string) any {
	if object, ok := marks.(map[string]any); ok {
		return object[key]
	}
	return marks == true
}

// at returns the attribute at a path. In a list of blocks, it looks in the first block.
func (v value) at(path ...string) value {
	for _, key := range path {
		if len(v.items) > 0 {
			v = v.items[0]
		}
		field, found := v.fields[key]
		if !found {
			field = value{unknown: v.unknown, sensitive: v.sensitive}
		}
		v = field
	}
	return v
}

// texts returns the known strings of a list.
func (v value) texts() []string {
	var texts []string
	for _, item := range v.items {
		if item.text != "" {
			texts = append(texts, item.text)
		}
	}
	return texts
}

// textMap returns the known strings of a map.
func (v value) textMap() map[string]string {
	texts := map[string]string{}
	for key, field := range v.fields {
		if field.isKnown() {
			texts[key] = field.text
		}
	}
	return texts
}

// isKnown reports whether every part of the value is known before the apply.
func (v value) isKnown() bool {
	for _, field := range v.fields {
		if !field.isKnown() {
			return false
		}
	}
	return !v.unknown && !slices.ContainsFunc(v.items, func(item value) bool { return !item.isKnown() })
}

// isSet reports whether a string or a list is not empty, or may turn out not to be.
func (v value) isSet() bool { return !v.isKnown() || v.text != "" || len(v.items) > 0 }

// prefix returns the value as a CIDR. The result is invalid if it is not a known one.
func (v value) prefix() netip.Prefix {
	prefix, _ := netip.ParsePrefix(v.text)
	return prefix
}

// anyText reports whether any text in the value passes the test.
func (v value) anyText(matches func(text string) bool) bool {
	for _, field := range v.fields {
		if field.anyText(matches) {
			return true
		}
	}
	return (v.text != "" && matches(v.text)) ||
		slices.ContainsFunc(v.items, func(item value) bool { return item.anyText(matches) })
}

// allTexts returns every string within a value, sorted.
func (v value) allTexts() []string {
	var texts []string
	v.anyText(func(text string) bool {
		texts = append(texts, text)
		return false // Nothing passes, so that every text is visited.
	})
	slices.Sort(texts)
	return texts
}

// forModule converts a value to the type of package tfmodule. A sensitive value becomes unknown.
func (v value) forModule() tfmodule.Value {
	if v.unknown || v.sensitive {
		return tfmodule.Value{Unknown: true}
	}
	converted := tfmodule.Value{Text: v.text, Items: lists.Convert(v.items, value.forModule)}
	if v.isTrue || v.isFalse {
		converted.Text = strconv.FormatBool(v.isTrue)
	}
	if v.fields != nil {
		converted.Fields = make(map[string]tfmodule.Value, len(v.fields))
	}
	for name, field := range v.fields {
		converted.Fields[name] = field.forModule()
	}
	return converted
}
