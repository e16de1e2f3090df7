package status

// This file parses the output of kubectl describe, and YAML that is not valid, into a [tree] of fields.

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/paste"
)

var (
	// outlineKey captures the key and the value of a line such as "Creation Timestamp:  2025-06-03".
	outlineKey = regexp.MustCompile(`^([A-Za-z][\w./-]*(?: [A-Za-z][\w-]*){0,4}):(?:\s+(.*))?$`)
	// blockStart matches the value with which YAML starts a string of several lines, such as "|-".
	blockStart = regexp.MustCompile(`^[|>][+\d-]*$`)
)

// outline holds the fields that enclose the current line, outermost first, and the indentation of each.
type outline struct {
	open    []*tree
	indents []int
}

// parseOutline reads broken YAML, or the output of kubectl describe. It goes only by indentation, so that one bad
// line does not spoil the rest. above counts the lines of the file before the text, and strayLines those that belong to
// no field.
func parseOutline(text string, above int) (root *tree, strayLines int) {
	root = &tree{line: above + 1}
	fields := outline{open: []*tree{root}, indents: []int{-1}}
	lines := strings.Split(text, "\n")
	for i := 0; i < len(lines); i++ {
		body := strings.TrimSpace(lines[i])
		indent := lex.Indent(lines[i])
		number := above + i + 1
		// Skip blank lines, rules, comments, and lines such as "..." that stand for what was left out.
		if strings.Trim(body, "-= ") == "" || body[0] == '#' || paste.IsElision(body) {
			continue
		}
		rest, isItem := strings.CutPrefix(body, "- ")
		if isItem {
			fields.push(itemKey, "", indent, number)
			body = strings.TrimSpace(rest)
			indent += len("- ")
		}
		field := outlineKey.FindStringSubmatch(body)
		switch top := fields.open[len(fields.open)-1]; {
		case field != nil && blockStart.MatchString(field[2]):
			block, used := blockBelow(lines[i+1:], indent)
			fields.push(field[1], block, indent, number)
			i += used
		case field != nil:
			fields.push(field[1], unquote(field[2]), indent, number)
			fields.open[len(fields.open)-1].fillFromFlow(field[2])
		case isItem:
			top.value = unquote(body)
		case indent == 0:
			strayLines++
		case top.value != "" && indent > fields.indents[len(fields.indents)-1]:
			// This line, and those like it below, are more of a value that was wrapped.
			end := i + 1
			for end < len(lines) && lex.Indent(lines[end]) >= indent && continuesValue(lines[end]) {
				end++
			}
			if len(top.value) < maxValue {
				top.value += " " + strings.Join(strings.Fields(strings.Join(lines[i:end], " ")), " ")
			}
			i = end - 1
		}
	}
	return root, strayLines
}

// fillFromFlow reads a value that is a list or a map on one line, such as "[a, b]". It ignores any other value.
func (t *tree) fillFromFlow(value string) {
	var document yaml.Node
	isFlow := lex.HasPrefix(value, "[", "{") && !strings.HasPrefix(value, "{{")
	if isFlow && !isMasked(value) && yaml.Unmarshal([]byte(value), &document) == nil && len(document.Content) == 1 {
		t.fillFromYAML(document.Content[0], t.line-1, 0)
	}
}

// maxValue is the length past which no more wrapped lines are added to a value.
const maxValue = 16 << 10

// continuesValue reports whether a line can be more of the value above it.
func continuesValue(line string) bool {
	body := strings.TrimSpace(line)
	return body != "" && !strings.HasPrefix(body, "- ") && !outlineKey.MatchString(body)
}

// push adds a field under the nearest field that can hold it, and closes those in between.
func (o *outline) push(key, value string, indent, line int) {
	isItem := key == itemKey
	for last := len(o.open) - 1; last > 0; last-- {
		parent := o.open[last]
		parentIsItem := parent.key == itemKey
		isInside := o.indents[last] < indent && (!isItem || !parentIsItem)
		// The dashes of a list may have the same indentation as its key.
		isItsList := o.indents[last] == indent && isItem && !parentIsItem
		if parent.value == "" && (isInside || isItsList) && last < maxDepth {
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
