package preflight

import (
	"encoding/json"
	"net/netip"
	"slices"
)

// value is a resource's attributes, or a part of them. What is null, unknown or of another type
// reads as empty.
type value struct {
	text   string
	number int
	// A value that is no bool is neither.
	isTrue, isFalse bool
	items           []value
	fields          map[string]value
	// unknown and sensitive hold for the whole value, and so for each part of it.
	unknown, sensitive bool
}

func parseValue(data, unknown, sensitive json.RawMessage) value {
	var trees [3]any
	for i, text := range []json.RawMessage{data, unknown, sensitive} {
		_ = json.Unmarshal(text, &trees[i]) // one that is left out is null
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
			// Most attributes are null, and read the same when left out.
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

func itemMarks(marks any, i int) any {
	if list, ok := marks.([]any); ok && i < len(list) {
		return list[i]
	}
	return marks == true
}

func fieldMarks(marks any, key string) any {
	if object, ok := marks.(map[string]any); ok {
		return object[key]
	}
	return marks == true
}

// at returns an attribute. A list of blocks stands for its first.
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

func (v value) texts() []string {
	var texts []string
	for _, item := range v.items {
		if item.text != "" {
			texts = append(texts, item.text)
		}
	}
	return texts
}

func (v value) textMap() map[string]string {
	texts := map[string]string{}
	for key, field := range v.fields {
		if field.known() {
			texts[key] = field.text
		}
	}
	return texts
}

// known says that no part of the value waits for apply.
func (v value) known() bool {
	for _, field := range v.fields {
		if !field.known() {
			return false
		}
	}
	return !v.unknown && !slices.ContainsFunc(v.items, func(item value) bool { return !item.known() })
}

// set says that the value is, or may turn out to be, something.
func (v value) set() bool { return !v.known() || v.text != "" || len(v.items) > 0 }

// prefix is invalid where the value is no known CIDR.
func (v value) prefix() netip.Prefix {
	prefix, _ := netip.ParsePrefix(v.text)
	return prefix
}

// holds says whether any text in the value passes the test.
func (v value) holds(matches func(text string) bool) bool {
	for _, field := range v.fields {
		if field.holds(matches) {
			return true
		}
	}
	return (v.text != "" && matches(v.text)) ||
		slices.ContainsFunc(v.items, func(item value) bool { return item.holds(matches) })
}
