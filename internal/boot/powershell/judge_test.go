package powershell

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/testkit/judge"
)

// generator writes harmless scripts: they only compute strings, and call the stand-in.
type generator struct {
	*rand.Rand
	functions int
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) variable() string { return g.pick("$a", "$B", "$b", "$c") }

func (g *generator) plain() string {
	return g.pick("prod", "--max-pods=20", "x:NoSchedule", "10.0.0.10", "Blue", "web/v1.2", "k=v")
}

func (g *generator) quoted() string {
	v := g.variable()
	return g.pick("'"+g.plain()+"'", `"`+g.plain()+`"`, `"`+g.plain()+" "+v+`"`, "'"+g.plain()+" "+v+"'",
		`"${`+v[1:]+`}-x"`,
		`"n=$($n + 1)"`, `"$($table.Zone) $list"`, "'it''s'", "\"a `\"q`\" `$b\"", `"say ""`+v+`"""`, `''`,
		`"`+v+`.tail"`, "'$(1 + 1)'")
}

func (g *generator) expression() string {
	return g.pick(g.quoted(), g.quoted(), g.variable(), g.quoted()+" + "+g.variable(), "'{0}/{1}' -f "+g.variable()+", "+g.quoted(),
		"$list -join ','", "$list[0]", "$list[-1]", "$table['zone']", "$table.Zone", `"`+g.variable()+`".ToUpper()`,
		`"`+g.variable()+`".Replace('o', '0')`, `"`+g.variable()+`" -replace 'prod', 'dev'`, `"$($list.Count)"`,
		"@\"\n"+g.plain()+" "+g.variable()+"\n\"quoted\"\n\"@", "@'\n"+g.plain()+" "+g.variable()+"\n'@")
}

func (g *generator) argument() string {
	return g.pick(g.plain(), g.quoted(), g.quoted(), g.variable(), "("+g.expression()+")", "pre"+g.variable(), g.variable()+"/tail",
		"$table.Zone", "$list[0]", "a` b", "$("+g.expression()+")", "k='v w'")
}

func (g *generator) call() string {
	gap := func() string { return g.pick(" ", " ", " `\n  ", "  <# note #> ") }
	call := g.pick("& $bootstrap", "./Start-EKSBootstrap.ps1", `& "./Start-EKSBootstrap.ps1"`)
	switch g.IntN(6) {
	case 0:
		return call + " @splat" + gap() + "-KubeletExtraArgs " + g.argument()
	case 1:
		return call + " " + g.argument() + gap() + g.argument()
	}
	return call + gap() + g.pick("-EKSClusterName ", "-eksclustername:") + g.argument() + gap() + "-KubeletExtraArgs " + g.argument() +
		g.pick("", " 3>&1 4>&1 5>&1 6>&1", " | Out-Null", " # done")
}

func (g *generator) condition() string {
	v := g.variable()
	return g.pick("$true", "$false", v, "-not "+v, v+" -eq 'PROD'", v+" -ne $null", `"`+v+`" -like '*o*'`, "$n -lt 2 -and "+v,
		"$list -contains 'blue'", "[string]::IsNullOrEmpty("+v+")", "!"+v+" -or $n -ge 1")
}

func (g *generator) statement(depth int) string {
	if depth == 0 || g.IntN(3) > 0 {
		return g.pick(g.call(), g.call(), g.call(), g.variable()+" = "+g.expression(),
			"[string]"+g.variable()+" = "+g.expression(),
			g.variable()+" += "+g.quoted(), "$list += "+g.quoted(), "$list = @("+g.quoted()+", "+g.quoted()+")", "$n++",
			"$table.Zone = "+g.quoted(), "$splat['DNSClusterIP'] = "+g.quoted(), "# & $bootstrap commented", "<#\n& $bootstrap hidden\n#>",
			"$note = @'\n& $bootstrap quoted\n'@",
			`Invoke-Expression '& $bootstrap -EKSClusterName "`+g.variable()+`"'`,
			g.variable()+" = if ("+g.condition()+") { "+g.quoted()+" } else { "+g.quoted()+" }",
			"if ("+g.condition()+") { return }")
	}
	g.functions++
	function := fmt.Sprintf("Step%d", g.functions)
	return g.pick(
		"if ("+g.condition()+") «body»\nelse «body»",
		"if ("+g.condition()+") «body» elseif ("+g.condition()+") «body»",
		"foreach ("+g.variable()+" in 'prod', 'Blue') «body»",
		"for ($"+function+" = 0; $"+function+" -lt 2; $"+function+"++) «body»",
		`switch ("`+g.variable()+`") { 'prod' `+"«body» default «body» }",
		"function "+function+"([string]$a, $c = 'fallback') «body»\n"+function+g.pick(" ", " -c ")+g.argument(),
		"try { if ("+g.condition()+") { throw 'no' }; $c = 'tried' } catch «body»",
		"& «body»", "'x', 'y' | ForEach-Object { $a = \"$a$_\" }",
	)
}

func (g *generator) script(depth, statements int) string {
	var out strings.Builder
	for range statements {
		// Bodies are generated only for the statement that was chosen.
		for i, part := range strings.Split(g.statement(depth), "«body»") {
			if i > 0 {
				out.WriteString("{\n" + g.script(depth-1, 1+g.IntN(2)) + "}")
			}
			out.WriteString(part)
		}
		out.WriteString("\n")
	}
	return out.String()
}

const preamble = `$bootstrap = './Start-EKSBootstrap.ps1'; $n = 0; $list = @('one'); $table = @{ Zone = 'z1' }
$splat = @{
  EKSClusterName = 'splatted'
}
`

func replay(script string) *trace.Record {
	machine := &Machine{Record: &trace.Record{}}
	machine.Run(trace.Source(script))
	return machine.Record
}

// claims lists each call's three parameters, and says whether replay knows them all.
func claims(record *trace.Record) (calls []string, complete bool) {
	complete = len(record.UnreadableCode)+len(record.Errors) == 0 && !record.HaltedAtLimit()
	for _, call := range record.Calls {
		if call.SkippedBy != nil {
			continue
		}
		var values [3]string
		for i, position := 0, 0; i < len(call.Args); i++ {
			if call.Args[i].Parameter {
				position = slices.Index([]string{
					"eksclustername", "kubeletextraargs", "dnsclusterip",
				}, strings.ToLower(call.Args[i].String()))
				i++
			}
			values[position] = call.Args[i].String()
			position++
		}
		calls = append(calls, strings.Join(values[:], "|"))
		complete = complete && call.Certain && trace.Known(calls[len(calls)-1])
	}
	return calls, complete
}

const standIn = `[CmdletBinding()] param([string]$EKSClusterName, [string]$KubeletExtraArgs, [string]$DNSClusterIP)
$global:calls.Add("$EKSClusterName|$KubeletExtraArgs|$DNSClusterIP")`

func TestReplayAgreesWithPwsh(t *testing.T) {
	const count = 400
	g := &generator{Rand: rand.New(rand.NewPCG(1, 2))}
	scripts := make([]string, count)
	for i := range scripts {
		scripts[i] = preamble + g.script(2, 3+g.IntN(5))
	}
	agreeWithPwsh(t, scripts)
}

func TestTrapsLabelsAndBlocksAgreeWithPwsh(t *testing.T) {
	var scripts []string
	for _, script := range []string{
		"trap { continue }; & $null; JOIN a", "trap { break }; & $null; JOIN a", "trap { }; throw 'x'; JOIN a",
		"throw 'x'; JOIN a; trap { continue }", "$n = 'a'; trap { $n = 'b'; continue }; throw 'x'; JOIN $n",
		"$n = 'a'; trap { continue }; if ($true) { throw 'x'; $n = 'b' }; JOIN $n",
		"$n = 'a'; trap { continue }; function f { throw 'x'; JOIN b }; f; JOIN $n",
		"function f { trap { break }; throw 'x'; JOIN a }; try { f } catch { }; JOIN b",
		"try { throw 'x' } finally { JOIN a }; JOIN b",
		":o foreach ($i in 1..3) { foreach ($j in 1..3) { $n = \"$i$j\"; break o } }; JOIN $n",
		":o foreach ($i in 1..2) { while ($true) { $n = $i; continue o }; $n = 9 }; JOIN $n",
		":o switch (1) { 1 { $n = 1; foreach ($j in 1..3) { break o }; $n = 2 } }; JOIN $n",
		"function f { begin { $n = 'a' } process { return } end { JOIN $n } }; f",
		"enum Size { Small; Large }; JOIN a",
	} {
		scripts = append(scripts, strings.ReplaceAll(script, "JOIN", "./Start-EKSBootstrap.ps1"))
	}
	agreeWithPwsh(t, scripts)
}

func agreeWithPwsh(t *testing.T, scripts []string) {
	t.Helper()
	// The scripts run in a runspace apart, since a try around them would change what their errors do.
	const program = `$runner = [powershell]::Create()
$null = $runner.AddScript("Set-Location '$PWD'").Invoke()
foreach ($script in $scripts) {
  $global:calls = [Collections.Generic.List[string]]::new()
  $runner.Runspace.SessionStateProxy.SetVariable('calls', $global:calls)
  $runner.Commands.Clear()
  try { $null = $runner.AddScript($script, $true).Invoke() } catch { }
  $null = $answers.Add($global:calls)
}`
	judge.Agree(t, "pwsh", scripts, judge.AskPwsh[[]string](t, program, standIn, scripts), func(script string) ([]string, bool) {
		return claims(replay(script))
	})
}

// beyondReplay is valid PowerShell that replay follows in part or not at all.
var beyondReplay = []string{
	"class Node { [string]$Name; [void] Join() { $this.Name = 'a' } }",
	"enum Size { Small; Large }",
	"trap { continue }",
	"using namespace System.IO",
	":outer foreach ($i in 1..3) { break outer }",
	"function f { begin { } process { $_ } end { } }",
	"cmd /c --% echo %PATH% | more",
	"[Net.ServicePointManager]::SecurityProtocol = [Net.SecurityProtocolType]::Tls12",
	"$x = [Collections.Generic.Dictionary[string,int]]::new()",
	"$a, $b = 1, 2",
	"Get-Item . | ? { $_.Length -gt 1kb } | % Name",
	"$s = \"a $(\"b $('c')\") d\"",
	"${my var} = 1",
	"Write-Host “curly”",
	"$x = $y -as [int] -is [int]",
	"$x.\n  Length",
	"1..3 -join ''",
	"switch -Regex -File a.txt { '^a' { 1 } }",
	"[int] -1",
	"$h = @{ 'a' = 1; 2 = @(3\n4) }",
	"do { $i++ } until ($i -gt 2)",
	"reg add HKLM\\Software\\{guid} /v x",
	"Write-Host a#b",
	"7z x a.zip",
	"$x = -not(1)",
	"$a -ireplace'x','y'",
	"echo $a?",
	"$x.Where{ $_ }",
	"Write-Host \"$env:ProgramFiles(x86) $($a)::b $a::b\"",
	"foreach ($a in $b) { } ; if (1) { } ; 5 % 2",
	"[CmdletBinding()] param($a)",
	"try { } catch [IO.IOException], [Exception] { } finally { }",
	"Get-Thing -Filter {Name -eq 'x'} -Confirm:$false 2> $null",
	"data { 'a' }",
}

// Replay calls a script a syntax error only if pwsh does too, or if it is newer than 5.1.
func TestSyntaxErrorsArePwshs(t *testing.T) {
	g := &generator{Rand: rand.New(rand.NewPCG(3, 4))}
	scripts := slices.Clone(beyondReplay)
	for range 2000 {
		script := g.script(2, 2) + g.pick(beyondReplay...)
		cut := g.IntN(len(script))
		scripts = append(scripts,
			strings.ToValidUTF8(script[:cut]+g.pick("", "", " ", "\n", "'", "(", "}", "-", "$", "#")+script[min(len(script), cut+g.IntN(3)):], ""))
	}
	const program = `foreach ($script in $scripts) {
  $problems = $null
  $null = [Management.Automation.Language.Parser]::ParseInput($script, [ref]$null, [ref]$problems)
  $null = $answers.Add($problems.Count -gt 0)
}`
	invalid := 0
	caught := 0
	for i, rejected := range judge.AskPwsh[bool](t, program, "", scripts) {
		_, err := parse(scripts[i])
		certain := err != nil && err.certain && !strings.Contains(err.message, "5.1")
		switch {
		case rejected && i < len(beyondReplay):
			t.Errorf("pwsh rejects %s", scripts[i])
		case certain && !rejected:
			t.Errorf("replay says %q at %q, and pwsh takes:\n%s", err.message,
				scripts[i][err.at.start:min(len(scripts[i]), err.at.start+20)], scripts[i])
		case certain:
			caught++
			fallthrough
		case rejected:
			invalid++
		}
	}
	t.Logf("%d scripts: pwsh rejects %d, replay %d of those and no other", len(scripts), invalid, caught)
}

func TestWhatOnlyNewerPowerShellHasIsAnError(t *testing.T) {
	for _, script := range []string{"mkdir a && cd a", "Get-A || exit", "$a = $b ?? 'c'", "$a = $b ? 1 : 2"} {
		if errors := replay(script).Errors; len(errors) != 1 || !strings.Contains(errors[0].Message, "5.1") {
			t.Errorf("%s gives %v", script, errors)
		}
	}
}

func FuzzRun(f *testing.F) {
	g := &generator{Rand: rand.New(rand.NewPCG(5, 6))}
	for _, script := range beyondReplay {
		f.Add(script)
		f.Add(preamble + g.script(1, 2))
	}
	f.Fuzz(func(t *testing.T, script string) {
		for _, call := range replay(script).Calls {
			if call.At.End > len(script) {
				t.Errorf("the call at %v is outside the script", call.At)
			}
		}
	})
}
