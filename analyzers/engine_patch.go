package analyzers

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/redact"
)

// This file makes the patch of user data that a finding offers. A rule gives the edits, and they are offered only
// after a replay has shown that they work. A replay works out what a node will do with its user data, without
// running it. Its result is a boot.Plan.

// verifiedPatch is a diff of the user's own text that fixes all of the running rule's problems. It is
// empty unless a replay of the patched text shows that they are gone, and that nothing else got worse.
func verifiedPatch(p *pass, problems []boot.Problem) string {
	before := p.userPlan
	var edits []boot.Edit
	for _, problem := range problems {
		edits = append(edits, problem.Edits...)
	}
	patched, ok := before.Edited(edits)
	// No file matches a text that was quoted in a ticket, or that is only a part of the user data.
	matchesNoFile := patched.Quoted || (patched.Partial && patched.Origin == nil)
	if !ok || matchesNoFile {
		return ""
	}
	input := before.Input
	input.UserData = patched
	if !isImprovement(p.rule, before, boot.Replay(input)) {
		return ""
	}
	if isFromSourceCode := patched.Origin != nil; isFromSourceCode {
		return sourcePatch(before.Input.UserData, problems, edits)
	}
	return unifiedDiff(before.Input.UserData, patched)
}

// isImprovement says whether an edit has removed all of one rule's problems, and made no other rule's worse.
func isImprovement(fixed *rule, before, after *boot.Plan) bool {
	// The edit must not hide from replay what replay could follow before.
	hidesCode := after.RunsUnreadableCode && !before.RunsUnreadableCode && !before.Broken()
	if after.WhyUnfinished != "" || hidesCode {
		return false
	}
	for _, r := range rules {
		remaining := r.problems(after)
		if len(remaining) == 0 {
			continue
		}
		earlier := r.problems(before)
		// Each list has its worst problem first, and a lower weight is worse.
		isWorse := len(earlier) == 0 || remaining[0].Weight < earlier[0].Weight
		if r == fixed || isWorse {
			return false
		}
	}
	return true
}

// unifiedDiff is the diff between two texts. It shows less context where that keeps a masked secret out
// of it, because a line with a mask would not match the real text. It is empty if that is not enough.
func unifiedDiff(before, after evidence.Document) string {
	name := before.Source
	if strings.Contains(name, " ") {
		name = "user-data"
	}
	edits := udiff.Lines(before.Text, after.Text)
	for context := udiff.DefaultContextLines; context >= 0; context-- {
		diff, err := udiff.ToUnified(name, name, before.Text, edits, max(context, 1))
		if context == 0 {
			diff = redact.WithoutContext(diff) // udiff's own empty ranges are malformed
		}
		if err == nil && !strings.Contains(diff, evidence.Mask) {
			return diff
		}
	}
	return ""
}

// replaceValue is the edit that replaces a value in the user data. There is none if the value is not
// written out there, but comes from a variable.
func replaceValue(plan *boot.Plan, value trace.Text, with string) []boot.Edit {
	if with == "" || plan.Written(value.Span()) != value.String() {
		return nil
	}
	return boot.Replace(value.Span(), with)
}
