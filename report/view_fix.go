package report

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
)

// fixView is a finding's fix as people read it. It has numbered steps or, if the finding has none, only commands.
type fixView struct {
	Text     string
	Commands []string
	Steps    []numberedStep
}

type numberedStep struct {
	analyzers.Step
	Number int
}

// fixesOf lays out the fixes of one group's findings. The findings may share steps, such as a new
// template version. Those are shown once, under the last finding that has them.
func fixesOf(findings []analyzers.Finding) []fixView {
	lastSharing := -1
	for i, f := range findings {
		if hasSharedSteps(f) {
			lastSharing = i
		}
	}
	fixes := make([]fixView, len(findings))
	isShown := map[string]bool{}
	for i, f := range findings {
		fix := fixView{Text: f.Fix}
		if lastSharing < 0 {
			fix.Text = joinKnown(" ", f.Fix, recoveryNote(f))
		}
		if len(f.Steps) == 0 {
			fix.Commands = f.Commands
		}
		if i < lastSharing && hasSharedSteps(f) {
			fix.Text += " The steps continue under " + findings[lastSharing].Rule + ", and cover this fault too."
		}
		for _, step := range f.Steps {
			key := step.Text + strings.Join(step.Commands, "\n")
			if isShown[key] || (step.Shared && i != lastSharing) {
				continue
			}
			isShown[key] = true
			fix.Steps = append(fix.Steps, numberedStep{Step: step, Number: len(isShown)})
		}
		fixes[i] = fix
	}
	return fixes
}

func hasSharedSteps(f analyzers.Finding) bool {
	return slices.ContainsFunc(f.Steps, func(step analyzers.Step) bool { return step.Shared })
}

// recoveryNote says whether instances must be replaced, for a finding that has no steps to say so.
func recoveryNote(f analyzers.Finding) string {
	switch {
	case len(f.Instances) == 0:
		return ""
	case f.Recovery == "replace":
		return "Then replace the instances, because they do not recover by themselves."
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
