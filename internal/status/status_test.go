package status_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/status"
)

func isStatus(body string) bool {
	var facts status.Facts
	text := status.Text{Source: "f", Body: body}
	return facts.ReadDocuments(text) || facts.ReadTables(text) || facts.ReadCLIRows(text)
}

func TestOtherTextsAreLeftAlone(t *testing.T) {
	for _, text := range []string{
		"Note: the nodegroup has issues\nand the conditions are odd.\n",
		"Nodes Ready and waiting\n",
		"apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster:\n    name: a\n",
		`{"InstanceId": "i-0123456789abcdef0", "Output": "booting"}`,
		`{"format_version": "1.2", "values": {"mapRoles": "[]", "endpoint": "a"}}`,
		"Name: shop-7hx2m\nNamespace: shop\nNode: a/10.0.0.1\n",
	} {
		if isStatus(text) {
			t.Errorf("taken for status output: %q", text)
		}
	}
}

func TestSecretsAndPeopleStayOut(t *testing.T) {
	text := `kind: Node
metadata: {name: a}
status:
  conditions:
  - {type: Ready, status: "False", message: "pulling with password=Zq81hTr0pLm3 failed"}
---
kind: ConfigMap
data:
  mapRoles: |
    - {rolearn: "arn:aws:iam::111122223333:role/dana", username: dana, groups: [viewers, editors]}
`
	snapshot, err := inputs.Read([]string{"-"}, strings.NewReader(text), inputs.Facts{}, intake.New(nil))
	if err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(snapshot)
	saved := string(data)
	if err != nil || !strings.Contains(saved, "password="+evidence.Mask) || strings.Contains(saved, "dana") {
		t.Errorf("got %s, %v", saved, err)
	}
}

func examples(tb testing.TB) []string {
	tb.Helper()
	paths, _ := filepath.Glob("../../analyzers/testdata/status/*.txtar")
	var texts []string
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			tb.Fatal(err)
		}
		for _, file := range txtar.Parse(data).Files {
			texts = append(texts, string(file.Data))
		}
	}
	if len(texts) == 0 {
		tb.Fatal("there are no examples")
	}
	return texts
}

func TestACopyThatIsCutAnywhereCanBeBuilt(t *testing.T) {
	for _, whole := range examples(t) {
		for at := 0; at < len(whole); at += 3 {
			build(t, whole[:at])
			build(t, whole[at:])
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range examples(f) {
		f.Add(text)
	}
	f.Fuzz(build)
}

var evidenceReader = intake.New(nil)

func build(t *testing.T, body string) {
	t.Helper()
	var facts status.Facts
	text := status.Text{Source: "f", Body: body}
	if !facts.ReadDocuments(text) && !facts.ReadTables(text) && !facts.ReadCLIRows(text) {
		return
	}
	if err := facts.AddTo(&evidence.Builder{}, evidenceReader); err != nil {
		t.Errorf("%q: %v", body, err)
	}
}
