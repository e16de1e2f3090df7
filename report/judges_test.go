package report

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/xeipuuv/gojsonschema"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	source "github.com/yuin/goldmark/text"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/testkit/judge"
)

// sarifSchema is OASIS's, out of the go-sarif module, whose own Validate judges only its own structs.
func sarifSchema(t *testing.T) string {
	t.Helper()
	folder, err := exec.Command(judge.Find(t, "go"), "list", "-f", "{{.Dir}}", reflect.TypeFor[sarif.Report]().PkgPath()).Output()
	if err != nil {
		t.Fatal(err)
	}
	code, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(folder)), "schema.go"))
	if err != nil {
		t.Fatal(err)
	}
	return string(code[bytes.IndexByte(code, '{') : bytes.LastIndexByte(code, '}')+1])
}

func TestSARIFMeetsItsSchema(t *testing.T) {
	schema, err := gojsonschema.NewSchema(gojsonschema.NewStringLoader(sarifSchema(t)))
	if err != nil {
		t.Fatal(err)
	}
	faults := func(log string) []gojsonschema.ResultError {
		result, err := schema.Validate(gojsonschema.NewStringLoader(log))
		if err != nil {
			t.Fatal(err)
		}
		return result.Errors()
	}
	for _, r := range []*analyzers.Report{sample(t, "group"), sample(t, "fleet"), hostile(t, "group")} {
		log := written(t, r, Options{Format: "sarif", Version: "1.0.0"})
		if found := faults(log); len(found) > 0 {
			t.Error(found)
		}
		if len(faults(strings.ReplaceAll(log, `"level": "error"`, `"level": "fatal"`))) == 0 {
			t.Error("the schema lets a wrong level through")
		}
		if got, want := strings.Count(log, `"ruleId"`), len(r.Findings)+len(r.Suppressed); got != want {
			t.Errorf("%d results, want %d", got, want)
		}
	}
}

func TestPrometheusParsesTheMetrics(t *testing.T) {
	for _, r := range []*analyzers.Report{sample(t, "fleet"), hostile(t, "fleet")} {
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(written(t, r, Options{Format: "prometheus"})))
		if err != nil {
			t.Fatal(err)
		}
		if groups, findings := len(families["eksjoin_group_verdict"].Metric), len(families["eksjoin_finding"].Metric); groups != len(r.Groups) || findings != len(r.Findings) {
			t.Errorf("%d groups and %d findings, want %d and %d", groups, findings, len(r.Groups), len(r.Findings))
		}
	}
}

// structure counts what GitHub's Markdown makes of a text, but for the words themselves.
func structure(t *testing.T, markdown string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(source.NewReader([]byte(markdown)))
	if err := ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering && node.Kind() != ast.KindText && node.Kind() != ast.KindCodeSpan {
			counts[node.Kind().String()]++
		}
		return ast.WalkContinue, nil
	}); err != nil {
		t.Fatal(err)
	}
	return counts
}

func TestMarkdownKeepsTextText(t *testing.T) {
	clean := structure(t, written(t, sample(t, "group"), Options{Format: "markdown"}))
	if diff := cmp.Diff(clean, structure(t, written(t, hostile(t, "group"), Options{Format: "markdown"}))); diff != "" {
		t.Errorf("hostile text changes the page:\n%s", diff)
	}
	for _, text := range []string{
		"- item", "1. item", "+ item", "# title", "> quote", "===", "    code", "__REDACTED__", "a | b", "<!-- x -->",
		"a@example.com", "$x$",
	} {
		if kinds := slices.Sorted(maps.Keys(structure(t, "before\n"+inline(text)))); !slices.Equal(kinds, []string{"Document", "Paragraph"}) {
			t.Errorf("%q becomes %v", text, kinds)
		}
	}
}

func TestAWrappedCommandStillPastes(t *testing.T) {
	command := `printf '%s\n' --a-long-flag-that-fills-the-line 'it'\''s one --word that is quoted, and long enough to be tempting' --last value`
	var out bytes.Buffer
	text{terminal: newTerminal(&out, Options{Width: narrowest})}.command("  ", command)
	run := func(script string) string {
		output, err := exec.Command(judge.Find(t, "bash"), "-c", script).Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(output)
	}
	if strings.Count(out.String(), "\n") < 2 || run(out.String()) != run(command) {
		t.Errorf("it is not wrapped, or runs differently:\n%s", out.String())
	}
}
