package source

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
	// maxNodes and maxBytes bound a file with all of its aliases written out.
	maxNodes = 500_000
	maxBytes = 8 << 20
	maxDepth = 100
)

var errExpands = errors.New("it nests over 100 levels deep, or its aliases expand to over 500,000 values or 8 MB")

// Node is a value of YAML or JSON, with its aliases and merge keys followed. The zero Node is one that is not there.
type Node struct {
	node *yaml.Node
	// Key is the node's key in its map.
	Key     string
	keyLine int
	file    *parsed
}

// parsed is a file of YAML or JSON.
type parsed struct {
	*File
	// offsets holds, for each line that has been asked for, the offset of each character. It is nil for ASCII.
	offsets map[int][]int
}

var yamlLine = regexp.MustCompile(`line \d+`)

// jsonEscape matches the two escapes that YAML lacks, and a backslash, which may stand before them.
var jsonEscape = regexp.MustCompile(`\\[\\/]|\\u[dD][89abAB]\w\w\\u\w{4}`)

func forYAML(escaped string) string {
	var plain string
	if escaped == `\\` || json.Unmarshal([]byte(`"`+escaped+`"`), &plain) != nil {
		return escaped
	}
	return plain
}

// ParseYAML returns the documents of a file.
func ParseYAML(file *File) ([]Node, error) {
	text := file.text
	if len(text) > MaxFile {
		return nil, errors.New("it is over 2 MB")
	}
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		text = jsonEscape.ReplaceAllStringFunc(text, forYAML)
	}
	var documents []Node
	left := budget{maxNodes, maxBytes}
	whole := &parsed{file, map[int][]int{}}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			// The parser's own message may quote a secret.
			where := cmp.Or(yamlLine.FindString(err.Error()), "its start")
			return nil, fmt.Errorf("it is not valid YAML or JSON near %s", where)
		case !left.covers(&document, 0):
			return nil, errExpands
		case len(document.Content) == 1:
			documents = append(documents, Node{file: whole}.at(document.Content[0]))
		}
	}
}

type budget struct{ nodes, bytes int }

func (b *budget) covers(node *yaml.Node, depth int) bool {
	b.nodes--
	b.bytes -= len(node.Value)
	if b.nodes < 0 || b.bytes < 0 || depth > maxDepth {
		return false
	}
	if node.Alias != nil {
		return b.covers(node.Alias, depth+1)
	}
	for _, inner := range node.Content {
		if !b.covers(inner, depth+1) {
			return false
		}
	}
	return true
}

func (n Node) at(node *yaml.Node) Node {
	line := node.Line
	if node.Alias != nil {
		node = node.Alias
	}
	return Node{node: node, keyLine: line, file: n.file}
}

// Given says that the node is there, and is not null.
func (n Node) Given() bool { return n.node != nil && n.node.Tag != "!!null" }

// IsMap says whether the node is a map.
func (n Node) IsMap() bool { return n.node != nil && n.node.Kind == yaml.MappingNode }

// IsList says whether the node is a list.
func (n Node) IsList() bool { return n.node != nil && n.node.Kind == yaml.SequenceNode }

// IsBare says whether the node is a scalar without quotes, which may be a number or a bool.
func (n Node) IsBare() bool { return n.Given() && n.node.Kind == yaml.ScalarNode && n.node.Style == 0 }

// Tag is as !Sub, or !!str.
func (n Node) Tag() string {
	if n.node == nil {
		return ""
	}
	return n.node.Tag
}

// Untagged is the node without its tag.
func (n Node) Untagged() Node {
	plain := *n.node
	plain.Tag = "!!value"
	n.node = &plain
	return n
}

// String is a scalar's value, and otherwise empty.
func (n Node) String() string {
	if !n.Given() {
		return ""
	}
	return n.node.Value
}

// Items returns a list's items.
func (n Node) Items() []Node {
	if !n.IsList() {
		return nil
	}
	items := make([]Node, len(n.node.Content))
	for i, item := range n.node.Content {
		items[i] = n.at(item)
	}
	return items
}

// Entries returns a map's values, each with its Key: its own first, and then those that it merges in.
func (n Node) Entries() []Node {
	if !n.IsMap() {
		return nil
	}
	var entries, merged []Node
	seen := map[string]bool{}
	for i := 0; i+1 < len(n.node.Content); i += 2 {
		key := n.node.Content[i]
		entry := n.at(n.node.Content[i+1])
		if key.Tag == "!!merge" {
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

// Get follows keys.
func (n Node) Get(keys ...string) Node {
	if len(keys) == 0 {
		return n
	}
	for _, entry := range n.Entries() {
		if entry.Key == keys[0] {
			return entry.Get(keys[1:]...)
		}
	}
	return Node{}
}

// Place is the line of the node's key, or of the node itself.
func (n Node) Place() evidence.Place {
	if n.node == nil {
		return evidence.Place{}
	}
	return n.file.Place(n.keyLine)
}

// Computed is a text that the node gives.
func (n Node) Computed(text string) Text {
	if n.node == nil {
		return Added(text)
	}
	return n.file.Computed(text, n.keyLine)
}

// Text is a scalar's value, with the place of each line.
func (n Node) Text() Text {
	value := n.String()
	if value == "" {
		return nil
	}
	line := n.node.Line
	style := n.node.Style
	column := n.file.offset(line, n.node.Column-1)
	// The node starts at its tag or its anchor, and the value may then stand on the next line.
	column += len(properties.FindString(opening(n.file.Line(line), column)))
	if strings.TrimSpace(opening(n.file.Line(line), column)) == "" {
		line++
		column = lex.Indent(n.file.Line(line))
	}
	switch {
	case style&yaml.LiteralStyle != 0:
		blank := len(value) - len(strings.TrimLeft(value, "\n"))
		margin := max(0, lex.Indent(n.file.Line(line+1+blank))-lex.Indent(value[blank:]))
		return n.file.Block(value, line+1, margin, evidence.Raw, margin)
	case style&yaml.DoubleQuotedStyle != 0:
		return n.file.Inline(value, line, column+1, evidence.DoubleQuoted)
	case style&yaml.SingleQuotedStyle != 0:
		return n.file.Inline(value, line, column+1, evidence.SingleQuoted)
	}
	return n.file.Inline(value, line, column, evidence.Unquoted)
}

var properties = regexp.MustCompile(`^(?:[!&]\S+\s*)*`)

// offset turns the parser's count of characters into one of bytes.
func (p *parsed) offset(line, characters int) int {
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
