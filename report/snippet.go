package report

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/fatih/color"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

const (
	// mostRows is how many rows of the terminal one quoted line may take.
	mostRows = 3
	// mostDiffLines keeps a patch from pushing its finding off the screen.
	mostDiffLines = 14
)

var blob = regexp.MustCompile(`[A-Za-z0-9+/]{100,}=*`)

// shortenBlobs cuts certificates and the like, which would fill a screen and tell nothing.
func shortenBlobs(text string) string {
	return blob.ReplaceAllStringFunc(text, func(found string) string { return found[:12] + "…" })
}

// evidence quotes lines under their sources, and marks what is to blame.
func (t text) evidence(cited []analyzers.Evidence, blame []color.Attribute) {
	gutter := 1
	for _, e := range cited {
		gutter = max(gutter, len(strconv.Itoa(e.Line)))
	}
	margin := func(line int, bar string) string {
		number := ""
		if line > 0 {
			number = strconv.Itoa(line)
		}
		return t.paint(strings.Repeat(" ", gutter-len(number))+number+" "+bar, color.FgBlue) + " "
	}
	for i, e := range cited {
		if i == 0 || e.Source != cited[i-1].Source {
			t.para(margin(0, "┌─"), e.Source, gutter+4)
		}
		t.quote(e, margin(e.Line, "│"), margin(0, "│"), t.width-gutter-3, blame)
	}
}

func (t text) quote(e analyzers.Evidence, first, rest string, room int, blame []color.Attribute) {
	before, blamed, after := marked(e)
	before = shortenBlobs(before)
	blamed = shortenBlobs(blamed)
	after = shortenBlobs(after)
	if e.Note == "" || blamed == "" {
		rows := mostRows
		if blamed != "" && ansi.StringWidth(before+blamed+after) < room+room/4 {
			rows = 1 // losing the start of a prefix is better than a second row
		}
		// Breaking between words wastes some of each further row.
		before, blamed, after = fit(before, blamed, after, room+(rows-1)*room*4/5)
		for row := range strings.SplitSeq(ansi.Wrap(before+t.paint(blamed, blame...)+after, room, ""), "\n") {
			t.line(first + row + t.reset())
			first = rest
		}
		for _, line := range wrap(printable.Line(e.Note), room-2, room-2) {
			if line != "" {
				t.line(rest + t.paint("= "+line, blame...))
			}
		}
		return
	}
	before, blamed, after = fit(before, blamed, after, room)
	t.line(first + before + blamed + after)
	pad := strings.Repeat(" ", ansi.StringWidth(before))
	carets := strings.Repeat("^", ansi.StringWidth(blamed))
	note := printable.Line(e.Note)
	switch width := ansi.StringWidth(note); {
	case len(pad)+len(carets)+1+width <= room:
		t.line(rest + pad + t.paint(carets+" "+note, blame...))
	case width < len(pad):
		t.line(rest + pad[width+1:] + t.paint(note+" "+carets, blame...))
	default:
		t.line(rest + pad + t.paint(carets, blame...))
		for _, line := range wrap(note, room, room) {
			t.line(rest + t.paint(line, blame...))
		}
	}
}

// reset ends a colour that wrapping has left open.
func (t text) reset() string {
	if t.color {
		return ansi.ResetStyle
	}
	return ""
}

// fit cuts a line down to the room, keeping the blamed part in view. With none, it keeps both ends.
func fit(before, blamed, after string, room int) (string, string, string) {
	left := ansi.StringWidth(before)
	middle := ansi.StringWidth(blamed)
	right := ansi.StringWidth(after)
	switch {
	case left+middle+right <= room:
		return before, blamed, after
	case blamed == "":
		return ansi.Truncate(before, room/2, "…") + ansi.TruncateLeft(before, left-(room-room/2), ""), "", ""
	}
	const context = 12
	blamed = ansi.Truncate(blamed, room-min(left, context)-min(right, 1), "…")
	spare := room - ansi.StringWidth(blamed)
	keep := min(left, max(spare-right, spare*2/3))
	if keep < left {
		before = ansi.TruncateLeft(before, left-keep+1, "…")
	}
	return before, blamed, ansi.Truncate(after, spare-keep, "…")
}

func (t text) patch(patch string) {
	t.para(t.paint("patch", color.FgGreen, color.Bold)+": ", "add -o patch to print it as a diff to apply.", 2, color.Faint)
	t.diff(patch)
}

// diff shows the changed lines of a unified diff, each cut to one row around what changes in it.
func (t text) diff(diff string) {
	_, hunks, _ := strings.Cut(diff, "\n@@")
	var changed []string
	for line := range strings.Lines(hunks) {
		if line[0] == '-' || line[0] == '+' {
			changed = append(changed, shortenBlobs(printable.Line(strings.TrimRight(line, "\r\n"))))
		}
	}
	for i, line := range changed {
		if i == mostDiffLines && !t.verbose {
			t.line("    …")
			return
		}
		same := 0
		for _, other := range changed[max(0, i-mostDiffLines):min(len(changed), i+mostDiffLines)] {
			if other[0] != line[0] {
				same = max(same, commonPrefix(line[1:], other[1:]))
			}
		}
		const context = 24
		row := line[1:]
		room := t.width - 5
		if shared := ansi.StringWidth(row[:same]); ansi.StringWidth(row) > room && shared > max(context, room-context) {
			row = ansi.TruncateLeft(row, shared-context, "…")
		}
		t.line("    " + t.paint(line[:1]+ansi.Truncate(row, room, "…"), map[byte]color.Attribute{'-': color.FgRed, '+': color.FgGreen}[line[0]]))
	}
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
