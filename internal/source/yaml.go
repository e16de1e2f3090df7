package source

// This file parses YAML and JSON into values that know their line and column, for the readers of eksctl, CloudFormation
// and Karpenter's manifests.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// The limits of YAML and JSON.
const (
	// MaxFile is twice the largest template that CloudFormation takes.
	MaxFile = 2 << 20
	// maxNodes and maxBytes limit the size of a file after all its aliases are expanded.
	maxNodes = 500_000
	maxBytes = 8 << 20
	maxDepth = 100
)

var errExpands = errors.New("it is nested more than 100 levels deep, " +
	"or its aliases expand to more than 500,000 values or 8 MB")

// Value is a value of YAML or JSON, with its aliases and merge keys followed. The zero Value is one that is not there.
type Value struct {
	node *yaml.Node
	// Key is the value's key in its map.
	Key     string
	keyLine int
	file    *yamlFile
}

// yamlFile is a file of YAML or JSON.
type yamlFile struct {
	*File
	// offsets holds, for each line that has been asked for, the offset of each character. It is nil for ASCII.
	offsets map[int][]int
}

// yamlLine matches the place in an error of the YAML parser: "line 12".
var yamlLine = regexp.MustCompile(`line \d+`)

// jsonEscape matches the two escapes that JSON has and YAML does not: \/ and a pair such as \ud83d\ude00. It also
// matches \\, so that its second backslash starts no escape.
var jsonEscape = regexp.MustCompile(`\\[\\/]|\\u[dD][89abAB]\w\w\\u\w{4}`)

// escapeForYAML replaces a match of jsonEscape with the character that it stands for. It keeps \\ as it is.
func escapeForYAML(escaped string) string {
	var plain string
	if escaped == `\\` || json.Unmarshal([]byte(`"`+escaped+`"`), &plain) != nil {
		return escaped
	}
	return plain
}

// ParseYAML returns the documents of a file.
func ParseYAML(file *File) ([]Value, error) {
	text := file.text
	if len(text) > MaxFile {
		return nil, errors.New("it is larger than 2 MB")
	}
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		text = jsonEscape.ReplaceAllStringFunc(text, escapeForYAML)
	}
	var documents []Value
	left := sizeLimit{nodes: maxNodes, bytes: maxBytes}
	whole := &yamlFile{File: file, offsets: map[int][]int{}}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			// The parser's own message may quote a secret.
			where := cmp.Or(yamlLine.FindString(err.Error()), "its start")
			return nil, fmt.Errorf("it is not valid YAML or JSON near %s", where)
		case !left.fits(&document, 0):
			return nil, errExpands
		// A document node holds its one value.
		case len(document.Content) == 1:
			documents = append(documents, Value{file: whole}.wrap(document.Content[0]))
		}
	}
}

// sizeLimit is how many more values and bytes a file may expand to.
type sizeLimit struct{ nodes, bytes int }

// fits subtracts a value and all that is in it, and reports whether it is within the limit.
func (b *sizeLimit) fits(node *yaml.Node, depth int) bool {
	b.nodes--
	b.bytes -= len(node.Value)
	if b.nodes < 0 || b.bytes < 0 || depth > maxDepth {
		return false
	}
	if node.Alias != nil {
		return b.fits(node.Alias, depth+1)
	}
	for _, inner := range node.Content {
		if !b.fits(inner, depth+1) {
			return false
		}
	}
	return true
}

// wrap returns another value of the same file. It follows an alias.
func (v Value) wrap(node *yaml.Node) Value {
	line := node.Line
	if node.Alias != nil {
		node = node.Alias
	}
	return Value{node: node, keyLine: line, file: v.file}
}

// Given reports whether the value exists and is not null.
func (v Value) Given() bool { return v.node != nil && v.node.Tag != "!!null" }

// IsMap reports whether the value is a map.
func (v Value) IsMap() bool { return v.node != nil && v.node.Kind == yaml.MappingNode }

// IsList reports whether the value is a list.
func (v Value) IsList() bool { return v.node != nil && v.node.Kind == yaml.SequenceNode }

// IsBare reports whether the value is a scalar without quotes, which may be a number or a bool.
func (v Value) IsBare() bool { return v.Given() && v.node.Kind == yaml.ScalarNode && v.node.Style == 0 }

// Tag returns the value's YAML tag, such as !Sub or !!str.
func (v Value) Tag() string {
	if v.node == nil {
		return ""
	}
	return v.node.Tag
}

// Untagged is the value without its tag.
func (v Value) Untagged() Value {
	plain := *v.node
	plain.Tag = "!!value"
	v.node = &plain
	return v
}

// String is a scalar's value, and otherwise empty.
func (v Value) String() string {
	if !v.Given() {
		return ""
	}
	return v.node.Value
}

// Items returns a list's items.
func (v Value) Items() []Value {
	if !v.IsList() {
		return nil
	}
	items := make([]Value, len(v.node.Content))
	for i, item := range v.node.Content {
		items[i] = v.wrap(item)
	}
	return items
}

// Entries returns a map's values, each with its Key: its own first, and then those that it merges in.
func (v Value) Entries() []Value {
	if !v.IsMap() {
		return nil
	}
	var entries, merged []Value
	seen := map[string]bool{}
	// A map's Content has keys and values in turn.
	for i := 0; i+1 < len(v.node.Content); i += 2 {
		key := v.node.Content[i]
		entry := v.wrap(v.node.Content[i+1])
		if key.Tag == "!!merge" {
			// The value of "<<" is one map, or a list of maps.
			for _, other := range append(entry.Items(), entry) {
				merged = append(merged, other.Entries()...)
			}
			continue
		}
		entry.Key = key.Value
		entry.keyLine = key.Line
		seen[entry.Key] = true
		entries = append(entries, entry)
	}
	for _, entry := range merged {
		if !seen[entry.Key] {
			seen[entry.Key] = true
			entries = append(entries, entry)
		}
	}
	return entries
}

// Get follows a path of keys. It returns the zero value if one is missing.
func (v Value) Get(keys ...string) Value {
	if len(keys) == 0 {
		return v
	}
	for _, entry := range v.Entries() {
		if entry.Key == keys[0] {
			return entry.Get(keys[1:]...)
		}
	}
	return Value{}
}

// Place is the line of the value's key, or of the value itself.
func (v Value) Place() evidence.Place {
	if v.node == nil {
		return evidence.Place{}
	}
	return v.file.Place(v.keyLine)
}

// Computed returns a text that this value produces, and that is not written out there.
func (v Value) Computed(text string) Text {
	if v.node == nil {
		return Added(text)
	}
	return v.file.Computed(text, v.keyLine)
}

// Text is a scalar's value, with the place of each line.
func (v Value) Text() Text {
	value := v.String()
	if value == "" {
		return nil
	}
	line := v.node.Line
	style := v.node.Style
	column := v.file.offset(line, v.node.Column-1)
	// The parser's position is at the value's tag or its anchor, and the value may then stand on the next line.
	column += len(tagsAndAnchors.FindString(restOfLine(v.file.Line(line), column)))
	if strings.TrimSpace(restOfLine(v.file.Line(line), column)) == "" {
		line++
		column = lex.Indent(v.file.Line(line))
	}
	switch {
	case style&yaml.LiteralStyle != 0:
		// The text starts below the "|". Its margin is the indentation that the parser removed from its first line that
		// is not blank.
		blankLines := len(value) - len(strings.TrimLeft(value, "\n"))
		margin := max(0, lex.Indent(v.file.Line(line+1+blankLines))-lex.Indent(value[blankLines:]))
		return v.file.Block(value, line+1, margin, evidence.Raw, margin)
	case style&yaml.DoubleQuotedStyle != 0:
		return v.file.Inline(value, line, column+len(`"`), evidence.DoubleQuoted)
	case style&yaml.SingleQuotedStyle != 0:
		return v.file.Inline(value, line, column+len("'"), evidence.SingleQuoted)
	}
	return v.file.Inline(value, line, column, evidence.Unquoted)
}

// tagsAndAnchors matches what may stand before a value, such as "!Sub &name ".
var tagsAndAnchors = regexp.MustCompile(`^(?:[!&]\S+\s*)*`)

// offset turns the parser's count of characters into one of bytes.
func (p *yamlFile) offset(line, characters int) int {
	text := p.Line(line)
	offsets, done := p.offsets[line]
	if !done {
		if strings.ContainsFunc(text, func(r rune) bool { return r > '~' }) {
			for offset := range text {
				offsets = append(offsets, offset)
			}
		}
		p.offsets[line] = offsets
	}
	if characters < len(offsets) {
		return offsets[characters]
	}
	return characters
}
