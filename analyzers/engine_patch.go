package analyzers

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/redact"
)

// patch is a diff of the user's own text that fixes all of a rule's problems. It is offered only
// if the patched text, replayed, has lost them and gained no other.
func (p *pass) patch(problems []boot.Problem) string {
	var edits []boot.Edit
	for _, problem := range problems {
		edits = append(edits, problem.Edits...)
	}
	document, ok := p.userPlan.Edited(edits)
	if !ok || document.Quoted || (document.Partial && document.Origin == nil) {
		return ""
	}
	input := p.userPlan.Input
	input.UserData = document
	after := boot.Replay(input)
	if after.Refused != "" || after.Opaque && !p.userPlan.Opaque && !p.userPlan.Broken() {
		return ""
	}
	for _, r := range rules {
		now := r.problems(after)
		before := r.problems(p.userPlan)
		if len(now) > 0 && (r == p.rule || len(before) == 0 || now[0].Weight < before[0].Weight) {
			return ""
		}
	}
	if document.Origin != nil {
		return sourcePatch(p.userPlan.Input.UserData, problems, edits)
	}
	return unifiedDiff(p.userPlan.Input.UserData, document)
}

// unifiedDiff leaves masked lines out even as context, where they would keep the patch from
// applying to the real text.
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

// replaceValue is the edit that puts the true value in the place of one that is written out.
func replaceValue(plan *boot.Plan, value trace.Text, with string) []boot.Edit {
	if with == "" || plan.Written(value.Span()) != value.String() {
		return nil
	}
	return boot.Replace(value.Span(), with)
}
