package judge

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// AskPwsh runs a PowerShell program in real pwsh, and returns one answer for each script. The program finds the
// scripts in $scripts, and must add each answer to $answers. Its folder also holds a Start-EKSBootstrap.ps1 with
// the text of standIn, for scripts that call the bootstrap.
func AskPwsh[T any](t *testing.T, program, standIn string, scripts []string) (answers []T) {
	t.Helper()
	dir := t.TempDir()
	encoded, err := json.Marshal(scripts)
	if err != nil {
		t.Fatal(err)
	}
	program = "$scripts = Get-Content -Raw scripts.json | ConvertFrom-Json\n" +
		"$answers = [Collections.ArrayList]::new()\n" +
		program + "\nConvertTo-Json -Depth 3 -InputObject $answers | Set-Content answers.json"
	for name, content := range map[string]string{
		"scripts.json":           string(encoded),
		"Start-EKSBootstrap.ps1": standIn,
		"judge.ps1":              program,
	} {
		write(t, dir, name, content)
	}
	pwsh := exec.Command(Find(t, "pwsh"), "-NoProfile", "-NonInteractive", "-File", "judge.ps1")
	pwsh.Dir = dir
	pwsh.Env = Env(t)
	output, err := pwsh.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if encoded, err = os.ReadFile(filepath.Join(dir, "answers.json")); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if err := json.Unmarshal(encoded, &answers); err != nil || len(answers) != len(scripts) {
		t.Fatalf("%d answers for %d scripts: %v", len(answers), len(scripts), err)
	}
	return answers
}
