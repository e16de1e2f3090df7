package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// excerptContext is how many lines are kept on each side of a cited log line.
const excerptContext = 4

// excerpts gathers the user's own user data, and each other source that a finding cites.
func (a *analysis) excerpts() []Excerpt {
	cited := map[string][]int{}
	for _, c := range a.causes {
		for _, e := range c.Evidence {
			cited[e.Source] = append(cited[e.Source], e.Line)
		}
	}
	var excerpts []Excerpt
	has := func(source string) bool {
		return slices.ContainsFunc(excerpts, func(e Excerpt) bool { return e.Source == source })
	}
	for _, p := range a.passes {
		for _, document := range []*evidence.Document{p.userText, p.userData} {
			if document == nil || document.Text == "" || has(document.Source) || (document != p.userText && cited[document.Source] == nil) {
				continue
			}
			excerpt := Excerpt{Source: document.Source, UserData: true}
			for i, line := range lines(document.Text) {
				excerpt.Lines = append(excerpt.Lines, Evidence{Line: document.LineOf(i), Text: line})
			}
			excerpts = append(excerpts, excerpt)
		}
	}
	for _, p := range a.instances {
		for _, log := range p.instance.Logs {
			if numbers := cited[log.Source]; numbers != nil && !has(log.Source) {
				excerpts = append(excerpts, around(log, numbers))
			}
		}
	}
	return excerpts
}

func around(log evidence.Log, numbers []int) Excerpt {
	excerpt := Excerpt{Source: log.Source}
	for _, line := range log.Lines {
		if slices.ContainsFunc(numbers, func(n int) bool { return max(n-line.Number, line.Number-n) <= excerptContext }) {
			excerpt.Lines = append(excerpt.Lines, Evidence{Line: line.Number, Text: line.Text})
		}
	}
	return excerpt
}

// settings lists what the node ends up with, and the line that set each.
func (p *pass) settings() []Setting {
	if p.plan == nil {
		return nil
	}
	var settings []Setting
	for _, setting := range p.plan.Settings() {
		origin := p.cite(setting.Origin)
		settings = append(settings, Setting{setting.Name, setting.Value, origin.Source, origin.Line})
	}
	return settings
}
