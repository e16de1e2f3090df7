package unwrap

import (
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// maxNodes bounds a document with its aliases written out.
const maxNodes = 20_000

var (
	yamlErrorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	taggedKinds   = map[string]Kind{"!!null": Null, "!!int": Int, "!!float": Float, "!!bool": Bool}
	// oldBool matches the words that YAML 1.1 reads as booleans, as PyYAML and Kubernetes do.
	oldBool = lex.Set("yes Yes YES no No NO on On ON off Off OFF")
)

// YAML parses the first document of a text, and returns the second too, if there is one. The error
// is a [*SyntaxError] or [ErrLimit].
func YAML(text trace.Text) (first, second *Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text.String()))
	c := &converter{text: text, starts: lineStarts(text.String())}
	var root, next yaml.Node
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, c.syntaxError(err)
	}
	first = c.convert(root.Content[0], 0)
	if decoder.Decode(&next) == nil && next.Content[0].Tag != "!!null" {
		second = c.convert(next.Content[0], 0)
	}
	if c.nodes > maxNodes {
		return nil, nil, ErrLimit
	}
	return first, second, nil
}

type converter struct {
	text   trace.Text
	starts []int
	nodes  int
}

// maxErrorSearch bounds the bytes parsed in looking for the line to blame.
const maxErrorSearch = 4 << 20

func (c *converter) syntaxError(err error) error {
	found := yamlErrorLine.FindStringSubmatch(err.Error())
	if strings.Contains(err.Error(), "exceeded max depth") || found == nil {
		return ErrLimit
	}
	message := err.Error()[len(found[0]):]
	line, _ := strconv.Atoi(found[1])
	line = min(max(line, 1), len(c.starts))
	// The library names the line where the enclosing block starts. The line to blame is the first
	// that brings the error on.
	src := c.text.String()
	budget := maxErrorSearch
	for n := line; n <= len(c.starts) && budget > 0; n++ {
		end := len(src)
		if n < len(c.starts) {
			end = c.starts[n]
		}
		budget -= end
		var node yaml.Node
		if again := yaml.Unmarshal([]byte(src[:end]), &node); again != nil && strings.HasSuffix(again.Error(), message) {
			line = n
			break
		}
	}
	return &SyntaxError{At: lineAt(c.text, c.starts[line-1]), Message: message}
}

func (c *converter) offset(n *yaml.Node) int {
	src := c.text.String()
	at := c.starts[min(max(n.Line, 1), len(c.starts))-1]
	c.nodes += n.Column >> 12
	for column := 1; column < n.Column && at < len(src); column++ {
		_, size := utf8.DecodeRuneInString(src[at:])
		at += size
	}
	return at
}

func (c *converter) convert(n *yaml.Node, depth int) *Node {
	if c.nodes += 1 + len(n.Value)>>6; depth > trace.MaxDepth || c.nodes > maxNodes {
		c.nodes = maxNodes + 1
		return &Node{Kind: Null}
	}
	at := c.offset(n)
	node := &Node{At: c.text.Between(at, at+1)}
	switch n.Kind {
	case yaml.AliasNode:
		return c.convert(n.Alias, depth+1)
	case yaml.SequenceNode:
		node.Kind = List
		for _, item := range n.Content {
			node.Items = append(node.Items, c.convert(item, depth+1))
		}
	case yaml.MappingNode:
		node.Kind = Map
		for i := 0; i+1 < len(n.Content); i += 2 {
			key := c.convert(n.Content[i], depth+1)
			entry := c.convert(n.Content[i+1], depth+1)
			if n.Content[i].Tag == "!!merge" {
				node.Items = append(entry.Entries(), node.Items...)
				continue
			}
			entry.Key = key.Text
			entry.At = key.At
			node.Items = append(node.Items, entry)
		}
	default:
		c.scalar(node, n, at)
	}
	return node
}

func (c *converter) scalar(node *Node, n *yaml.Node, at int) {
	switch {
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		at = c.starts[min(n.Line, len(c.starts)-1)]
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		at++
	}
	node.Text = align(c.text, at, n.Value)
	node.Kind = String
	if n.Value != "" {
		node.At = node.Text.Span()
	}
	if kind, typed := taggedKinds[n.Tag]; typed {
		node.Kind = kind
	} else if n.Style == 0 && oldBool[n.Value] {
		node.Kind = Bool
	}
}
