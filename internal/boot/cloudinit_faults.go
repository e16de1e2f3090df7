package boot

import (
	"fmt"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// This file describes the parts of Linux user data that cloud-init will not run. The weight scriptLost says that a
// script does not run. Whether that keeps the node from joining is decided at the end of the replay.

var (
	// onlyEchoes matches a script that does nothing but print plain text.
	onlyEchoes = regexp.MustCompile("^(?:echo [^\n<>|&;`$\\\\]*(?:\n|$))+$")
	// cloudConfigKey matches the keys that show a text to be a cloud-config.
	cloudConfigKey = regexp.MustCompile(`(?m)^(runcmd|bootcmd|write_files):`)
)

// shebangProblem describes what is wrong with a script's #! line, if anything. It also says whether the script may
// run on this OS all the same.
func shebangProblem(plan *Plan, script trace.Text) (problem *Problem, mayRun bool) {
	trimmed := script.TrimSpace()
	opening, _, _ := strings.Cut(trimmed.String(), "\n")
	firstByte := script.Between(0, 1)
	line := plan.Line(trimmed.Span())
	problem = &Problem{Cause: NotExecuted, Weight: scriptLost, Marks: MarkAt(firstLine(trimmed), "")}
	switch {
	case !strings.HasPrefix(opening, "#!"):
		problem.Summary = fmt.Sprintf("The script that starts on line %d has no #! line, "+
			"so cloud-init cannot run it.", line)
		problem.Fix = "Add #!/bin/bash as the first line of the script."
		if !firstByte.Empty() {
			problem.Edits = Insert(firstByte.Start, "#!/bin/bash\n")
		}
	case !strings.HasPrefix(script.String(), "#!"):
		problem.Summary = fmt.Sprintf("There is a space or a blank line before the #! on line %d, "+
			"so cloud-init cannot run the script.", line)
		problem.Fix = "Remove the spaces and blank lines before #!. In Terraform, write the heredoc as <<-EOT."
		problem.Edits = Replace(trace.Span{Start: firstByte.Start, End: trimmed.Span().Start}, "")
	case hasSeveralOptions(opening):
		problem.Summary = fmt.Sprintf("The #! on line %d is followed by more than a program and one option, "+
			"so the script will not start.", line)
		problem.Fix = "Leave only #!/bin/bash on that line, and move the rest to the lines below it. " +
			"For options, use a command such as set -ex."
		return problem, false
	default:
		return nil, true
	}
	// The script does not start with #!. Amazon Linux 2 then hands it to sh, and the others do not run it.
	switch {
	case plan.OS == evidence.AL2:
		return nil, true
	// The OS is not known, so it may be Amazon Linux 2.
	case plan.OS == "":
		problem.Weight = Suspect
		return problem, true
	case onlyEchoes.MatchString(trimmed.String()):
		problem.Weight = Warns // the node loses nothing
	}
	return problem, false
}

// hasSeveralOptions says whether a #! line has more than the one option that Linux passes to the program. A written
// \n counts too: it shows that the whole script has become one line.
func hasSeveralOptions(shebang string) bool {
	words := strings.Fields(strings.TrimPrefix(shebang, "#!"))
	// env -S splits the rest of the line itself.
	tooManyWords := len(words) > 2 && words[1] != "-S" && words[1] != "-"
	return tooManyWords || strings.Contains(shebang, `\n`)
}

// ignoredPartProblem describes a part that has the wrong type, or user data whose first line shows no type.
// It returns nil for user data that is just a NodeConfig, because nodeadm reads that.
func ignoredPartProblem(plan *Plan, part unwrap.Part) *Problem {
	body := part.Body.String()
	isWholeUserData := part.Type == unwrap.NotMultipart
	problem := &Problem{Cause: NotExecuted, Weight: scriptLost, Marks: MarkAt(part.TypeAt, "")}
	wantedType := unwrap.ShellScript
	wantedOpening := "#!/bin/bash"
	switch {
	case isNodeConfig(body) && isWholeUserData:
		return nil
	case isNodeConfig(body):
		wantedType = unwrap.NodeConfig
	case cloudConfigKey.MatchString(body):
		wantedType = unwrap.CloudConfig
		wantedOpening = "#cloud-config"
	case !strings.Contains(body, "#!") && !bootstrapShUse.isIn(body):
		problem.Weight = Warns // nothing shows that the text is meant to run
	}
	if !isWholeUserData {
		problem.Summary = fmt.Sprintf("The MIME part on line %d has the type %s, so the node ignores its content.",
			plan.Line(part.TypeAt), part.Type)
		problem.Fix = "Give the part the header Content-Type: " + wantedType + ", on the line after its boundary."
		if strings.EqualFold(plan.Written(part.TypeAt), part.Type) {
			problem.Edits = Replace(part.TypeAt, wantedType)
		}
		return problem
	}
	if at, found := findPlaceholder(plan, firstLine(part.Body)); found {
		return new(placeholderProblem(plan, at, problem.Weight))
	}
	problem.Summary = fmt.Sprintf("The user data does not start with %s, "+
		"so cloud-init does not recognise it and will not run any of it.", wantedOpening)
	problem.Fix = fmt.Sprintf("Add %s as the first line of the user data.", wantedOpening)
	problem.Edits = Insert(0, wantedOpening+"\n")
	return problem
}
