package sim

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var ec2Handlers = map[string]handler{
	"DescribeInstances": describeInstances, "DescribeInstanceStatus": describeInstanceStatus,
	"DescribeInstanceAttribute": describeInstanceAttribute, "GetConsoleOutput": getConsoleOutput,
	"DescribeLaunchTemplateVersions": describeTemplateVersions, "DescribeImages": describeImages,
	"DescribeInstanceTypes": describeInstanceTypes, "DescribeInstanceTypeOfferings": describeOfferings,
	"DescribeKeyPairs": describeKeyPairs, "DescribeRegions": describeRegions,
	"DescribeVpcs": describeVPCs, "DescribeVpcAttribute": describeVPCAttribute, "DescribeDhcpOptions": describeDHCPOptions,
	"DescribeSubnets": describeSubnets, "DescribeRouteTables": describeRouteTables, "DescribeNetworkAcls": describeACLs,
	"DescribeSecurityGroups": describeSecurityGroups, "DescribeSecurityGroupVpcAssociations": describeGroupAssociations,
	"DescribeNatGateways": describeNATGateways, "DescribeVpcEndpoints": describeEndpoints,
	"DescribeNetworkInterfaces": describeInterfaces, "GetManagedPrefixListEntries": getPrefixListEntries,
	"DescribeVpcBlockPublicAccessExclusions": describeExclusions,
	"DescribeTransitGatewayAttachments":      describeAttachments("transitGatewayAttachments"),
	"DescribeTransitGatewayVpcAttachments":   describeAttachments("transitGatewayVpcAttachments"),
	"SearchTransitGatewayRoutes":             searchTransitRoutes,
}

// filters returns the request's EC2 filters by name. A value's wildcards are as sent.
func (r *request) filters() map[string][]string {
	filters := map[string][]string{}
	for n := 1; r.form.Has("Filter." + strconv.Itoa(n) + ".Name"); n++ {
		filters[r.form.Get("Filter."+strconv.Itoa(n)+".Name")] = r.list("Filter." + strconv.Itoa(n) + ".Value")
	}
	return filters
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func (i *Instance) matches(filters map[string][]string) bool {
	for name, values := range filters {
		key, isTag := strings.CutPrefix(name, "tag:")
		if !slices.ContainsFunc(values, func(value string) bool {
			switch name {
			case "tag-key":
				return i.tags[value] != ""
			case "instance-id":
				return i.ID == value
			case "private-ip-address":
				return i.address == value && i.State != "terminated"
			}
			return isTag && i.tags[key] == value
		}) {
			return false
		}
	}
	return true
}

// hides is as in an account that keeps managed resources out of EC2's lists.
func (r *request) hides(g *Group) bool {
	return g.Kind == evidence.AutoMode && r.form.Get("IncludeManagedResources") != "true"
}

type wireTag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

type wireInstance struct {
	ID             string    `xml:"instanceId"`
	Image          string    `xml:"imageId"`
	Type           string    `xml:"instanceType"`
	LaunchedAt     time.Time `xml:"launchTime"`
	State          string    `xml:"instanceState>name"`
	StateReason    *string   `xml:"stateReason>message"`
	Zone           string    `xml:"placement>availabilityZone"`
	Metadata       string    `xml:"metadataOptions>httpEndpoint"`
	Tags           []wireTag `xml:"tagSet>item"`
	Platform       string    `xml:"platform,omitempty"`
	Subnet         string    `xml:"subnetId,omitempty"`
	Address        string    `xml:"privateIpAddress,omitempty"`
	DNSName        string    `xml:"privateDnsName,omitempty"`
	SecurityGroups []item    `xml:"groupSet>item"`
	Profile        *string   `xml:"iamInstanceProfile>arn"`
}

func describeInstances(r *request) ([]byte, *failure) {
	type reservation struct {
		Instance wireInstance `xml:"instancesSet>item"`
	}
	var reservations []reservation
	filters := r.filters()
	for _, c := range r.here() {
		for _, g := range c.Groups {
			for _, i := range g.Instances {
				if i.matches(filters) && !r.hides(g) {
					reservations = append(reservations, reservation{i.describe()})
				}
			}
		}
	}
	return ec2Page(r, "reservationSet", reservations)
}

func (i *Instance) describe() wireInstance {
	g := i.group
	described := wireInstance{
		ID: i.ID, Image: g.image.ID, Type: instanceType, LaunchedAt: i.LaunchedAt, State: i.State, Zone: i.subnet.Zone, Metadata: "enabled",
		Tags: each(lists.SortedKeys(i.tags), func(key string) wireTag { return wireTag{key, i.tags[key]} }),
	}
	if i.version != nil && i.version.MetadataOff {
		described.Metadata = "disabled"
	}
	if g.OS == evidence.Windows {
		described.Platform = "windows"
	}
	if i.State == "terminated" {
		described.StateReason = new("Client.UserInitiatedShutdown: User initiated shutdown")
		return described
	}
	described.Subnet = i.subnet.ID
	described.Address = i.address
	described.DNSName = i.nodeName()
	described.SecurityGroups = holding("groupId", i.securityGroup)
	described.Profile = new("arn:aws:iam::" + g.cluster.Account + ":instance-profile/" + i.profile)
	return described
}

func (r *request) instance(id string) (*Instance, *failure) {
	if instance := r.instances[id]; instance != nil {
		return instance, nil
	}
	return nil, fail("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
}

func describeInstanceStatus(r *request) ([]byte, *failure) {
	ids := r.list("InstanceId")
	if len(ids) > 100 {
		return nil, fail("InvalidParameterValue", "at most 100 instance IDs")
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return r.instances[id] != nil && r.hides(r.instances[id].group) })
	type status struct {
		ID       string `xml:"instanceId"`
		System   string `xml:"systemStatus>status"`
		Instance string `xml:"instanceStatus>status"`
	}
	return ec2Page(r, "instanceStatusSet", each(ids, func(id string) status { return status{id, "ok", "ok"} }))
}

func describeInstanceAttribute(r *request) ([]byte, *failure) {
	i, missing := r.instance(r.form.Get("InstanceId"))
	if missing != nil {
		return nil, missing
	}
	var answer struct {
		UserData string `xml:"userData>value,omitempty"`
	}
	if i.State != "terminated" {
		answer.UserData = encode(i.userData)
	}
	return reply(r, answer)
}

func getConsoleOutput(r *request) ([]byte, *failure) {
	i, missing := r.instance(r.form.Get("InstanceId"))
	if missing != nil {
		return nil, missing
	}
	var answer struct {
		Output string `xml:"output,omitempty"`
	}
	if i.State != "terminated" || r.form.Get("Latest") != "true" {
		answer.Output = encode(i.console())
	}
	return reply(r, answer)
}

type wireVolume struct {
	Device string `xml:"deviceName"`
	Size   int    `xml:"ebs>volumeSize"`
	KMSKey string `xml:"ebs>kmsKeyId,omitempty"`
}

type wireVersion struct {
	ID        string    `xml:"launchTemplateId"`
	Name      string    `xml:"launchTemplateName"`
	Number    int       `xml:"versionNumber"`
	CreatedAt time.Time `xml:"createTime"`
	Data      struct {
		UserData      string       `xml:"userData,omitempty"`
		Image         string       `xml:"imageId,omitempty"`
		KeyPair       string       `xml:"keyName,omitempty"`
		Type          string       `xml:"instanceType,omitempty"`
		SecurityGroup string       `xml:"securityGroupIdSet>item"`
		Profile       *string      `xml:"iamInstanceProfile>name"`
		Metadata      *string      `xml:"metadataOptions>httpEndpoint"`
		Volumes       []wireVolume `xml:"blockDeviceMappingSet>item"`
	} `xml:"launchTemplateData"`
}

func describeTemplateVersions(r *request) ([]byte, *failure) {
	id := r.form.Get("LaunchTemplateId")
	wanted := r.form.Get("LaunchTemplateVersion.1")
	template := r.templates[id]
	if template == nil {
		return nil, fail("InvalidLaunchTemplateId.NotFound", "The specified launch template, with template ID %s, does not exist.", id)
	}
	for n, v := range template.Versions {
		if wanted == strconv.Itoa(v.Number) || wanted == "$Default" || wanted == "$Latest" && n == len(template.Versions)-1 {
			return ec2Page(r, "launchTemplateVersionSet", []wireVersion{v.describe()})
		}
	}
	return nil, fail("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s", wanted)
}

func (v *Version) describe() wireVersion {
	described := wireVersion{ID: v.Template.ID, Name: v.Template.Name, Number: v.Number, CreatedAt: v.CreatedAt}
	data := &described.Data
	data.UserData = encode(v.UserData)
	data.Image = v.Image
	data.KeyPair = v.KeyPair
	data.SecurityGroup = v.SecurityGroup
	if v.Profile != "" {
		data.Profile = &v.Profile
		data.Type = instanceType
	}
	if v.MetadataOff {
		data.Metadata = new("disabled")
	}
	if v.KMSKey != "" {
		data.Volumes = []wireVolume{{"/dev/xvda", 60, v.KMSKey}}
	}
	return described
}

type wireImage struct {
	ID           string     `xml:"imageId"`
	Name         string     `xml:"name"`
	State        string     `xml:"imageState"`
	Architecture string     `xml:"architecture"`
	Platform     string     `xml:"platform,omitempty"`
	RootDevice   string     `xml:"rootDeviceName"`
	Root         wireVolume `xml:"blockDeviceMapping>item"`
	Source       string     `xml:"sourceImageId,omitempty"`
	Owner        string     `xml:"imageOwnerAlias,omitempty"`
}

func describeImages(r *request) ([]byte, *failure) {
	var images []wireImage
	for _, id := range r.filters()["image-id"] {
		image := r.images[id]
		if image == nil {
			continue
		}
		described := wireImage{ID: id, Name: image.Name, State: "available", Architecture: "x86_64", RootDevice: "/dev/xvda", Source: image.Source}
		if image.OS == evidence.Windows {
			described.Platform = "windows"
			described.RootDevice = "/dev/sda1"
		}
		if image.Source == "" {
			described.Owner = "amazon"
		}
		described.Root = wireVolume{Device: described.RootDevice, Size: 20}
		images = append(images, described)
	}
	return ec2Page(r, "imagesSet", images)
}

func describeInstanceTypes(r *request) ([]byte, *failure) {
	if slices.ContainsFunc(r.list("InstanceType"), func(name string) bool { return name != instanceType }) {
		return nil, fail("InvalidInstanceType", "The following supplied instance types do not exist")
	}
	return ec2Page(r, "instanceTypeSet", []struct {
		Type         string `xml:"instanceType"`
		Architecture string `xml:"processorInfo>supportedArchitectures>item"`
	}{{instanceType, "x86_64"}})
}

func describeOfferings(r *request) ([]byte, *failure) {
	return ec2Page(r, "instanceTypeOfferingSet", []struct {
		Type string `xml:"instanceType"`
		Zone string `xml:"location"`
	}{{instanceType, r.region + "a"}, {instanceType, r.region + "b"}})
}

func describeKeyPairs(r *request) ([]byte, *failure) {
	names := slices.DeleteFunc(r.filters()["key-name"], func(name string) bool { return !slices.Contains(r.KeyPairs, name) })
	return reply(r, struct {
		Keys []item `xml:"keySet>item"`
	}{holding("keyName", names...)})
}

func describeRegions(r *request) ([]byte, *failure) {
	regions := append([]string{Region}, r.ClosedRegions...)
	for _, c := range r.clusters {
		regions = append(regions, c.Region)
	}
	slices.Sort(regions)
	return reply(r, struct {
		Regions []item `xml:"regionInfo>item"`
	}{holding("regionName", slices.Compact(regions)...)})
}
