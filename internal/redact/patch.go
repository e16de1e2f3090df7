package redact

import (
	"fmt"
	"strings"
)

// This file keeps what the user's patterns match out of a unified diff, in such a way that the diff still applies.

// MaskPatch returns a patch that quotes nothing masked and still applies to the user's file. If a line of context must
// be masked, it drops all the context. If a changed line must be, it returns "".
func (p *Patterns) MaskPatch(patch string) string {
	header, hunks, found := strings.Cut(patch, "\n@@")
	if !found {
		return ""
	}
	// The first byte of a line says what it is: @ a hunk's header, \ a remark, a space context, and + or - a change.
	isMasked := func(line string) bool { return p.Mask(line[1:]) != line[1:] }
	hasMask := false
	for line := range strings.Lines("@@" + hunks) {
		if line[0] == '@' || line[0] == '\\' || !isMasked(line) {
			continue
		}
		if line[0] != ' ' {
			return ""
		}
		hasMask = true
	}
	header = p.Mask(header) + "\n"
	if !hasMask {
		return header + "@@" + hunks
	}
	return WithoutContext(header + "@@" + hunks)
}

// WithoutContext rewrites a unified diff to hold only the changed lines.
func WithoutContext(patch string) string {
	var out, changes strings.Builder
	header := strings.Index(patch, "\n@@") + 1
	out.WriteString(patch[:header])
	// The next lines of the old and the new text, and the numbers of lines in changes.
	var oldLine, newLine, removed, added int
	flush := func() {
		if changes.Len() > 0 {
			// An empty range is named by the line before it.
			oldStart := oldLine - max(removed, 1)
			newStart := newLine - max(added, 1)
			fmt.Fprintf(&out, "@@ -%d,%d +%d,%d @@\n%s", oldStart, removed, newStart, added, &changes)
		}
		changes.Reset()
		removed = 0
		added = 0
	}
	for line := range strings.Lines(patch[header:]) {
		switch line[0] {
		case '@':
			flush()
			oldLine = hunkStart(line, " -")
			newLine = hunkStart(line, " +")
		case ' ':
			flush()
			oldLine++
			newLine++
		case '-':
			oldLine++
			removed++
			changes.WriteString(line)
		case '+':
			newLine++
			added++
			changes.WriteString(line)
		default:
			if changes.Len() > 0 {
				changes.WriteString(line) // the remark on a missing line end
			}
		}
	}
	flush()
	return out.String()
}

// hunkStart reads the first line of one range in a header such as "@@ -3,2 +3,4 @@". sign is " -" or " +".
func hunkStart(header, sign string) int {
	_, text, _ := strings.Cut(header, sign)
	start := 0
	count := 1
	_, _ = fmt.Sscanf(text, "%d,%d", &start, &count) // a range of one line has no count
	if count == 0 {
		return start + 1
	}
	return start
}
