package unwrap

import (
	"cmp"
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

// This file parses YAML into a tree of [Value], in which each key and value keeps its place in the user data.

// maxNodes bounds a YAML document, with its aliases expanded.
const maxNodes = 20_000

var (
	// yamlErrorLine matches the start of the library's errors, such as "yaml: line 3: ", and captures the number.
	yamlErrorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	taggedKinds   = map[string]Kind{"!!null": Null, "!!int": Int, "!!float": Float, "!!bool": Bool}
	// oldBool holds the words that YAML 1.1 reads as booleans. cloud-init and Kubernetes use that version.
	oldBool = lex.Set("yes Yes YES no No NO on On ON off Off OFF")
)

// YAML parses the first document of a text, and returns the second too, if there is one. The error
// is a [*SyntaxError] or [ErrLimit].
func YAML(text trace.Text) (first, second *Value, err error) {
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

// converter turns the YAML library's nodes into ours.
type converter struct {
	text trace.Text
	// starts holds the offset of each line.
	starts []int
	// nodes counts the work so far. A long value, or one far along its line, counts as several nodes.
	nodes int
}

// maxErrorSearch bounds the bytes parsed in looking for the line to blame.
const maxErrorSearch = 4 << 20

// syntaxError turns an error of the YAML library into a [*SyntaxError] or [ErrLimit].
func (c *converter) syntaxError(err error) error {
	match := yamlErrorLine.FindStringSubmatch(err.Error())
	if match == nil || strings.Contains(err.Error(), "exceeded max depth") {
		return ErrLimit
	}
	message := strings.TrimPrefix(err.Error(), match[0])
	blockLine, _ := strconv.Atoi(match[1])
	line := c.firstFailingLine(min(max(blockLine, 1), len(c.starts)), message)
	return &SyntaxError{At: lineAt(c.text, startOfLine(c.starts, line)), Message: message}
}

// firstFailingLine finds the line to blame for an error. The library gives only the line on which the block around
// the error starts. So this parses one more line at a time from there, until the same message appears.
func (c *converter) firstFailingLine(blockLine int, message string) int {
	bytesLeft := maxErrorSearch
	for line := blockLine; line <= len(c.starts) && bytesLeft > 0; line++ {
		upToLine := c.text.String()
		if line < len(c.starts) {
			upToLine = upToLine[:c.starts[line]]
		}
		bytesLeft -= len(upToLine)
		var discarded yaml.Node
		if err := yaml.Unmarshal([]byte(upToLine), &discarded); err != nil && strings.HasSuffix(err.Error(), message) {
			return line
		}
	}
	return blockLine
}

// offset returns the offset of a node in the text. The library counts its column in characters.
func (c *converter) offset(parsed *yaml.Node) int {
	const columnsPerNode = 4096
	c.nodes += parsed.Column / columnsPerNode
	written := c.text.String()
	offset := startOfLine(c.starts, parsed.Line)
	for column := 1; column < parsed.Column && offset < len(written); column++ {
		_, size := utf8.DecodeRuneInString(written[offset:])
		offset += size
	}
	return offset
}

// convert converts a node and all that is inside it. Past a limit, it leaves c.nodes above maxNodes.
func (c *converter) convert(parsed *yaml.Node, depth int) *Value {
	const bytesPerNode = 64
	c.nodes += 1 + len(parsed.Value)/bytesPerNode
	if depth > trace.MaxDepth || c.nodes > maxNodes {
		c.nodes = maxNodes + 1
		return &Value{Kind: Null}
	}
	offset := c.offset(parsed)
	node := &Value{At: c.text.Between(offset, offset+1)}
	switch parsed.Kind {
	case yaml.AliasNode:
		return c.convert(parsed.Alias, depth+1)
	case yaml.SequenceNode:
		node.Kind = List
		for _, item := range parsed.Content {
			node.Items = append(node.Items, c.convert(item, depth+1))
		}
	case yaml.MappingNode:
		node.Kind = Map
		// Content holds each key, followed by its value.
		for i := 0; i+1 < len(parsed.Content); i += 2 {
			key := c.convert(parsed.Content[i], depth+1)
			entry := c.convert(parsed.Content[i+1], depth+1)
			if parsed.Content[i].Tag == "!!merge" {
				// The entries of <<: *other go first, so that the table's own win.
				node.Items = append(entry.Entries(), node.Items...)
				continue
			}
			entry.Key = key.Text
			entry.At = key.At
			node.Items = append(node.Items, entry)
		}
	default:
		c.fillScalar(node, parsed, offset)
	}
	return node
}

// fillScalar gives a node the kind and text of a scalar that is written at an offset.
func (c *converter) fillScalar(node *Value, parsed *yaml.Node, offset int) {
	switch {
	case parsed.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		offset = startOfLine(c.starts, parsed.Line+1) // after | or >, the value starts on the next line
	case parsed.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		offset++
	}
	node.Text = locateValue(c.text, offset, parsed.Value)
	if parsed.Value != "" {
		node.At = node.Text.Span()
	}
	node.Kind = cmp.Or(taggedKinds[parsed.Tag], String)
	if isUnquoted := parsed.Style == 0; isUnquoted && oldBool[parsed.Value] && node.Kind == String {
		node.Kind = Bool
	}
}
