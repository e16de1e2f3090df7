package status

import (
	"cmp"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/paste"
)

// tree is a field of YAML, JSON, kubectl describe or a table of the AWS CLI.
type tree struct {
	// key is folded, so that providerID and "Provider ID" are one. written is as in the text.
	key, written string
	value        string
	line         int
	kids         []*tree
	// exact is set where the text is valid YAML or JSON.
	exact *yaml.Node
}

const (
	// item is the key of a list's element.
	item     = "-"
	maxDepth = 40
)

func fold(key string) string { return strings.ToLower(strings.ReplaceAll(key, " ", "")) }

func (t *tree) add(key, value string, line int) *tree {
	kid := &tree{key: fold(key), written: key, value: value, line: line}
	t.kids = append(t.kids, kid)
	return kid
}

// at follows folded keys, and returns nil where one is missing.
func (t *tree) at(path ...string) *tree {
	if t == nil || len(path) == 0 {
		return t
	}
	for _, kid := range t.kids {
		if kid.key == path[0] {
			return kid.at(path[1:]...)
		}
	}
	return nil
}

func (t *tree) has(key string) bool { return t.at(key) != nil }

func (t *tree) text(path ...string) string {
	if found := t.at(path...); found != nil {
		return found.value
	}
	return ""
}

// trailsOff says whether the last value ends in a poster's dots. Those of a script's last line are the script's.
func (t *tree) trailsOff() bool {
	if len(t.kids) > 0 {
		return t.kids[len(t.kids)-1].trailsOff()
	}
	return !strings.Contains(t.value, "\n") && lex.HasSuffix(cmp.Or(t.value, t.written), "...", "…")
}

// find returns the first field of that key at any depth, as a fragment may have lost its indentation.
func (t *tree) find(key string) *tree {
	if found := t.at(key); found != nil || t == nil {
		return found
	}
	for _, kid := range t.kids {
		if found := kid.find(key); found != nil {
			return found
		}
	}
	return nil
}

// items returns a list's elements. kubectl describe prints no dashes, and each element's keys in order.
func (t *tree) items() []*tree {
	if t == nil {
		return nil
	}
	var items []*tree
	last := item
	for _, kid := range t.kids {
		switch {
		case kid.key == item:
			items = append(items, kid)
		case last == item || kid.key <= last:
			items = append(items, &tree{key: item, line: kid.line, kids: []*tree{kid}})
		default:
			items[len(items)-1].kids = append(items[len(items)-1].kids, kid)
		}
		last = kid.key
	}
	return items
}

// lineOf is the line of the first of the keys that has a value, or else the field's own.
func (t *tree) lineOf(keys ...string) int {
	for _, key := range keys {
		if t.text(key) != "" {
			return t.at(key).line
		}
	}
	return t.line
}

// parse reads a document however it was cut or masked. above counts the file's lines before it.
// strays counts the lines that are no part of any field.
func parse(text string, above int) (root *tree, strays int) {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) == nil && len(document.Content) == 1 && !hasElision(text) {
		root = &tree{line: above + 1}
		root.take(document.Content[0], above, 0)
		return root, 0
	}
	if jsonStart.MatchString(text) {
		return parseJSON(text, above), 0
	}
	return parseOutline(text, above)
}

func hasElision(text string) bool {
	for line := range strings.Lines(text) {
		if strings.Contains(line, "...") && paste.IsElision(strings.TrimRight(line, "\n")) {
			return true
		}
	}
	return false
}

func (t *tree) take(node *yaml.Node, above, depth int) {
	t.exact = node
	if depth > maxDepth {
		return
	}
	switch node.Kind {
	case yaml.MappingNode:
		for i := 0; i+1 < len(node.Content); i += 2 {
			key := node.Content[i]
			t.add(key.Value, "", above+key.Line).take(node.Content[i+1], above, depth+1)
		}
	case yaml.SequenceNode:
		for _, element := range node.Content {
			t.add(item, "", above+element.Line).take(element, above, depth+1)
		}
	case yaml.ScalarNode:
		if node.Tag != "!!null" {
			t.value = node.Value
		}
	default: // an alias is unknown
	}
}

var (
	jsonStart = regexp.MustCompile(`^\s*(?:[\[{]|"[\w-]+" ?:)`)
	jsonToken = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"?\s*:?|[\[\]{}\n]|[^\s\[\]{},"][^\[\]{},"\n]*`)
)

// parseJSON reads JSON that is cut short at either end, or has bare words for values.
func parseJSON(text string, above int) *tree {
	root := &tree{line: above + 1}
	open := []*tree{root}
	line := above + 1
	var named *tree
	for _, token := range jsonToken.FindAllString(text, -1) {
		top := open[len(open)-1]
		word := strings.TrimSpace(token)
		switch {
		case word == "" || paste.IsElision(word) && named == nil:
		case word == "]" || word == "}":
			open = open[:max(1, len(open)-1)]
			named = nil
		case word[0] == '"' && strings.HasSuffix(word, ":"):
			named = top.add(unquote(strings.TrimSuffix(word, ":")), "", line)
		default:
			if named == nil {
				named = top.add(item, "", line)
			}
			if word != "[" && word != "{" {
				named.value = unquote(word)
			} else if len(open) < maxDepth {
				open = append(open, named)
			}
			named = nil
		}
		line += strings.Count(token, "\n")
	}
	if len(root.kids) == 1 && root.kids[0].key == item {
		return root.kids[0]
	}
	return root
}

func unquote(value string) string {
	value = strings.TrimSpace(value)
	if value == "null" || value == "<none>" || value == "<nil>" {
		return ""
	}
	if value == "" || value[0] != '"' && value[0] != '\'' {
		return value
	}
	var plain string
	if yaml.Unmarshal([]byte(value), &plain) == nil {
		return plain
	}
	return strings.Trim(value, `"'`)
}

var (
	outlineKey = regexp.MustCompile(`^([A-Za-z][\w./-]*(?: [A-Za-z][\w-]*){0,4}):(?:\s+(.*))?$`)
	blockStart = regexp.MustCompile(`^[|>][+\d-]*$`)
)

// outline reads by indentation alone, so that one bad line spoils nothing else.
type outline struct {
	open    []*tree
	indents []int
}

func parseOutline(text string, above int) (root *tree, strays int) {
	root = &tree{line: above + 1}
	o := outline{open: []*tree{root}, indents: []int{-1}}
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		body := strings.TrimSpace(lines[i])
		indent := lex.Indent(lines[i])
		number := above + i + 1
		if strings.Trim(body, "-= ") == "" || body[0] == '#' || paste.IsElision(body) {
			continue
		}
		rest, isItem := strings.CutPrefix(body, "- ")
		if isItem {
			o.push(item, "", indent, number)
			body = strings.TrimSpace(rest)
			indent = indent + len("- ")
		}
		field := outlineKey.FindStringSubmatch(body)
		switch top := o.open[len(o.open)-1]; {
		case field != nil && blockStart.MatchString(field[2]):
			block, used := blockBelow(lines[i+1:], indent)
			o.push(field[1], block, indent, number)
			i += used
		case field != nil:
			o.push(field[1], unquote(field[2]), indent, number)
			o.open[len(o.open)-1].openFlow(field[2])
		case isItem:
			top.value = unquote(body)
		case indent == 0:
			strays++
		case top.value != "" && indent > o.indents[len(o.indents)-1]:
			end := i + 1
			for end < len(lines) && lex.Indent(lines[end]) >= indent && continues(lines[end]) {
				end++
			}
			if len(top.value) < maxValue {
				top.value += " " + strings.Join(strings.Fields(strings.Join(lines[i:end], " ")), " ")
			}
			i = end - 1
		}
	}
	return root, strays
}

// openFlow reads a list or map that stands on one line.
func (t *tree) openFlow(value string) {
	var document yaml.Node
	isFlow := strings.HasPrefix(value, "[") || strings.HasPrefix(value, "{") && !strings.HasPrefix(value, "{{")
	if isFlow && !isMasked(value) && yaml.Unmarshal([]byte(value), &document) == nil && len(document.Content) == 1 {
		t.take(document.Content[0], t.line-1, 0)
	}
}

const maxValue = 16 << 10

func continues(line string) bool {
	body := strings.TrimSpace(line)
	return body != "" && !strings.HasPrefix(body, "- ") && !outlineKey.MatchString(body)
}

func (o *outline) push(key, value string, indent, line int) {
	for last := len(o.open) - 1; last > 0; last-- {
		top := o.open[last]
		its := o.indents[last]
		isAbove := its < indent && (key != item || top.key != item)
		// A list's dashes may stand under its key.
		isItsList := its == indent && key == item && top.key != item
		if top.value == "" && (isAbove || isItsList) && last < maxDepth {
			break
		}
		o.open = o.open[:last]
		o.indents = o.indents[:last]
	}
	o.open = append(o.open, o.open[len(o.open)-1].add(key, value, line))
	o.indents = append(o.indents, indent)
}

// blockBelow returns a block scalar's text, and how many lines it takes.
func blockBelow(lines []string, keyIndent int) (text string, used int) {
	var block strings.Builder
	margin := 0
	for _, line := range lines {
		if strings.TrimSpace(line) != "" {
			if lex.Indent(line) <= keyIndent {
				break
			}
			if margin == 0 {
				margin = lex.Indent(line)
			}
		}
		block.WriteString(line[min(margin, lex.Indent(line)):] + "\n")
		used++
	}
	return block.String(), used
}
