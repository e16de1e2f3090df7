package redact

import (
	"regexp"
	"strings"
)

// This file recognises a node's labels and taints. One may have a name such as "token" or "key" and hold no secret, and
// the rules must be able to read it.

var (
	// labelList matches the text before a name in a list of labels or taints, such as "--node-labels=a=b,", or before a
	// name that has a domain, such as "example.com/".
	labelList = regexp.MustCompile(`(?i)(?:label|taint)s?\w*` +
		`(?:\+?=\S*|[\\"']*(?::| =)? +[\\"'\[]*(?:\S*,)?|\.["']?)$|\w\.[a-z]+/$`)
	// labelParent matches a YAML key or a TOML header that holds labels or taints, such as "labels:" or
	// "[settings.kubernetes.node-taints]".
	labelParent = regexp.MustCompile(`(?i)(?:labels|taints)["']?(?::|\])\s*$`)
)

// isLabel says whether the name at the offset start is that of a label or taint. before is the line up to the name.
func (f *finder) isLabel(start int, before string) bool {
	if strings.Trim(before, " \t\"'") == "" {
		return labelParent.MatchString(f.tables.headerAt(f.text, start))
	}
	if isFlag := f.text[start] == '-'; isFlag {
		return false
	}
	// This test is quick, and the pattern is not.
	mayBeLabel := strings.HasSuffix(before, "/") || containsFold(before, "label") || containsFold(before, "taint")
	return mayBeLabel && labelList.MatchString(before)
}

func containsFold(text, lower string) bool { return strings.Contains(strings.ToLower(text), lower) }

// underLabels says whether a YAML key's parent is a map of labels.
func (f *finder) underLabels(start int) bool {
	indent := len(f.lineBefore(start))
	// Go up line by line, to the first one that is indented less.
	above := f.text[max(0, start-searchDistance) : start-indent]
	for above != "" && indent > 0 {
		cut := strings.LastIndexByte(above[:len(above)-1], '\n') + 1
		if line := above[cut:]; len(line)-len(strings.TrimLeft(line, " \"'")) < indent {
			return labelParent.MatchString(line)
		}
		above = above[:cut]
	}
	return false
}

// tableCursor finds the TOML table that holds an offset, without reading any line twice.
type tableCursor struct {
	read   int
	header string
}

func (c *tableCursor) headerAt(text string, offset int) string {
	for line := range strings.Lines(text[min(c.read, offset):offset]) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			c.header = line
		}
	}
	c.read = offset
	return c.header
}
