package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/lists"
)

// This file carries out --omit on a report, which leaves out user data, logs or both.

const omitted = "(left out)"

// Omit takes out of the report all that it quotes of user data, of logs, or of both.
func (r *Report) Omit(userData, logs bool) {
	for i := range r.Findings {
		r.Findings[i].omit(userData, logs)
	}
	for i := range r.Groups {
		r.Groups[i].omit(userData, logs)
	}
}

func (f *Finding) omit(userData, logs bool) {
	hidesUserData := userData && f.fromUserData
	hidesLogs := logs && f.fromLogs
	if !hidesUserData && !hidesLogs {
		return
	}
	// A finding's own sentences may hold a quoted value, so the rule's general ones replace them.
	general := ruleByID(f.Rule)
	f.Summary = general.title + "."
	f.Detail = ""
	f.Fix = general.fix
	f.Snippet = ""
	f.Commands = nil
	// The shared steps hold only names from the account.
	f.Steps = lists.Keep(f.Steps, func(step Step) bool { return step.Shared })
	if userData {
		f.Patch = ""
	}
	for i, cited := range f.Evidence {
		isLog := slices.Contains(f.logSources, cited.Source)
		if (isLog && hidesLogs) || (!isLog && hidesUserData) {
			f.Evidence[i] = Evidence{Source: cited.Source, Line: cited.Line, Text: omitted}
		}
	}
}

func (g *Group) omit(userData, logs bool) {
	g.Outcome = ""
	g.Excerpts = slices.DeleteFunc(g.Excerpts, func(e Excerpt) bool {
		return (e.UserData && userData) || (!e.UserData && logs)
	})
	for i, suspect := range g.Suspects {
		if logs && suspect.fromLogs {
			g.Suspects[i].Why = "A log ends with an error of this stage."
			g.Suspects[i].Next = "Pass a log that covers a few more minutes."
		}
	}
	if userData {
		g.Plan = nil
		for i := range g.Changes {
			g.Changes[i].Diff = ""
		}
	}
}

// recordQuotedSources records whether the finding quotes user data, and which logs it quotes. Omit needs both.
func (c *cause) recordQuotedSources(faults []*fault) {
	for _, f := range faults {
		p := f.pass
		for _, cited := range f.evidence {
			isUserData := isWrittenIn(p.userData, cited.Source) || isWrittenIn(p.userText, cited.Source)
			if isUserData || f.patch != "" {
				c.fromUserData = true
			}
			isFromNodeScript := p.machine() != nil && cited.Source == p.machine().Source
			isLog := f.fromLog || cited.Line > 0 || cited.isClusterLog || isFromNodeScript
			if isLog && !isUserData {
				c.fromLogs = true
				c.logSources = appendNew(c.logSources, cited.Source)
			}
		}
	}
}
