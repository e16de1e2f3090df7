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

// This file works out what powershell.exe does with its command line, such as
//
//	powershell -ExecutionPolicy Bypass -File "C:\setup.ps1" -Name value
//
// It finds the code or the script file that would run, and replays that. There are two ways in: [Machine.Start] for a
// line of a batch script, and startChildPowerShell for a line of a PowerShell script. A command line that cannot be
// understood is recorded as an unreadable program, which may or may not bootstrap the node.

// Process is a program that a batch script starts.
type Process struct {
	// At is the place of the command in the user data.
	At trace.Span
	// Words holds the program's name and its arguments.
	Words []trace.Arg
	// Env holds the variables that the batch script has set, by their names in lower case.
	Env map[string]trace.Text
	// SkippedBy is the batch script's earlier exit, which keeps the line from running, or nil.
	SkippedBy *trace.EarlyEnd
	// Uncertain says that the line may not run.
	Uncertain bool
}

// Start replays any program that a batch script starts. If the last statement that it runs is a bootstrap call, Start
// returns that call, so that the caller can check whether its next line is meant as more arguments.
func (m *Machine) Start(process Process) (lastCall *trace.Call) {
	cmd := invocation{at: process.At, nameAt: process.Words[0].At, name: process.Words[0].Text}
	for _, word := range process.Words[1:] {
		arg := argument{value: stringOf(word.Text), at: word.At, wordCountUnknown: word.WordCountUnknown}
		cmd.args = append(cmd.args, arg)
	}
	// The line does not run after an earlier restart or hang, or after the batch script has exited.
	skippedBy := cmp.Or(m.Record.BootEnd(), process.SkippedBy)
	m.inProcess(skippedBy, func(r *runner) {
		r.startedByBatch = true
		bootstrapsBefore := r.State.bootstraps
		if process.Uncertain {
			// Treat the whole process as the inside of an if whose condition is unknown.
			r.UnknownConditions++
		}
		// The process inherits the batch script's variables, as $env:NAME.
		r.Record.CountWork(len(process.Env) / itemsPerStep)
		for name, text := range process.Env {
			r.setVariable(envPrefix+name, stringOf(text))
		}
		cmdlets{r}.runFromBatch(cmd)
		if process.Uncertain {
			// The count is of the bootstrap calls that are certain to run, so take this process's calls out again.
			r.State.bootstraps = bootstrapsBefore
		}
		lastCall = r.bootstrapCall
	})
	return lastCall
}

// runFromBatch runs the program that a batch script names. Naming the bootstrap script itself is a mistake, because
// cmd.exe cannot run a .ps1 file.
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
		c.runOtherCommand(name, cmd)
	}
}

// These match the options of powershell.exe, in lower case and without the dash. An option may be shortened.
var (
	// switchOption matches -NoLogo, -NoProfile, -NonInteractive, -Sta and -Mta, which take no value.
	switchOption = regexp.MustCompile(`^(nol|nop|noni|sta|mta)`)
	// valueOption matches -ExecutionPolicy (or -ep), -WindowStyle, -InputFormat (or -if), -OutputFormat and -Version,
	// which take one value.
	valueOption = regexp.MustCompile(`^(ex|ep$|w|inp|if$|o|v)`)
	// encodedCommandOption matches -EncodedCommand, and its short forms such as -e and -enc.
	encodedCommandOption = regexp.MustCompile(`^(e|ec|en|enc|encodedc\w*)$`)
)

// runPowerShellExe skips the options of powershell.exe up to the one that says what to run, and runs that.
func (c cmdlets) runPowerShellExe(cmd invocation) {
	// runWords joins words with spaces, and runs the result as PowerShell code.
	runWords := func(words []argument) {
		code := c.operators.toText(array(valuesOf(words)))
		c.runText(code, cmd.at)
	}
	args := cmd.args
	// An unknown value may stand for any options, so nothing after it can be read.
	for len(args) > 0 && !args[0].wordCountUnknown {
		word := strings.ToLower(args[0].text.String())
		option := strings.TrimLeft(word, "-/")
		if isOption := option != word; !isOption {
			runWords(args) // -Command is the default
			return
		}
		if option == "" || len(args) == 1 {
			break // a lone dash, or an option with nothing after it, names no code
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
			args = args[2:] // the option and its value
		default:
			args = nil // this option is not known, so it is not known whether a value follows it
		}
	}
	// Nothing was found that could be replayed.
	c.noteUnreadableProgram(cmd.at)
}

// decodeCommand decodes the value of -EncodedCommand, which is UTF-16 in base64. If that fails, the code is unknown.
func decodeCommand(encoded trace.Text) trace.Text {
	utf16, err := base64.StdEncoding.DecodeString(encoded.String())
	if err != nil {
		return encoded.AsUnknown()
	}
	code, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(utf16)
	if err != nil {
		return encoded.AsUnknown()
	}
	return encoded.Derive(string(code))
}

// startChildPowerShell follows a PowerShell script's call of powershell.exe, but only with -File. Any other call counts
// as unreadable, because Windows PowerShell changes the quotes in the arguments that it passes on.
func (c cmdlets) startChildPowerShell(cmd invocation) {
	fileOption := slices.IndexFunc(cmd.args, func(arg argument) bool {
		return arg.isParameter && strings.EqualFold(arg.text.String(), "file")
	})
	if fileOption < 0 || fileOption+1 == len(cmd.args) {
		c.noteUnreadableProgram(cmd.at)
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

// parameterWord matches the word -Name, or the -Name: at the start of -Name:value. It captures the name and the colon.
var parameterWord = regexp.MustCompile(`^-([A-Za-z]\w*)(:|$)`)

// scriptArguments returns what a script gets for one word after -File: a value, a parameter's name, or both for
// -Name:value.
func scriptArguments(word argument) []argument {
	if word.isParameter {
		return []argument{word}
	}
	text := word.text.String()
	match := parameterWord.FindStringSubmatch(text)
	if match == nil {
		if strings.HasPrefix(text, "-") && strings.Contains(text, ":") {
			// powershell.exe cuts such a word at its colon, and what the script then gets differs by version.
			word.text = word.text.AsUnknown()
		}
		return []argument{word}
	}
	beforeValue := match[0]
	nameLength := len(match[1])
	hasColon := match[2] != ""
	name := word.text.Slice(len("-"), len("-")+nameLength)
	parameter := argument{value: stringOf(name), at: word.at, isParameter: true, hasColon: hasColon}
	if hasValue := beforeValue != text; !hasValue {
		return []argument{parameter}
	}
	word.text = word.text.From(len(beforeValue))
	return []argument{parameter, word}
}
