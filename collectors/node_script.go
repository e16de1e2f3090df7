package collectors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/nodeoutput"
	"eksjoin-doctor/scripts"
)

// This file runs the read-only node script on instances through SSM Run Command. SSM limits the size of a
// command's output, so the script prints its output in pages, and each page is a command of its own.

// maxInstancesPerCommand is SSM's limit for one command, and for one page of DescribeInstanceInformation.
const maxInstancesPerCommand = 50

// deliverySeconds is how long SSM may take to start a command. It is the least that SSM accepts. SSM gives up
// on a command after this time plus the script's own time limit.
const deliverySeconds = 30

// platform says how the node script runs on one operating system.
type platform struct {
	os string
	// document is AWS's own SSM document for running a script.
	document string
	// step is the script's step in the document that a user can install instead.
	step   string
	script string
}

var (
	linuxPlatform = platform{
		os:       "linux",
		document: "AWS-RunShellScript",
		step:     scripts.LinuxStep,
		script:   scripts.Linux(),
	}
	windowsPlatform = platform{
		os:       "windows",
		document: "AWS-RunPowerShellScript",
		step:     scripts.WindowsStep,
		script:   scripts.Windows(),
	}
)

// scriptRun is the node script's run on one instance.
type scriptRun struct {
	*sampledInstance
	platform platform
	// notSent says why the script was not sent to the instance. It is nil if it was sent.
	notSent error
	pages   [scripts.Pages]scriptPage
}

// scriptPage is one page of the script's output, or the error that came in its place.
type scriptPage struct {
	output string
	err    error
}

// runScripts runs the node script on each sampled instance that SSM can reach. For each other one, it records why
// the logs were not read.
func runScripts(ctx context.Context, reader *clusterReader, samples []*sampledInstance) {
	var runs []*scriptRun
	for _, sample := range samples {
		if sample.group.Kind == evidence.AutoMode {
			continue // Auto Mode gives no access to its instances.
		}
		run := &scriptRun{
			sampledInstance: sample,
			platform:        linuxPlatform,
			notSent:         reasonToSkip(reader, sample.instance),
		}
		if sample.group.windowsInstances[sample.instance.ID] || sample.group.OS == evidence.Windows {
			run.platform = windowsPlatform
		}
		runs = append(runs, run)
	}
	chunks := slices.Collect(slices.Chunk(sendable(runs), maxInstancesPerCommand))
	forEachParallel(chunks, func(chunk []*scriptRun) {
		checkAgents(ctx, reader.ssm, chunk)
		batches := commandBatches(sendable(chunk))
		forEachParallel(batches, func(batch []*scriptRun) { sendScript(ctx, reader.session, batch) })
	})
	for _, run := range runs {
		if err := run.parseOutput(reader.evidenceReader); err != nil {
			run.group.notRead.addForInstance(run.instance.ID, run.gap(err))
		}
	}
}

// reasonToSkip says why the script must not be sent to the instance. It returns nil if the script may be sent.
func reasonToSkip(reader *clusterReader, instance *evidence.Instance) error {
	// The watch command lists the instances on which the script may run.
	watcherSkipsIt := reader.watchRequest != nil && !slices.Contains(reader.watchRequest.Scripted, instance.ID)
	switch {
	case instance.State != "running" && instance.State != "": // An empty state is one that is not known.
		return errNotRunning
	case reader.options.NoSSM:
		return errNoSSM
	case reader.skipNodeScript, watcherSkipsIt:
		return errScriptSkipped
	}
	return nil
}

func sendable(runs []*scriptRun) []*scriptRun {
	return lists.Keep(runs, func(run *scriptRun) bool { return run.notSent == nil })
}

// commandBatches splits runs into those that can share a command: the same OS, and the same group. IAM refuses
// a whole command if it does not allow the tags of one instance, and the instances of a group have the same
// tags.
func commandBatches(runs []*scriptRun) [][]*scriptRun {
	type batchKey struct {
		group *groupState
		os    string
	}
	batches := map[batchKey][]*scriptRun{}
	for _, run := range runs {
		key := batchKey{group: run.group, os: run.platform.os}
		batches[key] = append(batches[key], run)
	}
	return slices.Collect(maps.Values(batches))
}

var (
	errNotRunning    = errors.New("the instance is not running, so SSM cannot reach it")
	errNoSSM         = errors.New("the node script was not run, because of --no-ssm")
	errScriptSkipped = errors.New("the watch did not run the node script this time")
	errNotOnline     = errors.New("the instance is not online in SSM. Its SSM agent is not running, " +
		"it has no route to SSM, or the node role does not have AmazonSSMManagedInstanceCore")
	errEmptyPages = errors.New("the node script printed only empty pages. " +
		"The instance does not have awk or base64, or it restricts PowerShell's language")
	errBottlerocket = errors.New("on Bottlerocket, SSM can read the settings but not the logs")
)

// gap returns the report's note that the instance's logs are missing: why, and how the user can get them by hand.
func (run *scriptRun) gap(err error) evidence.Gap {
	gap := gapOf("node logs", err)
	switch {
	case errors.Is(err, errNotRunning): // No one can run anything on it, so there is no hint.
	case errors.Is(err, errBottlerocket), run.group.OS == evidence.Bottlerocket:
		gap.Hint = `Run logdog in the admin container, and pass its archive to "eksjoin-doctor analyze".`
	default:
		gap.Hint = fmt.Sprintf(`Run the script from "eksjoin-doctor script --os %s" on the instance, `+
			`and pass its output to "eksjoin-doctor analyze".`, run.platform.os)
	}
	return gap
}

// checkAgents sets notSent for each instance whose SSM agent is not online, because one such instance would
// fail a command for all. For the others, it sets the platform that the agent reports.
func checkAgents(ctx context.Context, client *ssm.Client, runs []*scriptRun) {
	filter := ssmtypes.InstanceInformationStringFilter{Key: aws.String("InstanceIds"), Values: idsOfRuns(runs)}
	in := &ssm.DescribeInstanceInformationInput{
		Filters:    []ssmtypes.InstanceInformationStringFilter{filter},
		MaxResults: aws.Int32(maxInstancesPerCommand),
	}
	agents, err := allPages(ctx, ssm.NewDescribeInstanceInformationPaginator(client, in),
		func(page *ssm.DescribeInstanceInformationOutput) []ssmtypes.InstanceInformation {
			return page.InstanceInformationList
		})
	for _, run := range runs {
		i := slices.IndexFunc(agents, func(agent ssmtypes.InstanceInformation) bool {
			return aws.ToString(agent.InstanceId) == run.instance.ID && agent.PingStatus == ssmtypes.PingStatusOnline
		})
		switch {
		case i < 0:
			run.notSent = cmp.Or(err, errNotOnline)
		case agents[i].PlatformType == ssmtypes.PlatformTypeWindows:
			run.platform = windowsPlatform
		default:
			run.platform = linuxPlatform
		}
	}
}

func idsOfRuns(runs []*scriptRun) []string {
	return lists.DistinctNonEmpty(lists.Convert(runs, func(run *scriptRun) string { return run.instance.ID }))
}

// sendScript runs all pages at the same time. The runs must have the same platform.
func sendScript(ctx context.Context, session *session, runs []*scriptRun) {
	ids := strings.Join(idsOfRuns(runs), ", ")
	session.options.progress("Running the read-only node script through SSM on %s", ids)
	ctx, cancel := context.WithTimeout(ctx, session.options.timing.script)
	defer cancel()
	var running sync.WaitGroup
	for index := range scripts.Pages {
		running.Go(func() { runPage(ctx, session, runs, index) })
	}
	running.Wait()
}

// runPage sends one command to all the instances, and waits for each instance's output. The index counts from 0.
func runPage(ctx context.Context, session *session, runs []*scriptRun, index int) {
	document := session.options.SSMDocument
	command, step := scriptCommand(document, runs[0].platform, index+1)
	command.InstanceIds = idsOfRuns(runs)
	out, err := session.ssm.SendCommand(ctx, command)
	if hasCode(err, "InvalidDocument", "InvalidParameters") && document != "" {
		err = fmt.Errorf(`the SSM document %s does not exist, `+
			`or is not the one that "eksjoin-doctor script --document" prints`, document)
	}
	if err == nil && out.Command == nil {
		err = errors.New("SSM did not return the command that was sent")
	}
	forEachParallel(runs, func(run *scriptRun) {
		page := &run.pages[index]
		if err != nil {
			page.err = err
			return
		}
		invocation := &ssm.GetCommandInvocationInput{
			CommandId:  out.Command.CommandId,
			InstanceId: &run.instance.ID,
			PluginName: step,
		}
		page.output, page.err = awaitOutput(ctx, session, invocation)
	})
}

// scriptCommand returns the command for one page, counted from 1. It uses the user's document if there is one.
// That document has a step for each platform, so it then also returns the step whose output to ask for.
func scriptCommand(document string, platform platform, page int) (in *ssm.SendCommandInput, step *string) {
	in = &ssm.SendCommandInput{
		Comment:        aws.String(fmt.Sprintf("eksjoin-doctor: read-only node script, page %d", page)),
		TimeoutSeconds: aws.Int32(deliverySeconds),
		MaxErrors:      aws.String("100%"), // Otherwise a failure on one instance would cancel the rest.
	}
	if document != "" {
		in.DocumentName = &document
		in.Parameters = map[string][]string{scripts.PageParameter: {strconv.Itoa(page)}}
		return in, &platform.step
	}
	in.DocumentName = &platform.document
	in.Parameters = map[string][]string{
		"commands":         scripts.OnPage(platform.script, page),
		"executionTimeout": {strconv.Itoa(scripts.TimeoutSeconds)},
	}
	return in, nil
}

// awaitOutput polls a command until it ends, and returns what the script printed.
func awaitOutput(ctx context.Context, session *session, in *ssm.GetCommandInvocationInput) (string, error) {
	firstWait := session.options.timing.poll
	longestWait := 15 * firstWait
	for wait := firstWait; ; wait = min(wait*3/2, longestWait) {
		if err := sleep(ctx, wait); err != nil {
			return "", err
		}
		out, err := session.ssm.GetCommandInvocation(ctx, in)
		// For a moment after a command is sent, SSM knows neither it nor its steps.
		if hasCode(err, "InvocationDoesNotExist", "InvalidPluginName") {
			continue
		}
		if err != nil {
			return "", err
		}
		switch out.Status {
		case ssmtypes.CommandInvocationStatusPending, ssmtypes.CommandInvocationStatusInProgress,
			ssmtypes.CommandInvocationStatusDelayed, ssmtypes.CommandInvocationStatusCancelling:
			continue
		}
		if output := aws.ToString(out.StandardOutputContent); nodeoutput.Is([]byte(output)) {
			return output, nil
		}
		status := cmp.Or(aws.ToString(out.StatusDetails), string(out.Status))
		message := "the node script printed nothing, and its status in SSM is " + status
		stderr := strings.TrimSpace(aws.ToString(out.StandardErrorContent))
		if firstError, _, _ := strings.Cut(stderr, "\n"); firstError != "" {
			message += ": " + strings.TrimSpace(firstError)
		}
		return "", errors.New(message)
	}
}

// parseOutput keeps the logs, and the state of the machine, from the pages that arrived. It returns why any are
// missing.
func (run *scriptRun) parseOutput(masker *intake.Reader) (failure error) {
	if run.notSent != nil {
		return run.notSent
	}
	for _, page := range run.pages {
		if page.err != nil {
			failure = cmp.Or(failure, page.err)
			continue
		}
		logs, machine, err := nodeoutput.Parse(run.instance.ID, strings.NewReader(page.output))
		failure = cmp.Or(failure, err)
		run.scriptLogs = append(run.scriptLogs, lists.Convert(logs, masker.Excerpt)...)
		run.instance.Machine = cmp.Or(run.instance.Machine, machine)
	}
	switch machine := run.instance.Machine; {
	case failure != nil:
		return failure
	case machine == nil:
		return errEmptyPages
	case machine.OS == evidence.Bottlerocket:
		return errBottlerocket
	}
	return nil
}
