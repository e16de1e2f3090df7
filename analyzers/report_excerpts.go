package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file picks the user data and the log lines that the HTML report shows in full.

// excerptContext is how many lines are kept on each side of a cited log line.
const excerptContext = 4

// excerpts gathers the texts that the HTML report shows: the user data that the user wrote, any other
// user data that a finding cites, and the lines around each cited line of a log.
func (a *groupAnalysis) excerpts() []Excerpt {
	citedLines := map[string][]int{}
	for _, c := range a.causes {
		for _, e := range c.Evidence {
			citedLines[e.Source] = append(citedLines[e.Source], e.Line)
		}
	}
	var excerpts []Excerpt
	isIncluded := map[string]bool{}
	for _, p := range a.passes {
		for _, document := range []*evidence.Document{p.userText, p.userData} {
			if document == nil || document.Text == "" || isIncluded[document.Source] {
				continue
			}
			if document == p.userText || citedLines[document.Source] != nil {
				isIncluded[document.Source] = true
				excerpts = append(excerpts, wholeDocument(document))
			}
		}
	}
	for _, p := range a.instances {
		for _, log := range p.instance.Logs {
			if numbers := citedLines[log.Source]; numbers != nil && !isIncluded[log.Source] {
				isIncluded[log.Source] = true
				excerpts = append(excerpts, excerptAround(log, numbers))
			}
		}
	}
	return excerpts
}

func wholeDocument(document *evidence.Document) Excerpt {
	excerpt := Excerpt{Source: document.Source, UserData: true}
	for i, line := range splitLines(document.Text) {
		excerpt.Lines = append(excerpt.Lines, Evidence{Line: document.LineOf(i), Text: line})
	}
	return excerpt
}

// excerptAround keeps the lines of a log that are near the given line numbers.
func excerptAround(log evidence.Log, numbers []int) Excerpt {
	excerpt := Excerpt{Source: log.Source}
	for _, line := range log.Lines {
		isNear := func(cited int) bool {
			return line.Number >= cited-excerptContext && line.Number <= cited+excerptContext
		}
		if slices.ContainsFunc(numbers, isNear) {
			excerpt.Lines = append(excerpt.Lines, Evidence{Line: line.Number, Text: line.Text})
		}
	}
	return excerpt
}
