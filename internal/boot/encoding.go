package boot

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// This file describes the problems in the bytes of the user data: size, encoding, line endings and odd spaces.
// Bytes.Exact says that the bytes are from an API, and so are what the node gets. Otherwise they are from a file, which
// an editor may have encoded in its own way.

// maxUserData is the most bytes of user data that EC2 accepts.
const maxUserData = 16 << 10

// sizeProblem describes user data that is too large for EC2. Text that EKS or Karpenter has already merged is not
// checked.
func sizeProblem(document evidence.Document) *Problem {
	size := document.Bytes.Size
	if !document.Bytes.Exact && !document.Bytes.Gzip {
		size = min(size, len(document.Text)) // a file that an editor saved as UTF-16 has twice the bytes
	}
	if size <= maxUserData || document.Merged {
		return nil
	}
	return &Problem{
		Cause:   Encoding,
		Weight:  Blocks,
		Summary: fmt.Sprintf("The user data is %d bytes, but EC2 accepts at most %d.", size, maxUserData),
		Fix:     "Move long files and scripts to S3 or into the AMI, or compress the user data with gzip.",
		Marks:   MarkAt(Start, ""),
	}
}

const (
	encodeOnceFix = "Encode the user data only once. In Terraform, " +
		"set the launch template's user_data to base64encode() of the plain text. " +
		"Give plain text to the console and to CloudFormation's Fn::Base64, because they encode it for you."
	saveAsUTF8Fix = "Save the user data as UTF-8 without a byte order mark."
)

// encodingProblem describes user data that is base64-encoded twice, is UTF-16, or starts with a byte order mark.
func encodingProblem(plan *Plan) *Problem {
	raw := plan.Input.UserData.Bytes
	// nodeadm decodes one more layer of base64 and accepts a byte order mark. cloud-init does not always.
	onlyForNodeadm := plan.OS == evidence.AL2023 && !plan.BootstrapAdded &&
		!containsAny(plan.userData(), "#!", "#cloud-")
	isWrappedOnUbuntu := raw.WrappedBase64 && plan.OS == evidence.Ubuntu
	neverDecoded := plan.OS == evidence.Bottlerocket || plan.BootstrapAdded || isWrappedOnUbuntu

	problem := &Problem{Cause: Encoding, Weight: Blocks, Fix: saveAsUTF8Fix, Marks: MarkAt(Start, "")}
	switch {
	case raw.ExtraBase64 > 1 || (raw.ExtraBase64 == 1 && neverDecoded):
		problem.Summary = "The user data is base64-encoded twice, " +
			"so the node gets base64 text and will not run any of it."
		problem.Fix = encodeOnceFix
	case raw.ExtraBase64 == 1 && !onlyForNodeadm:
		problem.Weight = Suspect
		problem.Summary = "The user data is base64-encoded twice, and only newer AMIs decode it the second time."
		problem.Fix = encodeOnceFix
	case plan.OS == evidence.Windows:
		return nil
	case raw.UTF16 && raw.Exact:
		problem.Summary = "The user data is UTF-16, which the node cannot read."
	case raw.UTF16:
		problem.Weight = Suspect
		problem.Summary = "The file is UTF-16. If the user data in the launch template is UTF-16 too, " +
			"the node cannot read it."
	case raw.BOM && plan.OS != evidence.Bottlerocket && !onlyForNodeadm && plan.userData() != "":
		problem.Summary = "The user data starts with a byte order mark, " +
			"so cloud-init does not recognise it and will not run any of it."
	default:
		return nil
	}
	return problem
}

// endsLinesInCR says whether a script's lines end in a carriage return alone. bash and cmd.exe read such a script as
// one line. PowerShell and YAML accept it.
func endsLinesInCR(script string) bool {
	script = strings.TrimRight(script, "\r\n")
	return strings.Contains(script, "\r") && !strings.Contains(script, "\n")
}

func carriageReturnProblem(script trace.Text) Problem {
	return Problem{
		Cause:  Encoding,
		Weight: scriptLost,
		Summary: "The script's lines end in a carriage return (CR) with no line feed, " +
			"so the node reads the whole script as one line.",
		Fix:   "Save the user data with Unix (LF) line endings.",
		Marks: MarkAt(script.Between(0, 0), ""),
	}
}

// mixedLineEndsProblem describes a script whose first line ends in LF, and some other line in CRLF. cloud-init then
// keeps the carriage returns. The problem is only a warning if the script works as well with them as without.
func mixedLineEndsProblem(plan *Plan, machine *shell.Machine, script trace.Text) Problem {
	text := script.String()
	firstCRLF := strings.Index(text, "\r\n")
	at := script.Between(lineStart(text, firstCRLF), firstCRLF)
	problem := Problem{
		Cause:  Encoding,
		Weight: Warns,
		Summary: fmt.Sprintf("The script has Windows (CRLF) line endings from line %d on, "+
			"so bash reads each carriage return as part of a word.", plan.Line(at)),
		Fix: "Save the script, and every file that is pasted into it, with Unix (LF) line endings. " +
			"cloud-init converts CRLF only when the first line has it.",
		Marks: MarkAt(at, "ends in CRLF"),
	}
	// Replay the script with and without its carriage returns. shell.CR stands for one that bash keeps.
	withCR := script.WithBytes(strings.ReplaceAll(text, "\r\n", shell.CR+"\n"))
	withoutCR := script.Replace("\r\n", "\n")
	if countFaults(machine, withCR) > countFaults(machine, withoutCR) {
		problem.Weight = Blocks
		if plan.BootstrapAdded || plan.OS == evidence.AL2023 {
			problem.Weight = Degrades
		}
	}
	if isWrittenOut := plan.Written(script.Span()) == text; isWrittenOut {
		for i := range len(text) {
			if strings.HasPrefix(text[i:], "\r\n") {
				problem.Edits = append(problem.Edits, Edit{At: script.Between(i, i+1)})
			}
		}
	}
	return problem
}

// countFaults tries a script on a copy of the machine, and scores how badly it goes. Each syntax error, early end
// and damaged bootstrap call adds one. Each bootstrap that is certain to run takes one away.
func countFaults(machine *shell.Machine, script trace.Text) int {
	trial := machine.Trial()
	trial.Run(script)
	const bytesPerStep = 16
	machine.Record.CountWork(script.Len() / bytesPerStep)

	faults := len(trial.Record.Errors) + len(trial.Record.EarlyEnds) - trial.Record.Bootstraps
	hasCR := func(arg trace.Arg) bool { return strings.Contains(arg.String(), shell.CR) }
	for _, call := range trial.Record.Calls {
		if call.NextCommand != nil || slices.ContainsFunc(call.Args, hasCR) {
			faults++
		}
	}
	return faults
}

// noBreakSpaceProblem describes the commands in which a no-break space joins the command's name, or a flag of
// bootstrap.sh, to another word.
func noBreakSpaceProblem(plan *Plan) *Problem {
	joinsFlag := func(arg trace.Arg) bool {
		before, after, found := strings.Cut(arg.String(), trace.NoBreakSpace)
		return found && (strings.HasPrefix(before, "--") || strings.HasPrefix(after, "--"))
	}
	commands := plan.Record.NoBreakCommands
	weight := scriptLost
	for _, call := range plan.Record.Calls {
		if call.Program == trace.BootstrapSh && slices.ContainsFunc(call.Args, joinsFlag) {
			commands = append([]trace.Span{call.At}, commands...)
			weight = Blocks
		}
	}
	if len(commands) == 0 {
		return nil
	}
	if plan.Input.UserData.Quoted {
		weight = Suspect // the page that the ticket was copied from may have put them in
	}
	problem := &Problem{
		Cause:  Encoding,
		Weight: weight,
		Summary: fmt.Sprintf("Line %d has a no-break space between two words, "+
			"so the shell reads them as one word.", plan.Line(commands[0])),
		Fix: "Replace the no-break spaces with normal spaces. " +
			"They often come from copying a script from a web page or a chat.",
		Marks: MarkAt(commands[0], "has a no-break space (U+00A0)"),
	}
	for _, at := range commands {
		withSpaces := strings.ReplaceAll(plan.Written(at), trace.NoBreakSpace, " ")
		problem.Edits = append(problem.Edits, Replace(at, withSpaces)...)
	}
	return problem
}
