// Package cloudformation reads the node groups of a template in YAML or JSON, with its parameters' defaults.
package cloudformation

import (
	"cmp"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

var (
	resourcesKey = regexp.MustCompile(`(?m)^["']?Resources["']? *:|"Resources" *: *\{`)
	resourceType = regexp.MustCompile(`\bType["']? *: *["']?(?:AWS|Custom)::`)
	opening      = regexp.MustCompile(`^(?:\s|#.*|---)*(?:\{\s*)?["']?(?:AWSTemplateFormatVersion|Description|Metadata|` +
		`Parameters|Rules|Mappings|Conditions|Transform|Resources|Outputs)["']? *:`)
)

// Is says whether a text is a template.
func Is(text string) bool {
	return opening.MatchString(text) && resourcesKey.MatchString(text) && resourceType.MatchString(text)
}

// Read returns a template's groups, and the launch templates for nodes that none of them uses.
func Read(file *source.File) ([]source.Group, error) {
	documents, err := source.ParseYAML(file)
	if err != nil || len(documents) == 0 {
		return nil, err
	}
	t := newTemplate(documents[0])
	var groups []source.Group
	used := map[string]bool{}
	for _, resource := range t.ofType("AWS::EKS::Nodegroup") {
		groups = append(groups, t.managed(resource, used))
	}
	for _, resource := range t.ofType("AWS::AutoScaling::AutoScalingGroup") {
		if group, isOfEKS := t.selfManaged(resource, used); isOfEKS {
			groups = append(groups, group)
		}
	}
	for _, resource := range t.ofType("AWS::EC2::LaunchTemplate") {
		if used[resource.Key] {
			continue
		}
		group := newGroup(resource)
		if t.addTemplate(&group, resource); group.IsOfEKS() {
			groups = append(groups, group)
		}
	}
	if t.budget < 0 {
		return nil, errExpands
	}
	return groups, nil
}

func newGroup(resource source.Node) source.Group {
	place := resource.Place()
	address := place.Source + ": " + resource.Key
	return source.Group{Group: evidence.Group{Name: resource.Key, Address: address, Place: place}}
}

func (t *template) ofType(name string) (found []source.Node) {
	for _, resource := range t.root.Get("Resources").Entries() {
		if resource.Get("Type").String() != name {
			continue
		}
		if made, isKnown := t.condition(resource.Get("Condition").String()); made || !isKnown {
			found = append(found, resource)
		}
	}
	return found
}

func (t *template) managed(resource source.Node, used map[string]bool) source.Group {
	group := newGroup(resource)
	properties := resource.Get("Properties")
	group.Name = cmp.Or(t.known(properties, "NodegroupName"), group.Name)
	group.Kind = evidence.Managed
	group.AMIType = t.known(properties, "AmiType")
	group.OS = awsname.OS(group.AMIType)
	group.Version = t.known(properties, "Version")
	group.Cluster = t.cluster(t.value(t.at(properties, "ClusterName")))
	for _, instanceType := range t.list(t.at(properties, "InstanceTypes")) {
		group.InstanceTypes = append(group.InstanceTypes, instanceType.String())
	}
	for _, label := range t.at(properties, "Labels").Entries() {
		if value := t.value(label).text.String(); value == source.Known(value) && !isFunction(label.Key) {
			group.AddLabel(label.Key, value, label.Place())
		}
	}
	if named := t.at(properties, "LaunchTemplate"); named.Given() {
		if template := t.launchTemplate(named, used, "Id", "Name"); template.Given() {
			t.addTemplate(&group, template)
		} else {
			group.Kind = ""
			group.Skip(elsewhere, giveTemplate)
		}
	}
	return group
}

const (
	elsewhere    = "its launch template is not in this template, or it is another version"
	giveTemplate = "Give analyze the output of aws ec2 describe-launch-template-versions."
)

// cluster reads the one that a name refers to, which CDK makes with a custom resource.
func (t *template) cluster(name value) source.Cluster {
	properties := t.resources[name.resource].Get("Properties")
	if !properties.Given() {
		return source.Cluster{Name: source.Known(name.text.String())}
	}
	return source.Cluster{
		Name:    cmp.Or(t.known(properties, "Name"), t.known(properties, "Config", "name")),
		Version: cmp.Or(t.known(properties, "Version"), t.known(properties, "Config", "version")),
		ServiceCIDR: cmp.Or(t.known(properties, "KubernetesNetworkConfig", "ServiceIpv4Cidr"),
			t.known(properties, "Config", "kubernetesNetworkConfig", "serviceIpv4Cidr")),
	}
}

// launchTemplate finds the resource that a specification refers to under one of the keys.
func (t *template) launchTemplate(named source.Node, used map[string]bool, keys ...string) source.Node {
	// A number may be a version from before the last change.
	if version := t.known(named, "Version"); version != "" && version != "1" && version != "$Latest" {
		return source.Node{}
	}
	for _, key := range keys {
		given := t.value(t.at(named, key))
		if name := cmp.Or(given.resource, t.templateNames[given.text.String()]); name != "" {
			used[name] = true
			return t.resources[name]
		}
	}
	return source.Node{}
}

func (t *template) selfManaged(resource source.Node, used map[string]bool) (group source.Group, isOfEKS bool) {
	group, properties := newGroup(resource), resource.Get("Properties")
	group.Kind = evidence.SelfManaged
	named := t.at(properties, "LaunchTemplate")
	if !named.Given() {
		named = t.at(properties, "MixedInstancesPolicy", "LaunchTemplate", "LaunchTemplateSpecification")
	}
	template := t.launchTemplate(named, used, "LaunchTemplateId", "LaunchTemplateName")
	if !named.Given() {
		template = t.resources[t.value(t.at(properties, "LaunchConfigurationName")).resource]
	}
	if template.Given() {
		t.addTemplate(&group, template)
	} else {
		group.Skip(elsewhere, giveTemplate)
	}
	if t.at(properties, "MixedInstancesPolicy").Given() {
		group.Template.InstanceType = "" // the overrides take its place
	}
	for _, tag := range t.at(properties, "Tags").Items() {
		if name, isTied := strings.CutPrefix(t.value(t.at(tag, "Key")).text.String(), "kubernetes.io/cluster/"); isTied {
			group.Cluster.Name = source.Known(name)
			isOfEKS = true
		}
	}
	return group, isOfEKS || group.IsOfEKS()
}

// addTemplate reads a launch template or a launch configuration.
func (t *template) addTemplate(group *source.Group, resource source.Node) {
	data := resource.Get("Properties")
	if resource.Get("Type").String() == "AWS::EC2::LaunchTemplate" {
		data = t.at(data, "LaunchTemplateData")
	}
	group.Template = evidence.Template{
		Name: resource.Key, InstanceType: t.known(data, "InstanceType"),
		MetadataOff: t.known(data, "MetadataOptions", "HttpEndpoint") == "disabled",
	}
	imageID := t.at(data, "ImageId")
	image := t.value(imageID)
	group.SetImage(image.parameter)
	if function, _ := call(imageID); group.Kind == evidence.Managed && function == "Fn::If" {
		group.Kind = "" // it may name none
	} else if group.Kind == evidence.Managed && image.text != nil {
		group.Kind = evidence.ManagedCustomAMI
	}
	t.unresolved = nil
	userData := t.value(t.at(data, "UserData"))
	group.SetEncoded(userData.text, userData.layers, "Wrap the user data in Fn::Base64.")
	for _, reference := range t.unresolved {
		name := strings.Trim(reference.String(), "${}")
		group.Refuse(boot.Unrendered, reference,
			"CloudFormation refuses the template, because Fn::Sub finds no parameter or resource named "+name+".",
			"If it is a variable of the script, write it as ${!"+name+"}.")
	}
}
