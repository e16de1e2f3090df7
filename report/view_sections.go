package report

import "eksjoin-doctor/analyzers"

// section is a group with its findings.
type section struct {
	analyzers.Group
	Findings []analyzers.Finding
}

// sections pairs each of the report's groups with its findings.
func sections(r *analyzers.Report) []section {
	byScope := map[analyzers.Scope][]analyzers.Finding{}
	for _, f := range r.Findings {
		byScope[f.Scope] = append(byScope[f.Scope], f)
	}
	all := make([]section, len(r.Groups))
	for i, g := range r.Groups {
		all[i] = section{g, byScope[g.Scope]}
	}
	return all
}

// isFleet says whether the report opens with a table of groups.
func isFleet(r *analyzers.Report) bool { return len(r.Groups) != 1 || r.Purpose == "audit" }

// isDetailed says whether a group gets a section of its own.
func (s section) isDetailed(r *analyzers.Report) bool {
	return !isFleet(r) || s.Verdict != analyzers.Healthy || len(s.Plan) > 0
}
