package report

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
)

// This file makes the opening of a report on several groups: the counts of their verdicts, and their table.

// tally counts the groups by verdict.
func tally(r *analyzers.Report) string {
	verdicts := map[analyzers.Verdict]int{}
	for _, g := range r.Groups {
		verdicts[g.Verdict]++
	}
	var parts []string
	for _, verdict := range []analyzers.Verdict{
		analyzers.Broken, analyzers.Inconclusive, analyzers.AtRisk, analyzers.Healthy,
	} {
		if verdicts[verdict] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", verdicts[verdict], verdict))
		}
	}
	line := joinKnown(": ", counted(len(r.Groups), "group"), strings.Join(parts, ", "))
	if r.Shard != "" {
		line += " (shard " + r.Shard + ")"
	}
	return line + "."
}

// baselineTally counts the findings against the earlier report of --baseline. It is empty without one.
func baselineTally(r *analyzers.Report) string {
	if !r.Compared {
		return ""
	}
	fresh := 0
	for _, f := range r.Findings {
		if f.Baseline == "new" {
			fresh++
		}
	}
	return fmt.Sprintf("Since the baseline: %d new, %d standing, %d resolved, %d unverified.", fresh,
		len(r.Findings)-fresh, len(r.Resolved), len(r.Unverified))
}

// fleetTable has a heading, and a row for each of these groups. It leaves out a column that would say nothing.
func fleetTable(r *analyzers.Report, groups []section) [][]string {
	hasAccounts := slices.ContainsFunc(r.Groups, func(g analyzers.Group) bool {
		return g.Account != r.Groups[0].Account
	})
	hasRegions := slices.ContainsFunc(r.Groups, func(g analyzers.Group) bool { return g.Region != r.Groups[0].Region })
	rows := make([][]string, 1+len(groups))
	addColumn := func(heading string, cell func(section) string) {
		rows[0] = append(rows[0], heading)
		for i, s := range groups {
			rows[i+1] = append(rows[i+1], cell(s))
		}
	}
	addColumn("verdict", func(s section) string { return string(s.Verdict) })
	if hasAccounts {
		addColumn("account", func(s section) string { return s.Account })
	}
	if hasRegions {
		addColumn("region", func(s section) string { return s.Region })
	}
	addColumn("group", func(s section) string { return groupName(s.Scope, s.Address) })
	if r.Purpose != "preflight" {
		addColumn("joined", func(s section) string { return joinedCell(s.Group) })
	}
	addColumn("first finding", firstRule)
	return rows
}

func firstRule(s section) string {
	if len(s.Findings) == 0 {
		return ""
	}
	return s.Findings[0].Rule
}

// joinedCell is the table's cell for how many of a group's instances have joined, such as "2/3".
func joinedCell(g analyzers.Group) string {
	joined := 0
	running := 0
	for _, instance := range g.Instances {
		switch {
		case instance.Terminated:
			continue
		case instance.State == "unknown":
			return "?"
		case instance.State == "joined":
			joined++
		}
		running++
	}
	if g.InstancesUnknown {
		return "?"
	}
	return fmt.Sprintf("%d/%d", joined, running)
}
