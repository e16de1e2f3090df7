package sim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file answers Auto Scaling's calls. A type whose name starts with "wire" is a part of the XML that AWS sends.

var scalingHandlers = map[string]handler{
	"DescribeAutoScalingGroups":    describeScalingGroups,
	"DescribeScalingActivities":    describeActivities,
	"DescribeLaunchConfigurations": describeLaunchConfigurations,
}

// scalingPage answers with a page of a list, under the given XML element. It calls describe for each group that
// has, or had, an Auto Scaling group, and the list is all that describe returns.
func scalingPage[T any](req *request, key string, describe func(*Group) []T) ([]byte, *awsError) {
	var found []T
	for _, cluster := range req.clustersHere() {
		for _, group := range cluster.Groups {
			if group.scalingGroup != "" {
				found = append(found, describe(group)...)
			}
		}
	}
	return queryPage(req, key, found)
}

func describeScalingGroups(req *request) ([]byte, *awsError) {
	names := req.numberedValues("AutoScalingGroupNames.member")
	keys := req.numberedValues("Filters.member.1.Values.member")
	return scalingPage(req, "AutoScalingGroups", func(group *Group) []wireScalingGroup {
		hasTag := slices.ContainsFunc(keys, func(key string) bool { return group.tags[key] != "" })
		isAskedFor := hasTag || slices.Contains(names, group.scalingGroup)
		if group.Deleted || !isAskedFor {
			return nil
		}
		return []wireScalingGroup{group.describeScaling()}
	})
}

type wireReference struct {
	ID      string `xml:"LaunchTemplateId"`
	Name    string `xml:"LaunchTemplateName"`
	Version string
}

func (v *Version) reference() *wireReference {
	return &wireReference{ID: v.Template.ID, Name: v.Template.Name, Version: strconv.Itoa(v.Number)}
}

type wireMember struct {
	ID               string `xml:"InstanceId"`
	InstanceType     string
	AvailabilityZone string
	LifecycleState   string
	LaunchTemplate   *wireReference
}

type wireScalingTag struct {
	Key, Value        string
	PropagateAtLaunch bool
}

// wireScalingGroup is an Auto Scaling group as the API returns it.
type wireScalingGroup struct {
	AutoScalingGroupName, VPCZoneIdentifier string
	ServiceLinkedRoleARN                    string `xml:",omitempty"`
	DesiredCapacity                         int
	CreatedTime                             time.Time
	Instances                               []wireMember     `xml:"Instances>member"`
	Tags                                    []wireScalingTag `xml:"Tags>member"`
	LaunchConfigurationName                 string           `xml:",omitempty"`
	LaunchTemplate                          *wireReference
	MixedInstancesPolicy                    *wireMixedPolicy
	Suspended                               *string `xml:"SuspendedProcesses>member>ProcessName"`
}

type wireMixedPolicy struct {
	Template *wireReference `xml:"LaunchTemplate>LaunchTemplateSpecification"`
	Override string         `xml:"LaunchTemplate>Overrides>member>InstanceType"`
}

func (g *Group) describeScaling() wireScalingGroup {
	described := wireScalingGroup{
		AutoScalingGroupName: g.scalingGroup,
		DesiredCapacity:      g.Size,
		CreatedTime:          g.cluster.world.ago(groupAge),
		ServiceLinkedRoleARN: g.ScalingRole,
		VPCZoneIdentifier:    strings.Join(g.cluster.Network.nodeSubnets(), ","),
	}
	for _, key := range lists.SortedKeys(g.tags) {
		described.Tags = append(described.Tags, wireScalingTag{Key: key, Value: g.tags[key], PropagateAtLaunch: true})
	}
	for _, instance := range g.Instances {
		if instance.Lifecycle == "" { // It was terminated, and has left the group.
			continue
		}
		member := wireMember{
			ID:               instance.ID,
			InstanceType:     instanceType,
			AvailabilityZone: instance.subnet.Zone,
			LifecycleState:   instance.Lifecycle,
		}
		if !g.LaunchConfiguration {
			member.LaunchTemplate = instance.version.reference()
		}
		described.Instances = append(described.Instances, member)
	}
	if g.LaunchSuspended {
		described.Suspended = new("Launch")
	}
	switch {
	case g.LaunchConfiguration:
		described.LaunchConfigurationName = g.Next.Template.Name
	case g.Kind.IsManaged():
		described.MixedInstancesPolicy = &wireMixedPolicy{Template: g.Next.reference(), Override: instanceType}
	case g.Pinned:
		described.LaunchTemplate = g.Next.reference()
	default:
		described.LaunchTemplate = g.Next.reference()
		described.LaunchTemplate.Version = "$Latest"
	}
	return described
}

func describeActivities(req *request) ([]byte, *awsError) {
	type activity struct {
		AutoScalingGroupName, AutoScalingGroupState string
		StartTime                                   time.Time
		StatusCode                                  string `xml:",omitempty"`
		Description                                 string `xml:",omitempty"`
		StatusMessage                               string `xml:",omitempty"`
	}
	name := req.form.Get("AutoScalingGroupName")
	includeDeleted := req.form.Get("IncludeDeletedGroups") == "true"
	return scalingPage(req, "Activities", func(group *Group) []activity {
		isAskedFor := name == "" || name == group.scalingGroup
		if !isAskedFor || (group.Deleted && !includeDeleted) {
			return nil
		}
		state := choose(group.Deleted, "Deleted", "InService")
		return lists.Convert(group.Activities, func(a evidence.Activity) activity {
			return activity{
				AutoScalingGroupName:  group.scalingGroup,
				AutoScalingGroupState: state,
				StartTime:             a.At,
				StatusCode:            a.Status,
				Description:           a.Description,
				StatusMessage:         a.Message,
			}
		})
	})
}

func describeLaunchConfigurations(req *request) ([]byte, *awsError) {
	type configuration struct {
		LaunchConfigurationName string
		CreatedTime             time.Time
		Image                   string `xml:"ImageId"`
		SecurityGroup           string `xml:"SecurityGroups>member"`
		InstanceType            string
		IamInstanceProfile      string
		UserData                string
	}
	names := req.numberedValues("LaunchConfigurationNames.member")
	return scalingPage(req, "LaunchConfigurations", func(group *Group) []configuration {
		version := group.Next
		if !group.LaunchConfiguration || !slices.Contains(names, version.Template.Name) {
			return nil
		}
		return []configuration{{
			LaunchConfigurationName: version.Template.Name,
			CreatedTime:             version.CreatedAt,
			Image:                   version.Image,
			SecurityGroup:           version.SecurityGroup,
			InstanceType:            instanceType,
			IamInstanceProfile:      version.Profile,
			UserData:                base64Of(version.UserData),
		}}
	})
}
