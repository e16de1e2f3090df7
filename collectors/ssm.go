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

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/nodeoutput"
	"eksjoin-doctor/scripts"
)

// maxTargets is the most instances that one command, or one page of their details, takes.
const maxTargets = 50

// deliverySeconds is the least time that SSM can be given to start a command. It gives the command
// up after this and the script's own limit together.
const deliverySeconds = 30

// platform is how the node script runs on one kind of system.
type platform struct{ os, document, step, script string }

var (
	linux   = platform{"linux", "AWS-RunShellScript", scripts.LinuxStep, scripts.Linux()}
	windows = platform{"windows", "AWS-RunPowerShellScript", scripts.WindowsStep, scripts.Windows()}
)

// run is the node script's run on one instance.
type run struct {
	*subject
	platform platform
	pages    [scripts.Pages]struct {
		output string
		err    error
	}
}

// runScripts runs the node script on each subject that SSM can reach.
func runScripts(ctx context.Context, r *reading, subjects []*subject) {
	var runs []*run
	for _, s := range subjects {
		if s.group.Kind == evidence.AutoMode {
			continue
		}
		runs = append(runs, &run{subject: s, platform: linux})
		if s.group.windows[s.instance.ID] || s.group.OS == evidence.Windows {
			runs[len(runs)-1].platform = windows
		}
	}
	forEach(slices.Collect(slices.Chunk(runs, maxTargets)), func(runs []*run) {
		// IAM refuses a whole command for one instance whose tags it does not allow, and tags go by group.
		type batch struct {
			group *group
			os    string
		}
		batches := map[batch][]*run{}
		for _, run := range reachableRuns(ctx, r, runs) {
			key := batch{run.group, run.platform.os}
			batches[key] = append(batches[key], run)
		}
		forEach(slices.Collect(maps.Values(batches)), func(runs []*run) { sendScript(ctx, r, runs[0].platform, runs) })
	})
	for _, run := range runs {
		if err := admitOutput(r, run); err != nil {
			run.group.gaps.add(run.gap(err))
		}
	}
}

func (run *run) fail(err error) {
	for i := range run.pages {
		run.pages[i].err = err
	}
}

var (
	errNotRunning   = errors.New("SSM reaches only a running instance")
	errNoSSM        = errors.New("--no-ssm runs nothing on nodes")
	errSpared       = errors.New("the watch did not run the node script this time")
	errUnregistered = errors.New("not online in SSM: the agent is not running, has no route to SSM, or its role lacks AmazonSSMManagedInstanceCore")
	errEmptyPages   = errors.New("the script printed empty pages: the node lacks awk or base64, or restricts PowerShell's language")
	errBottlerocket = errors.New("SSM reaches only Bottlerocket's control container, which has settings but no logs")
)

func (run *run) gap(err error) evidence.Gap {
	gap := gapOf("node logs of "+run.instance.ID, err)
	switch {
	case errors.Is(err, errNotRunning):
	case errors.Is(err, errBottlerocket), run.group.OS == evidence.Bottlerocket:
		gap.Hint = `Run logdog in the admin container, and give its archive to "eksjoin-doctor analyze".`
	default:
		gap.Hint = fmt.Sprintf(`On the node, run what "eksjoin-doctor script --os %s" prints, and give its output to "eksjoin-doctor analyze".`, run.platform.os)
	}
	return gap
}

// reachableRuns fails the other runs, as one instance that SSM does not know fails a command for all.
func reachableRuns(ctx context.Context, r *reading, runs []*run) []*run {
	runs = lists.Keep(runs, func(run *run) bool {
		switch {
		case run.instance.State != "running" && run.instance.State != "":
			run.fail(errNotRunning)
		case r.options.NoSSM:
			run.fail(errNoSSM)
		case r.sparesNodes, r.request != nil && !slices.Contains(r.request.Scripted, run.instance.ID):
			run.fail(errSpared)
		}
		return run.pages[0].err == nil
	})
	if len(runs) == 0 {
		return nil
	}
	in := &ssm.DescribeInstanceInformationInput{
		Filters: []ssmtypes.InstanceInformationStringFilter{{Key: aws.String("InstanceIds"), Values: idsOfRuns(runs)}}, MaxResults: aws.Int32(maxTargets),
	}
	agents, err := all(ctx, ssm.NewDescribeInstanceInformationPaginator(r.ssm, in),
		func(page *ssm.DescribeInstanceInformationOutput) []ssmtypes.InstanceInformation {
			return page.InstanceInformationList
		})
	return lists.Keep(runs, func(run *run) bool {
		i := slices.IndexFunc(agents, func(agent ssmtypes.InstanceInformation) bool {
			return aws.ToString(agent.InstanceId) == run.instance.ID && agent.PingStatus == ssmtypes.PingStatusOnline
		})
		switch {
		case i < 0:
			run.fail(cmp.Or(err, errUnregistered))
		case agents[i].PlatformType == ssmtypes.PlatformTypeWindows:
			run.platform = windows
		default:
			run.platform = linux
		}
		return i >= 0
	})
}

func idsOfRuns(runs []*run) []string {
	return lists.Distinct(lists.Convert(runs, func(run *run) string { return run.instance.ID }))
}

// sendScript runs every page at once, each as one command to all the instances.
func sendScript(ctx context.Context, r *reading, p platform, runs []*run) {
	ids := idsOfRuns(runs)
	r.options.say("Running the read-only node script through SSM on %s", strings.Join(ids, ", "))
	ctx, cancel := context.WithTimeout(ctx, r.options.pace.script)
	defer cancel()
	var pages []func()
	for i := range scripts.Pages {
		pages = append(pages, func() {
			in, step := scriptCommand(r, p, i+1)
			in.InstanceIds = ids
			out, err := r.ssm.SendCommand(ctx, in)
			if hasCode(err, "InvalidDocument", "InvalidParameters") && r.options.SSMDocument != "" {
				err = fmt.Errorf(`the SSM document %s is missing, or is not what "eksjoin-doctor script" prints`, r.options.SSMDocument)
			}
			forEach(runs, func(run *run) {
				if page := &run.pages[i]; err != nil || out.Command == nil {
					page.err = cmp.Or(err, errors.New("SSM answered without a command"))
				} else {
					page.output, page.err = awaitOutput(ctx, r, &ssm.GetCommandInvocationInput{CommandId: out.Command.CommandId, InstanceId: &run.instance.ID, PluginName: step})
				}
			})
		})
	}
	together(pages...)
}

// scriptCommand also returns the step whose output to ask for, where the document has several.
func scriptCommand(r *reading, p platform, page int) (in *ssm.SendCommandInput, step *string) {
	in = &ssm.SendCommandInput{
		Comment: aws.String(fmt.Sprintf("eksjoin-doctor: read-only node script, page %d", page)), TimeoutSeconds: aws.Int32(deliverySeconds),
		MaxErrors: aws.String("100%"), // or a failure on one instance would cancel the rest
	}
	if r.options.SSMDocument != "" {
		in.DocumentName = &r.options.SSMDocument
		in.Parameters = map[string][]string{scripts.PageParameter: {strconv.Itoa(page)}}
		return in, &p.step
	}
	in.DocumentName = &p.document
	in.Parameters = map[string][]string{"commands": scripts.OnPage(p.script, page), "executionTimeout": {strconv.Itoa(scripts.TimeoutSeconds)}}
	return in, nil
}

func awaitOutput(ctx context.Context, r *reading, in *ssm.GetCommandInvocationInput) (string, error) {
	for wait := r.options.pace.poll; ; wait = min(wait*3/2, 15*r.options.pace.poll) {
		if err := sleep(ctx, wait); err != nil {
			return "", err
		}
		out, err := r.ssm.GetCommandInvocation(ctx, in)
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
		complaint, _, _ := strings.Cut(strings.TrimSpace(aws.ToString(out.StandardErrorContent)), "\n")
		status := cmp.Or(aws.ToString(out.StatusDetails), string(out.Status))
		return "", errors.New(strings.TrimSuffix("the script printed nothing, and ended as "+status+": "+strings.TrimSpace(complaint), ": "))
	}
}

// admitOutput keeps the pages that came, and returns why any did not.
func admitOutput(r *reading, run *run) (failure error) {
	for _, page := range run.pages {
		if page.err != nil {
			failure = cmp.Or(failure, page.err)
			continue
		}
		logs, machine, err := nodeoutput.Parse(run.instance.ID, strings.NewReader(page.output))
		failure = cmp.Or(failure, err)
		run.scripted = append(run.scripted, lists.Convert(logs, r.evidenceReader.Excerpt)...)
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
