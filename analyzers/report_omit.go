package analyzers

import (
	"slices"
	"strings"
)

const omitted = "(left out)"

// Omit takes out of the report all that it quotes of user data, of logs, or of both. A finding's
// own words may hold a quoted value, so they give way to its rule's.
func (r *Report) Omit(userData, logs bool) {
	for i := range r.Findings {
		finding := &r.Findings[i]
		if quotes := (userData && finding.fromUserData) || (logs && finding.fromLogs); !quotes {
			continue
		}
		general := ruleByID(finding.Rule)
		finding.Summary = general.title + "."
		finding.Detail = ""
		finding.Fix = general.fix
		finding.Snippet = ""
		finding.Commands = nil
		// The shared steps are made of the account's names alone.
		finding.Steps = slices.DeleteFunc(slices.Clone(finding.Steps), func(step Step) bool { return !step.Shared })
		if userData {
			finding.Patch = ""
		}
		for j, cited := range finding.Evidence {
			if isLog := slices.Contains(finding.logSources, cited.Source); (isLog && logs) || (!isLog && userData && finding.fromUserData) {
				finding.Evidence[j] = Evidence{Source: cited.Source, Line: cited.Line, Text: omitted}
			}
		}
	}
	for i := range r.Groups {
		group := &r.Groups[i]
		group.Outcome = ""
		group.Excerpts = slices.DeleteFunc(group.Excerpts, func(e Excerpt) bool { return (e.UserData && userData) || (!e.UserData && logs) })
		for j := range group.Suspects {
			if logs && group.Suspects[j].fromLogs {
				group.Suspects[j].Why = "A log ends with an error of this stage."
				group.Suspects[j].Next = "Give a log that runs a few minutes longer."
			}
		}
		if userData {
			group.Plan = nil
			for j := range group.Changes {
				group.Changes[j].Diff = ""
			}
		}
	}
}

// traceSources records what the finding may quote, for Omit.
func (c *cause) traceSources(faults []*fault) {
	for _, f := range faults {
		p := f.pass
		for _, cited := range f.evidence {
			inUserData := isWrittenIn(p.userData, cited.Source) || isWrittenIn(p.userText, cited.Source)
			c.fromUserData = c.fromUserData || inUserData || f.patch != ""
			if !inUserData && (f.fromLog || cited.Line > 0 || strings.Contains(cited.Source, " log of ") || (p.machine() != nil && cited.Source == p.machine().Source)) {
				c.fromLogs = true
				c.logSources = appendNew(c.logSources, cited.Source)
			}
		}
	}
}
