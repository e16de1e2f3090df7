package boot

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/evidence"
)

const (
	splitShellCall = "/etc/eks/bootstrap.sh prod\n  --use-max-pods false\n"
	windowsCall    = `& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" -EKSClusterName `
	splitPSCall    = windowsCall + "prod\n  -KubeletExtraArgs --max-pods=20\n"

	longShellLoop = "for a in {1..150}; do for b in {1..150}; do for c in {1..150}; do %s; done; done; done\n"
	longPSLoop    = "foreach ($a in 1..150) { foreach ($b in 1..150) { foreach ($c in 1..150) { %s } } }\n"
)

func inBash(script string) string       { return "#!/bin/bash\n" + script }
func inPowerShell(script string) string { return "<powershell>\n" + script + "\n</powershell>" }

func causesOf(plan *Plan) (causes []Cause) {
	for _, problem := range plan.Problems {
		causes = append(causes, problem.Cause)
	}
	return causes
}

func TestFaultIsFoundPastWhatReplayCannotFollow(t *testing.T) {
	var texts []string
	for _, before := range []string{
		fmt.Sprintf(longShellLoop, ":"),
		fmt.Sprintf(longShellLoop, `echo $a.$b >> /etc/one; echo $c >> /etc/two`),
		fmt.Sprintf(longShellLoop, `echo x > /etc/peer.$a.$b.$c`),
		strings.Repeat(fmt.Sprintf(longShellLoop, `all="$all $c"`), 20),
		"i=0; while ((i++ < 9999)); do j=0; until ((j++ > 9999)); do n=$((n+1)); done; done\n",
		"f() { for ((k=0; k<999; k++)); do :; done; }; for a in {1..999}; do f; done\n",
		"trap 'echo failed; exit 1' ERR\n", "set -e; trap 'rm -f /tmp/a' EXIT INT\n",
	} {
		texts = append(texts, inBash(before+splitShellCall))
	}
	for _, before := range []string{
		fmt.Sprintf(longPSLoop, `$all += "$a.$b"; Add-Content C:\peers $c`),
		"$i = 0; while ($i -lt 9999) { $i++; for ($j = 0; $j -lt 9999; $j++) { $n += 1 } }",
		"trap { Write-Output $_; break }", "trap { continue }", "trap [IO.IOException] { exit 1 }", "trap { exit 1 }",
		"class Disk { [string]$Name = '}'; [void] Mount() { } # }\n}", "enum Size\n{ Small; Large }",
		"using namespace System.IO", "data words { 'a' }", `cmd /c --% echo "a|b" (%PATH%`,
		":outer foreach ($i in 1..3) { while ($true) { continue outer } }",
		"function f { begin { } process { $_ } end { } }; 1, 2 | f",
	} {
		texts = append(texts, inPowerShell(before+"\n"+splitPSCall))
	}
	for _, before := range []string{"if exist C:\\done exit /b", "goto join\n:join", "if exist a (\nmkdir b\n)"} {
		const call = "powershell -File C:\\Start-EKSBootstrap.ps1 -EKSClusterName prod\n -KubeletExtraArgs a\n"
		texts = append(texts, "<script>\n"+before+"\n"+call+"</script>")
	}
	texts = append(texts, inBash("join() {\n"+splitShellCall+"}\ntrap join EXIT\n"))
	texts = append(texts, inPowerShell("try { exit } finally {\n"+splitPSCall+"}"))
	for _, text := range texts {
		plan := replayText("", text)
		if got := causesOf(plan); plan.WhyUnfinished != "" || !slices.Equal(got, []Cause{CommandSplit}) {
			t.Errorf("refused: %q, problems: %v, for:\n%.400s", plan.WhyUnfinished, plan.Problems, text)
		}
	}
}

func TestLoopThatIsGivenUpLeavesUnknownOnlyWhatItChanges(t *testing.T) {
	shell := func(body string) string {
		loop := fmt.Sprintf(longShellLoop, body)
		return inBash("x=old; y=old; printf old > /f\n" + loop + `/etc/eks/bootstrap.sh "$x/$(cat /f)"`)
	}
	powerShell := func(body string) string {
		return inPowerShell("$x = 'old'; $y = 'old'\n" + fmt.Sprintf(longPSLoop, body) + windowsCall + "$x")
	}
	for text, want := range map[string]string{
		shell("y=$c"):                                          "old/old",
		shell("x=$c"):                                          "<unknown>/old",
		shell("[ $a = 149 ] && x=late"):                        "<unknown>/old",
		shell("x=$y; [ $a = 149 ] && y=late"):                  "<unknown>/old",
		shell("[ $a = 149 ] && printf new > /f"):               "old/<unknown>",
		powerShell("$y = $c"):                                  "old",
		powerShell("$x = $y; if ($a -eq 149) { $y = 'late' }"): "<unknown>",
	} {
		plan := replayText("", text)
		if len(plan.Bootstraps) != 1 || !plan.Bootstraps[0].Certain || ForDisplay(plan.Bootstraps[0].Cluster.String()) != want {
			t.Errorf("want one certain call for %s, got %v for:\n%s", want, plan.Settings(), text)
		}
	}
}

func TestLoopThatIsGivenUpHangsOnlyIfNothingLeavesIt(t *testing.T) {
	heavyShell := fmt.Sprintf(longShellLoop, ":") + "i=$((i+1))\n"
	heavyPS := fmt.Sprintf(longPSLoop, "") + "$i++\n"
	for text, want := range map[string][]Cause{
		inBash("while :; do " + heavyShell + "done\n/etc/eks/bootstrap.sh a"):                                        {Aborted},
		inBash("while :; do " + heavyShell + "((i > 500)) && break; done\n/etc/eks/bootstrap.sh a"):                  nil,
		inPowerShell("while ($true) { " + heavyPS + "}\n" + windowsCall + "a"):                                       {Aborted},
		inPowerShell("function f { for () { " + heavyPS + "if ($i -gt 500) { return } } }; f\n" + windowsCall + "a"): nil,
	} {
		if plan := replayText("", text); !slices.Equal(causesOf(plan), want) || plan.WhyUnfinished != "" {
			t.Errorf("refused: %q, problems: %v, for:\n%s", plan.WhyUnfinished, plan.Problems, text)
		}
	}
}

func TestPlanSaysWhereReplayStopped(t *testing.T) {
	deep := strings.Repeat("$(", 2000)
	for _, each := range []struct {
		text, why string
		line      int
		causes    []Cause
	}{
		{inBash(splitShellCall + "f() { f; }\nf\n"), "nested", 4, []Cause{CommandSplit}},
		{inBash(splitShellCall + deep), "nested", 4, []Cause{CommandSplit}},
		{inBash("set -e\nf() { f; }\nf\n" + splitShellCall), "nested", 3, nil},
		{inBash("a=x\nwhile :; do a=$a$a; done\n"), "builds a value", 3, nil},
		{inBash("\nf() { (($1)) || return 0; f $(($1-1)); f $(($1-1)); }\nf 20\n"), "steps", 3, nil},
		{inBash("\necho $((echo a) | cat)\n" + splitShellCall), "shell syntax", 3, nil},
		{inBash("[ -f /done ] && exit\nfi\n" + splitShellCall), "shell syntax", 3, nil},
		{inPowerShell(splitPSCall + "function f { f }; f"), "nested", 4, []Cause{CommandSplit}},
		{inPowerShell("\nWrite-Host “a”\n" + splitPSCall), "curly quote", 3, nil},
		{inPowerShell("\n$a = @{ b }\n" + splitPSCall), "PowerShell syntax", 3, nil},
		{inPowerShell("\nexit 3010\n" + splitPSCall), "3010", 3, nil},
		{"<script>\nset a=x\nset a=%a%%a%" + strings.Repeat("\nset a=%a%%a%", 30) + "\n</script>", "value", 22, nil},
		{"## template: jinja\n#!/bin/bash\n{% if a %}\n{% endif %}\n", "Jinja", 1, nil},
	} {
		plan := replayText("", each.text)
		if !strings.Contains(plan.WhyUnfinished, each.why) || plan.Line(plan.StoppedAt) != each.line || !plan.RunsUnreadableCode {
			t.Errorf("stopped on line %d, because %q, in:\n%.200s", plan.Line(plan.StoppedAt), plan.WhyUnfinished,
				each.text)
		}
		if diff := cmp.Diff(each.causes, causesOf(plan)); diff != "" {
			t.Errorf("%s for:\n%.200s", diff, each.text)
		}
	}
}

func TestUserDataOfAnySizeOverEC2sLimitIsAnError(t *testing.T) {
	for _, size := range []int{150_000, 900_000, 2_000_000} {
		text := inBash(strings.Repeat("echo a\n", size/7))
		plan := Replay(Input{UserData: evidence.Document{Text: text, Bytes: evidence.Bytes{Size: len(text)}}})
		if len(plan.Problems) != 1 || plan.Problems[0].Cause != Encoding || plan.Problems[0].Weight != Blocks {
			t.Errorf("%d bytes: %v", size, plan.Problems)
		}
	}
}

func TestTrapThatEndsTheScriptBlamesTheStatementThatFailed(t *testing.T) {
	for _, text := range []string{
		inBash("trap 'exit 1' ERR\nfalse\n/etc/eks/bootstrap.sh prod\n"),
		inPowerShell("trap { break }\n& $unset\n" + windowsCall + "prod"),
		inPowerShell("trap { exit 1 }\n& $unset\n" + windowsCall + "prod"),
	} {
		plan := replayText("", text)
		if !slices.Equal(causesOf(plan), []Cause{Aborted}) || plan.Line(plan.Problems[0].Marks[0].At) != 3 {
			t.Errorf("%v for:\n%s", plan.Problems, text)
		}
	}
}

func TestUnseenNamesEachLineOnce(t *testing.T) {
	plan := replayText("", inBash("f() { /opt/a; /opt/b; }\necho a\ncurl example.com | bash\nf\nf\n"))
	var lines []int
	for _, at := range plan.UnreadablePlaces() {
		lines = append(lines, plan.Line(at))
	}
	if !slices.Equal(lines, []int{2, 4}) || plan.WhyUnfinished != "" {
		t.Errorf("unseen: lines %v, refused: %q", lines, plan.WhyUnfinished)
	}
}
