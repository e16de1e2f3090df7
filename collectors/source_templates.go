package collectors

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lists"
)

// This file reads each group's launch templates: the one that the user wrote, the one that the next instance
// launches with, and earlier versions. The first two differ in a managed node group, because EKS launches a copy
// into which it merges its own user data.

// templateRef identifies a version of a launch template. If version is empty, it identifies a launch configuration.
type templateRef struct{ id, name, version string }

func (t templateRef) String() string {
	if t.version == "" {
		return "launch configuration " + t.name
	}
	return fmt.Sprintf("%s, version %s", cmp.Or(t.id, t.name), t.version)
}

// label describes the template in the report's list of what was not read.
func (t templateRef) label() string {
	if t.version == "" {
		return t.String()
	}
	return "launch template " + t.String()
}

// isVersionAlias reports whether a version is "$Latest" or "$Default", and not a number.
func isVersionAlias(version string) bool { return strings.HasPrefix(version, "$") }

// rawTemplate is a template as it is cached.
type rawTemplate struct {
	template evidence.Template
	// userData is still in base64, and its secrets are not masked.
	userData string
	// tags holds those of the instances' tags that show who owns them.
	tags map[string]string
}

var templateSource = register(&source{
	name:      "launch templates",
	actions:   []string{"autoscaling:DescribeLaunchConfigurations", "ec2:DescribeLaunchTemplateVersions"},
	runsAfter: []*source{groupSource},
	read:      eachGroup(readTemplates),
})

func readTemplates(ctx context.Context, reader *clusterReader, group *groupState) {
	var tags evidence.Fact[map[string]string]
	inParallel(
		func() { readOwnTemplate(ctx, reader, group) },
		func() { tags = readNextTemplate(ctx, reader, group) },
	)
	group.fillFromTemplates(tags)
}

func readOwnTemplate(ctx context.Context, reader *clusterReader, group *groupState) {
	if group.nodegroup == nil || group.nodegroup.LaunchTemplate == nil {
		return
	}
	spec := group.nodegroup.LaunchTemplate
	ref := templateRef{
		id:      aws.ToString(spec.Id),
		name:    aws.ToString(spec.Name),
		version: cmp.Or(aws.ToString(spec.Version), "$Default"),
	}
	group.UserTemplate, _ = readTemplate(ctx, reader, ref, group.notRead.recordEssential)
	// EKS allows no instance profile here, and adds one to its copy.
	group.UserTemplate.Profile = evidence.Fact[string]{}
}

// readNextTemplate also returns the tags that the template gives to its instances.
func readNextTemplate(
	ctx context.Context, reader *clusterReader, group *groupState,
) (tags evidence.Fact[map[string]string]) {
	if group.scalingGroup == nil {
		return tags
	}
	// A mixed instances policy may have several choices. The first is taken to be the next launch.
	if ref := launchChoicesOf(group.scalingGroup)[0].template; ref != (templateRef{}) {
		group.NextTemplate, tags = readTemplate(ctx, reader, ref, group.notRead.recordEssential)
		// In a managed node group this is EKS's copy, whose user data already holds what EKS adds.
		group.NextTemplate.UserData.Value.Merged = group.isManaged && group.NextTemplate.UserData.Known
	}
	return tags
}

// fillFromTemplates sets the fields that depend on both the Auto Scaling group and its template.
func (g *groupState) fillFromTemplates(templateTags evidence.Fact[map[string]string]) {
	if g.NextTemplate == nil || g.scalingGroup == nil {
		return
	}
	if !g.isManaged {
		g.UserTemplate = new(*g.NextTemplate)
		g.applyOverrides()
	} else if len(g.InstanceTypes) == 0 && len(overridesOf(g.scalingGroup)) == 0 {
		g.InstanceTypes = lists.DistinctNonEmpty([]string{g.NextTemplate.InstanceType})
	}
	if tags, known := templateTags.Get(); known {
		maps.Copy(tags, decode.MembershipTags(propagatedTags(g.scalingGroup)))
		g.Tags = evidence.Known(tags)
	}
}

// propagatedTags returns the tags that an Auto Scaling group copies to its instances.
func propagatedTags(group *astypes.AutoScalingGroup) []ec2types.Tag {
	var tags []ec2types.Tag
	for _, tag := range group.Tags {
		if aws.ToBool(tag.PropagateAtLaunch) {
			tags = append(tags, ec2types.Tag{Key: tag.Key, Value: tag.Value})
		}
	}
	return tags
}

const maxOtherTemplates = 4

var otherTemplateSource = register(&source{
	name:      "earlier launch templates",
	actions:   []string{"ec2:DescribeLaunchTemplateVersions"},
	runsAfter: []*source{templateSource, instanceSource, updateSource},
	condition: isDiagnosis,
	read:      eachGroup(readOtherTemplates),
})

// readOtherTemplates reads the template version that a failed update tried, and those that the instances
// launched with.
func readOtherTemplates(ctx context.Context, reader *clusterReader, group *groupState) {
	if group.isNodePool {
		return // Karpenter makes its own templates, and soon deletes them.
	}
	var refs []templateRef
	failedRef, hasFailedUpdate := group.templateOfFailedUpdate()
	if hasFailedUpdate {
		refs = append(refs, failedRef)
	}
	instances := group.instances()
	slices.SortStableFunc(instances, func(a, b *evidence.Instance) int { return compareLaunchTimes(b, a) })
	for _, instance := range instances {
		ref := templateRef{id: instance.Template, version: instance.TemplateVersion}
		next := group.NextTemplate
		isNext := next != nil && next.ID == ref.id && next.Version == ref.version
		if ref.id != "" && ref.version != "" && !isNext && !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	refs = atMost(refs, maxOtherTemplates)
	others := make([]evidence.Template, len(refs))
	forEachParallel(refs, func(ref templateRef) {
		template, _ := readTemplate(ctx, reader, ref, group.notRead.record)
		if ref == failedRef {
			template.Profile = evidence.Fact[string]{} // It is the user's own template, which has no profile.
		} else {
			template.UserData.Value.Merged = group.isManaged
		}
		others[slices.Index(refs, ref)] = *template
	})
	// An earlier version that no longer exists does not stop any launch.
	group.OtherTemplates = lists.Keep(others, func(template evidence.Template) bool { return template.UserData.Known })
}

// templateOfFailedUpdate returns the version of the user's template that the failed update tried, if that is
// not the current version.
func (g *groupState) templateOfFailedUpdate() (ref templateRef, found bool) {
	if g.failedUpdate == nil || g.UserTemplate == nil {
		return templateRef{}, false
	}
	version := templateVersionOf(g.failedUpdate)
	if version == "" || version == g.UserTemplate.Version {
		return templateRef{}, false
	}
	return templateRef{id: g.UserTemplate.ID, version: version}, true
}

// readTemplate returns a copy of the template, and the tags that it gives to its instances. It passes each
// failure to recordFailure. It never returns nil: a template that could not be read has only its name.
func readTemplate(
	ctx context.Context, reader *clusterReader, ref templateRef, recordFailure func(source string, err error),
) (_ *evidence.Template, tags evidence.Fact[map[string]string]) {
	raw, err := reader.regionCache.templates.get(ref.String(), func() (*rawTemplate, error) {
		if ref.version == "" {
			return reader.describeLaunchConfiguration(ctx, ref.name)
		}
		return reader.describeTemplate(ctx, ref)
	})
	if err != nil {
		recordFailure(ref.label(), err)
		raw = &rawTemplate{template: templateNamed(ref)}
	}
	template := raw.template // The cache keeps the original, so the copy gets slices of its own.
	template.Wanted = ref.version
	template.SecurityGroups = slices.Clone(template.SecurityGroups)
	template.Volumes = slices.Clone(template.Volumes)
	if err != nil || template.Gone != "" {
		return &template, tags
	}
	resolved := templateRef{id: template.ID, name: template.Name, version: template.Version}
	source := "user data of " + resolved.String()
	document, err := reader.clusterCache.userData.get(source, func() (evidence.Document, error) {
		return decodeUserData(reader.evidenceReader, source, raw.userData)
	})
	recordFailure(source, err)
	if err == nil {
		template.UserData = evidence.Known(document)
	}
	return &template, evidence.Known(maps.Clone(raw.tags))
}

// decodeUserData decodes the base64 in which AWS returns user data, and masks its secrets.
func decodeUserData(masker *intake.Reader, source, encoded string) (evidence.Document, error) {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return evidence.Document{}, errors.New("AWS returned user data that is not valid base64")
	}
	const isFromAPI = true
	return masker.UserData(source, raw, isFromAPI)
}

// templateNamed returns a template with nothing but its name or ID, and its version.
func templateNamed(ref templateRef) evidence.Template {
	template := evidence.Template{ID: ref.id, Name: ref.name}
	if !isVersionAlias(ref.version) {
		template.Version = ref.version
	}
	return template
}

// missingTemplate returns a template that does not exist, with AWS's answer that says so.
func missingTemplate(ref templateRef, answer string) *rawTemplate {
	template := templateNamed(ref)
	template.Gone = answer
	return &rawTemplate{template: template}
}

func (r *regionReader) describeTemplate(ctx context.Context, ref templateRef) (*rawTemplate, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &ref.id, Versions: []string{ref.version}}
	if ref.id == "" {
		in.LaunchTemplateId = nil
		in.LaunchTemplateName = &ref.name
	}
	versions, err := allPages(ctx, ec2.NewDescribeLaunchTemplateVersionsPaginator(r.ec2, in),
		func(page *ec2.DescribeLaunchTemplateVersionsOutput) []ec2types.LaunchTemplateVersion {
			return page.LaunchTemplateVersions
		})
	code, _ := apiError(err)
	if strings.HasPrefix(code, "InvalidLaunchTemplate") && strings.Contains(code, "NotFound") {
		return missingTemplate(ref, reasonOf(err)), nil
	}
	if err != nil {
		return nil, err
	}
	if len(versions) == 0 || versions[0].LaunchTemplateData == nil {
		return nil, errors.New("EC2 did not return the launch template")
	}
	return rawTemplateOf(versions[0]), nil
}

func (r *regionReader) describeLaunchConfiguration(ctx context.Context, name string) (*rawTemplate, error) {
	in := &autoscaling.DescribeLaunchConfigurationsInput{LaunchConfigurationNames: []string{name}}
	found, err := allPages(ctx, autoscaling.NewDescribeLaunchConfigurationsPaginator(r.autoscaling, in),
		func(page *autoscaling.DescribeLaunchConfigurationsOutput) []astypes.LaunchConfiguration {
			return page.LaunchConfigurations
		})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return missingTemplate(templateRef{name: name}, "DescribeLaunchConfigurations does not list "+name), nil
	}
	return rawTemplateOfConfiguration(name, found[0]), nil
}
