package powershell

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file works out what a cmdlet or a Windows program would do, and runs none. For a few, it follows their output or
// the file that they write. For the rest, it decides only whether they restart the machine or may bootstrap the node.
// The second kind is recorded as unreadable code, so that no bootstrap is reported as missing.

// cmdlets runs the cmdlets and programs that come with Windows.
type cmdlets struct{ *runner }

// firstParameters are the names that the cmdlets below have for their first parameter.
var firstParameters = []string{"path", "filepath", "literalpath", "command", "scriptblock", "process", "inputobject"}

// run follows the few cmdlets whose effect replay works out, and passes any other command to runOtherCommand. name is
// in lower case, and has no folder and no .exe.
func (c cmdlets) run(name string, cmd invocation) {
	first, hasFirst := cmd.findArgument(0, firstParameters...)
	switch name {
	case "write-host", "write-verbose", "write-warning", "out-null", "start-sleep", "set-strictmode":
		return // these have no output and do not throw
	case "write-output", "echo":
		if hasFirst {
			c.emit(first)
		}
		c.emit(array(cmd.input.items))
		return
	case "join-path":
		c.joinPath(first, cmd)
		return
	case "test-path":
		c.emit(pathExists(first))
		return
	case "set-content", "add-content", "out-file":
		c.setContent(name, first, cmd)
		return
	case "invoke-expression", "iex":
		if !hasFirst {
			first = array(cmd.input.items)
		}
		c.runText(c.operators.join(first, "\n"), cmd.at)
		return
	case "powershell", "pwsh":
		c.startChildPowerShell(cmd)
		return
	case "foreach-object", "foreach", "%":
		// The simple form has one block, with or without -Process before it.
		if first.kind == blockKind && len(cmd.args) <= 2 {
			c.runBlockForEach(first, cmd.input.items)
			return
		}
	}
	if cmd.inCallersScope {
		c.noteUnreadableAndForgetVariables(cmd.at) // as in . C:\setup.ps1, which may set any variable
	} else {
		c.runOtherCommand(name, cmd)
	}
}

// joinPath follows Join-Path. The child is the second unnamed argument, or the first if -Path names the parent.
func (c cmdlets) joinPath(parent value, cmd invocation) {
	childPosition := 1
	if cmd.hasParameter("path") {
		childPosition = 0
	}
	child, _ := cmd.findArgument(childPosition, "childpath")
	c.emit(stringOf(c.Record.Concat(parent.text.TrimRight(`\/`), trace.Plain(`\`), child.text)))
}

// pathExists returns the result of Test-Path. The only file that is known to exist is the bootstrap script.
func pathExists(path value) value {
	if programName(path.text.String()) == bootstrapName {
		return boolOf(trace.Yes)
	}
	return unknown
}

// setContent follows Set-Content, Add-Content and Out-File.
func (c cmdlets) setContent(name string, path value, cmd invocation) {
	content, hasContent := cmd.findArgument(1, "value", "inputobject")
	if !hasContent && cmd.input.exists {
		content = array(cmd.input.items)
	}
	mode := overwrite
	if name == "add-content" || cmd.hasParameter("append") {
		mode = appendTo
	}
	c.writeFile(path, content, mode)
}

// runText runs a string as code, in the current scope.
func (r *runner) runText(code trace.Text, at trace.Span) {
	if code.Known() {
		r.runCode(code, nil) // with no arguments
	} else {
		r.noteUnreadableAndForgetVariables(at)
	}
}

// runOtherCommand runs a command of which replay knows at most the name. It decides whether the command restarts the
// machine, and whether it may bootstrap the node.
func (c cmdlets) runOtherCommand(name string, cmd invocation) {
	words := append(make([]string, 0, 1+len(cmd.args)), name)
	for _, arg := range cmd.args {
		word := c.operators.toText(arg.value).String()
		if arg.isParameter {
			word = "-" + word
		}
		words = append(words, word)
		c.mayRunIfBlock(arg.value)
	}
	isBootstrap := func(word string) bool { return programName(word) == bootstrapName }
	// The command may replace the bootstrap script with a copy whose content is not known.
	if copyCommands[name] && slices.ContainsFunc(words, isBootstrap) {
		c.State.files = c.State.files.With(bootstrapName, trace.File{Content: unknown.text})
	}
	line := strings.ToLower(strings.Join(words, " "))
	c.Record.CountValueSize(len(line))
	// A script or a module runs in this process, so it may set global variables.
	if strings.HasSuffix(name, ".ps1") || strings.Contains(line, ".psm1") || strings.Contains(line, " variable:") {
		c.State.vars.incomplete = true
	}
	mayRestart := strings.HasSuffix(name, "-computer") || name == "shutdown"
	switch {
	case mayRestart && restartCommand.MatchString(line) && !c.RunsAfterRestart:
		c.endEarly(trace.EarlyEnd{Kind: trace.Reboots, At: cmd.at, Why: "restarts or stops the instance"})
	case name == "set-variable" || name == "new-variable":
		c.noteUnreadableAndForgetVariables(cmd.at)
	case mayBootstrap(name, line):
		c.noteUnreadableProgram(cmd.at)
	default:
		c.endWithUnknownResult()
	}
}

// mayBootstrap says whether a command may bootstrap the node. line is the whole command, in lower case.
func mayBootstrap(name, line string) bool {
	if startsInstaller := name == "start-process" && strings.Contains(line, "msiexec"); startsInstaller {
		return false
	}
	verb, _, isCmdlet := strings.Cut(name, "-")
	looksCustom := strings.Contains(name, ".") || strings.Contains(name, "eks")
	isStandard := harmlessCommands[name] || (isCmdlet && standardVerbs[verb] && !looksCustom)
	mentionsBootstrap := slices.ContainsFunc(bootstrapWords, func(word string) bool {
		return strings.Contains(line, word)
	})
	return !isStandard || launchCommands[name] || (mentionsBootstrap && !readOnlyCommand.MatchString(name))
}

var (
	// standardVerbs are the verbs of the cmdlets that come with Windows and the AWS tools. A cmdlet with another
	// verb, such as Invoke or Join, may be one that a custom AMI adds to join a cluster.
	standardVerbs = lex.Set(`add clear compress convertfrom convertto copy disable enable expand export format get
		import initialize install measure move new out read remove rename resize resolve restart select set sort split
		start stop tee test unblock uninstall update wait where write`)
	// harmlessCommands are other commands that are known not to bootstrap a node.
	harmlessCommands = lex.Set(`invoke-webrequest invoke-restmethod iwr irm curl wget cd dir ls mkdir md cp copy
		mv move rm del cat type sleep where ? select sort set aws cfn-signal certutil choco ctr docker dism gpupdate
		hostname icacls ipconfig msiexec net netsh nslookup ping reg route shutdown tar tzutil w32tm whoami winrm`)
	// launchCommands have a standard verb, but can start any program.
	launchCommands = lex.Set("start-process start-job start-scheduledtask new-scheduledtaskaction new-service")
	// copyCommands can put another file in the place of the bootstrap script.
	copyCommands = lex.Set(`invoke-webrequest invoke-restmethod iwr irm curl wget aws read-s3object copy-s3object
		start-bitstransfer copy-item move-item cp copy mv move`)
	// bootstrapWords suggest that a command sets up the node, even if the command is a standard one.
	bootstrapWords = []string{"eksbootstrap", "kubelet", "runonce", ".ps1"}
	// readOnlyCommand matches the commands that do not run the files in their arguments.
	readOnlyCommand = regexp.MustCompile(`^(get|test|select|write|read|invoke-webrequest|add-mppreference|unblock)`)
	// restartCommand matches a whole command, in lower case, that restarts or stops the machine at once.
	restartCommand = lex.AnyOf(
		`^(restart|stop)-computer( -force)?$`,
		`^(add|rename)-computer .*-restart( |$)`,
		`^shutdown .*[/-]t 0( |$)`,
	)
)
