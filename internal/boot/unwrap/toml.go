package unwrap

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"eksjoin-doctor/internal/boot/trace"
)

// This file parses TOML into a tree of [Value], in which each key and value keeps its place in the user data.

// maxTOMLNodes bounds a TOML document. It is lower than for YAML, because finding a key means searching its table.
const maxTOMLNodes = 5000

// TOML parses a document. The error is a [*SyntaxError] or [ErrLimit].
func TOML(text trace.Text) (*Value, error) {
	written := text.String()
	// Each key, table and list has one of these characters, so their count bounds the work.
	nodes := 0
	for _, char := range []string{"[", "{", ".", "="} {
		nodes += strings.Count(written, char)
	}
	if nodes > maxTOMLNodes {
		return nil, ErrLimit
	}
	builder := &tomlBuilder{text: text, headers: map[*Value]trace.Span{}}
	root := builder.build()
	// The builder keeps positions but checks little, so the library's decoder decides whether the text is valid.
	var discarded map[string]any
	err := toml.Unmarshal([]byte(written), &discarded)
	if err == nil {
		return root, nil
	}
	if builder.firstRepeat != nil {
		return nil, builder.firstRepeat
	}
	failure := &SyntaxError{At: lineAt(text, 0), Message: strings.TrimPrefix(err.Error(), "toml: ")}
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := decodeErr.Position()
		failure.At = lineAt(text, startOfLine(lineStarts(written), line))
	}
	return nil, failure
}

// tomlBuilder builds a tree of nodes from the expressions of the library's low-level parser.
type tomlBuilder struct {
	text trace.Text
	// headers holds the place of the [header] of each table that has had one.
	headers map[*Value]trace.Span
	// firstRepeat is the first key or table that is set twice, or nil. Unlike the library's error, it has both places.
	firstRepeat *SyntaxError
}

func (b *tomlBuilder) build() *Value {
	root := &Value{Kind: Map}
	table := root
	var parser unstable.Parser
	parser.Reset([]byte(b.text.String()))
	for parser.NextExpression() {
		switch expr := parser.Expression(); expr.Kind {
		case unstable.KeyValue:
			b.assign(table, expr)
		case unstable.Table:
			table = b.descend(root, expr)
			if first, isRepeated := b.headers[table]; isRepeated {
				b.noteRepeat(table.At, first, "this table header appears a second time")
			}
			b.headers[table] = table.At
		case unstable.ArrayTable:
			list := b.descend(root, expr)
			table = &Value{Kind: Map, At: list.At}
			list.Kind = List
			list.Items = append(list.Items, table)
		}
	}
	return root
}

func (b *tomlBuilder) noteRepeat(at, first trace.Span, message string) {
	if b.firstRepeat == nil {
		b.firstRepeat = &SyntaxError{At: at, Earlier: first, Message: message}
	}
}

// descend returns the node for an expression's dotted key. It creates, as tables, the nodes that are not there yet.
func (b *tomlBuilder) descend(table *Value, expr *unstable.Node) *Value {
	for keys := expr.Key(); keys.Next(); {
		// A key under [[name]] belongs to the last table of that list.
		if table.Kind == List && len(table.Items) > 0 {
			table = table.Items[len(table.Items)-1]
		}
		key := b.scalar(keys.Node())
		next := table.Get(key.String())
		if next == nil {
			next = &Value{Kind: Map, Key: key, At: key.Span()}
			table.Items = append(table.Items, next)
		}
		if keys.IsLast() && next.Kind == Map {
			next.At = key.Span()
		}
		table = next
	}
	return table
}

// assign adds key = value to a table.
func (b *tomlBuilder) assign(table *Value, expr *unstable.Node) {
	entry := b.descend(table, expr)
	if hasValue := entry.Kind != Map; hasValue {
		keys := expr.Key()
		keys.Next()
		b.noteRepeat(b.scalar(keys.Node()).Span(), entry.At, entry.Key.String()+" is set a second time")
		return
	}
	b.fill(entry, expr.Value())
}

var tomlKinds = map[unstable.Kind]Kind{unstable.String: String, unstable.Integer: Int, unstable.Bool: Bool}

// fill gives a new node its value. A date counts as a Float.
func (b *tomlBuilder) fill(node *Value, value *unstable.Node) {
	switch value.Kind {
	case unstable.Array:
		node.Kind = List
		for items := value.Children(); items.Next(); {
			item := &Value{Kind: Map, At: node.At}
			b.fill(item, items.Node())
			node.Items = append(node.Items, item)
		}
	case unstable.InlineTable:
		for entries := value.Children(); entries.Next(); {
			b.assign(node, entries.Node())
		}
	default:
		node.Kind = Float
		node.Text = b.scalar(value)
		if kind, ok := tomlKinds[value.Kind]; ok {
			node.Kind = kind
		}
	}
}

// scalar returns a key or a plain value, with its place in the text.
func (b *tomlBuilder) scalar(parsed *unstable.Node) trace.Text {
	if parsed.Raw.Length == 0 {
		return trace.Plain(string(parsed.Data))
	}
	start := int(parsed.Raw.Offset)
	if first := b.text.String()[start]; first == '"' || first == '\'' {
		start++
	}
	return locateValue(b.text, start, string(parsed.Data))
}
