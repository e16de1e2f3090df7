package boot

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// script is a file that cloud-init runs. It runs them in the order of their names.
type script struct {
	name string
	body trace.Text
}

// linux replays cloud-init, and then the bootstrap that the OS has.
func (r *replayer) linux() {
	parts := r.parts()
	machine := &shell.Machine{
		Record: r.Record, Files: map[string]trace.File{}, Lacks: r.lacks, Dash: r.OS == evidence.Ubuntu,
		HasBootstrap: r.OS == evidence.AL2 || r.OS == evidence.Ubuntu,
	}
	var scripts []script
	config := &cloudConfig{}
	for i, part := range parts {
		if part.Type == unwrap.Jinja {
			part = r.rendered(part)
		}
		switch {
		case part.Body.TrimSpace().Len() == 0 || part.Type == unwrap.NodeConfig:
		case part.Type == unwrap.Boothook:
			r.run(machine, withoutOpening(part.Body, "#cloud-boothook"))
		case part.Type == unwrap.CloudConfig:
			r.readCloudConfig(config, part)
		case strings.HasPrefix(part.Type, unwrap.ShellScript):
			name := cmp.Or(part.Filename, fmt.Sprintf("part-%03d", i+1))
			if part.Type != unwrap.ShellScript {
				name = "\x00" + name // per-boot and per-instance scripts run before the rest
			}
			if r.startable(part) {
				scripts = append(scripts, script{name, part.Body})
			}
		default:
			r.ignored(part)
		}
		r.Record.Locate(r.firstLine(part.Body))
	}
	scripts = append(scripts, r.applyCloudConfig(config, machine)...)
	for _, name := range trace.Named(machine.Files, func(name string) bool { return strings.HasPrefix(name, "/var/lib/cloud/scripts/per-") }) {
		if file := machine.Files[name]; !file.NotExecutable {
			r.run(machine, file.Content)
		}
	}
	slices.SortStableFunc(scripts, func(a, b script) int { return cmp.Compare(a.name, b.name) })
	for _, s := range scripts {
		r.run(machine, s.body)
	}
	r.Record.Recover()
	r.Files = machine.Files
	r.noteDeferred()
	r.linuxBootstrap(parts)
}

// selfStarting matches the files that the machine runs by itself, later or at its next boot.
var selfStarting = regexp.MustCompile(`^/etc/(cron|rc\.|init\.d/|systemd/system/[^/]+\.wants/)|^/var/spool/cron/`)

// noteDeferred takes a bootstrap that is left in a file for unseen, if something may yet start it.
func (r *replayer) noteDeferred() {
	if len(r.Record.Calls) > 0 || len(trace.Named(r.Files, selfStarting.MatchString)) == 0 {
		return
	}
	for _, name := range trace.Named(r.Files, func(name string) bool { return name != shell.BootstrapPath }) {
		if at, found := search(r.Files[name].Content, "bootstrap.sh", bootstrapUse); found {
			r.Record.Unseen = append(r.Record.Unseen, at)
		}
	}
}

func withoutOpening(body trace.Text, opening string) trace.Text {
	if first, rest, _ := body.Cut("\n"); strings.HasPrefix(first.String(), opening) {
		return rest
	}
	return body
}

var jinjaValue = regexp.MustCompile(`\{\{[^{}]*\}\}`)

// rendered is a part after cloud-init's own templating, whose values only the node knows.
func (r *replayer) rendered(part unwrap.Part) unwrap.Part {
	part.Body = substitute(withoutOpening(part.Body.TrimSpace(), "## template"), jinjaValue, func(trace.Text) {})
	part.Type = unwrap.Sniff(part.Body.String())
	if strings.Contains(part.Body.String(), "{%") || part.Type == "" {
		r.Record.Leave(part.TypeAt, "it is a Jinja template whose text only the node can work out")
		part.Body = trace.Text{}
	}
	return part
}

// run replays a script with its line ends as cloud-init leaves them.
func (r *replayer) run(machine *shell.Machine, body trace.Text) {
	first, _, _ := strings.Cut(body.String(), "\n")
	plain := body.Replace("\r\n", "\n")
	// Karpenter strips every carriage return from what it merges with a call of bootstrap.sh.
	stripped := r.Added && r.Input.Kind == evidence.Karpenter && r.OS != evidence.AL2023
	if !stripped && !strings.HasSuffix(first, "\r") && plain.Len() < body.Len() {
		r.checkLineEnds(machine, body, plain)
	}
	machine.Run(plain)
}

// checkLineEnds tries a script whose carriage returns cloud-init keeps.
func (r *replayer) checkLineEnds(machine *shell.Machine, body, plain trace.Text) {
	harm := func(script trace.Text) (count int) {
		trial := machine.Trial()
		trial.Run(script)
		r.Record.Spend(script.Len() >> 4)
		for _, call := range trial.Record.Calls {
			if call.Next != nil || slices.ContainsFunc(call.Args, func(arg trace.Arg) bool { return strings.Contains(arg.String(), shell.CR) }) {
				count++
			}
		}
		return count + len(trial.Record.Errors) + len(trial.Record.Stops) - trial.Record.Bootstraps
	}
	first := strings.Index(body.String(), "\r\n")
	at := body.Between(strings.LastIndexByte(body.String()[:first], '\n')+1, first)
	problem := Problem{
		Cause: Encoding, Weight: Warns, Marks: At(at, "ends in CRLF"),
		Summary: fmt.Sprintf("The script mixes line ends from line %d on, so bash takes each carriage return for part of a word.", r.Line(at)),
		Fix:     "Save the script, and every file that is pasted into it, with LF line ends. cloud-init corrects CRLF only when the first line has it.",
	}
	if harm(body.Respell(strings.ReplaceAll(body.String(), "\r\n", shell.CR+"\n"))) > harm(plain) {
		problem.Weight = Blocks
		if r.Added || r.OS == evidence.AL2023 {
			problem.Weight = Degrades
		}
	}
	if r.Written(body.Span()) == body.String() {
		for i := range body.Len() - 1 {
			if body.String()[i:i+2] == "\r\n" {
				problem.Edits = append(problem.Edits, Edit{At: body.Between(i, i+1)})
			}
		}
	}
	r.report(problem)
}

// startable says whether the kernel can start a script, and reports it if not.
func (r *replayer) startable(part unwrap.Part) bool {
	body := part.Body.TrimSpace()
	line, _, _ := strings.Cut(body.String(), "\n")
	words := strings.Fields(strings.TrimPrefix(line, "#!"))
	problem := Problem{Cause: NotExecuted, Weight: loses, Marks: At(r.firstLine(body), "")}
	start := part.Body.Between(0, 1)
	switch {
	case isNodeConfig(body.String()):
		r.ignored(part)
		return false
	case !strings.HasPrefix(line, "#!"):
		problem.Summary = fmt.Sprintf("The script that starts on line %d has no #! line, so cloud-init cannot run it.", r.Line(body.Span()))
		problem.Fix = "Make #!/bin/bash the script's first line."
		if !start.Empty() {
			problem.Edits = Insert(start.Start, "#!/bin/bash\n")
		}
	case !strings.HasPrefix(part.Body.String(), "#!"):
		problem.Summary = fmt.Sprintf("Space or a blank line stands before the #! on line %d, so cloud-init cannot run the script.", r.Line(body.Span()))
		problem.Fix = "Make #! the script's very first characters. In Terraform, write the heredoc as <<-EOT."
		problem.Edits = Replace(trace.Span{Start: start.Start, End: body.Span().Start}, "")
	case len(words) > 2 && words[1] != "-S" && words[1] != "-" || strings.Contains(line, `\n`):
		problem.Summary = fmt.Sprintf("The #! on line %d takes one option at most, and gets the whole rest of the line as one, so the script never starts.", r.Line(body.Span()))
		problem.Fix = "Leave only #!/bin/bash on that line, and put the rest on lines of its own, with set for options."
		r.report(problem)
		return false
	default:
		return true
	}
	if onlyPrints.MatchString(body.String()) {
		problem.Weight = Warns // the node loses nothing by it
	}
	// Amazon Linux 2 hands such a script to sh.
	if r.OS == "" {
		problem.Weight = Suspect
	}
	if r.OS != evidence.AL2 {
		r.report(problem)
	}
	return r.OS == evidence.AL2 || r.OS == ""
}

var (
	onlyPrints     = regexp.MustCompile("^(?:echo [^\n<>|&;`$\\\\]*(?:\n|$))+$")
	cloudConfigKey = regexp.MustCompile(`(?m)^(runcmd|bootcmd|write_files):`)
	nodeConfigKind = regexp.MustCompile(`^(?:\s*(?:#.*|---)\s*\n)*\s*(?:\{[^#]*|(?:(?i:apiVersion|kind)|spec|metadata):[\s\S]*)(?:NodeConfig|node\.eks\.aws/)`)
	unseenTypes    = lex.Set("text/x-include-url text/x-include-once-url text/part-handler")
)

func isNodeConfig(text string) bool {
	return strings.Contains(text, "node.eks.aws") && nodeConfigKind.MatchString(text)
}

// ignored reports a part that no handler takes.
func (r *replayer) ignored(part unwrap.Part) {
	body := part.Body.String()
	bare := part.Type == unwrap.NotMultipart
	problem := Problem{Cause: NotExecuted, Weight: loses, Marks: At(part.TypeAt, "")}
	wanted := unwrap.ShellScript
	opening := "#!/bin/bash"
	switch {
	case part.Type == "text/cloud-config-archive" || part.Type == "text/cloud-config-jsonp":
		r.Record.Leave(part.TypeAt, "it has a part of the type "+part.Type+", which replay cannot read")
		return
	case unseenTypes[part.Type] || !trace.Known(strings.TrimSpace(body)) && !strings.Contains(strings.TrimSpace(body), " "):
		r.Record.Unseen = append(r.Record.Unseen, part.TypeAt)
		return
	case isNodeConfig(body) && bare:
		return
	case isNodeConfig(body):
		wanted = unwrap.NodeConfig
	case cloudConfigKey.MatchString(body):
		wanted = unwrap.CloudConfig
		opening = "#cloud-config"
	case !strings.Contains(body, "#!") && !holds(body, "bootstrap.sh", bootstrapUse):
		problem.Weight = Warns
	}
	if bare && r.reportPlaceholderOn(r.firstLine(part.Body), problem.Weight) {
		return
	}
	if bare {
		problem.Summary = "The user data does not start with " + opening + ", so cloud-init does not recognise it and runs none of it."
		problem.Fix = "Make " + opening + " its first line."
		problem.Edits = Insert(0, opening+"\n")
	} else {
		problem.Summary = fmt.Sprintf("The part on line %d has the type %s, so the node ignores what it holds.", r.Line(part.TypeAt), part.Type)
		problem.Fix = "Give the part the header Content-Type: " + wanted + ", on the line after its boundary."
		if strings.EqualFold(r.Written(part.TypeAt), part.Type) {
			problem.Edits = Replace(part.TypeAt, wanted)
		}
	}
	r.report(problem)
}

// lacks says why a command certainly fails on this OS.
func (r *replayer) lacks(words []string) string {
	name := path.Base(words[0])
	amazon := r.OS == evidence.AL2 || r.OS == evidence.AL2023
	switch {
	case words[0] == shell.BootstrapPath && r.OS == evidence.AL2023,
		name == "amazon-linux-extras" && r.OS != evidence.AL2 && r.OS != "",
		(name == "apt-get" || name == "apt") && amazon,
		(name == "yum" || name == "dnf") && r.OS == evidence.Ubuntu:
		// An OS that is told from a NodeConfig may be any on which nodeadm was installed.
		if r.Input.OS != "" {
			return "runs " + name + ", which " + osNames[r.OS] + " lacks"
		}
	}
	return ""
}

// linuxBootstrap reads the bootstrap calls and NodeConfigs, and holds them to the OS.
func (r *replayer) linuxBootstrap(parts []unwrap.Part) {
	var configPart *unwrap.Part
	for i, part := range parts {
		if part.Type == unwrap.NodeConfig || part.Type == unwrap.NotMultipart && isNodeConfig(part.Body.String()) {
			configPart = cmp.Or(configPart, &parts[i])
		}
	}
	runs := func(program trace.Program) bool {
		return slices.ContainsFunc(r.Record.Calls, func(call *trace.Call) bool { return call.Program == program })
	}
	if r.OS == evidence.AL2023 || r.OS == "" && (configPart != nil || runs(trace.Nodeadm)) || runs(trace.Nodeadm) && !runs(trace.BootstrapSh) {
		r.nodeadm()
		configPart = nil
	}
	for _, call := range r.Record.Calls {
		switch {
		case call.Program != trace.BootstrapSh || call.SkippedBy != nil && r.OS != evidence.AL2023:
		case r.OS == evidence.AL2023:
			r.bootstrapOnAL2023(call)
		default:
			r.Nodes = append(r.Nodes, r.bootstrapSh(call))
		}
	}
	if r.OS == evidence.AL2023 {
		r.checkAL2Habits()
	}
	if r.OS == "" && runs(trace.BootstrapSh) {
		r.OS = evidence.AL2
	}
	if configPart != nil {
		weight := Blocks
		if r.Added || len(r.Nodes) > 0 {
			weight = Warns
		} else if len(r.Record.Unseen) > 0 {
			weight = Suspect
		}
		r.report(Problem{
			Cause: WrongOS, Weight: weight, Marks: At(configPart.TypeAt, "only nodeadm reads this"),
			Summary: "The user data holds a NodeConfig, which is for Amazon Linux 2023, and " + osNames[r.OS] + " ignores it.",
			Fix:     "Launch an Amazon Linux 2023 AMI, or pass these settings to /etc/eks/bootstrap.sh in a shell script.",
		})
	}
}
