package report

import (
	"strings"
	"testing"

	"eksjoin-doctor/analyzers"
)

func TestEachStepIsShownOnceAndInOrder(t *testing.T) {
	shared := []analyzers.Step{
		{Kind: "replace", Text: "Replace them.", Commands: []string{"third"}, Disrupts: "Pods stop.", Shared: true},
		{Kind: "confirm", Text: "Confirm it.", Commands: []string{"fourth"}, Shared: true},
	}
	finding := func(rule, own string) analyzers.Finding {
		steps := append([]analyzers.Step{{
			Kind:     "change",
			Text:     "Make the change.",
			Commands: []string{own},
		}}, shared...)
		return analyzers.Finding{
			Rule: rule, Severity: analyzers.Error, Fix: "Fix it.", Commands: []string{own}, Steps: steps,
			Instances: []string{"i-1"}, Recovery: "replace",
		}
	}
	r := &analyzers.Report{
		Groups:   []analyzers.Group{{Verdict: analyzers.Broken}},
		Findings: []analyzers.Finding{finding("rule-a", "first-command"), finding("rule-b", "second-command")},
	}
	for _, format := range []string{"text", "markdown", "html"} {
		whole := written(t, r, Options{Format: format})
		at := 0
		for _, text := range []string{"first-command", "second-command", "Pods stop.", "third", "fourth"} {
			if strings.Count(whole, text) != 1 || strings.Index(whole, text) < at {
				t.Errorf("%s does not show %q once, in its place:\n%s", format, text, whole)
			}
			at = strings.Index(whole, text)
		}
		if strings.Contains(whole, "Then replace") {
			t.Errorf("%s says twice that the instances are to be replaced", format)
		}
	}
}

func TestHTMLFoldsAwayAPatchThatHoldsACertificate(t *testing.T) {
	certificate := strings.Repeat("QUJD", 300)
	r := &analyzers.Report{
		Groups:   []analyzers.Group{{Verdict: analyzers.Broken}},
		Findings: []analyzers.Finding{{Patch: "@@ -1 +1 @@\n-old " + certificate + "\n+new " + certificate + "\n"}},
	}
	shown, folded, _ := strings.Cut(written(t, r, Options{Format: "html"}), "<details>")
	if !strings.Contains(shown, "+new QUJD") || strings.Contains(shown, certificate) {
		t.Errorf("the page does not open with the short patch:\n%s", shown)
	}
	if !strings.Contains(folded, "+new "+certificate) {
		t.Errorf("the whole patch is not folded away below:\n%s", folded)
	}
}
