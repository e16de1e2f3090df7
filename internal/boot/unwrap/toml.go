package unwrap

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"eksjoin-doctor/internal/boot/trace"
)

// TOML parses a document. The error is a [*SyntaxError] or [ErrLimit].
func TOML(text trace.Text) (*Node, error) {
	src := text.String()
	if strings.Count(src, "[")+strings.Count(src, "{")+strings.Count(src, ".")+strings.Count(src, "=") > maxNodes/4 {
		return nil, ErrLimit
	}
	b := &tomlBuilder{text: text, opened: map[*Node]trace.Span{}}
	root := b.build()
	var discarded map[string]any
	err := toml.Unmarshal([]byte(src), &discarded)
	if err == nil {
		return root, nil
	}
	if b.repeated != nil {
		return nil, b.repeated
	}
	failure := &SyntaxError{At: lineAt(text, 0), Message: strings.TrimPrefix(err.Error(), "toml: ")}
	if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := decode.Position()
		starts := lineStarts(src)
		failure.At = lineAt(text, starts[min(max(line, 1), len(starts))-1])
	}
	return nil, failure
}

type tomlBuilder struct {
	text trace.Text
	// opened holds the header of each table that has had one.
	opened   map[*Node]trace.Span
	repeated *SyntaxError
}

func (b *tomlBuilder) build() *Node {
	root := &Node{Kind: Map}
	table := root
	var parser unstable.Parser
	parser.Reset([]byte(b.text.String()))
	for parser.NextExpression() {
		switch expr := parser.Expression(); expr.Kind {
		case unstable.KeyValue:
			b.assign(table, expr)
		case unstable.Table:
			table = b.descend(root, expr)
			if first, again := b.opened[table]; again {
				b.repeat(table.At, first, "this table is opened a second time")
			}
			b.opened[table] = table.At
		case unstable.ArrayTable:
			list := b.descend(root, expr)
			table = &Node{Kind: Map, At: list.At}
			list.Kind = List
			list.Items = append(list.Items, table)
		}
	}
	return root
}

func (b *tomlBuilder) repeat(at, first trace.Span, message string) {
	if b.repeated == nil {
		b.repeated = &SyntaxError{At: at, Earlier: first, Message: message}
	}
}

// descend follows a dotted key, and makes the tables that are not there yet.
func (b *tomlBuilder) descend(table *Node, expr *unstable.Node) *Node {
	for keys := expr.Key(); keys.Next(); {
		if table.Kind == List && len(table.Items) > 0 {
			table = table.Items[len(table.Items)-1]
		}
		key := b.scalar(keys.Node())
		next := table.Get(key.String())
		if next == nil {
			next = &Node{Kind: Map, Key: key, At: key.Span()}
			table.Items = append(table.Items, next)
		}
		if keys.IsLast() && next.Kind == Map {
			next.At = key.Span()
		}
		table = next
	}
	return table
}

func (b *tomlBuilder) assign(table *Node, expr *unstable.Node) {
	entry := b.descend(table, expr)
	if entry.Kind != Map {
		keys := expr.Key()
		keys.Next()
		b.repeat(b.scalar(keys.Node()).Span(), entry.At, entry.Key.String()+" is set a second time")
		return
	}
	b.fill(entry, expr.Value())
}

var tomlKinds = map[unstable.Kind]Kind{unstable.String: String, unstable.Integer: Int, unstable.Bool: Bool}

func (b *tomlBuilder) fill(node *Node, value *unstable.Node) {
	switch value.Kind {
	case unstable.Array:
		node.Kind = List
		for items := value.Children(); items.Next(); {
			item := &Node{Kind: Map, At: node.At}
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

func (b *tomlBuilder) scalar(n *unstable.Node) trace.Text {
	at := int(n.Raw.Offset)
	if n.Raw.Length == 0 {
		return trace.Plain(string(n.Data))
	}
	if c := b.text.String()[at]; c == '"' || c == '\'' {
		at++
	}
	return align(b.text, at, string(n.Data))
}
