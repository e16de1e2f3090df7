package sim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var scalingHandlers = map[string]handler{
	"DescribeAutoScalingGroups": describeScalingGroups, "DescribeScalingActivities": describeActivities,
	"DescribeLaunchConfigurations": describeLaunchConfigurations,
}

// scalingPage describes each group that has, or had, an Auto Scaling group.
func scalingPage[T any](r *request, key string, describe func(*Group) []T) ([]byte, *failure) {
	var found []T
	for _, c := range r.here() {
		for _, g := range c.Groups {
			if g.scalingGroup != "" {
				found = append(found, describe(g)...)
			}
		}
	}
	return queryPage(r, key, found)
}

func describeScalingGroups(r *request) ([]byte, *failure) {
	names := r.list("AutoScalingGroupNames.member")
	keys := r.list("Filters.member.1.Values.member")
	return scalingPage(r, "AutoScalingGroups", func(g *Group) []wireScalingGroup {
		if g.Deleted || !slices.Contains(names, g.scalingGroup) && !slices.ContainsFunc(keys, func(key string) bool { return g.tags[key] != "" }) {
			return nil
		}
		return []wireScalingGroup{g.describeScaling()}
	})
}

type wireReference struct {
	ID      string `xml:"LaunchTemplateId"`
	Name    string `xml:"LaunchTemplateName"`
	Version string
}

func (v *Version) reference() *wireReference {
	return &wireReference{v.Template.ID, v.Template.Name, strconv.Itoa(v.Number)}
}

type wireMember struct {
	ID                                             string `xml:"InstanceId"`
	InstanceType, AvailabilityZone, LifecycleState string
	LaunchTemplate                                 *wireReference
}

type wireScalingTag struct {
	Key, Value        string
	PropagateAtLaunch bool
}

type wireScalingGroup struct {
	AutoScalingGroupName, VPCZoneIdentifier string
	ServiceLinkedRoleARN                    string `xml:",omitempty"`
	DesiredCapacity                         int
	CreatedTime                             time.Time
	Instances                               []wireMember     `xml:"Instances>member"`
	Tags                                    []wireScalingTag `xml:"Tags>member"`
	LaunchConfigurationName                 string           `xml:",omitempty"`
	LaunchTemplate                          *wireReference
	Mixed                                   *wireReference `xml:"MixedInstancesPolicy>LaunchTemplate>LaunchTemplateSpecification"`
	Override                                *string        `xml:"MixedInstancesPolicy>LaunchTemplate>Overrides>member>InstanceType"`
	Suspended                               *string        `xml:"SuspendedProcesses>member>ProcessName"`
}

func (g *Group) describeScaling() wireScalingGroup {
	described := wireScalingGroup{
		AutoScalingGroupName: g.scalingGroup, DesiredCapacity: g.Size, CreatedTime: g.cluster.world.ago(groupAge),
		ServiceLinkedRoleARN: g.ScalingRole,
		VPCZoneIdentifier:    strings.Join(g.cluster.Network.nodeSubnets(), ","),
		Tags:                 each(lists.SortedKeys(g.tags), func(key string) wireScalingTag { return wireScalingTag{key, g.tags[key], true} }),
	}
	for _, i := range g.Instances {
		if i.Lifecycle == "" {
			continue
		}
		member := wireMember{ID: i.ID, InstanceType: instanceType, AvailabilityZone: i.subnet.Zone, LifecycleState: i.Lifecycle}
		if !g.LaunchConfiguration {
			member.LaunchTemplate = i.version.reference()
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
		described.Mixed = g.Next.reference()
		described.Override = new(instanceType)
	case g.Pinned:
		described.LaunchTemplate = g.Next.reference()
	default:
		described.LaunchTemplate = g.Next.reference()
		described.LaunchTemplate.Version = "$Latest"
	}
	return described
}

func describeActivities(r *request) ([]byte, *failure) {
	type activity struct {
		AutoScalingGroupName, AutoScalingGroupState string
		StartTime                                   time.Time
		StatusCode, Description, StatusMessage      string `xml:",omitempty"`
	}
	name := r.form.Get("AutoScalingGroupName")
	evenDeleted := r.form.Get("IncludeDeletedGroups") == "true"
	return scalingPage(r, "Activities", func(g *Group) []activity {
		if name != "" && name != g.scalingGroup || g.Deleted && !evenDeleted {
			return nil
		}
		state := map[bool]string{true: "Deleted", false: "InService"}[g.Deleted]
		return each(g.Activities, func(a evidence.Activity) activity {
			return activity{g.scalingGroup, state, a.At, a.Status, a.Description, a.Message}
		})
	})
}

func describeLaunchConfigurations(r *request) ([]byte, *failure) {
	type configuration struct {
		LaunchConfigurationName                    string
		CreatedTime                                time.Time
		Image                                      string `xml:"ImageId"`
		SecurityGroup                              string `xml:"SecurityGroups>member"`
		InstanceType, IamInstanceProfile, UserData string
	}
	names := r.list("LaunchConfigurationNames.member")
	return scalingPage(r, "LaunchConfigurations", func(g *Group) []configuration {
		v := g.Next
		if !g.LaunchConfiguration || !slices.Contains(names, v.Template.Name) {
			return nil
		}
		return []configuration{{v.Template.Name, v.CreatedAt, v.Image, v.SecurityGroup, instanceType, v.Profile, encode(v.UserData)}}
	})
}
