package main

import (
	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/walk"
)

// ownFields are the report's fields that hold only the tool's own words. They are never masked, because
// baselines and scripts rely on them.
var ownFields = lex.Set(`Rule Fingerprint CausedBy Stage Confidence Recovery Baseline Purpose Shard Status State Type OS
	Unchecked Kind Tool`)

// maskReport masks what --redact matches in a finished report. A patch and an underline depend on the length
// of the text, so both are corrected afterwards.
func maskReport(r *analyzers.Report, patterns *redact.Patterns) {
	// Rewrite gives the report new slices, so this one keeps the text as it was.
	unmasked := r.Findings
	walk.Rewrite(r, walk.Visitor{Field: patterns.Mask, Skip: ownFields})
	for i, finding := range unmasked {
		r.Findings[i].Patch = patterns.MaskPatch(finding.Patch)
		for j, cited := range finding.Evidence {
			if cited.Length == 0 {
				continue
			}
			mark := patterns.MoveMark(cited.Text, redact.Match{Start: cited.Offset, End: cited.Offset + cited.Length})
			r.Findings[i].Evidence[j].Offset = mark.Start
			r.Findings[i].Evidence[j].Length = mark.End - mark.Start
		}
	}
}
