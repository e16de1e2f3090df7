package report

import (
	"fmt"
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

// blob matches a long run of base64.
var blob = regexp.MustCompile(`[A-Za-z0-9+/]{100,}=*`)

// shortenBlobs cuts certificates and the like, which would fill a screen and tell nothing.
func shortenBlobs(text string) string {
	return blob.ReplaceAllStringFunc(text, func(found string) string { return found[:12] + "…" })
}

// evidence quotes lines under the names of their sources, as a compiler does, and marks what is to blame.
func (t text) evidence(cited []analyzers.Evidence, blame []color.Attribute) {
	digits := 1
	for _, e := range cited {
		digits = max(digits, len(strconv.Itoa(e.Line)))
	}
	margin := func(line int, bar string) string {
		number := ""
		if line > 0 {
			number = strconv.Itoa(line)
		}
		return t.paint(fmt.Sprintf("%*s %s", digits, number, bar), color.FgBlue) + " "
	}
	for i, e := range cited {
		if i == 0 || e.Source != cited[i-1].Source {
			t.para(margin(0, "┌─"), e.Source, digits+4)
		}
		style := quoteStyle{
			firstMargin: margin(e.Line, "│"),
			laterMargin: margin(0, "│"),
			width:       t.width - digits - 3, // the margin also has a bar and two spaces
			blame:       blame,
		}
		before, blamed, after := marked(e)
		line := markedLine{shortenBlobs(before), shortenBlobs(blamed), shortenBlobs(after)}
		if note := printable.Line(e.Note); note != "" && blamed != "" {
			t.quoteWithCarets(line, note, style)
		} else {
			t.quoteWrapped(line, note, style)
		}
	}
}

// markedLine is a quoted line, split around the part to blame. If nothing is blamed, all of it is in before.
type markedLine struct{ before, blamed, after string }

// quoteWrapped shows a line on up to three rows, with the blamed part in colour and any note below.
func (t text) quoteWrapped(line markedLine, note string, style quoteStyle) {
	rows := mostRows
	almostFits := ansi.StringWidth(line.before+line.blamed+line.after) < style.width+style.width/4
	if line.blamed != "" && almostFits {
		rows = 1 // losing the start of the line is better than a second row
	}
	// Breaking between words wastes about a fifth of each further row.
	line = line.fit(style.width + (rows-1)*style.width*4/5)
	painted := line.before + t.paint(line.blamed, style.blame...) + line.after
	margin := style.firstMargin
	for row := range strings.SplitSeq(ansi.Wrap(painted, style.width, ""), "\n") {
		t.line(margin + row + t.reset())
		margin = style.laterMargin
	}
	for _, row := range wrap(note, style.width-2, style.width-2) {
		if row != "" {
			t.line(style.laterMargin + t.paint("= "+row, style.blame...))
		}
	}
}

// quoteWithCarets shows a line on one row, with ^^^ under the blamed part. The note goes to the right of
// the carets, or to their left, or below, wherever it fits.
func (t text) quoteWithCarets(line markedLine, note string, style quoteStyle) {
	line = line.fit(style.width)
	t.line(style.firstMargin + line.before + line.blamed + line.after)
	pad := strings.Repeat(" ", ansi.StringWidth(line.before))
	carets := strings.Repeat("^", ansi.StringWidth(line.blamed))
	switch noteWidth := ansi.StringWidth(note); {
	case len(pad)+len(carets)+1+noteWidth <= style.width:
		t.line(style.laterMargin + pad + t.paint(carets+" "+note, style.blame...))
	case noteWidth < len(pad):
		t.line(style.laterMargin + pad[noteWidth+1:] + t.paint(note+" "+carets, style.blame...))
	default:
		t.line(style.laterMargin + pad + t.paint(carets, style.blame...))
		for _, row := range wrap(note, style.width, style.width) {
			t.line(style.laterMargin + t.paint(row, style.blame...))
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

// fit cuts the line down to a width, and keeps the blamed part in view. If nothing is blamed, it keeps both ends.
func (l markedLine) fit(width int) markedLine {
	beforeWidth := ansi.StringWidth(l.before)
	afterWidth := ansi.StringWidth(l.after)
	if beforeWidth+ansi.StringWidth(l.blamed)+afterWidth <= width {
		return l
	}
	if l.blamed == "" {
		start := ansi.Truncate(l.before, width/2, "…")
		end := ansi.TruncateLeft(l.before, beforeWidth-(width-width/2), "")
		return markedLine{before: start + end}
	}
	const leastBefore = 12
	l.blamed = ansi.Truncate(l.blamed, width-min(beforeWidth, leastBefore)-min(afterWidth, 1), "…")
	// What comes before gets two thirds of the spare room, and any that what comes after does not need.
	spare := width - ansi.StringWidth(l.blamed)
	keptBefore := min(beforeWidth, max(spare-afterWidth, spare*2/3))
	if keptBefore < beforeWidth {
		l.before = ansi.TruncateLeft(l.before, beforeWidth-keptBefore+1, "…")
	}
	l.after = ansi.Truncate(l.after, spare-keptBefore, "…")
	return l
}

// quoteStyle is how one line of evidence is drawn.
type quoteStyle struct {
	// firstMargin has the line's number, and laterMargin is for any further rows.
	firstMargin string
	laterMargin string
	// width is the room to the right of the margin.
	width int
	// blame is the colour of the part to blame.
	blame []color.Attribute
}
