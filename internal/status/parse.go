package status

// This file parses YAML and JSON, valid or damaged, into a [tree].

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/paste"
)

// parse reads a document, however it was cut or masked. linesAbove counts the lines of the file before it.
// strayLines counts the lines that belong to no field.
func parse(text string, linesAbove int) (root *tree, strayLines int) {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) == nil && len(document.Content) == 1 && !hasElision(text) {
		root = &tree{line: linesAbove + 1}
		root.fillFromYAML(document.Content[0], linesAbove, 0)
		return root, 0
	}
	if jsonStart.MatchString(text) {
		return parseJSON(text, linesAbove), 0
	}
	return parseOutline(text, linesAbove)
}

// hasElision reports whether a line such as "..." shows that a part was left out. The text may still be valid YAML, but
// it is not complete.
func hasElision(text string) bool {
	for line := range strings.Lines(text) {
		if strings.Contains(line, "...") && paste.IsElision(strings.TrimRight(line, "\n")) {
			return true
		}
	}
	return false
}

// fillFromYAML copies a parsed YAML value into the tree.
func (t *tree) fillFromYAML(node *yaml.Node, linesAbove, depth int) {
	t.yamlNode = node
	if depth > maxDepth {
		return
	}
	switch node.Kind {
	case yaml.MappingNode:
		for i := 0; i+1 < len(node.Content); i += 2 {
			key := node.Content[i]
			t.add(key.Value, "", linesAbove+key.Line).fillFromYAML(node.Content[i+1], linesAbove, depth+1)
		}
	case yaml.SequenceNode:
		for _, element := range node.Content {
			t.add(itemKey, "", linesAbove+element.Line).fillFromYAML(element, linesAbove, depth+1)
		}
	case yaml.ScalarNode:
		if node.Tag != "!!null" {
			t.value = node.Value
		}
	default: // The value of an alias stays unknown.
	}
}

var (
	// jsonStart matches a text that starts as JSON or a part of it does: with a bracket, or with `"key":`.
	jsonStart = regexp.MustCompile(`^\s*(?:[\[{]|"[\w-]+" ?:)`)
	// jsonToken matches one token of JSON that may be damaged.
	jsonToken = lex.AnyOf(
		`"(?:[^"\\\n]|\\.)*"?\s*:?`,   // a string or a key, perhaps without its closing quote
		`[\[\]{}\n]`,                  // a bracket or a line break
		`[^\s\[\]{},"][^\[\]{},"\n]*`, // a bare value, such as 12 or <redacted>
	)
)

// parseJSON reads JSON that is cut short at either end, or has bare words for values.
func parseJSON(text string, linesAbove int) *tree {
	root := &tree{line: linesAbove + 1}
	open := []*tree{root}
	line := linesAbove + 1
	var field *tree // the field whose key has been read, and whose value comes next
	for _, token := range jsonToken.FindAllString(text, -1) {
		top := open[len(open)-1]
		word := strings.TrimSpace(token)
		switch {
		case word == "", paste.IsElision(word) && field == nil:
			// There is nothing to add.
		case word == "]" || word == "}":
			open = open[:max(1, len(open)-1)]
			field = nil
		case word[0] == '"' && strings.HasSuffix(word, ":"):
			field = top.add(unquote(strings.TrimSuffix(word, ":")), "", line)
		default:
			if field == nil {
				field = top.add(itemKey, "", line)
			}
			if word != "[" && word != "{" {
				field.value = unquote(word)
			} else if len(open) < maxDepth {
				open = append(open, field)
			}
			field = nil
		}
		line += strings.Count(token, "\n")
	}
	// The outermost bracket has made an element without a key, which is the real root.
	if len(root.children) == 1 && root.children[0].key == itemKey {
		return root.children[0]
	}
	return root
}

// unquote removes the quotes around a value. It returns "" for the words that mean no value.
func unquote(value string) string {
	value = strings.TrimSpace(value)
	if value == "null" || value == "<none>" || value == "<nil>" {
		return ""
	}
	if !lex.HasPrefix(value, `"`, "'") {
		return value
	}
	var plain string
	if yaml.Unmarshal([]byte(value), &plain) == nil {
		return plain
	}
	return strings.Trim(value, `"'`)
}
