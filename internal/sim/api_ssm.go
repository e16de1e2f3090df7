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

// This file answers SSM's calls. It runs no command: it works out which page of the node script's output is asked
// for, and makes that page from the instance's simulated logs.

var ssmHandlers = map[string]handler{
	"DescribeInstanceInformation": describeAgents,
	"SendCommand":                 sendCommand,
	"GetCommandInvocation":        getInvocation,
	"GetParameter":                getParameter,
}

// command is a request for one page of the node script's output.
type command struct {
	page   int
	sentAt time.Time
	// hasSteps is true if the document has a step for each platform, so that a caller must choose one.
	hasSteps bool
	// polled holds the instances whose output has been asked for. The first request finds nothing, as on AWS.
	polled map[string]bool
}

func (i *Instance) isOnlineInSSM() bool { return i != nil && i.State == "running" && !i.Boot.NoSSM }

func (i *Instance) platform() string {
	if i.group.OS == evidence.Windows {
		return "Windows"
	}
	return "Linux"
}

func describeAgents(req *request) ([]byte, *awsError) {
	in := jsonInput[struct {
		Filters   []struct{ Values []string }
		NextToken string
	}](req)
	var agents []map[string]string
	for _, filter := range in.Filters {
		for _, id := range filter.Values {
			if i := req.instances[id]; i.isOnlineInSSM() {
				agents = append(agents, map[string]string{
					"InstanceId":   id,
					"PingStatus":   "Online",
					"PlatformType": i.platform(),
				})
			}
		}
	}
	return jsonPage(req, "InstanceInformationList", agents, in.NextToken, "NextToken", 50)
}

// pageLine matches the line of either node script that sets the page: page='2' or [string]$Page = '2'.
var pageLine = regexp.MustCompile(`^(?:page=|\[string\]\$Page = ')'?([1-3])'$`)

func sendCommand(req *request) ([]byte, *awsError) {
	in := jsonInput[struct {
		DocumentName string
		InstanceIDs  []string
		Parameters   struct{ Commands, Page []string }
	}](req)
	sent := command{
		sentAt:   time.Now(),
		hasSteps: slices.Contains(req.Documents, in.DocumentName),
		polled:   map[string]bool{},
	}
	if !sent.hasSteps && !strings.HasPrefix(in.DocumentName, "AWS-Run") {
		return nil, badRequest("InvalidDocument", "Document with name %s does not exist.", in.DocumentName)
	}
	for _, id := range in.InstanceIDs {
		instance := req.instances[id]
		if !instance.isOnlineInSSM() {
			return nil, badRequest("InvalidInstanceId", "Instances not in a valid state for account")
		}
		if instance.OffLimits {
			return nil, req.accessDenied()
		}
		documentFits := (instance.platform() == "Windows") == (in.DocumentName == "AWS-RunPowerShellScript")
		if !sent.hasSteps && !documentFits {
			const message = "Cannot perform operation for instance id %s of platform type %s"
			return nil, badRequest("UnsupportedPlatformType", message, id, instance.platform())
		}
	}
	// An installed document gets the page as a parameter. AWS's own documents get a script that sets it.
	sent.page, _ = strconv.Atoi(strings.Join(in.Parameters.Page, ""))
	for _, line := range in.Parameters.Commands {
		if match := pageLine.FindStringSubmatch(line); match != nil {
			sent.page, _ = strconv.Atoi(match[1])
		}
	}
	if sent.page < 1 || sent.page > pageCount {
		return nil, badRequest("InvalidParameters", "The simulated account runs only a page of the node script.")
	}
	account := req.World.account
	account.mu.Lock()
	defer account.mu.Unlock()
	account.commands = append(account.commands, sent)
	// A command's ID is its index, padded to the 36 characters of a real ID.
	return reply(req, object("Command", object("CommandId", fmt.Sprintf("%036d", len(account.commands)-1))))
}

func getInvocation(req *request) ([]byte, *awsError) {
	in := jsonInput[struct{ CommandID, InstanceID, PluginName string }](req)
	index, _ := strconv.Atoi(in.CommandID)
	account := req.World.account
	instance := req.instances[in.InstanceID]
	account.mu.Lock()
	if instance == nil || index < 0 || index >= len(account.commands) {
		account.mu.Unlock()
		return nil, badRequest("InvalidCommandId", "")
	}
	sent := account.commands[index]
	wasPolled := sent.polled[instance.ID]
	sent.polled[instance.ID] = true
	account.mu.Unlock()
	switch {
	case !wasPolled:
		return nil, badRequest("InvocationDoesNotExist", "")
	case sent.hasSteps && !strings.EqualFold(in.PluginName, instance.platform()):
		return nil, badRequest("InvalidPluginName", "")
	case time.Since(sent.sentAt) < instance.ScriptTime:
		return reply(req, object("Status", "InProgress"))
	}
	return reply(req, struct{ Status, StandardOutputContent string }{
		Status:                "Success",
		StandardOutputContent: instance.scriptOutput(sent.page),
	})
}

// scriptOutput is what the node script would print, on a node without gzip.
func (i *Instance) scriptOutput(page int) string {
	text := &strings.Builder{}
	if page == 1 {
		for _, fact := range i.facts() {
			fmt.Fprintln(text, "fact", fact)
		}
	}
	for _, log := range i.scriptPages()[page-1] {
		if len(log.lines) > 0 {
			fmt.Fprintln(text, "log", len(log.lines), log.name)
		}
		for n, line := range log.lines {
			fmt.Fprintln(text, n+1, line)
		}
	}
	const format = "=== eksjoin-doctor node output v1, page %d of 3 ===\n%s\n=== end of page %[1]d ===\n"
	return fmt.Sprintf(format, page, base64Of(text.String()))
}

func getParameter(req *request) ([]byte, *awsError) {
	value, exists := req.Parameters[jsonInput[struct{ Name string }](req).Name]
	if !exists {
		return nil, badRequest("ParameterNotFound", "")
	}
	return reply(req, object("Parameter", object("Value", value)))
}
