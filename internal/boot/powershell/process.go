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

// This file follows powershell.exe and its command line, when a batch script or another PowerShell script starts it.

// Process is a program that a batch script starts.
type Process struct {
	At trace.Span
	// Words holds the program's name and its arguments.
	Words []trace.Arg
	// Env holds the variables that the batch script has set, by their names in lower case.
	Env map[string]trace.Text
	// SkippedBy is the stop that keeps the line from running, or nil.
	SkippedBy *trace.Stop
	// Uncertain says that the line may not run.
	Uncertain bool
}

// Start replays a process. If its last statement is a bootstrap call, Start returns that call.
func (m *Machine) Start(process Process) (lastCall *trace.Call) {
	cmd := invocation{at: process.At, nameAt: process.Words[0].At, name: process.Words[0].Text}
	for _, word := range process.Words[1:] {
		cmd.args = append(cmd.args, argument{value: stringOf(word.Text), at: word.At, anyWordCount: word.AnyWordCount})
	}
	m.inProcess(cmp.Or(m.Record.BootEnd(), process.SkippedBy), func(r *runner) {
		r.startedByBatch = true
		bootstrapsBefore := r.State.bootstraps
		if process.Uncertain {
			r.Undecided++
		}
		r.Record.Spend(len(process.Env) / itemsPerStep)
		for name, text := range process.Env {
			r.setVariable(envPrefix+name, stringOf(text))
		}
		cmdlets{r}.runFromBatch(cmd)
		if process.Uncertain {
			r.State.bootstraps = bootstrapsBefore
		}
		lastCall = r.bootstrapCall
	})
	return lastCall
}

func (c cmdlets) runFromBatch(cmd invocation) {
	const fix = "Put powershell -File before the script's path, and the path in double quotes."
	switch name := programName(cmd.name.String()); {
	case name == "powershell" || name == "pwsh":
		c.runPowerShellExe(cmd)
	case name == bootstrapName:
		c.failBootstrap(cmd, "gives a .ps1 file to cmd.exe, which opens it in an editor", fix)
	case cmd.isUnquotedBootstrapPath():
		c.failBootstrap(cmd, runsCProgram, fix)
	default:
		c.runUnfollowed(name, cmd)
	}
}

// These match the options of powershell.exe, in lower case. An option may be shortened.
var (
	// switchOption matches -NoLogo, -NoProfile, -NonInteractive, -Sta and -Mta.
	switchOption = regexp.MustCompile(`^(nol|nop|noni|sta|mta)`)
	// valueOption matches -ExecutionPolicy, -WindowStyle, -InputFormat, -OutputFormat and -Version.
	valueOption = regexp.MustCompile(`^(ex|ep$|w|inp|if$|o|v)`)
	// encodedCommandOption matches -EncodedCommand.
	encodedCommandOption = regexp.MustCompile(`^(e|ec|en|enc|encodedc\w*)$`)
)

// runPowerShellExe follows the command line of powershell.exe.
func (c cmdlets) runPowerShellExe(cmd invocation) {
	runWords := func(words []argument) { c.runText(c.operators.toText(array(valuesOf(words))), cmd.at) }
	args := cmd.args
	for len(args) > 0 && !args[0].anyWordCount {
		word := strings.ToLower(args[0].text.String())
		option := strings.TrimLeft(word, "-/")
		if isOption := option != word; !isOption {
			runWords(args)
			return
		}
		if option == "" || len(args) == 1 {
			break
		}
		isShortFor := func(name string) bool { return strings.HasPrefix(name, option) }
		switch {
		case isShortFor("command"):
			runWords(args[1:])
			return
		case isShortFor("file"):
			c.runFile(cmd, args[1:])
			return
		case encodedCommandOption.MatchString(option):
			c.runText(decodeCommand(args[1].text), cmd.at)
			return
		case switchOption.MatchString(option):
			args = args[1:]
		case valueOption.MatchString(option):
			args = args[2:]
		default:
			args = nil // replay does not know this option
		}
	}
	c.unseenProgram(cmd.at)
}

// decodeCommand decodes the value of -EncodedCommand, which is UTF-16 in base64.
func decodeCommand(encoded trace.Text) trace.Text {
	utf16, err := base64.StdEncoding.DecodeString(encoded.String())
	if err != nil {
		return encoded.Unknown()
	}
	code, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(utf16)
	if err != nil {
		return encoded.Unknown()
	}
	return encoded.Derive(string(code))
}

// startChildPowerShell follows a script's own call of powershell.exe, but only with -File. Any other call is unseen,
// because Windows PowerShell changes the quotes in the arguments that it passes on.
func (c cmdlets) startChildPowerShell(cmd invocation) {
	fileOption := slices.IndexFunc(cmd.args, func(arg argument) bool {
		return arg.isParameter && strings.EqualFold(arg.text.String(), "file")
	})
	if fileOption < 0 || fileOption+1 == len(cmd.args) {
		c.unseenProgram(cmd.at)
		return
	}
	c.runFile(cmd, cmd.args[fileOption+1:])
}

// runFile runs the words after -File, which are a script's path and its arguments.
func (c cmdlets) runFile(cmd invocation, words []argument) {
	cmd.name = words[0].text
	cmd.nameAt = words[0].at
	cmd.args = nil
	for _, word := range words[1:] {
		cmd.args = append(cmd.args, scriptArguments(word)...)
	}
	c.runProgram(cmd)
}

// parameterWord matches -Name or -Name: at the start of a word, and captures the name and the colon.
var parameterWord = regexp.MustCompile(`^-([A-Za-z]\w*)(:|$)`)

// scriptArguments returns what a script gets for one word after -File. That is two arguments for -Name:value.
func scriptArguments(word argument) []argument {
	if word.isParameter {
		return []argument{word}
	}
	text := word.text.String()
	match := parameterWord.FindStringSubmatch(text)
	if match == nil {
		if strings.HasPrefix(text, "-") && strings.Contains(text, ":") {
			// powershell.exe cuts such a word at its colon, and what the script then gets differs by version.
			word.text = word.text.Unknown()
		}
		return []argument{word}
	}
	name := word.text.Slice(len("-"), len("-")+len(match[1]))
	parameter := argument{value: stringOf(name), at: word.at, isParameter: true, hasColon: match[2] != ""}
	if match[0] == text {
		return []argument{parameter}
	}
	word.text = word.text.From(len(match[0]))
	return []argument{parameter, word}
}
