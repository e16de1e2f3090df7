package logs

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// LostBytes stands in a line for a run of NUL bytes, which a crash leaves in place of what was never written.
const LostBytes = "␀"

const (
	// narrowest is the least width of a terminal that is looked for.
	narrowest = 60
	// mostRows bounds the rows of one wrapped line.
	mostRows = 200
)

var pagerStatus = regexp.MustCompile(`^(?:lines \d+-\d+\S*(?: \(END\)| \d+%)?|\(END\)|--More--.*|~|\.\.\.skipping\.\.\.) *$`)

// screen is what the terminal that a log was copied from has done to its lines.
type screen struct {
	// wrapsAt is the width at which long lines go on in the next row, and cutsAt that at which a pager
	// ends them with a mark. Either is 0 where it did not.
	wrapsAt, cutsAt int
	// ellipsized says that systemctl status has taken the middle out of long lines.
	ellipsized bool
}

// measure finds the terminal's width: many rows have it, and hardly any is longer.
func measure(lines []evidence.Line) screen {
	var s screen
	wrapped := map[int]int{}
	cut := map[int]int{}
	broken := map[int]bool{}
	widths := make([]int, len(lines))
	for i, line := range lines {
		s.ellipsized = s.ellipsized || strings.HasPrefix(line.Text, "Hint: Some lines were ellipsized")
		widths[i] = utf8.RuneCountInString(line.Text)
		switch {
		case widths[i] < narrowest:
		case lex.HasSuffix(line.Text, ">", "$"):
			cut[widths[i]]++
		case i+1 < len(lines) && goesOn(line, lines[i+1]):
			wrapped[widths[i]]++
			// One row is enough to go by, where it stops in the middle of something.
			if next := lines[i+1].Text; startsLog(line.Text) && (hasOpenQuote(line.Text) || !unicode.IsUpper(rune(next[0]))) && !SpeaksBare(next) {
				broken[widths[i]] = true
			}
		}
	}
	s.wrapsAt = commonWidth(wrapped, widths)
	if s.wrapsAt == 0 && len(widths) > 0 && broken[slices.Max(widths)] {
		s.wrapsAt = slices.Max(widths)
	}
	s.cutsAt = commonWidth(cut, widths)
	return s
}

func commonWidth(rows map[int]int, widths []int) int {
	common := 0
	for width, count := range rows {
		if count > rows[common] || count == rows[common] && width > common {
			common = width
		}
	}
	longer := 0
	for _, width := range widths {
		if width > common {
			longer++
		}
	}
	if rows[common] < 2 || longer*4 > rows[common] {
		return 0
	}
	return common
}

// goesOn says whether the second line may be the rest of the first.
func goesOn(line, next evidence.Line) bool {
	if next.Number != line.Number+1 || strings.TrimSpace(next.Text) == "" || lex.HasPrefix(next.Text, "+ ", "++ ", "  ", "-- ", "Hint: ", "lines ", "ci-info", `{"`) {
		return false
	}
	s, _ := cutStamp(next.Text)
	return s.clock == unstamped && !startsLog(next.Text) && !IsPrompt(next.Text) && !sameStart(line.Text, next.Text)
}

// sameStart says whether two lines share a prefix, or are rows of one table.
func sameStart(a, b string) bool {
	const enough = 8
	if len(a) < enough || len(b) < enough {
		return false
	}
	return a[:enough] == b[:enough] || lineNumber.MatchString(opening(a)) && lineNumber.MatchString(opening(b))
}

// unwrap returns the whole of the first line, and says how many rows it took.
func (s screen) unwrap(lines []evidence.Line) (string, int) {
	text := lines[0].Text
	used := 1
	for ; s.wrapsAt > 0 && used < min(len(lines), mostRows); used++ {
		// A copy drops the space that a row ends in.
		dropped := s.wrapsAt - utf8.RuneCountInString(lines[used-1].Text)
		if dropped < 0 || dropped > 1 || !goesOn(lines[used-1], lines[used]) {
			break
		}
		text += strings.Repeat(" ", dropped) + lines[used].Text
	}
	return text, used
}

// markCut notes a line that has lost its end or its middle. row is the last that the line took.
func (s screen) markCut(r *record, row string) {
	if !r.framed {
		return
	}
	marked := lex.HasSuffix(row, ">", "$")
	switch {
	case marked && (utf8.RuneCountInString(row) == s.cutsAt || hasOpenQuote(r.message)):
		r.cut = true
		r.message = r.message[:max(0, len(r.message)-1)]
	case s.ellipsized && r.unit != "systemd":
		r.cut = lex.Contains(r.message, "...", "…")
	default:
		r.cut = strings.HasSuffix(row, " [cut]") || isKlog(r.message) && hasOpenQuote(r.message)
	}
}

func hasOpenQuote(text string) bool {
	return (strings.Count(text, `"`)-strings.Count(text, `\"`))%2 == 1
}
