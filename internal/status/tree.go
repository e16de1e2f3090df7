package status

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"eksjoin-doctor/internal/lex"
)

// tree is one field of a document, with the fields under it. YAML, JSON, kubectl describe and the tables of the
// AWS CLI are all parsed into it. Methods that only look something up accept a nil tree.
type tree struct {
	// key is in lower case and without spaces, so that "providerID" and "Provider ID" are the same.
	key string
	// writtenKey is the key as it stands in the text.
	writtenKey string
	value      string
	// line is the field's line in the file.
	line     int
	children []*tree
	// yamlNode is nil unless the text was valid YAML or JSON.
	yamlNode *yaml.Node
}

const (
	// itemKey is the key of a list's element.
	itemKey = "-"
	// maxDepth is the deepest nesting that is read.
	maxDepth = 40
)

func foldKey(key string) string { return strings.ToLower(strings.ReplaceAll(key, " ", "")) }

func (t *tree) add(key, value string, line int) *tree {
	child := &tree{key: foldKey(key), writtenKey: key, value: value, line: line}
	t.children = append(t.children, child)
	return child
}

// at follows a path of keys, which must be in lower case and without spaces. It returns nil if one is missing.
func (t *tree) at(path ...string) *tree {
	if t == nil || len(path) == 0 {
		return t
	}
	for _, child := range t.children {
		if child.key == path[0] {
			return child.at(path[1:]...)
		}
	}
	return nil
}

func (t *tree) has(key string) bool { return t.at(key) != nil }

func (t *tree) hasAny(keys ...string) bool { return slices.ContainsFunc(keys, t.has) }

func (t *tree) hasAll(keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return !t.has(key) })
}

// text returns the value at a path of keys, or "".
func (t *tree) text(path ...string) string {
	if found := t.at(path...); found != nil {
		return found.value
	}
	return ""
}

// endsInDots reports whether the last value ends in "...", which shows that the poster left out the rest. Dots at
// the end of a script do not count.
func (t *tree) endsInDots() bool {
	if len(t.children) > 0 {
		return t.children[len(t.children)-1].endsInDots()
	}
	return !strings.Contains(t.value, "\n") && lex.HasSuffix(cmp.Or(t.value, t.writtenKey), "...", "…")
}

// find returns the first field with this key at any depth, or nil. It is for a copy that may have lost its
// indentation.
func (t *tree) find(key string) *tree {
	if found := t.at(key); found != nil || t == nil {
		return found
	}
	for _, child := range t.children {
		if found := child.find(key); found != nil {
			return found
		}
	}
	return nil
}

// items returns the elements of a list. kubectl describe prints no dashes, but it sorts the keys of each element,
// so a key that is out of order starts a new element.
func (t *tree) items() []*tree {
	if t == nil {
		return nil
	}
	var items []*tree
	last := itemKey
	for _, child := range t.children {
		switch {
		case child.key == itemKey:
			items = append(items, child)
		case last == itemKey || child.key <= last:
			items = append(items, &tree{key: itemKey, line: child.line, children: []*tree{child}})
		default:
			items[len(items)-1].children = append(items[len(items)-1].children, child)
		}
		last = child.key
	}
	return items
}

// lineOf returns the line of the first of these children that has a value. If none has, it returns the tree's own
// line.
func (t *tree) lineOf(keys ...string) int {
	for _, key := range keys {
		if t.text(key) != "" {
			return t.at(key).line
		}
	}
	return t.line
}
