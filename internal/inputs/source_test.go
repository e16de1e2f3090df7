package inputs_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/testkit/saved"
	"eksjoin-doctor/report"
)

func analyzed(t *testing.T, paths ...string) *analyzers.Report {
	t.Helper()
	snapshot, err := inputs.Read(paths, nil, inputs.Facts{}, intake.New(nil))
	if err != nil {
		t.Fatal(err)
	}
	r := analyzers.Analyze(snapshot)
	if all := saved.JSON(t, snapshot) + fmt.Sprint(r); strings.Contains(all, "tulip") {
		t.Errorf("a secret is in %s", all)
	}
	return r
}

// outcome is the first finding with its place, or else the verdict.
func outcome(r *analyzers.Report) string {
	if len(r.Findings) == 0 {
		return string(r.Verdict)
	}
	f := r.Findings[0]
	place := fmt.Sprintf("%s %s:%d", f.Rule, f.File, f.Line)
	if f.Patch != "" {
		return place + " patched"
	}
	return place
}

func gitApply(t *testing.T, patch string) {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	apply := exec.CommandContext(t.Context(), "git", "apply")
	apply.Stdin = strings.NewReader(patch)
	if said, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("git apply: %s\n%s", said, patch)
	}
}

var header = regexp.MustCompile(`(?m)^(give|want): (.*)$`)

// Each case is a folder. Where it has a patch, git applies that, and the folder is then healthy.
func TestSource(t *testing.T) {
	names, _ := filepath.Glob("testdata/source/*.txtar")
	for _, name := range names {
		archive, err := txtar.ParseFile(name)
		if err != nil {
			t.Fatal(err)
		}
		asks := map[string]string{"give": "."}
		for _, match := range header.FindAllStringSubmatch(string(archive.Comment), -1) {
			asks[match[1]] = match[2]
		}
		lineEnds := []string{"\n"}
		// Terraform passes a heredoc's line ends on to the node, and YAML and JSON do not.
		if !strings.HasSuffix(archive.Files[0].Name, ".tf") {
			lineEnds = append(lineEnds, "\r\n")
		}
		for _, end := range lineEnds {
			t.Run(filepath.Base(name), func(t *testing.T) {
				files := map[string]string{}
				for _, file := range archive.Files {
					files[file.Name] = strings.ReplaceAll(string(file.Data), "\n", end)
				}
				t.Chdir(save(t, files))
				r := analyzed(t, strings.Fields(asks["give"])...)
				if got := outcome(r); got != asks["want"] {
					t.Fatalf("got %s, want %s\n%+v\n%v", got, asks["want"], r.Findings, r.Gaps)
				}
				if strings.HasSuffix(asks["want"], "patched") {
					gitApply(t, r.Findings[0].Patch)
					if after := analyzed(t, strings.Fields(asks["give"])...); outcome(after) != "healthy" {
						t.Errorf("this leaves %s:\n%s", outcome(after), r.Findings[0].Patch)
					}
				}
			})
		}
	}
}

const (
	groupOfTemplate = "resource \"aws_eks_node_group\" \"a\" {\n  launch_template { id = aws_launch_template.a.id }\n}\n"
	splitCall       = "#!/bin/bash\n/etc/eks/bootstrap.sh prod\n  --use-max-pods false\n"
)

func templateOf(userData string) string {
	return "resource \"aws_launch_template\" \"a\" {\n  image_id = \"ami-1\"\n  user_data = " + userData + "\n}\n" +
		groupOfTemplate
}

func TestNoLinkLeadsOutOfTheFolder(t *testing.T) {
	t.Chdir(save(t, map[string]string{
		"out/boot.sh": splitCall, "out/main.tf": templateOf(`filebase64("${path.module}/boot.sh")`),
		"file/main.tf": templateOf(`filebase64("boot.sh")`), "within/main.tf": templateOf(`filebase64("boot.sh")`),
		"within/real.sh": splitCall, "module/main.tf": "module \"a\" {\n  source = \"./nodes\"\n}\n",
		"source/other.tf": "locals {}\n",
	}))
	for link, target := range map[string]string{
		"file/boot.sh": "../out/boot.sh", "within/boot.sh": "real.sh",
		"module/nodes": "../out", "source/main.tf": "../out/main.tf",
	} {
		if err := os.Symlink(target, link); err != nil {
			t.Skip(err)
		}
	}
	for given, isRead := range map[string]bool{
		"out": true, "within": true, "file": false, "file/main.tf": false, "module": false, "source": false,
	} {
		if r := analyzed(t, given); (r.Verdict == analyzers.Broken) != isRead || r.Verdict == analyzers.Healthy {
			t.Errorf("%s is %s", given, outcome(r))
		}
	}
}

func TestSourceThatExpandsWithoutEndIsAGap(t *testing.T) {
	doubling := func(first, next string) string {
		text := "locals {\n  a0 = " + first + "\n"
		for i := range 60 {
			text += fmt.Sprintf("  a%d = %s\n", i+1, strings.ReplaceAll(next, "@", fmt.Sprint("local.a", i)))
		}
		return text + "}\n" + templateOf("base64encode(jsonencode(local.a60))")
	}
	aliases := "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\na0: &a0 [x]\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	substitution := `"x"`
	for range 30 {
		substitution = `{"Fn::Sub": ["${a}${a}${a}", {"a": ` + substitution + `}]}`
	}
	for name, files := range map[string]map[string]string{
		"strings":   {"main.tf": doubling(`"x"`, `"${@}${@}"`)},
		"lists":     {"main.tf": doubling(`["x"]`, `[@, @]`)},
		"numbers":   {"main.tf": doubling(`9`, `@ * @`)},
		"replace":   {"main.tf": doubling(`"xx"`, `replace(@, "x", @)`)},
		"loops":     {"main.tf": templateOf(`jsonencode([for a in range(999) : [for b in range(999) : range(999)]])`)},
		"widths":    {"main.tf": templateOf(`base64encode(format("%999999999999s", ""))`)},
		"nesting":   {"main.tf": templateOf(strings.Repeat("(", 99) + "1" + strings.Repeat(")", 99))},
		"operators": {"main.tf": templateOf(strings.Repeat("!", 900_000) + "true")},
		"itself":    {"main.tf": "locals {\n  a = local.a\n}\n" + templateOf("local.a")},
		"templates": {"main.tf": templateOf(`templatefile("a", {})`),
			"a": `${templatefile("a", {})}${templatefile("a", {})}`},
		"modules": {"main.tf": "module \"a\" {\n  source = \"./\"\n  count = 99\n}\n"},
		"aliases": {"a.yaml": aliases},
		"functions": {"a.json": `{"Resources": {"A": {"Type": "AWS::EC2::LaunchTemplate", "Properties": ` +
			`{"LaunchTemplateData": {"UserData": ` + substitution + `}}}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(save(t, files))
			if r := analyzed(t, "."); outcome(r) != "inconclusive" || len(r.Gaps) == 0 {
				t.Errorf("got %s, with gaps %v", outcome(r), r.Gaps)
			}
		})
	}
}

func TestAPlanIsCitedByItsSource(t *testing.T) {
	plan := func(change string) string {
		return `{"format_version": "1.2", "terraform_version": "1.9.0", "planned_values": {"root_module": {}},
		"resource_changes": [
		{"address": "aws_launch_template.a", "mode": "managed", "type": "aws_launch_template", "name": "a",
		 "change": {"actions": ["create"], ` + change + `}},
		{"address": "aws_eks_node_group.a", "mode": "managed", "type": "aws_eks_node_group", "name": "a",
		 "change": {"actions": ["create"], "after": {"cluster_name": "prod",
		 "launch_template": [{"name": "a", "version": "$Latest"}]}}}]}`
	}
	written := templateOf("base64encode(<<-EOT\n    #!/bin/bash\n    /etc/eks/bootstrap.sh ${var.name}\n" +
		"      --use-max-pods false\n  EOT\n  )")
	for name, change := range map[string]string{
		"known":   `"after": {"name": "a", "image_id": "ami-1", "user_data": "` + saved.Base64(splitCall) + `"}`,
		"unknown": `"after": {"name": "a", "image_id": "ami-1"}, "after_unknown": {"user_data": true}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(save(t, map[string]string{"plan.json": plan(change), "main.tf": written}))
			r := analyzed(t, "plan.json", ".")
			if got := outcome(r); got != "bootstrap-command-split main.tf:5 patched" {
				t.Fatalf("got %s, with gaps %v", got, r.Gaps)
			}
			var sarif bytes.Buffer
			if err := report.Write(&sarif, r, report.Options{Format: "sarif"}); err != nil {
				t.Fatal(err)
			}
			if !regexp.MustCompile(`"uri": "main.tf"\s*},\s*"region": \{\s*"startLine": 5\b`).Match(sarif.Bytes()) {
				t.Errorf("SARIF does not point at the line:\n%s", &sarif)
			}
			gitApply(t, r.Findings[0].Patch)
		})
	}
}

func FuzzSource(f *testing.F) {
	names, _ := filepath.Glob("testdata/source/*.txtar")
	for _, name := range names {
		if archive, err := txtar.ParseFile(name); err == nil {
			f.Add(string(archive.Files[0].Data))
		}
	}
	path := filepath.Join(f.TempDir(), "source")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		snapshot, err := inputs.Read([]string{path}, nil, inputs.Facts{}, intake.New(nil))
		if err != nil {
			return
		}
		for _, finding := range analyzers.Analyze(snapshot).Findings {
			if lines := strings.Count(text, "\n") + 1; finding.File != "" && (finding.Line < 1 || finding.Line > lines) {
				t.Errorf("%s is on line %d of %d", finding.Rule, finding.Line, lines)
			}
		}
	})
}
