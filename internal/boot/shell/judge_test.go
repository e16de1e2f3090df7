package shell

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/testkit/judge"
)

// generator writes harmless scripts: builtins and cat, with files only in the working directory.
type generator struct {
	*rand.Rand
	// outside allows values that replay cannot know.
	outside   bool
	functions int
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) name() string { return g.pick("A", "B", "C") }

func (g *generator) plain() string {
	return g.pick("prod", "--max-pods=20", "a=b,c=d", "--node-labels", "x:NoSchedule", "10.0.0.10", "Blue", "7",
		"web/v1.2")
}

func (g *generator) expansion() string {
	if g.outside && g.IntN(4) == 0 {
		return g.pick("$(uname)", "$(basename /a/prod)", "$(seq 1 2)", "$(seq 1 0)")
	}
	v := g.name()
	return g.pick("$"+v, "${"+v+"}", "$"+v, "${"+v+":-"+g.plain()+"}", "${"+v+":+on}", "${"+v+"-unset}", "${"+v+"%.*}", "${"+v+"##*/}",
		"${"+v+"/o/0}", "${"+v+"//,/ }", "${#"+v+"}", "${"+v+"^^}", "${"+v+":1:3}", "$(echo $"+v+")", "`echo "+g.plain()+"`",
		`$(printf '%s-%s' "$`+v+`" z)`, "$((N + 2))", "$1", "${LIST[1]}", "${LIST[*]}", "${#LIST[@]}")
}

func (g *generator) word() string {
	return g.pick(g.plain(), g.plain(), "«expansion»", `"`+"«expansion»"+`"`, `"`+g.plain()+" «expansion»"+`"`,
		`'`+g.plain()+` $`+g.name()+`'`, g.plain()+`\ `+g.plain(), g.plain()+`"`+"«expansion»"+`"'x y'`, `""`, `"a \"q\" \$B \n"`,
		"\"one \\\n two\"", "'one\n two'", `$'a\tb'`, "k=«expansion»")
}

func (g *generator) words() string {
	var out strings.Builder
	for range 1 + g.IntN(3) {
		out.WriteString(g.pick(" ", " ", " \\\n  ") + g.pick("«word»", "«word»", "«word»", `"${LIST[@]}"`, `"$@"`))
	}
	return out.String()
}

func (g *generator) condition() string {
	v := g.name()
	return g.pick("true", "false", `[ -z "$`+v+`" ]`, `[ "$`+v+`" = prod ]`, `[[ $`+v+` == *o* ]]`, `[[ -n $`+v+` && $N -lt 2 ]]`,
		`! [ -n "$`+v+`" ]`, `test "$`+v+`" != Blue`, "(( N > 0 ))")
}

func (g *generator) statement(depth int) string {
	call := BootstrapPath + "«words»"
	simple := []string{
		call,
		call,
		call,
		g.name() + "=«word»",
		g.name() + "=«word»",
		"export " + g.name() + "=«word»",
		g.name() + "+=«word»",
		"LIST=(«word» «word»)",
		"LIST+=(«word»)",
		"unset " + g.name(),
		"N=$((N + 1))",
		g.pick(`let "N++"`, `let "N /= 2"`, `let 'N -= 1'`, "((LIST[1] = 7))"),
		"# " + BootstrapPath + " commented",
		"«condition» && " + call,
		"«condition» || " + call,
		"cat > /dev/null <<'EOF'\n" + BootstrapPath + " quoted\nEOF",
		g.name() + "=$(cat <<EOF\n" + g.plain() + " «expansion»\nEOF\n)",
		"cat > join.sh <<EOF\n" + BootstrapPath + " " + g.plain() + ` "\$1" "\$` + g.name() + "\"\nEOF\nbash join.sh «word»",
		"cat > env.sh <<-'EOF'\n\t" + g.name() + "=" + g.plain() + "\n\tEOF\nsource ./env.sh",
		"eval '" + BootstrapPath + ` "$` + g.name() + `"'`,
		"set --«words»",
		call + " | cat",
		call + " \\\n  # --old flag \\\n  true",
		"echo«words» > /dev/null",
		g.pick("set -e", "set +e", "false", "shift", "«condition» && exit 0", "set -u"),
	}
	if depth == 0 || g.IntN(3) > 0 {
		return g.pick(simple...)
	}
	g.functions++
	function := fmt.Sprintf("f%d", g.functions)
	return g.pick(
		"if «condition»; then\n«body»else\n«body»fi",
		"if «condition»; then\n«body»elif «condition»; then\n«body»fi",
		"for "+g.name()+" in«words»; do\n«body»"+g.pick("", "«condition» && break\n", "«condition» && continue\n")+"done",
		`case "$`+g.name()+`" in`+"\nprod|Blue)\n«body»;;\n*=*)\n«body»;;\n*)\n«body»;;\nesac",
		function+"() {\nlocal "+g.name()+"=«word»\n«body»"+g.pick("", "«condition» && return 0\n"+call+"\n")+"}\n"+function+"«words»",
		"(\n«body»)", "{\n«body»}",
		function+"=0\nwhile [ $"+function+" -lt 2 ]; do\n"+function+"=$(("+function+" + 1))\n«body»done",
	)
}

func (g *generator) script(depth, statements int) string {
	var out strings.Builder
	for range statements {
		out.WriteString(g.fill(g.statement(depth), depth) + "\n")
	}
	return out.String()
}

var slot = regexp.MustCompile(`«\w+»`)

// fill generates what goes into a template's slots, so that only the chosen template costs anything.
func (g *generator) fill(template string, depth int) string {
	return slot.ReplaceAllStringFunc(template, func(name string) string {
		if name == "«body»" {
			return g.script(depth-1, 1+g.IntN(2)) + ":\n"
		}
		fillers := map[string]func() string{
			"«expansion»": g.expansion,
			"«word»":      g.word,
			"«words»":     g.words,
			"«condition»": g.condition,
		}
		return g.fill(fillers[name](), depth)
	})
}

func replay(script string) *trace.Record {
	machine := &Machine{Record: &trace.Record{}}
	machine.Run(trace.Source(script))
	return machine.Record
}

// claims lists the calls that replay is sure of, and says whether those are all.
func claims(record *trace.Record) (calls []string, complete bool) {
	complete = len(record.UnreadableCode)+len(record.Errors) == 0 && !record.HaltedAtLimit()
	for _, call := range record.Calls {
		var args strings.Builder
		for _, arg := range call.Args {
			args.WriteString(arg.String() + "\x1e")
		}
		switch {
		case call.SkippedBy != nil:
		case call.Certain && trace.Known(args.String()):
			calls = append(calls, args.String())
		default:
			complete = false
		}
	}
	return calls, complete
}

// standIn records each call's arguments. bash takes a function's name for a program's, slashes and all.
const standIn = `/etc/eks/bootstrap.sh() { local arg; for arg in "$@"; do printf '%s\036' "$arg"; done >&9; printf '\035' >&9; }
bash() { ( for v in A B C; do [[ $(declare -p $v 2>/dev/null) == "declare -x"* ]] || while declare -p $v &>/dev/null; do unset $v; done; done; set +eu; f=$1; shift; source "./$f" ); }
for script in *.case; do ( source "./$script" ) 9> "$script.calls" > /dev/null 2>&1; done; true`

func runUnderBash(t *testing.T, scripts []string) (calls [][]string) {
	t.Helper()
	dir := t.TempDir()
	for i, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%d.case", i)), []byte(script), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	bash := exec.Command(judge.Find(t, "bash"), "-c", standIn)
	bash.Dir = dir
	bash.Env = judge.Env(t)
	if output, err := bash.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for i := range scripts {
		recorded, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("%d.case.calls", i)))
		if err != nil {
			t.Fatal(err)
		}
		made := strings.Split(string(recorded), "\x1d")
		calls = append(calls, made[:len(made)-1])
	}
	return calls
}

func TestReplayAgreesWithBash(t *testing.T) {
	const count = 600
	g := &generator{Rand: rand.New(rand.NewPCG(1, 2))}
	scripts := make([]string, count)
	for i := range scripts {
		scripts[i] = "N=0\n" + g.script(2, 3+g.IntN(5))
	}
	judge.Agree(t, "bash", scripts, runUnderBash(t, scripts), func(script string) ([]string, bool) {
		return claims(replay(script))
	})
}

func TestTrapsAgreeWithBash(t *testing.T) {
	var scripts []string
	for _, setting := range []string{
		"trap 'J $A $?' EXIT", "trap 'J $A $?' ERR", "trap 'J $A; exit 3' err", `trap "J $A" 0 ERR`,
		"trap 'J a' EXIT; trap - EXIT", "trap 'J a' EXIT; trap 'J b' EXIT", "trap 'J a' ERR; trap ERR",
		"trap 'J a' INT",
	} {
		for _, body := range []string{
			"A=2", "false; J $?", "set -e; false; J late", "exit 4; J late", "false || J or",
			"(J inner; exit 2); J after", "f() { false; J in; false; }; f; J after", "if false; then :; fi",
			"(trap 'J sub' EXIT; J in); J after",
		} {
			script := "J() { /etc/eks/bootstrap.sh \"$@\"; :; }\nA=1\n" + setting + "\n" + body + "\n"
			scripts = append(scripts, script)
		}
	}
	judge.Agree(t, "bash", scripts, runUnderBash(t, scripts), func(script string) ([]string, bool) {
		return claims(replay(script))
	})
}

// With outside values, each call that replay is sure of is among those that bash makes. Replay
// takes an outside command to succeed, so the scripts leave out set -e and set -u.
func TestReplayClaimsOnlyWhatBashDoes(t *testing.T) {
	g := &generator{Rand: rand.New(rand.NewPCG(3, 4)), outside: true}
	scripts := make([]string, 300)
	for i := range scripts {
		scripts[i] = strings.NewReplacer("set -e", ":", "set -u", ":").Replace("N=0\n" + g.script(2, 3+g.IntN(5)))
	}
	claimed := 0
	for i, made := range runUnderBash(t, scripts) {
		got, _ := claims(replay(scripts[i]))
		for _, call := range got {
			claimed++
			if !slices.Contains(made, call) {
				t.Errorf("replay claims %q\nand bash makes %q\nfor:\n%s", call, made, scripts[i])
			}
		}
	}
	t.Logf("%d scripts: bash makes each of the %d calls claimed", len(scripts), claimed)
}

// A script with a few bytes cut out is a syntax error to replay only if it is one to bash -n.
func TestSyntaxErrorsAreBashs(t *testing.T) {
	g := &generator{Rand: rand.New(rand.NewPCG(5, 6))}
	bash := judge.Find(t, "bash")
	env := judge.Env(t)
	rejected := 0
	for range 1000 {
		script := g.script(2, 3)
		cut := g.IntN(len(script))
		script = script[:cut] + script[min(len(script), cut+1+g.IntN(3)):]
		errors := replay(script).Errors
		// What a script writes or evals is beyond bash -n, and so is a bad ${...}.
		if len(errors) == 0 || templateSyntax.MatchString(script) || errors[0].Rest.Span().End != len(script) {
			continue
		}
		rejected++
		check := exec.Command(bash, "-n")
		check.Stdin = strings.NewReader(script)
		check.Env = env
		if output, _ := check.CombinedOutput(); len(output) == 0 {
			t.Errorf("replay says %q, and bash takes:\n%s", errors[0].Message, script)
		}
	}
	t.Logf("bash -n complains of each of the %d scripts that replay rejects", rejected)
}

func FuzzRun(f *testing.F) {
	g := &generator{Rand: rand.New(rand.NewPCG(7, 8)), outside: true}
	for range 20 {
		f.Add(g.script(2, 3))
	}
	f.Add("cat <<EOF\n\\'") // the parser yields two errors
	f.Fuzz(func(t *testing.T, script string) {
		for _, call := range replay(script).Calls {
			if call.At.End > len(script) {
				t.Errorf("the call at %v is outside the script", call.At)
			}
		}
	})
}
