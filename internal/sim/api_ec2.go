package sim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file answers EC2's calls about instances, launch templates and images. A type whose name starts with "wire"
// is a part of the XML that AWS sends.

var ec2Handlers = map[string]handler{
	"DescribeInstances":                      describeInstances,
	"DescribeInstanceStatus":                 describeInstanceStatus,
	"DescribeInstanceAttribute":              describeInstanceAttribute,
	"GetConsoleOutput":                       getConsoleOutput,
	"DescribeLaunchTemplateVersions":         describeTemplateVersions,
	"DescribeImages":                         describeImages,
	"DescribeInstanceTypes":                  describeInstanceTypes,
	"DescribeInstanceTypeOfferings":          describeOfferings,
	"DescribeKeyPairs":                       describeKeyPairs,
	"DescribeRegions":                        describeRegions,
	"DescribeVpcs":                           describeVPCs,
	"DescribeVpcAttribute":                   describeVPCAttribute,
	"DescribeDhcpOptions":                    describeDHCPOptions,
	"DescribeSubnets":                        describeSubnets,
	"DescribeRouteTables":                    describeRouteTables,
	"DescribeNetworkAcls":                    describeACLs,
	"DescribeSecurityGroups":                 describeSecurityGroups,
	"DescribeSecurityGroupVpcAssociations":   describeGroupAssociations,
	"DescribeNatGateways":                    describeNATGateways,
	"DescribeVpcEndpoints":                   describeEndpoints,
	"DescribeNetworkInterfaces":              describeInterfaces,
	"GetManagedPrefixListEntries":            getPrefixListEntries,
	"DescribeVpcBlockPublicAccessExclusions": describeExclusions,
	"DescribeTransitGatewayAttachments":      describeAttachments("transitGatewayAttachments"),
	"DescribeTransitGatewayVpcAttachments":   describeAttachments("transitGatewayVpcAttachments"),
	"SearchTransitGatewayRoutes":             searchTransitRoutes,
}

// filters returns the request's EC2 filters by name. It does not expand wildcards.
func (r *request) filters() map[string][]string {
	filters := map[string][]string{}
	for n := 1; ; n++ {
		prefix := "Filter." + strconv.Itoa(n)
		if !r.form.Has(prefix + ".Name") {
			return filters
		}
		filters[r.form.Get(prefix+".Name")] = r.numberedValues(prefix + ".Value")
	}
}

// matches reports whether the instance has one of the values of each filter.
func (i *Instance) matches(filters map[string][]string) bool {
	for name, values := range filters {
		if !slices.ContainsFunc(values, func(value string) bool { return i.matchesValue(name, value) }) {
			return false
		}
	}
	return true
}

func (i *Instance) matchesValue(filter, value string) bool {
	switch filter {
	case "tag-key":
		return i.tags[value] != ""
	case "instance-id":
		return i.ID == value
	case "private-ip-address":
		return i.address == value && i.State != "terminated"
	}
	key, isTag := strings.CutPrefix(filter, "tag:")
	return isTag && i.tags[key] == value
}

// hidesGroup reports whether EC2 leaves the group's instances out. The simulated account hides Auto Mode's
// unless the request asks for them.
func (r *request) hidesGroup(g *Group) bool {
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
	SecurityGroups []xmlItem `xml:"groupSet>item"`
	Profile        *string   `xml:"iamInstanceProfile>arn"`
}

func describeInstances(req *request) ([]byte, *awsError) {
	type reservation struct {
		Instance wireInstance `xml:"instancesSet>item"`
	}
	var reservations []reservation
	filters := req.filters()
	for _, cluster := range req.clustersHere() {
		for _, group := range cluster.Groups {
			for _, instance := range group.Instances {
				if instance.matches(filters) && !req.hidesGroup(group) {
					reservations = append(reservations, reservation{instance.describe()})
				}
			}
		}
	}
	return ec2Page(req, "reservationSet", reservations)
}

func (i *Instance) describe() wireInstance {
	group := i.group
	described := wireInstance{
		ID:         i.ID,
		Image:      group.image.ID,
		Type:       instanceType,
		LaunchedAt: i.LaunchedAt,
		State:      i.State,
		Zone:       i.subnet.Zone,
		Metadata:   "enabled",
	}
	for _, key := range lists.SortedKeys(i.tags) {
		described.Tags = append(described.Tags, wireTag{Key: key, Value: i.tags[key]})
	}
	if i.version != nil && i.version.MetadataOff {
		described.Metadata = "disabled"
	}
	if group.OS == evidence.Windows {
		described.Platform = "windows"
	}
	if i.State == "terminated" {
		described.StateReason = new("Client.UserInitiatedShutdown: User initiated shutdown")
		return described
	}
	described.Subnet = i.subnet.ID
	described.Address = i.address
	described.DNSName = i.nodeName()
	described.SecurityGroups = xmlItemsWith("groupId", i.securityGroup)
	described.Profile = new("arn:aws:iam::" + group.cluster.Account + ":instance-profile/" + i.profile)
	return described
}

func (r *request) instance(id string) (*Instance, *awsError) {
	if instance := r.instances[id]; instance != nil {
		return instance, nil
	}
	return nil, badRequest("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
}

func describeInstanceStatus(req *request) ([]byte, *awsError) {
	ids := req.numberedValues("InstanceId")
	if len(ids) > 100 {
		return nil, badRequest("InvalidParameterValue", "at most 100 instance IDs")
	}
	isHidden := func(id string) bool { return req.instances[id] != nil && req.hidesGroup(req.instances[id].group) }
	ids = slices.DeleteFunc(ids, isHidden)
	type status struct {
		ID       string `xml:"instanceId"`
		System   string `xml:"systemStatus>status"`
		Instance string `xml:"instanceStatus>status"`
	}
	passing := func(id string) status { return status{ID: id, System: "ok", Instance: "ok"} }
	return ec2Page(req, "instanceStatusSet", lists.Convert(ids, passing))
}

func describeInstanceAttribute(req *request) ([]byte, *awsError) {
	instance, missing := req.instance(req.form.Get("InstanceId"))
	if missing != nil {
		return nil, missing
	}
	var answer struct {
		UserData string `xml:"userData>value,omitempty"`
	}
	if instance.State != "terminated" {
		answer.UserData = base64Of(instance.userData)
	}
	return reply(req, answer)
}

func getConsoleOutput(req *request) ([]byte, *awsError) {
	instance, missing := req.instance(req.form.Get("InstanceId"))
	if missing != nil {
		return nil, missing
	}
	var answer struct {
		Output string `xml:"output,omitempty"`
	}
	// A terminated instance has only its saved output, and not the latest.
	if instance.State != "terminated" || req.form.Get("Latest") != "true" {
		answer.Output = base64Of(instance.console())
	}
	return reply(req, answer)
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

func describeTemplateVersions(req *request) ([]byte, *awsError) {
	id := req.form.Get("LaunchTemplateId")
	wanted := req.form.Get("LaunchTemplateVersion.1")
	template := req.templates[id]
	if template == nil {
		return nil, badRequest("InvalidLaunchTemplateId.NotFound",
			"The specified launch template, with template ID %s, does not exist.", id)
	}
	for n, version := range template.Versions {
		isLatest := n == len(template.Versions)-1
		if wanted == strconv.Itoa(version.Number) || wanted == "$Default" || (wanted == "$Latest" && isLatest) {
			return ec2Page(req, "launchTemplateVersionSet", []wireVersion{version.describe()})
		}
	}
	return nil, badRequest("InvalidLaunchTemplateId.VersionNotFound",
		"Could not find launch template version %s", wanted)
}

func (v *Version) describe() wireVersion {
	described := wireVersion{ID: v.Template.ID, Name: v.Template.Name, Number: v.Number, CreatedAt: v.CreatedAt}
	data := &described.Data
	data.UserData = base64Of(v.UserData)
	data.Image = v.Image
	data.KeyPair = v.KeyPair
	data.SecurityGroup = v.SecurityGroup
	if v.Profile != "" { // The user's own template of a managed node group has no profile and no type.
		data.Profile = &v.Profile
		data.Type = instanceType
	}
	if v.MetadataOff {
		data.Metadata = new("disabled")
	}
	if v.KMSKey != "" {
		data.Volumes = []wireVolume{{Device: "/dev/xvda", Size: 60, KMSKey: v.KMSKey}}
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

func describeImages(req *request) ([]byte, *awsError) {
	var images []wireImage
	for _, id := range req.filters()["image-id"] {
		image := req.images[id]
		if image == nil {
			continue
		}
		described := wireImage{
			ID:           id,
			Name:         image.Name,
			State:        "available",
			Architecture: "x86_64",
			RootDevice:   "/dev/xvda",
			Source:       image.Source,
		}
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
	return ec2Page(req, "imagesSet", images)
}

func describeInstanceTypes(req *request) ([]byte, *awsError) {
	if slices.ContainsFunc(req.numberedValues("InstanceType"), func(name string) bool { return name != instanceType }) {
		return nil, badRequest("InvalidInstanceType", "The following supplied instance types do not exist")
	}
	return ec2Page(req, "instanceTypeSet", []struct {
		Type         string `xml:"instanceType"`
		Architecture string `xml:"processorInfo>supportedArchitectures>item"`
	}{{Type: instanceType, Architecture: "x86_64"}})
}

func describeOfferings(req *request) ([]byte, *awsError) {
	return ec2Page(req, "instanceTypeOfferingSet", []struct {
		Type string `xml:"instanceType"`
		Zone string `xml:"location"`
	}{{Type: instanceType, Zone: req.region + "a"}, {Type: instanceType, Zone: req.region + "b"}})
}

func describeKeyPairs(req *request) ([]byte, *awsError) {
	exists := func(name string) bool { return slices.Contains(req.KeyPairs, name) }
	names := lists.Keep(req.filters()["key-name"], exists)
	return reply(req, struct {
		Keys []xmlItem `xml:"keySet>item"`
	}{xmlItemsWith("keyName", names...)})
}

func describeRegions(req *request) ([]byte, *awsError) {
	regions := append([]string{Region}, req.ClosedRegions...)
	for _, c := range req.clusters {
		regions = append(regions, c.Region)
	}
	slices.Sort(regions)
	return reply(req, struct {
		Regions []xmlItem `xml:"regionInfo>item"`
	}{xmlItemsWith("regionName", slices.Compact(regions)...)})
}
