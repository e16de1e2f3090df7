package source

// This file turns edits of user data into a patch of the source that it comes from. A block is a string in which each
// line is a line of the file, such as a heredoc. A stretch is a part of one line of user data that is written in one
// place. v.shown has only the lines of source that were saved and hold no secret.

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

// contextLines is the number of unchanged lines around a change in a patch. It is small, because any line may hold
// a secret.
const contextLines = 1

// fileEdit replaces a range of a file, which may take several lines.
type fileEdit struct {
	start, end evidence.Written
	newText    string
}

// Chomp returns the patch that wraps a heredoc of Terraform in chomp().
func (v *View) Chomp(file string, heredoc *evidence.Heredoc) string {
	opens := evidence.Written{Place: evidence.Place{Source: file, Line: heredoc.Line}, Column: heredoc.Column}
	closes := evidence.Written{Place: evidence.Place{Source: file, Line: heredoc.LastLine}}
	lastLine := strings.TrimSuffix(v.shown[closes.Place], "\r")
	closes.Column = len(lastLine)
	indent := lastLine[:lex.Indent(lastLine)]
	return v.diff([]fileEdit{
		{start: opens, end: opens, newText: "chomp("},
		{start: closes, end: closes, newText: "\n" + indent + ")"},
	})
}

// Patch returns a patch that makes these edits of the user data in its source. It returns "" unless all of them
// can be made.
func (v *View) Patch(edits []boot.Edit) string {
	text := strings.Join(v.lines, "")
	var changes []fileEdit
	for _, edit := range edits {
		change, ok := v.editInSource(text, edit)
		if !ok {
			return ""
		}
		changes = append(changes, change)
	}
	return v.diff(changes)
}

// editInSource turns an edit of the user data into an edit of its source, and reports whether that is possible.
func (v *View) editInSource(userData string, edit boot.Edit) (fileEdit, bool) {
	isWholeLines := func(text string) bool { return text == "" || strings.HasSuffix(text, "\n") }
	byLines := isWholeLines(userData[:edit.At.Start]) &&
		isWholeLines(userData[edit.At.Start:edit.At.End]) &&
		isWholeLines(edit.With)
	if !byLines {
		edit = narrowed(edit, userData)
	}
	start, end, found := v.span(edit.At.Start, edit.At.End)
	if !found {
		return fileEdit{}, false
	}
	newText, ok := inSyntax(edit.With, start.Written)
	change := fileEdit{start: start.Written, end: end.Written, newText: newText}
	if !ok || !isBlock(start.Syntax) {
		return change, ok
	}

	// In a block, each new line needs the block's indentation.
	margin := strings.Repeat(" ", start.Margin)
	if line := v.shown[start.Place]; lex.Indent(line) >= start.Margin {
		margin = line[:start.Margin]
	}
	if startsLine := start.Column <= start.Margin; byLines && startsLine {
		change.start.Column = 0
		change.end.Column = 0
		// The extra line break, which is cut off again, makes the first line get a margin too.
		change.newText = indented("\n"+newText, margin)[1:]
		return change, true
	}
	change.newText = indented(newText, margin)
	rest := userData[edit.At.End:]
	if strings.HasSuffix(change.newText, "\n") && !strings.HasPrefix(rest, "\n") {
		change.newText += margin // The rest of the old line now starts a line of its own.
	}
	if removesLineBreak := end.Column == 0 && edit.At.Start < edit.At.End; removesLineBreak {
		// The next line's indentation is removed too. That line must belong to the same block.
		change.end.Column = min(start.Margin, len(v.shown[end.Place]))
		return change, end.stretch.Heredoc == nil && rest != "" && v.IsUsersText(edit.At.End)
	}
	return change, true
}

// narrowed drops the text at both ends of an edit that it does not change. That text may not be written out in the
// source, and would then prevent a patch.
func narrowed(edit boot.Edit, userData string) boot.Edit {
	canNarrow := func() bool { return edit.At.Start < edit.At.End && edit.With != "" }
	for canNarrow() && userData[edit.At.End-1] == edit.With[len(edit.With)-1] {
		edit.At.End--
		edit.With = edit.With[:len(edit.With)-1]
	}
	for canNarrow() && userData[edit.At.Start] == edit.With[0] {
		edit.At.Start++
		edit.With = edit.With[1:]
	}
	return edit
}

// indented adds a margin to each line but the first. An empty line gets none, because a heredoc would keep those
// spaces.
func indented(text, margin string) string {
	lines := strings.Split(text, "\n")
	for i := 1; i < len(lines); i++ {
		if lines[i] != "" {
			lines[i] = margin + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

// span returns the places in the source of a range of the user data. It reports false unless the whole range is
// written out there in one piece.
func (v *View) span(from, to int) (start, end point, ok bool) {
	start, ok = v.pointAt(from)
	if from == to {
		if !ok {
			start, ok = v.pointAfter(from - 1) // Text can also be inserted after the byte before.
		}
		return start, start, ok
	}
	last := start
	for offset := from; offset < to; offset++ {
		next, found := v.pointAt(offset)
		isNextLine := isBlock(next.Syntax) && next.Source == last.Source && next.Line == last.Line+1
		if !found || (next.stretch != last.stretch && !isNextLine) {
			return point{}, point{}, false
		}
		last = next
	}
	end, ok = v.pointAfter(to - 1)
	return start, end, ok
}

// needsNoQuotes matches a text that is safe in a YAML value without quotes, such as "--max-pods=58".
var needsNoQuotes = regexp.MustCompile(`^[\w./=+ -]*$`)

// inSyntax escapes new text for the string that it goes into. It reports false if that kind of string cannot hold
// it.
func inSyntax(text string, at evidence.Written) (string, bool) {
	if at.Substituted {
		text = strings.ReplaceAll(text, "${", "${!") // This is the escape of CloudFormation's Fn::Sub.
	}
	// YAML turns a line break between single quotes into a space.
	isFolded := at.Syntax == evidence.SingleQuoted && strings.Contains(text, "\n")
	if isFolded || (at.Syntax == evidence.Unquoted && !needsNoQuotes.MatchString(text)) {
		return "", false
	}
	return escape(text, at.Syntax), !strings.Contains(text, evidence.Mask)
}

// diff returns a patch for git apply. It returns "" if the patch would have a line that must not be shown.
func (v *View) diff(changes []fileEdit) string {
	byFile := map[string][]fileEdit{}
	for _, change := range changes {
		byFile[change.start.Source] = append(byFile[change.start.Source], change)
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

// diffOf returns the part of the patch for one file, or "".
func (v *View) diffOf(file evidence.Log, changes []fileEdit) string {
	// The file is rebuilt with a mask for each line that was not saved. A patch with a mask in it is not given.
	lines := make([]string, file.Total)
	starts := make([]int, file.Total+1)
	for i := range lines {
		text, isShown := v.shown[evidence.Place{Source: file.Source, Line: i + 1}]
		lines[i] = text
		if !isShown {
			lines[i] = evidence.Mask
		}
		starts[i+1] = starts[i] + len(lines[i]) + 1
	}
	var edits []udiff.Edit
	for _, change := range changes {
		if change.end.Line > len(lines) {
			return ""
		}
		with := change.newText
		if strings.HasSuffix(lines[change.start.Line-1], "\r") {
			with = strings.ReplaceAll(strings.ReplaceAll(with, "\r\n", "\n"), "\n", "\r\n")
		}
		edits = append(edits, udiff.Edit{
			Start: starts[change.start.Line-1] + change.start.Column,
			End:   starts[change.end.Line-1] + change.end.Column,
			New:   with,
		})
	}
	// Two lines of user data may come from the same line of source, so equal edits are made only once.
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
