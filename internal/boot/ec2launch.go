package boot

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/batch"
	"eksjoin-doctor/internal/boot/powershell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

const openTag, closeTag = "<powershell>", "</powershell>"

var (
	anyCaseTag     = regexp.MustCompile(`(?i)</?powershell>`)
	persistTag     = regexp.MustCompile(`(?i)<persist>\s*true\s*</persist>`)
	powerShellCode = regexp.MustCompile(`(?m)^\s*(& |\[string\]\$|\$\w+ *=)`)
	tasksKey       = regexp.MustCompile(`^\s*tasks *:|"tasks"\s*:`)
	bashLine       = regexp.MustCompile(`^[ \t]*(#!/\S+)`)
)

// windows replays EC2Launch.
func (r *replayer) windows() {
	text := r.text.String()
	machine := &powershell.Machine{Record: r.Record, Reruns: strings.Contains(text, "<persist>") && persistTag.MatchString(text)}
	switch karpenter := r.Added && r.Input.Kind == evidence.Karpenter; {
	case strings.TrimSpace(text) == "":
	case karpenter && len(r.tags(true)) == 0:
		machine.Run(r.text)
	case karpenter:
		problem := Problem{
			Cause: NotExecuted, Marks: At(r.tags(true)[0], "Karpenter adds this tag"),
			Summary: "Karpenter wraps the user data in <powershell> tags of its own, so these make the script fail to parse.",
			Fix:     "Remove the <powershell> and </powershell> tags.",
		}
		for _, tag := range r.tags(true) {
			problem.Edits = append(problem.Edits, Edit{At: tag})
		}
		r.report(problem)
	case holds(text, "tasks", tasksKey) && len(r.tags(true)) == 0 && !strings.HasPrefix(strings.TrimSpace(text), "<"):
		r.launchTasks(machine)
	default:
		r.launchTags(machine)
	}
	r.Record.Recover()
	for _, call := range r.Record.Calls {
		switch {
		case call.Program == trace.BootstrapSh:
			r.linuxInTags(call.Name)
		case call.SkippedBy == nil:
			r.Nodes = append(r.Nodes, r.bootstrapPS(call))
		}
	}
}

// tags finds the <powershell> and </powershell> tags, in any case. Inside a script, an opening tag
// in a comment or a string is only text; a closing one ends the script all the same.
func (r *replayer) tags(inScript bool) (spans []trace.Span) {
	text := r.text.String()
	for _, found := range anyCaseTag.FindAllStringIndex(text, trace.MaxRounds) {
		tag := trace.Span{Start: found[0], End: found[1]}
		before := text[strings.LastIndexByte(text[:tag.Start], '\n')+1 : tag.Start]
		if opens := r.opens(tag); !opens || !inScript || !strings.ContainsAny(before, `#"'`) {
			spans = append(spans, tag)
			inScript = opens
		}
	}
	return spans
}

func (r *replayer) opens(tag trace.Span) bool { return r.text.String()[tag.Start+1] != '/' }

// launchVersion is that of the image's EC2Launch, or 0 where the image is not known.
func (r *replayer) launchVersion() int {
	for _, image := range r.Input.Cluster.Images {
		switch {
		case len(r.Input.Cluster.Images) > 1:
		case strings.HasPrefix(image.Name, "Windows_Server-2019-"):
			return 1
		case strings.HasPrefix(image.Name, "Windows_Server-202"):
			return 2
		}
	}
	return 0
}

// acceptsCase says whether a pair of tags is read. AWS documents that their case matters, though
// EC2Launch v1 ignores it.
func (r *replayer) acceptsCase(open, end trace.Span) bool {
	if r.Written(open) == openTag && r.Written(end) == closeTag || r.launchVersion() == 1 {
		return true
	}
	r.report(Problem{
		Cause: NotExecuted, Weight: loses, Marks: At(open, ""), Edits: append(Replace(open, openTag), Replace(end, closeTag)...),
		Summary: "The tags are not in lower case, so EC2Launch v2, as on Windows Server 2022 and later, runs none of the user data.",
		Fix:     "Write the tags as <powershell> and </powershell>.",
	})
	return false
}

// launchTags replays user data in EC2Launch's XML form.
func (r *replayer) launchTags(machine *powershell.Machine) {
	text := r.text.String()
	tags := r.tags(false)
	first := slices.IndexFunc(tags, r.opens)
	opened := first >= 0
	closed := first >= 0 && first+1 < len(tags)
	aroundScript := r.text
	if closed {
		// A <script> inside the block is the script's own text, such as a page that it writes.
		aroundScript = trace.Concat(r.text.Slice(0, tags[first].Start), r.text.From(tags[first+1].End))
	}
	_, afterScript, _ := aroundScript.Cut("<script>")
	commands, _, hasBatch := afterScript.Cut("</script>")
	if hasBatch {
		r.batch(commands, machine)
	}
	problem := Problem{Cause: NotExecuted, Weight: loses}
	switch {
	case closed && slices.ContainsFunc(tags[first+1:], r.opens):
		problem.Marks = At(tags[min(2, len(tags)-1)], "a second block")
		problem.Summary = "The user data has more than one <powershell> block, and EC2Launch runs a block only when there is exactly one."
		problem.Fix = "Join the scripts inside one pair of tags."
		for _, tag := range tags[1 : len(tags)-1] {
			if strings.TrimSpace(r.Written(r.wholeLines(tag))) == r.Written(tag) {
				tag = r.wholeLines(tag)
			}
			problem.Edits = append(problem.Edits, Edit{At: tag})
		}
	case closed:
		open := tags[first]
		end := tags[first+1]
		if !r.acceptsCase(open, end) {
			return
		}
		machine.Run(r.text.Slice(open.End, end.Start))
		at, found := search(r.text.From(end.End), "EKS", windowsUse)
		if !found || len(r.Record.Calls) > 0 || hasBatch {
			return
		}
		problem.Marks = At(at, "outside the tags")
		problem.Fix = "Move </powershell> to the end of the script."
		problem.Summary = "The bootstrap call stands after </powershell>, so EC2Launch never runs it."
	case opened:
		problem.Marks = At(tags[first], "never closed")
		problem.Fix = "End the script with </powershell>."
		problem.Summary = "The <powershell> tag is never closed, so EC2Launch runs none of the user data."
		problem.Edits = Insert(len(text), r.missingLineEnd()+closeTag+"\n")
	case hasBatch:
		return
	default:
		problem.Marks = At(r.firstLine(r.text), "")
		problem.Fix = "Put the script between <powershell> and </powershell>."
		problem.Summary = "The user data has no <powershell> tag, so EC2Launch runs none of it."
		problem.Edits = append(Insert(0, openTag+"\n"), Insert(len(text), r.missingLineEnd()+closeTag+"\n")...)
		if r.Added {
			// Terraform's EKS module sends it so, and what EKS makes of it is not documented.
			problem.Weight = Suspect
			problem.Summary = "The user data has no <powershell> tag, so EKS may leave it out when it adds its bootstrap."
		}
	}
	r.report(problem)
}

// batch reads a script that cmd.exe runs.
func (r *replayer) batch(script trace.Text, machine *powershell.Machine) {
	if r.endsLinesInCR(script) {
		return
	}
	if !powerShellCode.MatchString(script.String()) || strings.Contains(strings.ToLower(script.String()), "powershell") {
		batch.Run(script, machine)
		return
	}
	r.report(Problem{
		Cause: NotExecuted, Weight: loses, Marks: At(r.firstLine(script), "PowerShell"),
		Summary: "This script is PowerShell, and EC2Launch hands it to cmd.exe, which cannot run it.",
		Fix:     "Use <powershell> tags rather than <script>, or type: powershell in a task.",
	})
}

// launchTasks replays user data in EC2Launch v2's YAML form.
func (r *replayer) launchTasks(machine *powershell.Machine) {
	root, _, err := unwrap.YAML(r.text)
	if !r.parsed(err, "The YAML", loses) {
		return
	}
	reject := func(at trace.Span, summary, fix string) {
		r.report(Problem{Cause: NotExecuted, Weight: loses, Marks: At(at, ""), Summary: summary, Fix: fix})
	}
	if root.Get("version") == nil {
		reject(r.firstLine(r.text), "The YAML has no version, so EC2Launch runs none of its tasks.", "Add version: 1.1 as its first line.")
		return
	}
	if r.launchVersion() == 1 {
		reject(r.firstLine(r.text), "The user data is YAML, and Windows Server 2019 has EC2Launch v1, which reads only tags.", "Put the script between <powershell> and </powershell>.")
		return
	}
	for _, task := range root.Get("tasks").Elements() {
		switch task.Get("task").Value().String() {
		case "executeProgram":
			r.Record.Unseen = append(r.Record.Unseen, task.At)
		case "executeScript":
			for _, input := range task.Get("inputs").Elements() {
				machine.Reruns = input.Get("frequency").Value().String() == "always"
				if content := input.Get("content").Value(); input.Get("type").Value().String() == "batch" {
					r.batch(content, machine)
				} else {
					machine.Run(content)
				}
			}
		}
	}
}

func (r *replayer) linuxInTags(at trace.Span) {
	r.report(Problem{
		Cause: WrongOS, Weight: loses, Marks: At(at, "for Linux"),
		Summary: "The <powershell> block holds the Linux bootstrap, which Windows does not have.",
		Fix:     `Call & "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" -EKSClusterName NAME instead.`,
	})
}

// windowsMisread reports a parse error that has a plainer cause, and says whether it has one.
func (r *replayer) windowsMisread(failure trace.SyntaxError) bool {
	if at, found := search(failure.Rest, "bootstrap.sh", bootstrapUse); found {
		r.linuxInTags(at)
		return true
	}
	if at, found := search(failure.Rest, "#!/", bashLine); found && at.Start <= r.firstLine(failure.Rest).Start {
		r.linuxInTags(at)
		return true
	}
	line := r.wholeLines(failure.At)
	before := r.Origin(trace.Span{Start: max(line.Start-1, 0)})
	if !strings.HasPrefix(strings.TrimSpace(r.Written(line)), "--") || !strings.Contains(strings.ToLower(before.Text), "-eksclustername") {
		return false
	}
	r.report(Problem{
		Cause: CommandSplit, Marks: At(failure.At, "starts a statement of its own"),
		Summary: fmt.Sprintf("A newline ends the bootstrap call before line %d, which PowerShell cannot parse, so none of the script runs.", before.Line+1),
		Fix:     fmt.Sprintf("Join lines %d and %d, and use the Windows script's own parameters.", before.Line, before.Line+1),
	})
	return true
}
