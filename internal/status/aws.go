package status

// This file reads the objects that the AWS CLI prints: clusters, node groups, activities, instances and access
// entries. An object is a [tree] of fields, whose keys are in lower case. It may be cut short or have hidden values,
// so a missing field often proves nothing.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
)

// readAWS reads an object of AWS, and reports whether it is one. An object is recognised by its own fields,
// because --query drops the key above it.
func (r *textReader) readAWS(object *tree) bool {
	switch {
	case isNodegroup(object):
		r.readNodegroup(object)
	case isHealthIssue(object):
		r.issues = append(r.issues, r.decodeIssue(object))
	case object.hasAll("errorcode", "errormessage", "resourceids"): // an error of describe-update
		r.issues = append(r.issues, evidence.Issue{
			Code:      object.text("errorcode"),
			Message:   object.text("errormessage"),
			Resources: decodeAs[[]string](object.at("resourceids")),
			From:      r.place(object.lineOf("errormessage")),
		})
	case isActivity(object):
		r.readActivity(object)
	case object.hasAny("statereason", "launchtime"), object.hasAll("instanceid", "state"):
		r.readInstance(object)
	case object.hasAll("principalarn", "type"):
		entry := decodeAs[ekstypes.AccessEntry](object)
		r.addEntry(aws.ToString(entry.PrincipalArn), decode.AccessEntry(&entry))
		r.cluster.Name = cmp.Or(r.cluster.Name, aws.ToString(entry.ClusterName))
	case object.has("accessentries"):
		// Nothing is taken from list-access-entries. It does not show their types, and may be one page of several.
	case isCluster(object):
		r.readCluster(object)
	default:
		isEmptyIssueList := object.key == "issues" && len(object.children) == 0
		return isEmptyIssueList
	}
	return true
}

func isNodegroup(object *tree) bool {
	if object.key == "nodegroup" && object.hasAny("status", "health") {
		return true
	}
	return object.hasAny("nodegroupname", "nodegrouparn", "noderole") &&
		object.hasAny("status", "health", "clustername")
}

func isHealthIssue(object *tree) bool {
	return object.hasAll("code", "message") && (object.has("resourceids") || isHealthCode(object.text("code")))
}

func isActivity(object *tree) bool {
	hasOutcome := object.has("statuscode") && object.hasAny("statusmessage", "description", "cause")
	return object.has("activityid") || hasOutcome
}

func isCluster(object *tree) bool {
	hasClusterFields := object.hasAny("resourcesvpcconfig", "platformversion", "rolearn")
	return object.has("endpoint") && (object.key == "cluster" || hasClusterFields)
}

func isHealthCode(code string) bool {
	return slices.Contains(ekstypes.NodegroupIssueCode("").Values(), ekstypes.NodegroupIssueCode(code))
}

func (r *textReader) decodeIssue(object *tree) evidence.Issue {
	issue := decode.Issue(decodeAs[ekstypes.Issue](object))
	issue.From = r.place(object.lineOf("message", "code"))
	return issue
}

func (r *textReader) addEntry(principal string, entry *evidence.AccessEntry) {
	if r.entries == nil {
		r.entries = map[string]*evidence.AccessEntry{}
	}
	r.entries[principal] = entry
}

func (r *textReader) readCluster(object *tree) {
	r.cluster = decode.Cluster(new(decodeAs[ekstypes.Cluster](object)))
	// The endpoint's access settings are dropped. They may be cut short, and there is no VPC to check them against.
	r.cluster.Access = evidence.Fact[evidence.APIAccess]{}
	if isMasked(r.cluster.Name) {
		r.cluster.Name = ""
	}
}

// readNodegroup reads the answer of describe-nodegroup.
func (r *textReader) readNodegroup(object *tree) {
	described := decodeAs[ekstypes.Nodegroup](object)
	group := evidence.Group{Name: aws.ToString(described.NodegroupName)}
	decode.Nodegroup(&group, &described)
	// A copy that ends before its health does not show that there is no issue.
	issues := object.at("health", "issues")
	// Only valid YAML or JSON has a yamlNode. In a damaged copy, only "[]" shows that the list is empty.
	showsNone := issues != nil && (issues.yamlNode != nil || r.showsEmptyList(issues))
	group.Issues.Value = nil
	for _, issue := range issues.items() {
		if issue.has("code") {
			group.Issues.Value = append(group.Issues.Value, r.decodeIssue(issue))
		}
	}
	group.Issues.Known = showsNone || len(group.Issues.Value) > 0
	r.groups = append(r.groups, group)
	r.cluster.Name = cmp.Or(r.cluster.Name, aws.ToString(described.ClusterName))
	if parsed, err := arn.Parse(object.text("nodegrouparn")); err == nil && !isMasked(parsed.Region) {
		r.cluster.Region = cmp.Or(r.cluster.Region, parsed.Region)
	}
}

// showsEmptyList reports whether the field's own line has "[]".
func (r *textReader) showsEmptyList(object *tree) bool {
	at := object.line - r.LinesAbove - 1
	return at >= 0 && at < len(r.lines) && strings.Contains(r.lines[at], "[]")
}

func (r *textReader) readActivity(object *tree) {
	described := decodeAs[astypes.Activity](object)
	activity := decode.Activity(described)
	activity.From = r.place(object.lineOf("statusmessage", "description"))
	// The description repeats the message, and comes first in a copy that is cut short.
	if _, reason, found := strings.Cut(activity.Description, "Status Reason: "); found {
		activity.Message = cmp.Or(activity.Message, reason)
		activity.Status = cmp.Or(activity.Status, "Failed")
	}
	if r.activities == nil {
		r.activities = map[string][]evidence.Activity{}
	}
	name := aws.ToString(described.AutoScalingGroupName)
	r.activities[name] = append(r.activities[name], activity)
}

// readInstance reads one instance of describe-instances.
func (r *textReader) readInstance(object *tree) {
	described := decodeAs[ec2types.Instance](object)
	if described.State == nil || described.State.Name == "" {
		// --query often puts the state's name in its place, or leaves it out.
		described.State = &ec2types.InstanceState{Name: ec2types.InstanceStateName(object.text("state"))}
	}
	instance := decode.Instance(described)
	instance.StateReason = cmp.Or(instance.StateReason, object.text("statereason"))
	// The AWS CLI prints the instance profile between these two fields. Only a copy with both shows that there is none.
	if !object.hasAll("hypervisor", "rootdevicename") || object.has("iaminstanceprofile") {
		instance.Profile.Known = instance.Profile.Value != ""
	}
	group := cmp.Or(instance.Tags.Value["eks:nodegroup-name"], instance.Tags.Value[poolLabel])
	instance.Tags = evidence.Fact[map[string]string]{} // People often remove some tags from a copy.
	r.sightings = append(r.sightings, evidence.Sighting{Group: group, Instance: instance})
}
