package boot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// Cause is the ID of the rule that reports a problem.
type Cause string

// The causes that show while user data is read.
const (
	Encoding        Cause = "userdata-encoding"
	NotExecuted     Cause = "userdata-not-executed"
	MIMEInvalid     Cause = "userdata-mime-invalid"
	WrongOS         Cause = "userdata-wrong-os"
	Syntax          Cause = "userdata-syntax"
	Unrendered      Cause = "userdata-unrendered"
	Aborted         Cause = "userdata-aborted"
	CommandSplit    Cause = "bootstrap-command-split"
	ArgumentInvalid Cause = "bootstrap-argument-invalid"
	Unexpanded      Cause = "bootstrap-unexpanded"
	ConfigInvalid   Cause = "nodeconfig-invalid"
	SettingsInvalid Cause = "bottlerocket-settings-invalid"
)

// Causes lists them all.
var Causes = []Cause{
	Encoding, NotExecuted, MIMEInvalid, WrongOS, Syntax, Unrendered, Aborted,
	CommandSplit, ArgumentInvalid, Unexpanded, ConfigInvalid, SettingsInvalid,
}

// Weight is what a problem does to the node, from the worst down.
type Weight int

// The weights.
const (
	// Blocks keeps the node from joining.
	Blocks Weight = iota
	// Degrades lets it join, broken or with its user data cut short.
	Degrades
	// Warns lets it join and work, though not as the user meant.
	Warns
	// Suspect may be harmless: it rests on a fact that is not known.
	Suspect
	// loses is a script that never runs. It becomes Blocks or Degrades once it is known whether
	// something else bootstraps the node.
	loses
)

// Problem is one fault of the user data.
type Problem struct {
	Cause  Cause
	Weight Weight
	// Summary is one sentence. Detail and Outcome are a few words each, and may be empty.
	Summary, Detail, Outcome, Fix string
	Marks                         []Mark
	// Quotes are what it rests on outside the user data.
	Quotes []Quote
	// Edits fix it, where that is mechanical.
	Edits []Edit

	// NotReady says that the node registers in spite of it, and stays NotReady.
	NotReady bool

	// missing says that a call lacks a value, which an unset variable would explain.
	missing bool
}

// Quote is a setting that is not in the user data.
type Quote struct{ Source, Text string }

// Start is the first line of the user data.
var Start = trace.Span{}

// Mark is a place to show, with a few words on it.
type Mark struct {
	At   trace.Span
	Note string
}

// At is one mark.
func At(at trace.Span, note string) []Mark { return []Mark{{at, note}} }

// Edit replaces a span of the user data.
type Edit struct {
	At   trace.Span
	With string
}

// Replace is the edit of a span. There is none for text that was computed rather than written.
func Replace(at trace.Span, with string) []Edit {
	if at.Empty() || at.Start < 0 {
		return nil
	}
	return []Edit{{at, with}}
}

// Insert is the edit that adds text at an offset.
func Insert(offset int, text string) []Edit {
	return []Edit{{trace.Span{Start: offset, End: offset}, text}}
}

// DropLines is the edit that removes the lines of a span.
func (p *Plan) DropLines(at trace.Span) []Edit {
	if at.Empty() {
		return nil
	}
	return Replace(p.wholeLines(at), "")
}

// wholeLines widens a span to its lines, with the last one's line end.
func (p *Plan) wholeLines(at trace.Span) trace.Span {
	text := p.Input.UserData.Text
	at.Start = strings.LastIndexByte(text[:min(max(at.Start, 0), len(text))], '\n') + 1
	last := min(max(at.Start, at.End-1), len(text))
	if at.End = len(text); strings.Contains(text[last:], "\n") {
		at.End = last + strings.IndexByte(text[last:], '\n') + 1
	}
	return at
}

// Edited is the user data with the edits made, in the user's own line ends. It is refused where
// edits overlap, or touch a masked line.
func (p *Plan) Edited(edits []Edit) (document evidence.Document, ok bool) {
	document = p.Input.UserData
	text := document.Text
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Compare(a.At.Start, b.At.Start) })
	firstLine, _, _ := strings.Cut(text, "\n")
	var out strings.Builder
	done := 0
	for _, edit := range slices.Compact(edits) {
		if edit.At.Start < done || edit.At.End > len(text) || edit.At.End < edit.At.Start {
			return document, false
		}
		// Source has the expression in the place of a value that is not known, so the rest of its line can change.
		touched := p.wholeLines(edit.At)
		if document.Origin != nil {
			touched = edit.At
		}
		if !edit.At.Empty() && strings.Contains(p.Written(touched), evidence.Mask) {
			return document, false
		}
		if strings.HasSuffix(firstLine, "\r") {
			edit.With = strings.ReplaceAll(strings.ReplaceAll(edit.With, "\r\n", "\n"), "\n", "\r\n")
		}
		out.WriteString(text[done:edit.At.Start] + edit.With)
		done = edit.At.End
	}
	document.Text = out.String() + text[done:]
	document.Bytes.Size += len(document.Text) - len(text)
	return document, document.Text != text
}

// lineRange names the lines of a span, as "line 4" or "lines 4 to 9".
func (p *Plan) lineRange(at trace.Span) string {
	first := p.Line(at)
	last := p.LastLine(at)
	if last <= first {
		return fmt.Sprintf("line %d", first)
	}
	return fmt.Sprintf("lines %d to %d", first, last)
}
