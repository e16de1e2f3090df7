package report

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
)

// This file says what was checked, and what was not, of a group that exists only in a plan or a
// manifest. The report of such a group has the purpose "preflight".

// topic is one thing about a node group that a plan or a manifest may show. Each has either a rule or
// a stage. It was checked if that rule ran, or if that stage has a known result.
type topic struct {
	name  string
	rule  string
	stage string
}

var topics = []topic{
	{name: "the AMI", rule: "ami-mismatch"},
	{name: "disk encryption", rule: "launch-kms-key"},
	{name: "the user data", stage: "bootstrap"},
	{name: "the network", stage: "network"},
	{name: "the role's access to the cluster", stage: "auth"},
	{name: "the role's policies", rule: "node-role-permissions"},
	{name: "the network plugin", rule: "cni-not-ready"},
}

// neverShown is what no plan or manifest can show, because only the account knows it.
const neverShown = "capacity, quotas and organization policies"

func (t topic) isCheckedIn(g analyzers.Group) bool {
	if t.rule != "" {
		return !slices.Contains(g.Unchecked, t.rule)
	}
	return !slices.Contains(g.Ladder, analyzers.Rung{Stage: t.stage, Status: "unknown"})
}

// coverage says what was checked of a group that does not exist yet, and what was not.
func coverage(g analyzers.Group) string {
	var checked, unchecked []string
	for _, t := range topics {
		if t.isCheckedIn(g) {
			checked = append(checked, t.name)
		} else {
			unchecked = append(unchecked, t.name)
		}
	}
	sentence := "Not checked: " + strings.Join(append(unchecked, neverShown), ", ") + "."
	if checked == nil {
		return sentence
	}
	return "Checked: " + strings.Join(checked, ", ") + ". " + sentence
}

// coverageLists says what was checked of the healthy groups in a report on several, because those get
// no section of their own.
func coverageLists(r *analyzers.Report) []sideList {
	healthy := slices.DeleteFunc(slices.Clone(r.Groups), func(g analyzers.Group) bool {
		return g.Verdict != analyzers.Healthy
	})
	if r.Purpose != "preflight" || !isFleet(r) || len(healthy) == 0 {
		return nil
	}
	checked := sideList{Title: "checked in every healthy group"}
	notChecked := sideList{Title: "not checked"}
	for _, t := range topics {
		switch unchecked := slices.DeleteFunc(slices.Clone(healthy), t.isCheckedIn); len(unchecked) {
		case 0:
			checked.Items = append(checked.Items, t.name)
		case len(healthy):
			notChecked.Items = append(notChecked.Items, t.name)
		case 1:
			notChecked.Items = append(notChecked.Items,
				t.name+", in "+groupName(unchecked[0].Scope, unchecked[0].Address))
		default:
			notChecked.Items = append(notChecked.Items, fmt.Sprintf("%s, in %d groups", t.name, len(unchecked)))
		}
	}
	notChecked.Items = append(notChecked.Items, neverShown)
	if checked.Items == nil {
		return []sideList{notChecked}
	}
	return []sideList{checked, notChecked}
}
