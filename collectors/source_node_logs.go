package collectors

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads the user data, the console output and the logs of a sample of each group's instances.

// sampledInstance is an instance whose logs are read.
type sampledInstance struct {
	group       *groupState
	instance    *evidence.Instance
	consoleLogs []evidence.Log
	scriptLogs  []evidence.Log
}

var nodeLogSource = register(&source{
	name: "node logs",
	actions: []string{
		"ec2:DescribeInstanceAttribute", "ec2:GetConsoleOutput", "ssm:DescribeInstanceInformation",
		"ssm:GetCommandInvocation", "ssm:SendCommand",
	},
	runsAfter: append([]*source{nodeSource}, launchSources...),
	condition: isDiagnosis,
	read:      readNodeLogs,
})

func readNodeLogs(ctx context.Context, reader *clusterReader) {
	var samples []*sampledInstance
	for _, group := range reader.groups {
		for _, instance := range instancesToRead(reader, group) {
			samples = append(samples, &sampledInstance{group: group, instance: instance})
		}
	}
	inParallel(
		func() { forEachParallel(samples, func(sample *sampledInstance) { readUserData(ctx, reader, sample) }) },
		func() { forEachParallel(samples, func(sample *sampledInstance) { readConsole(ctx, reader, sample) }) },
		func() { runScripts(ctx, reader, samples) },
	)
	for _, sample := range samples {
		sample.instance.Logs = slices.Concat(sample.scriptLogs, sample.consoleLogs)
	}
}

// instancesToRead returns those of a group's instances whose logs are read.
func instancesToRead(reader *clusterReader, group *groupState) []*evidence.Instance {
	switch {
	case group.Kind == evidence.Hybrid:
		return nil
	case reader.target.isWholeCluster() && !group.hasProblem():
		return nil
	case reader.watchRequest != nil:
		return lists.Keep(group.instances(), func(instance *evidence.Instance) bool {
			return slices.Contains(reader.watchRequest.Sample, instance.ID)
		})
	}
	return sampleOf(group, reader.graceStart())
}

// readUserData reads the user data that the instance launched with. If EC2 does not give it, it uses that of
// the instance's launch template.
func readUserData(ctx context.Context, reader *clusterReader, sample *sampledInstance) {
	group := sample.group
	instance := sample.instance
	if group.Kind == evidence.AutoMode {
		return
	}
	document, err := instanceUserData(ctx, reader, instance)
	if err != nil {
		template := group.templateOf(instance)
		// EC2 is expected to forget the user data of a terminated instance.
		if template == nil || !instance.Gone() {
			group.notRead.addForInstance(instance.ID, gapOf("user data", err))
		}
		if template == nil {
			return
		}
		document = template.UserData.Value
	}
	document.Merged = true // An instance's user data already holds what EKS or Karpenter adds.
	instance.UserData = evidence.Known(document)
}

func instanceUserData(
	ctx context.Context, reader *clusterReader, instance *evidence.Instance,
) (evidence.Document, error) {
	out, err := reader.ec2.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{
		InstanceId: &instance.ID,
		Attribute:  ec2types.InstanceAttributeNameUserData,
	})
	if err != nil {
		return evidence.Document{}, err
	}
	var encoded string
	if out.UserData != nil {
		encoded = aws.ToString(out.UserData.Value)
	}
	if encoded == "" && instance.State != "running" && instance.State != "stopped" {
		return evidence.Document{}, errors.New("EC2 does not return the user data of an instance that is not running")
	}
	return decodeUserData(reader.evidenceReader, "user data of "+instance.ID, encoded)
}

// templateOf returns the template version whose user data the instance has, or nil if that is not known. Only
// Auto Scaling is sure to launch a template's user data unchanged.
func (g *groupState) templateOf(instance *evidence.Instance) *evidence.Template {
	if g.ScalingGroup == "" || instance.Template == "" {
		return nil
	}
	for _, template := range g.templates() {
		isSame := template.ID == instance.Template && template.Version == instance.TemplateVersion
		if isSame && template.UserData.Known {
			return template
		}
	}
	return nil
}

func readConsole(ctx context.Context, reader *clusterReader, sample *sampledInstance) {
	id := sample.instance.ID
	var log evidence.Log
	text, err := reader.consoleOutput(ctx, id)
	if err == nil {
		log, err = reader.evidenceReader.Log("console output of "+id, bytes.NewReader(text))
	}
	if err != nil {
		sample.group.notRead.addForInstance(id, gapOf("console output", err))
		return
	}
	sample.consoleLogs = []evidence.Log{log}
}

// consoleOutput returns an instance's latest console output. Only a running Nitro instance has that, so for
// others it returns the output that EC2 last saved.
func (r *regionReader) consoleOutput(ctx context.Context, id string) ([]byte, error) {
	get := func(in *ec2.GetConsoleOutputInput) ([]byte, error) {
		out, err := r.ec2.GetConsoleOutput(ctx, in)
		if err != nil {
			return nil, err
		}
		return base64.StdEncoding.DecodeString(aws.ToString(out.Output))
	}
	text, err := get(&ec2.GetConsoleOutputInput{InstanceId: &id, Latest: aws.Bool(true)})
	if len(text) == 0 && !isPointlessToRetry(err) {
		text, err = get(&ec2.GetConsoleOutputInput{InstanceId: &id, Latest: aws.Bool(false)})
	}
	if err == nil && len(bytes.TrimSpace(text)) == 0 {
		err = errors.New("EC2 has no console output for the instance")
	}
	return text, err
}
