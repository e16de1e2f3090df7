package sim

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

var ssmHandlers = map[string]handler{
	"DescribeInstanceInformation": describeAgents, "SendCommand": sendCommand, "GetCommandInvocation": getInvocation, "GetParameter": getParameter,
}

// command is a request for one page of the node script's output.
type command struct {
	page   int
	sentAt time.Time
	// steps says that the document has a step for each platform, so a caller must name one.
	steps bool
	// seen holds the instances that were asked after. The first look finds nothing, as on AWS.
	seen map[string]bool
}

func (i *Instance) inSSM() bool { return i != nil && i.State == "running" && !i.Boot.NoSSM }

func (i *Instance) platform() string {
	if i.group.OS == evidence.Windows {
		return "Windows"
	}
	return "Linux"
}

func describeAgents(r *request) ([]byte, *failure) {
	in := input[struct {
		Filters   []struct{ Values []string }
		NextToken string
	}](r)
	var agents []map[string]string
	for _, filter := range in.Filters {
		for _, id := range filter.Values {
			if i := r.instances[id]; i.inSSM() {
				agents = append(agents, map[string]string{"InstanceId": id, "PingStatus": "Online", "PlatformType": i.platform()})
			}
		}
	}
	return jsonPage(r, "InstanceInformationList", agents, in.NextToken, "NextToken", 50)
}

var pageLine = regexp.MustCompile(`^(?:page=|\[string\]\$Page = ')'?([1-3])'$`)

func sendCommand(r *request) ([]byte, *failure) {
	in := input[struct {
		DocumentName string
		InstanceIDs  []string
		Parameters   struct{ Commands, Page []string }
	}](r)
	sent := command{sentAt: time.Now(), steps: slices.Contains(r.Documents, in.DocumentName), seen: map[string]bool{}}
	if !sent.steps && !strings.HasPrefix(in.DocumentName, "AWS-Run") {
		return nil, fail("InvalidDocument", "Document with name %s does not exist.", in.DocumentName)
	}
	for _, id := range in.InstanceIDs {
		i := r.instances[id]
		if !i.inSSM() {
			return nil, fail("InvalidInstanceId", "Instances not in a valid state for account")
		}
		if i.OffLimits {
			return nil, r.denial()
		}
		if !sent.steps && (i.platform() == "Windows") != (in.DocumentName == "AWS-RunPowerShellScript") {
			return nil, fail("UnsupportedPlatformType", "Cannot perform operation for instance id %s of platform type %s", id, i.platform())
		}
	}
	sent.page, _ = strconv.Atoi(strings.Join(in.Parameters.Page, ""))
	for _, line := range in.Parameters.Commands {
		if match := pageLine.FindStringSubmatch(line); match != nil {
			sent.page, _ = strconv.Atoi(match[1])
		}
	}
	if sent.page < 1 || sent.page > 3 {
		return nil, fail("InvalidParameters", "The simulated account runs only a page of the node script.")
	}
	a := r.World.account
	a.mu.Lock()
	defer a.mu.Unlock()
	a.commands = append(a.commands, sent)
	return reply(r, one("Command", one("CommandId", fmt.Sprintf("%036d", len(a.commands)-1))))
}

func getInvocation(r *request) ([]byte, *failure) {
	in := input[struct{ CommandID, InstanceID, PluginName string }](r)
	index, _ := strconv.Atoi(in.CommandID)
	a := r.World.account
	i := r.instances[in.InstanceID]
	a.mu.Lock()
	if i == nil || index < 0 || index >= len(a.commands) {
		a.mu.Unlock()
		return nil, fail("InvalidCommandId", "")
	}
	sent := a.commands[index]
	seen := sent.seen[i.ID]
	sent.seen[i.ID] = true
	a.mu.Unlock()
	switch {
	case !seen:
		return nil, fail("InvocationDoesNotExist", "")
	case sent.steps && !strings.EqualFold(in.PluginName, i.platform()):
		return nil, fail("InvalidPluginName", "")
	case time.Since(sent.sentAt) < i.ScriptTime:
		return reply(r, one("Status", "InProgress"))
	}
	return reply(r, struct{ Status, StandardOutputContent string }{"Success", i.scriptOutput(sent.page)})
}

// scriptOutput is what the node script would print, on a node without gzip.
func (i *Instance) scriptOutput(page int) string {
	text := &strings.Builder{}
	if page == 1 {
		for _, fact := range i.facts() {
			fmt.Fprintln(text, "fact", fact)
		}
	}
	for _, log := range i.pages()[page-1] {
		if len(log.lines) > 0 {
			fmt.Fprintln(text, "log", len(log.lines), log.name)
		}
		for n, line := range log.lines {
			fmt.Fprintln(text, n+1, line)
		}
	}
	return fmt.Sprintf("=== eksjoin-doctor node output v1, page %d of 3 ===\n%s\n=== end of page %[1]d ===\n", page, encode(text.String()))
}

func getParameter(r *request) ([]byte, *failure) {
	value, exists := r.Parameters[input[struct{ Name string }](r).Name]
	if !exists {
		return nil, fail("ParameterNotFound", "")
	}
	return reply(r, one("Parameter", one("Value", value)))
}
