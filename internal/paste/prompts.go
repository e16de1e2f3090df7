package paste

// This file recognises what a terminal shows around the output that a person meant to copy: prompts and commands.

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/logs"
)

var (
	// typedCommand matches a command that was copied without its prompt, such as "kubectl get nodes".
	typedCommand = regexp.MustCompile(`^(?:[>#%] ?)?(?:sudo )?(?:` +
		`(?:kubectl|k|kc) (?:\S+ ){0,4}(?:get|describe|logs) |` +
		`aws (?:--\S+ \S+ )*(?:eks|ec2|autoscaling|cloudformation) (?:describe|list|get-console)|` +
		`journalctl\b|` +
		`eksctl (?:create|get|utils) |` +
		`(?:terraform|tofu|terragrunt) (?:apply|plan)\b)`)
	// gluedPrompt matches a prompt such as "[root@host ~]#" at the end of a line. The shell prints it there when
	// the output has no final line break.
	gluedPrompt = regexp.MustCompile(`(?:\[[\w.-]+@[\w.-]+ [^\]]+\] ?|(?:root|ubuntu|ssm-user)@[\w.-]+:\S*|` +
		`(?:ba)?sh-\d\.\d)[$#] *$`)
	// terraformString matches the line that Terraform prints above a string of several lines: "user_data = <<EOT".
	terraformString = regexp.MustCompile(`^(?:[\w-]+ = )?<<-?EOT$`)
)

// WithoutGluedPrompt drops a prompt from the end of a line.
func WithoutGluedPrompt(line string) string {
	if end := strings.TrimRight(line, " \r\n"); strings.HasSuffix(end, "$") || strings.HasSuffix(end, "#") {
		if at := gluedPrompt.FindStringIndex(end); at != nil {
			return line[:at[0]]
		}
	}
	return line
}

// Unframed removes what a terminal showed around the text of a file: prompts, and Terraform's "<<EOT" and "EOT".
// It keeps blank lines, comments and line endings, because those can stop a script from running.
func Unframed(text string) (inner string, linesAbove int) {
	lines := slices.Collect(strings.Lines(text))
	isPrompt := func(line string) bool {
		return !strings.HasPrefix(line, "#") && logs.IsPrompt(strings.TrimSpace(line))
	}
	opensString := func(line string) bool { return terraformString.MatchString(strings.TrimSpace(line)) }
	// The text starts at the first line that is none of these. "> " is the prompt for more of a command.
	above := slices.IndexFunc(lines, func(line string) bool {
		return !isPrompt(line) && !opensString(line) && !strings.HasPrefix(line, "> ")
	})
	if above < 0 {
		return text, 0
	}
	// Work back from the end, over prompts, blank lines and the end of Terraform's string.
	end := len(lines)
	for last := end - 1; last > above; last-- {
		line := strings.TrimSpace(lines[last])
		closesString := slices.ContainsFunc(lines[:above], opensString) && (line == "EOT" || line == ">")
		if isPrompt(line) || closesString {
			end = last
		} else if line != "" {
			break
		}
	}
	lines[end-1] = WithoutGluedPrompt(lines[end-1])
	return strings.Join(lines[above:end], ""), above
}
