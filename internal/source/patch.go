package source

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// contextLines is few, as each one more may hold a secret.
const contextLines = 1

// View leads from user data, as it is after masking, back to its source.
type View struct {
	origin *evidence.Origin
	lines  []string
	// shown holds the lines of source that are known, and have no part in anything that was masked.
	shown map[evidence.Place]string
}

// ViewOf returns nil for user data that has no source, or whose source was not saved.
func ViewOf(document evidence.Document) *View {
	v := &View{origin: document.Origin, lines: slices.Collect(strings.Lines(document.Text))}
	v.shown = map[evidence.Place]string{}
	if v.origin == nil || len(v.lines) == 0 || len(v.origin.Lines) != len(v.lines) {
		return nil
	}
	for _, file := range v.origin.Sources {
		for _, line := range file.Lines {
			if !strings.Contains(line.Text, evidence.Mask) {
				v.shown[evidence.Place{Source: file.Source, Line: line.Number}] = line.Text
			}
		}
	}
	for i, line := range v.origin.Lines {
		if line.Sum != sum(v.lines[i]) {
			for _, stretch := range line.Stretches {
				delete(v.shown, stretch.Place)
			}
		}
	}
	return v
}

// point is a place in source.
type point struct {
	evidence.Written
	// stretch is the one that holds it.
	stretch *evidence.Stretch
}

// locate turns an offset in the user data into a line, from 0, and an offset in that.
func (v *View) locate(offset int) (line, column int) {
	for line < len(v.lines)-1 && offset >= len(v.lines[line]) {
		offset -= len(v.lines[line])
		line++
	}
	return line, offset
}

// pointAt finds the byte at an offset. With after, it finds the place just after that byte.
func (v *View) pointAt(offset int, after bool) (point, bool) {
	if offset < 0 {
		return point{}, false
	}
	line, column := v.locate(offset)
	stretches := v.origin.Lines[line].Stretches
	at := slices.IndexFunc(stretches, func(s evidence.Stretch) bool { return s.Start <= column && column < s.End })
	if at < 0 || stretches[at].Syntax == "" {
		return point{}, false
	}
	p := point{stretches[at].Written, &stretches[at]}
	if _, isShown := v.shown[p.Place]; !isShown {
		return point{}, false
	}
	if after {
		column++
	}
	before := v.lines[line][p.stretch.Start:column]
	if isBlock(p.Syntax) && strings.HasSuffix(before, "\n") {
		p.Line++
		p.Column = 0
		return p, true
	}
	p.Column += len(escape(before, p.Syntax))
	return p, true
}

// Cite is the user's own line for a place in the user data, if that place is written there.
func (v *View) Cite(offset, width int) (origin boot.Origin, found bool) {
	start, found := v.pointAt(offset, false)
	if !found {
		return v.citeExpression(offset)
	}
	text := strings.TrimSuffix(v.shown[start.Place], "\r")
	origin = boot.Origin{Source: start.Source, Line: start.Line, Text: text, Column: min(start.Column, len(text))}
	if end, found := v.pointAt(offset+width-1, true); found && width > 0 && end.Place == start.Place {
		origin.Width = max(0, min(end.Column, len(text))-origin.Column)
	}
	return origin, true
}

// citeExpression is the line of an expression that stands among text which is written out.
func (v *View) citeExpression(offset int) (origin boot.Origin, found bool) {
	line, column := v.locate(offset)
	stretches := v.origin.Lines[line].Stretches
	for _, s := range stretches {
		text, isShown := v.shown[s.Place]
		isBeside := func(other evidence.Stretch) bool { return other.Place == s.Place && other.Syntax != "" }
		if s.Start <= column && column < s.End && isShown && slices.ContainsFunc(stretches, isBeside) {
			return boot.Origin{Source: s.Source, Line: s.Line, Text: strings.TrimSuffix(text, "\r")}, true
		}
	}
	return origin, false
}

// IsOwn says whether the user wrote the byte at an offset, or something that gives it.
func (v *View) IsOwn(offset int) bool {
	line, column := v.locate(offset)
	return slices.ContainsFunc(v.origin.Lines[line].Stretches, func(s evidence.Stretch) bool {
		return s.Start <= column && column < s.End
	})
}

// HeredocEnding returns the heredoc whose last line end is that of the line at an offset, if there is one.
func (v *View) HeredocEnding(offset int) (file string, heredoc *evidence.Heredoc) {
	line, _ := v.locate(offset)
	for _, stretch := range v.origin.Lines[line].Stretches {
		if stretch.Heredoc != nil && stretch.End == len(v.lines[line]) {
			return stretch.Source, stretch.Heredoc
		}
	}
	return "", nil
}

// change replaces a stretch of a file. The end's line may be a later one.
type change struct {
	start, end evidence.Written
	with       string
}

// Chomp is the patch that wraps a heredoc in chomp().
func (v *View) Chomp(file string, heredoc *evidence.Heredoc) string {
	opens := evidence.Written{Place: evidence.Place{Source: file, Line: heredoc.Line}, Column: heredoc.Column}
	closes := evidence.Written{Place: evidence.Place{Source: file, Line: heredoc.LastLine}}
	last := strings.TrimSuffix(v.shown[closes.Place], "\r")
	closes.Column = len(last)
	return v.diff([]change{{opens, opens, "chomp("}, {closes, closes, "\n" + last[:lex.Indent(last)] + ")"}})
}

// Patch makes edits of the user data in its source. It is empty unless all of them can be made.
func (v *View) Patch(edits []boot.Edit) string {
	text := strings.Join(v.lines, "")
	var changes []change
	for _, edit := range edits {
		c, ok := v.change(text, edit)
		if !ok {
			return ""
		}
		changes = append(changes, c)
	}
	return v.diff(changes)
}

func (v *View) change(text string, edit boot.Edit) (c change, ok bool) {
	from := edit.At.Start
	to := edit.At.End
	with := edit.With
	isWholeLines := func(s string) bool { return s == "" || strings.HasSuffix(s, "\n") }
	byLines := isWholeLines(text[:from]) && isWholeLines(text[from:to]) && isWholeLines(with)
	// What stays the same may be something that is not written in the source.
	for !byLines && from < to && with != "" && text[to-1] == with[len(with)-1] {
		to--
		with = with[:len(with)-1]
	}
	for !byLines && from < to && with != "" && text[from] == with[0] {
		from++
		with = with[1:]
	}
	start, end, ok := v.span(from, to)
	if !ok {
		return c, false
	}
	c = change{start: start.Written, end: end.Written}
	if c.with, ok = spell(with, start.Written); !ok || !isBlock(start.Syntax) {
		return c, ok
	}
	margin := strings.Repeat(" ", start.Margin)
	if line := v.shown[start.Place]; lex.Indent(line) >= start.Margin {
		margin = line[:start.Margin]
	}
	if startsLine := start.Column <= start.Margin; byLines && startsLine {
		c.start.Column = 0
		c.end.Column = 0
		c.with = indented("\n"+c.with, margin)[1:]
		return c, true
	}
	// The rest of the line follows new text that ends in a line end.
	if c.with = indented(c.with, margin); strings.HasSuffix(c.with, "\n") && !strings.HasPrefix(text[to:], "\n") {
		c.with += margin
	}
	if end.Column == 0 && from < to {
		// The next line keeps its own margin, or is joined to this one without it.
		c.end.Column = min(start.Margin, len(v.shown[end.Place]))
		return c, end.stretch.Heredoc == nil && to < len(text) && v.IsOwn(to)
	}
	return c, true
}

// indented adds a margin to each line but the first. An empty line gets none, as a heredoc would keep it.
func indented(text, margin string) string {
	lines := strings.Split(text, "\n")
	for i := 1; i < len(lines); i++ {
		if lines[i] != "" {
			lines[i] = margin + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

// span finds a range of the user data that is written in one piece.
func (v *View) span(from, to int) (start, end point, ok bool) {
	if start, ok = v.pointAt(from, false); from == to {
		if !ok {
			start, ok = v.pointAt(from-1, true)
		}
		return start, start, ok
	}
	last := start
	for offset := from; ok && offset < to; offset++ {
		var next point
		next, ok = v.pointAt(offset, false)
		isNextLine := isBlock(next.Syntax) && next.Source == last.Source && next.Line == last.Line+1
		ok = ok && (next.stretch == last.stretch || isNextLine)
		last = next
	}
	end, found := v.pointAt(to-1, true)
	return start, end, ok && found
}

var needsNoQuotes = regexp.MustCompile(`^[\w./=+ -]*$`)

// spell writes new text in the syntax of its place.
func spell(text string, at evidence.Written) (string, bool) {
	if at.Substituted {
		text = strings.ReplaceAll(text, "${", "${!")
	}
	isFolded := at.Syntax == evidence.SingleQuoted && strings.Contains(text, "\n")
	if isFolded || (at.Syntax == evidence.Unquoted && !needsNoQuotes.MatchString(text)) {
		return "", false
	}
	return escape(text, at.Syntax), !strings.Contains(text, evidence.Mask)
}

// diff is a patch for git apply. It is empty if it would show a line that is not to be shown.
func (v *View) diff(changes []change) string {
	byFile := map[string][]change{}
	for _, c := range changes {
		byFile[c.start.Source] = append(byFile[c.start.Source], c)
	}
	var patch strings.Builder
	for _, name := range slices.Sorted(maps.Keys(byFile)) {
		at := slices.IndexFunc(v.origin.Sources, func(file evidence.Log) bool { return file.Source == name })
		if at < 0 {
			return ""
		}
		diff := v.diffOf(v.origin.Sources[at], byFile[name])
		if diff == "" {
			return ""
		}
		patch.WriteString(diff)
	}
	return patch.String()
}

func (v *View) diffOf(file evidence.Log, changes []change) string {
	lines := make([]string, file.Total)
	starts := make([]int, file.Total+1)
	for i := range lines {
		text, isShown := v.shown[evidence.Place{Source: file.Source, Line: i + 1}]
		if lines[i] = text; !isShown {
			lines[i] = evidence.Mask
		}
		starts[i+1] = starts[i] + len(lines[i]) + 1
	}
	var edits []udiff.Edit
	for _, c := range changes {
		if c.end.Line > len(lines) {
			return ""
		}
		with := c.with
		if strings.HasSuffix(lines[c.start.Line-1], "\r") {
			with = strings.ReplaceAll(strings.ReplaceAll(with, "\r\n", "\n"), "\n", "\r\n")
		}
		edits = append(edits, udiff.Edit{
			Start: starts[c.start.Line-1] + c.start.Column, End: starts[c.end.Line-1] + c.end.Column, New: with,
		})
	}
	// Two lines of user data may come from one of source.
	slices.SortStableFunc(edits, func(a, b udiff.Edit) int { return cmp.Compare(a.Start, b.Start) })
	before := strings.Join(lines, "\n")
	after, err := udiff.Apply(before, slices.Compact(edits))
	if err != nil {
		return ""
	}
	name := filepath.ToSlash(filepath.Clean(file.Source))
	diff, err := udiff.ToUnified("a/"+name, "b/"+name, before, udiff.Lines(before, after), contextLines)
	if err != nil || strings.Contains(diff, evidence.Mask) {
		return ""
	}
	return diff
}
