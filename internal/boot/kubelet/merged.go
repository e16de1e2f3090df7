package kubelet

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// This file merges kubelet's base file, the user's configuration and the flags into one value for each field, and reads
// those values. A method's second result is false if the value is not known, or is not of the wanted type.

// mergedConfig is a [Setup] with its layers merged, as one version of kubelet validates it.
type mergedConfig struct {
	Setup
	minor int
	// values holds the top-level fields that are set.
	values map[string]*unwrap.Value
	// flagOf holds, for each field that a flag has set, that flag.
	flagOf map[string]string
}

func (s Setup) merge(minor int) *mergedConfig {
	m := &mergedConfig{Setup: s, minor: minor, values: map[string]*unwrap.Value{}, flagOf: map[string]string{}}
	layers := append(s.baseLayers(minor), s.Config...)
	for _, field := range unwrap.Merge(layers...).Items {
		m.set(field)
	}
	fromFlags := map[string]*unwrap.Value{}
	for _, flag := range s.Flags {
		if field := flags[flag.Name].field; field != "" {
			fromFlags[field] = flag.applyTo(fromFlags[field])
			m.flagOf[field] = "--" + flag.Name
		}
	}
	for field, value := range fromFlags {
		switch {
		case field == "featureGates": // a flag adds to this table, and replaces any other
			value = unwrap.Merge(m.values[field], value)
		case value.Is(unwrap.Map):
			value = unwrap.Merge(value) // keeps the last of each key
		}
		m.values[field] = value
	}
	return m
}

// set stores a top-level field of the configuration files.
func (m *mergedConfig) set(field *unwrap.Value) {
	name := field.Key.String()
	switch realName := fieldsByLowerCase[strings.ToLower(name)]; {
	case !field.Key.Known():
		m.Incomplete = true
	case realName != "" && realName != name:
		// The name is in the wrong case. Whether kubelet uses the value depends on the order of the keys in its JSON.
		m.values[realName] = &unwrap.Value{Kind: unwrap.String, Text: trace.Plain(trace.UnknownMarker), At: field.At}
	case !field.Is(unwrap.Null) && m.values[name] == nil: // null brings kubelet's default back
		m.values[name] = field
	}
}

// applyTo returns a field's value after the flag. A list or table grows with each use of its flag.
func (f Flag) applyTo(earlier *unwrap.Value) *unwrap.Value {
	facts := flags[f.Name]
	value := &unwrap.Value{Kind: unwrap.String, Key: trace.Plain(facts.field), Text: f.Value, At: f.span()}
	isTable := facts.takes == pairs || facts.takes == thresholds
	switch {
	case f.Bare && facts.takes == boolean:
		value.Text = trace.Plain("true")
	case f.Bare:
		value.Text = trace.Plain(trace.UnknownMarker)
	case isTable:
		value.Kind = unwrap.Map
		value.Items = earlier.Entries()
		for _, item := range f.Value.Split(",") {
			if key, amount, found := item.Cut(facts.takes.separator()); found || !item.Known() {
				value.Items = append(value.Items, &unwrap.Value{
					Kind: unwrap.String,
					Key:  key.TrimSpace(),
					Text: amount.TrimSpace(),
					At:   item.Span(),
				})
			}
		}
	case publishedFields[facts.field].takes == textList:
		value.Kind = unwrap.List
		value.Items = earlier.Elements()
		for _, item := range f.Value.Split(",") {
			if item.Len() > 0 {
				value.Items = append(value.Items, &unwrap.Value{Kind: unwrap.String, Text: item, At: item.Span()})
			}
		}
	}
	return value
}

// userName returns the name by which the user knows a field: its flag, its Bottlerocket setting, or its own name.
func (m *mergedConfig) userName(field string) string {
	return cmp.Or(m.flagOf[field], m.Names[field], field)
}

// isKnown says whether a text has no unknown part, and no variable that the node may fill in.
func isKnown(text trace.Text) bool { return text.Known() && !strings.Contains(text.String(), "$") }

// text returns the value of a field, and says whether that is a known scalar.
func (m *mergedConfig) text(field string) (string, bool) {
	value := m.values[field]
	isScalar := value != nil && !value.Is(unwrap.Map) && !value.Is(unwrap.List)
	return value.Scalar().String(), isScalar && isKnown(value.Text)
}

// textOr is text, but returns kubelet's default for a field that is certainly not set.
func (m *mergedConfig) textOr(field, defaultValue string) (string, bool) {
	if m.values[field] == nil {
		return defaultValue, !m.Incomplete
	}
	return m.text(field)
}

// number is textOr for a whole number.
func (m *mergedConfig) number(field string, defaultValue int) (int64, bool) {
	text, ok := m.textOr(field, strconv.Itoa(defaultValue))
	number, err := strconv.ParseInt(text, 0, 64)
	return number, ok && err == nil
}

// duration is textOr for a duration whose default is 0.
func (m *mergedConfig) duration(field string) (time.Duration, bool) {
	text, ok := m.textOr(field, "0s")
	duration, err := time.ParseDuration(text)
	return duration, ok && err == nil
}

// isSet says whether a field certainly has a value that is not empty.
func (m *mergedConfig) isSet(field string) bool {
	text, ok := m.text(field)
	return (ok && text != "") || (m.values[field] != nil && len(m.values[field].Items) > 0)
}

// isEmpty says whether a field certainly has no value, not even from a base file.
func (m *mergedConfig) isEmpty(field string) bool {
	text, ok := m.textOr(field, "")
	return ok && text == "" && (m.Base != "" || m.values[field] != nil)
}

// setBy returns a note such as " (set by nodeadm)" for a field that the user did not write. Otherwise it returns "".
func (m *mergedConfig) setBy(field string) string {
	switch value := m.values[field]; {
	case value == nil:
		return " (kubelet's default)"
	case value.From != "":
		return " (set by " + value.From + ")"
	}
	return ""
}
