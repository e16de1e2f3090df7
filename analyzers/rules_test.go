package analyzers

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryRuleIsDescribedAndHasBothExamples(t *testing.T) {
	seen := map[string]bool{}
	for _, r := range rules {
		if seen[r.id] || !regexp.MustCompile(`^[a-z]+(-[a-z]+)+$`).MatchString(r.id) {
			t.Errorf("the ID %q is used twice, or is not in the house style", r.id)
		}
		seen[r.id] = true
		if r.title == "" || r.explain == "" || r.fix == "" || len(r.links) == 0 {
			t.Errorf("%s lacks a title, an explanation, a fix or a link", r.id)
		}
		var fires, staysSilent bool
		note := func(name string, wants []string) {
			found := slices.ContainsFunc(wants, func(line string) bool {
				return slices.Contains(strings.Fields(line), r.id)
			})
			fires = fires || found
			staysSilent = staysSilent || (!found && strings.HasSuffix(name, "-ok"))
		}
		for _, path := range fileExamples(t, r.id) {
			note(strings.TrimSuffix(filepath.Base(path), ".txtar"), readExample(t, path).wants)
		}
		for _, example := range accountExamples {
			if example.rule == r.id {
				note(example.name, example.want)
			}
		}
		if !fires || !staysSilent {
			t.Errorf("%s needs an example that fires (has one: %t) and an -ok look-alike (has one: %t)", r.id, fires,
				staysSilent)
		}
	}
	for _, r := range rules {
		for _, symptom := range r.symptoms {
			if !seen[symptom] {
				t.Errorf("%s names the symptom %s, which is no rule", r.id, symptom)
			}
		}
	}
}
