package collectors

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// templateRef names a version of a launch template or, with no version, a launch configuration.
type templateRef struct{ id, name, version string }

func (t templateRef) String() string {
	if t.version == "" {
		return "launch configuration " + t.name
	}
	return fmt.Sprintf("%s, version %s", cmp.Or(t.id, t.name), t.version)
}

// source names it in a gap.
func (t templateRef) source() string {
	if t.version == "" {
		return t.String()
	}
	return "launch template " + t.String()
}

// launchSource is a template as AWS gave it. Its user data is not masked yet.
type launchSource struct {
	template evidence.Template
	userData string
	tags     map[string]string
}

var templateSource = &source{
	name:    "launch templates",
	actions: []string{"autoscaling:DescribeLaunchConfigurations", "ec2:DescribeLaunchTemplateVersions"},
	follows: []*source{groupSource},
	read:    eachGroup(readTemplates),
}

func readTemplates(ctx context.Context, r *reading, g *group) {
	var tags evidence.Fact[map[string]string]
	together(
		func() { readOwnTemplate(ctx, r, g) },
		func() { tags = readNextTemplate(ctx, r, g) },
	)
	g.fillFromTemplates(tags)
}

func readOwnTemplate(ctx context.Context, r *reading, g *group) {
	if g.nodegroup == nil || g.nodegroup.LaunchTemplate == nil {
		return
	}
	spec := g.nodegroup.LaunchTemplate
	ref := templateRef{aws.ToString(spec.Id), aws.ToString(spec.Name), cmp.Or(aws.ToString(spec.Version), "$Default")}
	g.Own, _ = readTemplate(ctx, r, ref, false, g.gaps.recordEssential)
	g.Own.Profile = evidence.Fact[string]{} // EKS forbids one here, and adds its own to the copy
}

// readNextTemplate returns the tags that the template gives its instances.
func readNextTemplate(ctx context.Context, r *reading, g *group) (tags evidence.Fact[map[string]string]) {
	if g.scaling == nil {
		return tags
	}
	if ref := choicesOf(g.scaling)[0].template; ref != (templateRef{}) {
		g.Next, tags = readTemplate(ctx, r, ref, g.managed, g.gaps.recordEssential)
	}
	return tags
}

// fillFromTemplates fills what follows from the group and its templates together.
func (g *group) fillFromTemplates(templateTags evidence.Fact[map[string]string]) {
	if g.Next == nil || g.scaling == nil {
		return
	}
	if !g.managed {
		own := *g.Next
		g.Own = &own
		g.applyOverrides()
	} else if len(g.InstanceTypes) == 0 && len(overridesOf(g.scaling)) == 0 {
		g.InstanceTypes = lists.Distinct([]string{g.Next.InstanceType})
	}
	if tags, known := templateTags.Get(); known {
		passedOn := lists.Keep(g.scaling.Tags, func(tag astypes.TagDescription) bool { return aws.ToBool(tag.PropagateAtLaunch) })
		maps.Copy(tags, decode.OwnerTags(lists.Convert(passedOn, func(tag astypes.TagDescription) ec2types.Tag { return ec2types.Tag{Key: tag.Key, Value: tag.Value} })))
		g.Tags = evidence.Known(tags)
	}
}

const otherTemplatesKept = 4

var otherTemplateSource = &source{
	name:    "earlier launch templates",
	actions: []string{"ec2:DescribeLaunchTemplateVersions"},
	follows: []*source{templateSource, instanceSource, updateSource},
	wanted:  diagnosing,
	read:    eachGroup(readOtherTemplates),
}

// readOtherTemplates reads the versions that a failed update and the instances used.
func readOtherTemplates(ctx context.Context, r *reading, g *group) {
	if g.pool {
		return // Karpenter's templates are its own, and short-lived
	}
	var refs []templateRef
	if g.failedUpdate != nil && g.Own != nil {
		if version := templateVersionOf(g.failedUpdate); version != "" && version != g.Own.Version {
			refs = append(refs, templateRef{id: g.Own.ID, version: version})
		}
	}
	usersOwn := len(refs)
	instances := g.instances()
	slices.SortStableFunc(instances, func(a, b *evidence.Instance) int { return b.LaunchedAt.Compare(a.LaunchedAt) })
	for _, instance := range instances {
		ref := templateRef{id: instance.Template, version: instance.TemplateVersion}
		isNext := g.Next != nil && g.Next.ID == ref.id && g.Next.Version == ref.version
		if ref.id != "" && ref.version != "" && !isNext && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	refs = first(refs, otherTemplatesKept)
	others := make([]evidence.Template, len(refs))
	forEach(refs, func(ref templateRef) {
		i := slices.Index(refs, ref)
		template, _ := readTemplate(ctx, r, ref, g.managed && i >= usersOwn, g.gaps.record)
		if i < usersOwn {
			template.Profile = evidence.Fact[string]{}
		}
		others[i] = *template
	})
	// A past version that is gone stops no launch.
	g.Others = lists.Keep(others, func(t evidence.Template) bool { return t.UserData.Known })
}

// readTemplate never returns nil: one that could not be read has only its name.
func readTemplate(
	ctx context.Context, r *reading, ref templateRef, merged bool, wasRead func(source string, err error) bool,
) (template *evidence.Template, tags evidence.Fact[map[string]string]) {
	source, err := r.templates.one(ref.String(), func() (*launchSource, error) {
		if ref.version == "" {
			return r.describeLaunchConfiguration(ctx, ref.name)
		}
		return r.describeTemplate(ctx, ref)
	})
	if !wasRead(ref.source(), err) {
		source = &launchSource{template: named(ref)}
	}
	copied := source.template
	copied.Wanted = ref.version
	copied.SecurityGroups = slices.Clone(copied.SecurityGroups)
	copied.Volumes = slices.Clone(copied.Volumes)
	if err != nil || copied.Gone != "" {
		return &copied, tags
	}
	name := "user data of " + templateRef{copied.ID, copied.Name, copied.Version}.String()
	document, err := r.documents.one(name, func() (evidence.Document, error) { return admitUserData(r, name, source.userData) })
	if wasRead(name, err) {
		document.Merged = merged
		copied.UserData = evidence.Known(document)
	}
	return &copied, evidence.Known(maps.Clone(source.tags))
}

// admitUserData undoes the API's base64, and masks the user data.
func admitUserData(r *reading, source, encoded string) (evidence.Document, error) {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return evidence.Document{}, errors.New("AWS returned it in something other than base64")
	}
	return r.evidenceReader.UserData(source, raw, true)
}

func named(ref templateRef) evidence.Template {
	template := evidence.Template{ID: ref.id, Name: ref.name}
	if !strings.HasPrefix(ref.version, "$") {
		template.Version = ref.version
	}
	return template
}

func gone(ref templateRef, answer string) *launchSource {
	template := named(ref)
	template.Gone = answer
	return &launchSource{template: template}
}

func (r *region) describeTemplate(ctx context.Context, ref templateRef) (*launchSource, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &ref.id, Versions: []string{ref.version}}
	if ref.id == "" {
		in.LaunchTemplateId = nil
		in.LaunchTemplateName = &ref.name
	}
	versions, err := all(ctx, ec2.NewDescribeLaunchTemplateVersionsPaginator(r.ec2, in),
		func(page *ec2.DescribeLaunchTemplateVersionsOutput) []ec2types.LaunchTemplateVersion {
			return page.LaunchTemplateVersions
		})
	if code, _ := apiError(err); strings.HasPrefix(code, "InvalidLaunchTemplate") && strings.Contains(code, "NotFound") {
		return gone(ref, reasonOf(err)), nil
	}
	if err != nil {
		return nil, err
	}
	if len(versions) == 0 || versions[0].LaunchTemplateData == nil {
		return nil, errors.New("EC2 answered without it")
	}
	return sourceOfTemplate(versions[0]), nil
}

func sourceOfTemplate(version ec2types.LaunchTemplateVersion) *launchSource {
	data := version.LaunchTemplateData
	t := evidence.Template{
		ID: aws.ToString(version.LaunchTemplateId), Name: aws.ToString(version.LaunchTemplateName),
		Version: strconv.FormatInt(aws.ToInt64(version.VersionNumber), 10), CreatedAt: decode.UTC(version.CreateTime),
		Image: aws.ToString(data.ImageId), InstanceType: string(data.InstanceType), KeyName: aws.ToString(data.KeyName),
		SecurityGroups: data.SecurityGroupIds, Profile: evidence.Known(""),
		MetadataOff: data.MetadataOptions != nil && data.MetadataOptions.HttpEndpoint == ec2types.LaunchTemplateInstanceMetadataEndpointStateDisabled,
	}
	if profile := data.IamInstanceProfile; profile != nil {
		t.Profile.Value = cmp.Or(aws.ToString(profile.Name), awsname.LastPart(aws.ToString(profile.Arn)))
	}
	for _, card := range data.NetworkInterfaces {
		if aws.ToInt32(card.DeviceIndex) != 0 || aws.ToInt32(card.NetworkCardIndex) != 0 {
			continue
		}
		if len(card.Groups) > 0 {
			t.SecurityGroups = card.Groups
		}
		t.PublicAddress = factOf(card.AssociatePublicIpAddress)
		t.AsksIPv6 = aws.ToInt32(card.Ipv6AddressCount) > 0 || len(card.Ipv6Addresses) > 0
	}
	for _, mapping := range data.BlockDeviceMappings {
		if ebs := mapping.Ebs; ebs != nil {
			t.Volumes = append(t.Volumes, evidence.Volume{
				Device: aws.ToString(mapping.DeviceName), SizeGiB: int(aws.ToInt32(ebs.VolumeSize)), KMSKey: aws.ToString(ebs.KmsKeyId),
			})
		}
	}
	var tags []ec2types.Tag
	for _, spec := range data.TagSpecifications {
		if spec.ResourceType == ec2types.ResourceTypeInstance {
			tags = append(tags, spec.Tags...)
		}
	}
	t.Owner = decode.EC2Owner(version.LaunchTemplateName, tags)
	return &launchSource{template: t, userData: aws.ToString(data.UserData), tags: decode.OwnerTags(tags)}
}

func (r *region) describeLaunchConfiguration(ctx context.Context, name string) (*launchSource, error) {
	in := &autoscaling.DescribeLaunchConfigurationsInput{LaunchConfigurationNames: []string{name}}
	found, err := all(ctx, autoscaling.NewDescribeLaunchConfigurationsPaginator(r.scaling, in),
		func(page *autoscaling.DescribeLaunchConfigurationsOutput) []astypes.LaunchConfiguration {
			return page.LaunchConfigurations
		})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return gone(templateRef{name: name}, "DescribeLaunchConfigurations does not list "+name), nil
	}
	c := found[0]
	t := evidence.Template{
		Name: name, CreatedAt: decode.UTC(c.CreatedTime), Owner: decode.Owner(name, nil),
		Image: aws.ToString(c.ImageId), InstanceType: aws.ToString(c.InstanceType), KeyName: aws.ToString(c.KeyName),
		SecurityGroups: lists.Keep(c.SecurityGroups, func(group string) bool { return strings.HasPrefix(group, "sg-") }),
		Profile:        evidence.Known(awsname.LastPart(aws.ToString(c.IamInstanceProfile))), PublicAddress: factOf(c.AssociatePublicIpAddress),
		MetadataOff: c.MetadataOptions != nil && c.MetadataOptions.HttpEndpoint == astypes.InstanceMetadataEndpointStateDisabled,
	}
	for _, mapping := range c.BlockDeviceMappings {
		if mapping.Ebs != nil {
			t.Volumes = append(t.Volumes, evidence.Volume{Device: aws.ToString(mapping.DeviceName), SizeGiB: int(aws.ToInt32(mapping.Ebs.VolumeSize))})
		}
	}
	return &launchSource{template: t, userData: aws.ToString(c.UserData), tags: map[string]string{}}, nil
}

func factOf[T any](value *T) evidence.Fact[T] {
	if value == nil {
		return evidence.Fact[T]{}
	}
	return evidence.Known(*value)
}
