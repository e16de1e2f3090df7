package report

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/fatih/color"

	"eksjoin-doctor/internal/printable"
)

func (t text) patch(patch string) {
	const hint = "Add -o patch to print this change as a diff that you can apply."
	t.para(t.paint("patch", color.FgGreen, color.Bold)+": ", hint, 2, color.Faint)
	t.diff(patch)
}

// diff shows the changed lines of a unified diff, each on one row. A long line is cut so that the place
// where it changes stays in view.
func (t text) diff(diff string) {
	// keptBefore is how much is shown before that place.
	const keptBefore = 24
	width := t.width - len("    +")
	changed := changedLines(diff)
	for i, line := range changed {
		if i == mostDiffLines && !t.verbose {
			t.line("    …")
			return
		}
		sign := line[:1]
		row := line[1:]
		unchanged := ansi.StringWidth(row[:unchangedPrefix(changed, i)])
		if ansi.StringWidth(row) > width && unchanged > max(keptBefore, width-keptBefore) {
			row = ansi.TruncateLeft(row, unchanged-keptBefore, "…")
		}
		paint := color.FgGreen
		if sign == "-" {
			paint = color.FgRed
		}
		t.line("    " + t.paint(sign+ansi.Truncate(row, width, "…"), paint))
	}
}

// changedLines returns the lines that a unified diff adds or removes, each with its + or -.
func changedLines(diff string) []string {
	_, hunks, _ := strings.Cut(diff, "\n@@")
	var changed []string
	for line := range strings.Lines(hunks) {
		if line[0] == '-' || line[0] == '+' {
			changed = append(changed, shortenBlobs(printable.Line(strings.TrimRight(line, "\r\n"))))
		}
	}
	return changed
}

// unchangedPrefix counts the bytes at the start of one changed line that a nearby line of the other sign has too.
func unchangedPrefix(changed []string, at int) int {
	line := changed[at]
	longest := 0
	for _, other := range changed[max(0, at-mostDiffLines):min(len(changed), at+mostDiffLines)] {
		if other[0] != line[0] {
			longest = max(longest, commonPrefix(line[1:], other[1:]))
		}
	}
	return longest
}

// commonPrefix counts the bytes of the whole characters with which both texts start.
func commonPrefix(a, b string) int {
	for i, r := range a {
		if i >= len(b) || !strings.HasPrefix(b[i:], string(r)) {
			return i
		}
	}
	return len(a)
}
