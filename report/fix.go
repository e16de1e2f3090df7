package report

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
)

// fixView is a finding's fix as people read it. It has steps or, for a finding with none, bare commands.
type fixView struct {
	Text     string
	Commands []string
	Steps    []numberedStep
}

type numberedStep struct {
	analyzers.Step
	Number int
}

// fixesOf shows each step of a group's findings once: those that they share come after the last one's own.
func fixesOf(findings []analyzers.Finding) []fixView {
	isShared := func(step analyzers.Step) bool { return step.Shared }
	last := -1
	for i, f := range findings {
		if slices.ContainsFunc(f.Steps, isShared) {
			last = i
		}
	}
	fixes := make([]fixView, len(findings))
	shown := map[string]bool{}
	for i, f := range findings {
		fix := fixView{Text: f.Fix}
		if last < 0 {
			fix.Text = joinKnown(" ", f.Fix, recoveryNote(f))
		}
		if len(f.Steps) == 0 {
			fix.Commands = f.Commands
		}
		if i < last && slices.ContainsFunc(f.Steps, isShared) {
			fix.Text += " The steps go on under " + findings[last].Rule + ", and cover this fault too."
		}
		for _, step := range f.Steps {
			key := step.Text + strings.Join(step.Commands, "\n")
			if !shown[key] && (!step.Shared || i == last) {
				shown[key] = true
				fix.Steps = append(fix.Steps, numberedStep{step, len(shown)})
			}
		}
		fixes[i] = fix
	}
	return fixes
}

// recoveryNote stands in for the steps, which need an account.
func recoveryNote(f analyzers.Finding) string {
	switch {
	case len(f.Instances) == 0:
		return ""
	case f.Recovery == "replace":
		return "Then replace the instances: they do not recover by themselves."
	case f.Recovery == "self":
		return "The instances then recover by themselves."
	}
	return ""
}

// stepsAsText lists all of a finding's steps, for a format in which each finding stands alone.
func stepsAsText(f analyzers.Finding) string {
	var lines []string
	for i, step := range f.Steps {
		lines = append(lines, fmt.Sprintf("%d. %s", i+1, joinKnown(" ", step.Text, step.Disrupts)))
		lines = append(lines, step.Commands...)
	}
	return strings.Join(lines, "\n")
}
