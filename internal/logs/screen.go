package logs

// This file undoes what a terminal or a pager did to a log that was copied from the screen. A row is one line of the
// screen, so a long line of the log may take several rows.

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// LostBytes is put into a line in place of a run of NUL bytes, which a crash leaves where a write was lost.
const LostBytes = "␀"

const (
	// minScreenWidth is the width of the narrowest terminal that is recognised.
	minScreenWidth = 60
	// maxWrappedRows is the most rows that one wrapped line may take.
	maxWrappedRows = 200
)

// pagerStatus matches a line that less or more prints itself, such as "lines 1-40/40 (END)" or "--More--".
var pagerStatus = regexp.MustCompile(`^(?:lines \d+-\d+\S*(?: \(END\)| \d+%)?|` +
	`\(END\)|--More--.*|~|\.\.\.skipping\.\.\.) *$`)

// screen describes the terminal that a log was copied from.
type screen struct {
	// wrapsAt is the width at which the terminal wrapped long lines, or 0 if it did not.
	wrapsAt int
	// cutsAt is the width at which a pager cut long lines off and marked them with ">" or "$", or 0.
	cutsAt int
	// ellipsized says that systemctl status has taken the middle out of long lines.
	ellipsized bool
}

// measureScreen works out from the lines of a log what the terminal did to them.
func measureScreen(lines []evidence.Line) screen {
	var s screen
	// These maps are keyed by the width of a row.
	wrappedRows := map[int]int{}
	cutRows := map[int]int{}
	stopsMidway := map[int]bool{}
	widths := make([]int, len(lines))
	for i, line := range lines {
		s.ellipsized = s.ellipsized || strings.HasPrefix(line.Text, "Hint: Some lines were ellipsized")
		width := utf8.RuneCountInString(line.Text)
		widths[i] = width
		switch {
		case width < minScreenWidth:
			continue
		case lex.HasSuffix(line.Text, ">", "$"):
			cutRows[width]++
		case i+1 < len(lines) && mayContinue(line, lines[i+1]):
			wrappedRows[width]++
			if breaksMidway(line.Text, lines[i+1].Text) {
				stopsMidway[width] = true
			}
		}
	}
	s.wrapsAt = commonWidth(wrappedRows, widths)
	// One row is enough to show the width, if it is the longest and stops in the middle of a message.
	if s.wrapsAt == 0 && len(widths) > 0 && stopsMidway[slices.Max(widths)] {
		s.wrapsAt = slices.Max(widths)
	}
	s.cutsAt = commonWidth(cutRows, widths)
	return s
}

// breaksMidway reports whether a row of a log stops inside a quote or a sentence, which the next row continues.
func breaksMidway(row, next string) bool {
	if !startsLog(row) || StartsAsNodeOutput(next) {
		return false
	}
	return hasOpenQuote(row) || !unicode.IsUpper(rune(next[0]))
}

// commonWidth returns the terminal's width: many of the counted rows have it, and hardly any line is longer.
// rows counts the rows of each width, and widths has the width of every line. It returns 0 if no width fits.
func commonWidth(rows map[int]int, widths []int) int {
	common := 0
	for width, count := range rows {
		winsTie := count == rows[common] && width > common
		if count > rows[common] || winsTie {
			common = width
		}
	}
	longer := 0
	for _, width := range widths {
		if width > common {
			longer++
		}
	}
	const rowsPerLongerLine = 4
	if rows[common] < 2 || longer*rowsPerLongerLine > rows[common] {
		return 0
	}
	return common
}

// mayContinue reports whether the next line may be the rest of a line that the terminal wrapped.
func mayContinue(line, next evidence.Line) bool {
	if next.Number != line.Number+1 || strings.TrimSpace(next.Text) == "" {
		return false
	}
	if lex.HasPrefix(next.Text, "+ ", "++ ", "  ", "-- ", "Hint: ", "lines ", "ci-info", `{"`) {
		return false
	}
	s, _ := cutStamp(next.Text)
	return s.clock == unstamped && !startsLog(next.Text) && !IsPrompt(next.Text) && !sameStart(line.Text, next.Text)
}

// sameStart reports whether two lines share a prefix, or are rows of one table.
func sameStart(a, b string) bool {
	const enough = 8
	if len(a) < enough || len(b) < enough {
		return false
	}
	if a[:enough] == b[:enough] {
		return true
	}
	return lineNumber.MatchString(lineStart(a)) && lineNumber.MatchString(lineStart(b))
}

// unwrap joins the rows of the first line, and returns its text and the number of rows that it took.
func (s screen) unwrap(lines []evidence.Line) (string, int) {
	text := lines[0].Text
	used := 1
	for ; s.wrapsAt > 0 && used < min(len(lines), maxWrappedRows); used++ {
		// A row that is one character short has lost the space at its end when it was copied.
		dropped := s.wrapsAt - utf8.RuneCountInString(lines[used-1].Text)
		if dropped < 0 || dropped > 1 || !mayContinue(lines[used-1], lines[used]) {
			break
		}
		text += strings.Repeat(" ", dropped) + lines[used].Text
	}
	return text, used
}

// markCut sets r.cut if the line has lost its end or its middle. row is the last row of the line on the screen.
func (s screen) markCut(r *record, row string) {
	if !r.looksLikeLog {
		return
	}
	hasPagerMark := lex.HasSuffix(row, ">", "$")
	switch {
	case hasPagerMark && (utf8.RuneCountInString(row) == s.cutsAt || hasOpenQuote(r.message)):
		r.cut = true
		r.message = r.message[:max(0, len(r.message)-1)]
	case s.ellipsized && r.unit != "systemd":
		r.cut = lex.Contains(r.message, "...", "…")
	default:
		r.cut = strings.HasSuffix(row, " [cut]") || (isKlog(r.message) && hasOpenQuote(r.message))
	}
}

// hasOpenQuote reports whether a double quote is opened and never closed.
func hasOpenQuote(text string) bool {
	return (strings.Count(text, `"`)-strings.Count(text, `\"`))%2 == 1
}
