package boot

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// This file replays cloud-init: it takes the MIME parts of Linux user data, and hands their scripts to package shell,
// which works out what they would do. A part that will not run is reported as a problem.

// cloudInit runs the parts of Linux user data in the order in which cloud-init does.
type cloudInit struct {
	*replayer
	machine *shell.Machine
	// config is all the cloud-config parts, merged.
	config cloudConfig
	// scripts wait for cloud-init's last stage.
	scripts []namedScript
}

func newCloudInit(r *replayer, machine *shell.Machine) *cloudInit {
	return &cloudInit{replayer: r, machine: machine, config: cloudConfig{lists: map[string][]*unwrap.Value{}}}
}

// namedScript is a script that cloud-init saves to a file. It runs those files in the order of their names.
type namedScript struct {
	name string
	body trace.Text
}

// runCloudInit replays the parts, and returns the files that they leave on disk.
func runCloudInit(r *replayer, parts []unwrap.Part) map[string]trace.File {
	machine := &shell.Machine{
		Record:       r.Record,
		Files:        map[string]trace.File{},
		ShIsDash:     r.OS == evidence.Ubuntu,
		HasBootstrap: hasBootstrapSh(r.OS),
		// This uses only an OS that is known. A NodeConfig suggests Amazon Linux 2023, but nodeadm runs on others too.
		WhyMissing: func(program string) string { return whyCommandIsMissing(r.Input.OS, program) },
	}
	c := newCloudInit(r, machine)
	for i, part := range parts {
		if part.Type == unwrap.Jinja {
			part = renderJinja(r.Record, part)
		}
		c.handlePart(part, i+1)
		r.Record.LocateHaltIfAny(firstLine(part.Body))
	}
	c.applyCloudConfig()
	c.runScripts()
	// If a script passed a limit of the replay, keep what was found before that.
	r.Record.ResumeIfHalted()
	return c.machine.Files
}

// handlePart runs a boothook at once, and keeps any other part for a later stage. The first part's number is 1.
func (c *cloudInit) handlePart(part unwrap.Part, number int) {
	if part.Body.TrimSpace().Len() == 0 || part.Type == unwrap.NodeConfig {
		return
	}
	switch {
	case part.Type == unwrap.Boothook:
		c.run(withoutFirstLine(part.Body, "#cloud-boothook"))
	case part.Type == unwrap.CloudConfig && !isNodeConfig(part.Body.String()):
		c.readCloudConfig(part)
	case strings.HasPrefix(part.Type, unwrap.ShellScript) && !isNodeConfig(part.Body.TrimSpace().String()):
		c.addScript(part, number)
	default:
		c.handleUnknownPart(part)
	}
}

func (c *cloudInit) addScript(part unwrap.Part, number int) {
	problem, mayRun := shebangProblem(c.Plan, part.Body)
	c.reportIfAny(problem)
	if !mayRun {
		return
	}
	name := cmp.Or(part.Filename, fmt.Sprintf("part-%03d", number))
	if isPerBootOrInstance := part.Type != unwrap.ShellScript; isPerBootOrInstance {
		name = "\x00" + name // these run before the others, and this name sorts first
	}
	c.scripts = append(c.scripts, namedScript{name: name, body: part.Body})
}

// runScripts is cloud-init's last stage. It runs the files in its own script folders, and then the user's scripts.
func (c *cloudInit) runScripts() {
	inScriptFolder := func(name string) bool { return strings.HasPrefix(name, "/var/lib/cloud/scripts/per-") }
	for _, name := range trace.FileNames(c.machine.Files, inScriptFolder) {
		if file := c.machine.Files[name]; !file.NotExecutable {
			c.run(file.Content)
		}
	}
	slices.SortStableFunc(c.scripts, func(a, b namedScript) int { return cmp.Compare(a.name, b.name) })
	for _, script := range c.scripts {
		c.run(script.body)
	}
}

// run replays a script with LF line endings. If the node would keep its CRLF endings, run reports that first.
func (c *cloudInit) run(script trace.Text) {
	opening, _, _ := strings.Cut(script.String(), "\n")
	cloudInitConverts := strings.HasSuffix(opening, "\r")
	// Karpenter removes every carriage return from the text that it merges with a call of bootstrap.sh.
	karpenterConverts := c.karpenterAddsBootstrap() && c.OS != evidence.AL2023
	if strings.Contains(script.String(), "\r\n") && !cloudInitConverts && !karpenterConverts {
		c.report(mixedLineEndsProblem(c.Plan, c.machine, script))
	}
	c.machine.Run(script.Replace("\r\n", "\n"))
}

// includeTypes are the types of the parts that make cloud-init fetch or run code that replay cannot read.
var includeTypes = lex.Set("text/x-include-url text/x-include-once-url text/part-handler")

// handleUnknownPart deals with a part that replay does not run: either it cannot, or the node ignores the part too.
func (c *cloudInit) handleUnknownPart(part unwrap.Part) {
	body := strings.TrimSpace(part.Body.String())
	isOneUnknownValue := !trace.Known(body) && !strings.Contains(body, " ")
	switch {
	case part.Type == "text/cloud-config-archive" || part.Type == "text/cloud-config-jsonp":
		why := fmt.Sprintf("it has a part of the type %s, which this tool cannot read", part.Type)
		c.Record.Abandon(part.TypeAt, why)
	case includeTypes[part.Type] || isOneUnknownValue:
		c.Record.UnreadableCode = append(c.Record.UnreadableCode, part.TypeAt)
	default:
		c.reportIfAny(ignoredPartProblem(c.Plan, part))
	}
}

// withoutFirstLine removes the first line of a text, if that line starts with the prefix.
func withoutFirstLine(text trace.Text, prefix string) trace.Text {
	if first, rest, _ := text.Cut("\n"); strings.HasPrefix(first.String(), prefix) {
		return rest
	}
	return text
}

var jinjaValue = regexp.MustCompile(`\{\{[^{}]*\}\}`)

// renderJinja returns a template part as cloud-init renders it. Only the node knows the values, so they are unknown.
func renderJinja(record *trace.Record, part unwrap.Part) unwrap.Part {
	template := withoutFirstLine(part.Body.TrimSpace(), "## template")
	part.Body, _ = makeUnknown(template, jinjaValue)
	part.Type = unwrap.TypeByOpening(part.Body.String())
	if hasStatements := strings.Contains(part.Body.String(), "{%"); hasStatements || part.Type == "" {
		record.Abandon(part.TypeAt, "it is a Jinja template that only the node can render")
		part.Body = trace.Text{}
	}
	return part
}
