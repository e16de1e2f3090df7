package collectors

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lists"
)

// This file tidies up the target that the user typed. It makes no calls.

var (
	// validEKSName matches what EKS allows as the name of a cluster or a node group.
	validEKSName = regexp.MustCompile(`^[0-9A-Za-z][\w-]*$`)
	// holdsInstanceID matches a provider ID, an instance's ARN, and a node name that starts with an instance ID,
	// such as "aws:///us-west-2a/i-0a1b2c3d" and "i-0a1b2c3d.ec2.internal".
	holdsInstanceID = regexp.MustCompile(`(?:^|/)(` + awsname.InstanceIDPattern + `)(?:$|\.)`)
	// addressInName matches a node name like "ip-10-0-1-23.ec2.internal".
	addressInName = regexp.MustCompile(`^ip((?:-\d{1,3}){4})(?:$|\.)`)
	// kindPrefix matches the kind that kubectl and events put before a name, such as "nodeclaim/".
	kindPrefix = regexp.MustCompile(`(?i)^(?:node|nodeclaim|nodepool)s?(?:\.karpenter\.sh)?/`)
)

// clusterNameOf returns the name of a cluster that may be given by its ARN.
func clusterNameOf(typed string) string {
	if parsed, ok := awsname.ParseClusterARN(typed); ok {
		return parsed.Name
	}
	return typed
}

// normalized accepts names as other tools print them: an ARN, a provider ID, kubectl's "kind/name" and
// Terraform's "cluster:group". It moves each part to its own field.
func (t Target) normalized() (Target, error) {
	names := []string{t.Nodegroup, t.ASG, t.NodePool, t.Instance, t.Name}
	if len(lists.Keep(names, func(name string) bool { return name != "" })) > 1 {
		return t, errors.New("more than one target was given: " +
			"pass only one of a name, --nodegroup, --asg, --nodepool and --instance")
	}
	t.Cluster = clusterNameOf(t.Cluster)
	if arn.IsARN(t.Cluster) {
		return t, fmt.Errorf("%q is not the ARN of an EKS cluster: give --cluster a cluster's name or ARN", t.Cluster)
	}
	// At most one of Name and Instance is set. Either may hold a name or an instance ID.
	t.Name = kindPrefix.ReplaceAllString(strings.TrimSpace(t.Name+t.Instance), "")
	t.Instance = ""
	if found := holdsInstanceID.FindStringSubmatch(strings.ToLower(t.Name)); found != nil {
		t.Instance = found[1]
		t.Name = ""
	}
	// A name with a colon is a node group's ARN, or "cluster:group".
	if strings.Contains(t.Name, ":") {
		t.Nodegroup = t.Name
		t.Name = ""
	}
	if parsed, err := arn.Parse(t.Nodegroup); err == nil {
		// The resource is "nodegroup/CLUSTER/GROUP/ID".
		if parts := strings.Split(parsed.Resource, "/"); len(parts) > 2 && parts[0] == "nodegroup" {
			t.Nodegroup = parts[1] + ":" + parts[2]
		}
	}
	if cluster, group, ok := strings.Cut(t.Cluster, ":"); ok && t.isWholeCluster() {
		t.Cluster = cluster
		t.Nodegroup = group
	}
	if cluster, group, ok := strings.Cut(t.Nodegroup, ":"); ok {
		if !strings.HasPrefix(cluster, t.Cluster) { // t.Cluster may be empty, or a prefix of the name.
			return t, fmt.Errorf("the node group %q is not in the cluster %q: give only one cluster",
				t.Nodegroup, t.Cluster)
		}
		t.Cluster = cluster
		t.Nodegroup = group
	}
	return t, nil
}

// name returns the name of the group or node, whichever field it is in.
func (t Target) name() string { return cmp.Or(t.Nodegroup, t.ASG, t.NodePool, t.Instance, t.Name) }

// isWholeCluster reports whether the target is the whole cluster, and not a group or node of it.
func (t Target) isWholeCluster() bool { return t.name() == "" }
