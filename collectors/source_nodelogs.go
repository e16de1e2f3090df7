package collectors

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// How many instances of a group have their logs read.
const (
	samplePerKind  = 2 // of each template version and zone
	samplePerGroup = 6
	sampleJoined   = 2
)

// subject is an instance whose logs are read.
type subject struct {
	group    *group
	instance *evidence.Instance
	console  []evidence.Log
	scripted []evidence.Log
}

var nodeLogSource = &source{
	name: "node logs",
	actions: []string{
		"ec2:DescribeInstanceAttribute", "ec2:GetConsoleOutput", "ssm:DescribeInstanceInformation",
		"ssm:GetCommandInvocation", "ssm:SendCommand",
	},
	follows: append([]*source{nodeSource}, launchSources...),
	wanted:  diagnosing,
	read:    readNodeLogs,
}

func readNodeLogs(ctx context.Context, r *reading) {
	var subjects []*subject
	for _, g := range r.groups {
		if g.Kind != evidence.Hybrid && (!r.target.whole() || g.troubled()) {
			subjects = append(subjects, lists.Convert(sampleOf(r, g), func(i *evidence.Instance) *subject { return &subject{group: g, instance: i} })...)
		}
	}
	together(
		func() { forEach(subjects, func(s *subject) { readUserData(ctx, r, s.group, s.instance) }) },
		func() { forEach(subjects, func(s *subject) { readConsole(ctx, r, s) }) },
		func() { runScripts(ctx, r, subjects) },
	)
	for _, s := range subjects {
		s.instance.Logs = slices.Concat(s.scripted, s.console)
	}
}

// sampleOf prefers instances known to fail, then those not known to have joined. Failing both it
// takes joined ones, as aborted user data and a wrong DNS address show only in their logs.
func sampleOf(r *reading, g *group) []*evidence.Instance {
	everyone := g.instances()
	if r.request != nil {
		return lists.Keep(everyone, func(i *evidence.Instance) bool { return slices.Contains(r.request.Sample, i.ID) })
	}
	candidates := lists.Keep(everyone, g.failing)
	if len(candidates) == 0 {
		candidates = lists.Keep(everyone, func(i *evidence.Instance) bool { return !i.Node.Known })
	}
	if len(candidates) == 0 {
		return first(spread(r, everyone), sampleJoined)
	}
	chosen := spread(r, candidates)
	if newest := newestUnseen(everyone); newest != nil && !slices.Contains(chosen, newest) {
		chosen = append(first(chosen, samplePerGroup-1), newest)
		candidates = append(lists.Keep(candidates, func(i *evidence.Instance) bool { return i != newest }), newest)
	}
	if len(chosen) < len(candidates) {
		g.gaps.add(evidence.Gap{
			Source: fmt.Sprintf("node logs of %d more instances", len(candidates)-len(chosen)),
			Reason: fmt.Sprintf("%d of %d were read, as a sample across template versions and zones", len(chosen), len(candidates)),
			Hint:   "Pass --instance to read another.",
		})
	}
	return chosen
}

// newestUnseen is the last running instance to launch whose Node could not be looked for, or nil.
// Only its logs show whether the group's latest launch joined.
func newestUnseen(instances []*evidence.Instance) *evidence.Instance {
	unseen := lists.Keep(instances, func(i *evidence.Instance) bool { return !i.Node.Known && i.State == "running" })
	if len(unseen) == 0 {
		return nil
	}
	return slices.MaxFunc(unseen, func(a, b *evidence.Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) })
}

// spread takes instances in turns from each template version and zone. The running go before the
// rest, those past the grace period before the young, and otherwise the newest first.
func spread(r *reading, instances []*evidence.Instance) []*evidence.Instance {
	rank := func(i *evidence.Instance) int {
		switch {
		case i.State != "running":
			return 2
		case r.started.Sub(i.LaunchedAt) < r.options.Grace:
			return 1
		}
		return 0
	}
	instances = slices.Clone(instances)
	slices.SortStableFunc(instances, func(a, b *evidence.Instance) int {
		if rank(a) != rank(b) {
			return rank(a) - rank(b)
		}
		return b.LaunchedAt.Compare(a.LaunchedAt)
	})
	// The first turn is for one of each version, lest many zones crowd a version out.
	var turns [1 + samplePerKind][]*evidence.Instance
	versions := map[string]bool{}
	kinds := map[string]int{}
	for _, instance := range instances {
		version := instance.Template + " " + instance.TemplateVersion
		kinds[version+" "+instance.Zone]++
		turn := kinds[version+" "+instance.Zone]
		if !versions[version] {
			turn = 0
			versions[version] = true
		}
		if turn < len(turns) {
			turns[turn] = append(turns[turn], instance)
		}
	}
	return first(slices.Concat(turns[:]...), samplePerGroup)
}

func readUserData(ctx context.Context, r *reading, g *group, instance *evidence.Instance) {
	if g.Kind == evidence.AutoMode {
		return
	}
	source := "user data of " + instance.ID
	out, err := r.ec2.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{
		InstanceId: &instance.ID, Attribute: ec2types.InstanceAttributeNameUserData,
	})
	var encoded string
	if err == nil && out.UserData != nil {
		encoded = aws.ToString(out.UserData.Value)
	}
	if err == nil && encoded == "" && instance.State != "running" && instance.State != "stopped" {
		err = errors.New("EC2 shows none for an instance that is not running")
	}
	var document evidence.Document
	if err == nil {
		document, err = admitUserData(r, source, encoded)
	}
	if err != nil {
		// Auto Scaling launches a template's user data as it is.
		i := slices.IndexFunc(g.templates(), func(t *evidence.Template) bool {
			return g.ScalingGroup != "" && t.UserData.Known && t.ID != "" && t.ID == instance.Template && t.Version == instance.TemplateVersion
		})
		if i < 0 || !instance.Gone() {
			g.gaps.record(source, err)
		}
		if i < 0 {
			return
		}
		document = g.templates()[i].UserData.Value
	}
	document.Merged = true
	instance.UserData = evidence.Known(document)
}

func readConsole(ctx context.Context, r *reading, s *subject) {
	source := "console output of " + s.instance.ID
	text, err := r.console(ctx, s.instance.ID, true)
	// Only a running Nitro instance has a latest output. Others have what was last posted.
	if len(text) == 0 && !isCutShort(err) {
		text, err = r.console(ctx, s.instance.ID, false)
	}
	if err == nil && len(bytes.TrimSpace(text)) == 0 {
		err = errors.New("EC2 has none")
	}
	if !s.group.gaps.record(source, err) {
		return
	}
	if log, err := r.evidenceReader.Log(source, bytes.NewReader(text)); s.group.gaps.record(source, err) {
		s.console = []evidence.Log{log}
	}
}

func (r *region) console(ctx context.Context, id string, latest bool) ([]byte, error) {
	out, err := r.ec2.GetConsoleOutput(ctx, &ec2.GetConsoleOutputInput{InstanceId: &id, Latest: &latest})
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(aws.ToString(out.Output))
}
