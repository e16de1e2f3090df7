package powershell

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"eksjoin-doctor/internal/boot/trace"
)

// Process is a program that a batch script starts.
type Process struct {
	At    trace.Span
	Words []trace.Arg
	// Env holds the variables that the batch script has set, by their names in lower case.
	Env map[string]trace.Text
	// SkippedBy is what keeps the line from being reached, if anything does.
	SkippedBy *trace.Stop
	// Doubtful says that the line may not be reached.
	Doubtful bool
}

// Start replays a process, and returns the bootstrap call that it ends with, if it does.
func (m *Machine) Start(process Process) (last *trace.Call) {
	cmd := invocation{at: process.At, nameAt: process.Words[0].At, name: process.Words[0].Text}
	for _, word := range process.Words[1:] {
		cmd.args = append(cmd.args, argument{value: str(word.Text), at: word.At, loose: word.Loose})
	}
	m.session(cmp.Or(m.Record.Down(), process.SkippedBy), func(r *runner) {
		r.inBatch = true
		if process.Doubtful {
			r.Doubt++
			bootstraps := r.State.bootstraps
			defer func() { r.State.bootstraps = bootstraps }()
		}
		r.Record.Spend(len(process.Env) / 8)
		for name, text := range process.Env {
			r.set("env:"+name, str(text))
		}
		const fix = "Put powershell -File before the script's path, and the path in double quotes."
		switch name := baseName(cmd.name.String()); {
		case name == "powershell" || name == "pwsh":
			r.commandLine(cmd)
		case name == bootstrapName:
			r.missBootstrap(cmd, "gives a .ps1 file to cmd.exe, which opens it in an editor", fix)
		case cmd.splitsBootstrapPath(name):
			r.missBootstrap(cmd, runsProgram, fix)
		default:
			r.other(name, cmd)
		}
		last = r.lastCall
	})
	return last
}

// The options of powershell.exe, as they may be shortened.
var (
	plainOption   = regexp.MustCompile(`^(nol|nop|noni|sta|mta)`)
	valueOption   = regexp.MustCompile(`^(ex|ep$|w|inp|if$|o|v)`)
	encodedOption = regexp.MustCompile(`^(e|ec|en|enc|encodedc\w*)$`)
)

// commandLine follows powershell.exe.
func (r *runner) commandLine(cmd invocation) {
	for args := cmd.args; len(args) > 0 && !args[0].loose; {
		word := strings.ToLower(args[0].text.String())
		option := strings.TrimLeft(word, "-/")
		switch {
		case option == word:
			r.evaluate(r.joined(array(values(args)), " "), cmd.at)
			return
		case option == "" || len(args) == 1:
			args = nil
		case shortens(option, "command"):
			r.evaluate(r.joined(array(values(args[1:])), " "), cmd.at)
			return
		case shortens(option, "file"):
			r.file(cmd, args[1:])
			return
		case encodedOption.MatchString(option):
			r.evaluate(decoded(args[1].text), cmd.at)
			return
		case plainOption.MatchString(option):
			args = args[1:]
		case valueOption.MatchString(option):
			args = args[2:]
		default:
			args = nil
		}
	}
	r.unseen(cmd.at)
}

func shortens(given, name string) bool { return strings.HasPrefix(name, given) }

func values(args []argument) []value {
	out := make([]value, len(args))
	for i, arg := range args {
		out[i] = arg.value
	}
	return out
}

func decoded(encoded trace.Text) trace.Text {
	data, err := base64.StdEncoding.DecodeString(encoded.String())
	if err == nil {
		data, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(data)
	}
	if err != nil {
		return encoded.Unknown()
	}
	return encoded.Derive(string(data))
}

// childShell follows a script's own call of powershell.exe -File. Any other is unseen, as Windows
// PowerShell changes the quotes in what it passes on.
func (r *runner) childShell(cmd invocation) {
	i := slices.IndexFunc(cmd.args, func(arg argument) bool { return arg.parameter && strings.EqualFold(arg.text.String(), "file") })
	if i < 0 || i+1 == len(cmd.args) {
		r.unseen(cmd.at)
		return
	}
	r.file(cmd, cmd.args[i+1:])
}

var parameterWord = regexp.MustCompile(`^-([A-Za-z]\w*)(:|$)`)

// file follows what comes after -File: a path, and its arguments as plain words.
func (r *runner) file(cmd invocation, words []argument) {
	cmd.name = words[0].text
	cmd.nameAt = words[0].at
	cmd.args = nil
	for _, arg := range words[1:] {
		switch word := parameterWord.FindStringSubmatch(arg.text.String()); {
		case arg.parameter:
		case word != nil:
			name := argument{value: str(arg.text.Slice(1, 1+len(word[1]))), at: arg.at, parameter: true, bound: word[2] != ""}
			if !name.bound || len(word[0]) == arg.text.Len() {
				arg = name
			} else {
				cmd.args = append(cmd.args, name)
				arg.text = arg.text.From(len(word[0]))
			}
		case strings.HasPrefix(arg.text.String(), "-") && strings.Contains(arg.text.String(), ":"):
			// powershell.exe cuts such a word at its colon, and what the script then gets differs by version.
			arg.text = arg.text.Unknown()
		}
		cmd.args = append(cmd.args, arg)
	}
	r.program(cmd)
}
