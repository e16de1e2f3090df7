package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"eksjoin-doctor/internal/testkit/judge"
)

const repository = "../.."

func pages(t *testing.T) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(repository, "docs", "*.md"))
	if err != nil {
		t.Fatal(err)
	}
	return append(paths, filepath.Join(repository, "README.md"), filepath.Join(repository, "CONTRIBUTING.md"))
}

// blocks returns a page's fenced code in one language.
func blocks(page, language string) []string {
	var found []string
	for _, match := range regexp.MustCompile("(?ms)^ *```"+language+"\n(.*?)^ *```$").FindAllStringSubmatch(page, -1) {
		found = append(found, match[1])
	}
	return found
}

// desk is a folder with the files that commands name, and a shell that reaches only the estate.
type desk struct {
	folder string
	env    []string
}

// otherPrograms stand in for those that the manual's commands name beside ours. The rest
// are put out of reach, so that no page can make a test call another host.
const otherPrograms = `
product=$(command -v eksjoin-doctor); reader=$(command -v cat); PATH=/nonexistent
eksjoin-doctor() { "$product" "$@"; }
cat() { "$reader" "$@"; }
ssh() { cat > /dev/null; cat "$HOME/cloud-init-output.log"; }
journalctl() { cat "$HOME/cloud-init-output.log"; }
terraform() { if [ "$1" = show ]; then cat "$HOME/plan.json"; fi; }
tofu() { terraform "$@"; }
pbpaste() { echo 'NodeCreationFailure: Instances failed to join the kubernetes cluster'; }
kubectl() {
	case $1 in
	get) cat "$HOME/ec2nodeclass.yaml" ;;
	describe) printf 'Name: node\nRoles: <none>\nTaints: <none>\n' ;;
	*) cat > /dev/null ;;
	esac
}
aws() { cat "$HOME/user-data.txt"; }
go() { if [ "$1 $2" = "run ./cmd/eksjoin-doctor" ]; then shift 2; eksjoin-doctor "$@"; fi; }
`

func newDesk(t *testing.T) desk {
	t.Helper()
	_, env, err := serveEstate(t.Cleanup)
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(filepath.Join("testdata", "files"))); err != nil {
		t.Fatal(err)
	}
	return desk{
		folder,
		append(env, "PATH="+os.Getenv("PATH"), "HOME="+folder, "AWS_CONFIG_FILE="+filepath.Join(folder, "aws-config")),
	}
}

func (d desk) run(t *testing.T, args ...string) (status int, output string) {
	t.Helper()
	shell := exec.Command(judge.Find(t, args[0]), args[1:]...)
	shell.Dir = d.folder
	shell.Env = d.env
	printed, err := shell.CombinedOutput()
	return statusOf(err), string(printed)
}

// runEach runs each line that names the product. Findings are fine; failing to run is not.
func (d desk) runEach(t *testing.T, script string) {
	t.Helper()
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", "")) {
		if !strings.Contains(line, "eksjoin-doctor") || strings.HasPrefix(line, "#") {
			continue
		}
		// The estate launches nothing, so a watch would wait out its half hour.
		line = strings.Replace(line, "--watch", "--watch --timeout 5s", 1)
		line = strings.Replace(line, "eksjoin-doctor watch ", "eksjoin-doctor watch --timeout 2s ", 1)
		if status, output := d.run(t, "bash", "-c", otherPrograms+line); status != 0 && status != int(exitFindings) && status != int(exitInconclusive) {
			t.Errorf("%s exits %d:\n%s", line, status, output)
		}
	}
}

func TestTheManualsCommandsRun(t *testing.T) {
	for _, path := range pages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			page := readFile(t, path)
			d := newDesk(t)
			for _, block := range blocks(page, "yaml") {
				if strings.HasPrefix(block, "# eksjoin.yaml\n") {
					if err := os.WriteFile(filepath.Join(d.folder, "eksjoin.yaml"), []byte(block), 0o600); err != nil {
						t.Fatal(err)
					}
				}
			}
			d.runEach(t, strings.Join(blocks(page, "sh"), ""))
		})
	}
}

func TestEachCommandHasExamplesThatRun(t *testing.T) {
	t.Parallel()
	root := newRootCommand()
	d := newDesk(t)
	d.runEach(t, "eksjoin-doctor demo --bundle ticket.zip\neksjoin-doctor audit --shard 1/1 -o json > shard-1.json\n")
	for _, cmd := range append(root.Commands(), root) {
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.Name())
		}
		d.runEach(t, cmd.Example)
	}
}

func TestTheManualsLinksLead(t *testing.T) {
	for _, path := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[#)]`).FindAllStringSubmatch(readFile(t, path), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestGeneratedDocs(t *testing.T) {
	t.Setenv("COLUMNS", "80")
	checkGolden(t, filepath.Join(repository, "docs", "rules.md"), printed(t, "explain", "-o", "markdown"))
	path := filepath.Join(repository, "README.md")
	readme := readFile(t, path)
	checkGolden(t, path, strings.Replace(readme, blocks(readme, "text")[0], printed(t, "demo"), 1))
}
