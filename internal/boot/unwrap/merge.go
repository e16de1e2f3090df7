package unwrap

import "eksjoin-doctor/internal/boot/trace"

// Merge merges tables as nodeadm and kubelet do. Inner tables are merged key by key. For any other value, the last
// one wins. Merge does not change its arguments, and skips those that are not tables.
func Merge(tables ...*Value) *Value {
	merged := &Value{Kind: Map, At: trace.Nowhere}
	var keys []string
	// values holds, for each key, its last value that is not a table and all the tables after that.
	values := map[string][]*Value{}
	for _, table := range tables {
		if !table.Is(Map) {
			continue
		}
		merged.Key = table.Key
		merged.At = table.At
		merged.From = table.From
		for _, entry := range table.Items {
			key := entry.Key.String()
			if values[key] == nil {
				keys = append(keys, key)
			}
			if !entry.Is(Map) {
				values[key] = nil
			}
			values[key] = append(values[key], entry)
		}
	}
	for _, key := range keys {
		winner := values[key][len(values[key])-1]
		if winner.Is(Map) {
			winner = Merge(values[key]...)
		}
		merged.Items = append(merged.Items, winner)
	}
	return merged
}

// ParseExternal parses YAML or JSON that is not in the user data, and marks each value with where it is from.
// It returns nil for a text that does not parse.
func ParseExternal(from, text string) *Value {
	root, _, err := YAML(trace.Plain(text))
	if err != nil || root == nil {
		return nil
	}
	root.setSource(from)
	return root
}

func (n *Value) setSource(from string) {
	n.From = from
	n.At = trace.Nowhere
	for _, item := range n.Items {
		item.setSource(from)
	}
}
