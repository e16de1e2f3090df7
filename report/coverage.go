package report

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
)

// subject is what a plan or a manifest may show. It was checked if its stage passed or has a finding,
// or if its rule ran.
type subject struct{ name, stage, rule string }

var subjects = []subject{
	{name: "the AMI", rule: "ami-mismatch"},
	{name: "disk encryption", rule: "launch-kms-key"},
	{name: "the user data", stage: "bootstrap"},
	{name: "the network", stage: "network"},
	{name: "the role's access to the cluster", stage: "auth"},
	{name: "the role's policies", rule: "node-role-permissions"},
	{name: "the network plugin", rule: "cni-not-ready"},
}

// neverShown is what only an account shows.
const neverShown = "capacity, quotas and organization policies"

func (s subject) isCheckedIn(g analyzers.Group) bool {
	if s.rule != "" {
		return !slices.Contains(g.Unchecked, s.rule)
	}
	return !slices.Contains(g.Ladder, analyzers.Rung{Stage: s.stage, Status: "unknown"})
}

// coverage says what was checked of a group that does not exist yet, and what was not.
func coverage(g analyzers.Group) string {
	var checked, open []string
	for _, s := range subjects {
		if s.isCheckedIn(g) {
			checked = append(checked, s.name)
		} else {
			open = append(open, s.name)
		}
	}
	sentence := "Not checked: " + strings.Join(append(open, neverShown), ", ") + "."
	if checked == nil {
		return sentence
	}
	return "Checked: " + strings.Join(checked, ", ") + ". " + sentence
}

// coverageLists says the same of several groups, of which the healthy ones get no section.
func coverageLists(r *analyzers.Report) []sideList {
	healthy := slices.DeleteFunc(slices.Clone(r.Groups), func(g analyzers.Group) bool {
		return g.Verdict != analyzers.Healthy
	})
	if r.Purpose != "preflight" || !isFleet(r) || len(healthy) == 0 {
		return nil
	}
	checked := sideList{Title: "checked in every healthy group"}
	open := sideList{Title: "not checked"}
	for _, s := range subjects {
		switch unchecked := slices.DeleteFunc(slices.Clone(healthy), s.isCheckedIn); len(unchecked) {
		case 0:
			checked.Items = append(checked.Items, s.name)
		case len(healthy):
			open.Items = append(open.Items, s.name)
		case 1:
			open.Items = append(open.Items, s.name+", in "+groupName(unchecked[0].Scope, unchecked[0].Address))
		default:
			open.Items = append(open.Items, fmt.Sprintf("%s, in %d groups", s.name, len(unchecked)))
		}
	}
	open.Items = append(open.Items, neverShown)
	if checked.Items == nil {
		return []sideList{open}
	}
	return []sideList{checked, open}
}
