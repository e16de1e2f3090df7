package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/lists"
)

// This file makes the lists that close a report. A gap is a source that could not be read.

// gapLine is one line of the "not read" list. It stands for all the gaps that have the same reason.
type gapLine struct{ Sources, Reason, Hint string }

// gapLines groups the report's gaps by their reason, in the order in which the reasons first appear.
func gapLines(r *analyzers.Report) []gapLine {
	var lines []gapLine
	gapsOf := map[gapLine][]analyzers.Gap{}
	for _, gap := range r.Gaps {
		key := gapLine{Reason: gap.Reason, Hint: gap.Hint}
		if gapsOf[key] == nil {
			lines = append(lines, key)
		}
		gapsOf[key] = append(gapsOf[key], gap)
	}
	for i, key := range lines {
		lines[i].Sources = gapSources(r, gapsOf[key])
		var permissions []string
		for _, gap := range gapsOf[key] {
			if gap.Permission != "" && !slices.Contains(permissions, gap.Permission) {
				permissions = append(permissions, gap.Permission)
			}
		}
		if permissions != nil {
			lines[i].Reason += " (needs " + strings.Join(permissions, ", ") + ")"
		}
	}
	return lines
}

// gapSources names the first few sources that could not be read. In a report on several groups, it also
// says where each is.
func gapSources(r *analyzers.Report, gaps []analyzers.Gap) string {
	const most = 3
	var sources []string
	for _, gap := range gaps {
		source := gap.Source
		where := cmp.Or(joinKnown("/", gap.Cluster, gap.Group), joinKnown(" ", gap.Account, gap.Region))
		if isFleet(r) && where != "" {
			source += " (" + where + ")"
		}
		sources = append(sources, source)
	}
	if len(sources) > most+1 {
		sources = append(sources[:most], fmt.Sprintf("and %d more", len(sources)-most))
	}
	return strings.Join(sources, ", ")
}

// sideList is a titled list that comes after the findings, such as the suppressed ones.
type sideList struct {
	Title string
	Items []string
}

// sideLists returns the lists that close a report: the findings that are not current, and what was checked.
func sideLists(r *analyzers.Report) []sideList {
	return slices.Concat(
		findingList("resolved since the baseline", r.Resolved),
		findingList("in the baseline, but could not be checked", r.Unverified),
		findingList("suppressed", r.Suppressed),
		coverageLists(r),
	)
}

// findingList returns one list of the findings, or none if there are no findings.
func findingList(title string, findings []analyzers.Finding) []sideList {
	if len(findings) == 0 {
		return nil
	}
	items := lists.Convert(findings, func(f analyzers.Finding) string {
		return joinKnown(": ", f.Rule+" in "+groupName(f.Scope, f.Address), f.SuppressedBecause)
	})
	return []sideList{{Title: title, Items: items}}
}
