package boot

import (
	"encoding/base64"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/testkit/judge"
)

// batchCalls lists the cluster name and kubelet's arguments of each call, and says whether that is all.
func batchCalls(script string) (calls []string, complete bool) {
	plan := replayText(evidence.Windows, "<script>\n"+script+"\n</script>")
	complete = !plan.RunsUnreadableCode
	for _, call := range plan.Record.Calls {
		if bound := bindPSArguments(call); call.SkippedBy == nil {
			calls = append(calls, bound.values["EKSClusterName"].String()+"|"+bound.values["KubeletExtraArgs"].String())
			complete = complete && call.Certain && trace.Known(calls[len(calls)-1])
		}
	}
	return calls, complete
}

func TestPowerShellsCommandLineIsPwshs(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(`./Start-EKSBootstrap.ps1 "a b" -Kubelet 'c"d'`)
	if err != nil {
		t.Fatal(err)
	}
	lines := []string{
		`-File ./Start-EKSBootstrap.ps1 prod`,
		`-nologo -ExecutionPolicy Bypass -f "./Start-EKSBootstrap.ps1" -eksclustername:prod -KubeletExtraArgs "--node-labels=a=b --max-pods=20"`,
		`-File ./Start-EKSBootstrap.ps1 -EKSClusterName 'prod' -KubeletExtraArgs $env:HOME`,
		`-File ./Start-EKSBootstrap.ps1 -EKSClusterName: prod -Kubelet "say \"hi\""`,
		`-NonInteractive -Command "& './Start-EKSBootstrap.ps1' -EKSClusterName 'a b' -KubeletExtraArgs '--register-with-taints=a=b:NoSchedule'"`,
		`-c ./Start-EKSBootstrap.ps1 "a b"`,
		`-Command "$n = 'pr' + 'od'; & { ./Start-EKSBootstrap.ps1 $n \"x $n\" }; exit; ./Start-EKSBootstrap.ps1 late"`,
		`-Command "{ ./Start-EKSBootstrap.ps1 printed }"`,
		`-enc ` + base64.StdEncoding.EncodeToString([]byte(utf16)),
	}
	const standIn = `[CmdletBinding()] param([string]$EKSClusterName, [string]$KubeletExtraArgs)
Add-Content calls "$EKSClusterName|$KubeletExtraArgs"`
	const program = `foreach ($script in $scripts) {
  Set-Content calls @()
  $start = [Diagnostics.ProcessStartInfo]::new([Environment]::ProcessPath, '-NoProfile ' + $script)
  [Diagnostics.Process]::Start($start).WaitForExit()
  $null = $answers.Add([IO.File]::ReadAllLines("$PWD/calls"))
}`
	judge.Agree(t, "pwsh", lines, judge.AskPwsh[[]string](t, program, standIn, lines), func(line string) ([]string, bool) {
		return batchCalls("powershell -NoProfile " + line)
	})
}

func TestBatchScripts(t *testing.T) {
	const join = `powershell -File C:\Start-EKSBootstrap.ps1 `
	for script, want := range map[string]string{
		"REM " + join + "a\n:: " + join + "b\n:label\n@" + join + "c": "c|",
		"cmd.exe /C " + join + "a\nstart \"\" /wait " + join + "b":    "a|,b|",
		"start " + join + "a\ncmd /c \"" + join + "b\"":               " and perhaps more",
		"mkdir C:\\a && " + join + "a 1>>log & " + join + "b | more":  "a|,b| and perhaps more",
		join + `a^&b "c&d^"`: "a&b|c&d^",
		"set A=one \nset \"B=two\" three\n" + join + `"%a%%B%" 100%%`:   "one two|100%",
		"set /p A=<name\n" + join + `"%A%"`:                             "<unknown>| and perhaps more",
		"set A=a\ncall more.bat\n" + join + `"%A%"`:                     "<unknown>| and perhaps more",
		"setlocal EnableDelayedExpansion\nset A=a\n" + join + `"!A!"`:   "<unknown>| and perhaps more",
		"powershell \"C:\\Start-EKSBootstrap.ps1 $env:A\" & set A=late": "<unknown>| and perhaps more",
		"set A=a\npowershell \"C:\\Start-EKSBootstrap.ps1 $env:A\"":     "a|",
		"if not exist C:\\a mkdir C:\\a\n" + join + "a":                 "a|",
		"if exist C:\\done exit /b\n" + join + "a":                      "a| and perhaps more",
		"if exist C:\\a (\n" + join + "a\n)":                            "a| and perhaps more",
		"if exist C:\\a (echo a\nexit /b\n)\n" + join + "a":             "a| and perhaps more",
		"if exist \"a (b\" echo ^(\n" + join + "a":                      "a|",
		"goto b\n" + join + "a\n:b\n" + join + "b":                      "b| and perhaps more",
		"call :b\nexit /b\n" + join + "a\n:b\n" + join + "b":            "b| and perhaps more",
		"set A=a\nif exist b set A=b\n" + join + `"%A%"`:                "<unknown>| and perhaps more",
		"set A=a\nif exist b (\nset A=b\n)\n" + join + `"%A%"`:          "<unknown>| and perhaps more",
		"set A=a\nif exist b goto b\nset A=b\n:b\n" + join + `"%A%"`:    "<unknown>| and perhaps more",
		"for %%n in (a b) do (\n" + join + "\"%%n\"\n)":                 "<unknown>| and perhaps more",
		"if exist b (\nmkdir c\n) else (\nmkdir d\n)\n" + join + "a":    "a|",
		"ping host || " + join + "a":                                    " and perhaps more",
		"echo " + join + "a > C:\\later.cmd":                            " and perhaps more",
		"echo " + join + "a > C:\\log.txt":                              "",
		join + "a --register-with-taints=a=b:NoSchedule":                "a|<unknown> and perhaps more",
		"powershell -Command exit\n" + join + "a\nexit\n" + join + "b":  "a|",
	} {
		calls, complete := batchCalls(script)
		got := ForDisplay(strings.Join(calls, ","))
		if !complete {
			got += " and perhaps more"
		}
		if got != want {
			t.Errorf("got %q, want %q for:\n%s", got, want, script)
		}
	}
}
