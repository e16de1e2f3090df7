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
	// resourcesKey matches "Resources:" at the top of a template, in YAML or JSON.
	resourcesKey = regexp.MustCompile(`(?m)^["']?Resources["']? *:|"Resources" *: *\{`)
	// resourceType matches "Type: AWS::".
	resourceType = regexp.MustCompile(`\bType["']? *: *["']?(?:AWS|Custom)::`)
	// firstKey matches a text that starts with a section of a template, such as "Parameters:".
	firstKey = regexp.MustCompile(`^(?:\s|#.*|---)*(?:\{\s*)?["']?(?:AWSTemplateFormatVersion|Description|Metadata|` +
		`Parameters|Rules|Mappings|Conditions|Transform|Resources|Outputs)["']? *:`)
)

// Is reports whether a text is a template.
func Is(text string) bool {
	return firstKey.MatchString(text) && resourcesKey.MatchString(text) && resourceType.MatchString(text)
}

// Read returns a template's groups, and the launch templates for nodes that none of them uses.
func Read(file *source.File) ([]source.Group, error) {
	documents, err := source.ParseYAML(file)
	if err != nil || len(documents) == 0 {
		return nil, err
	}
	t := newTemplate(documents[0])
	var groups []source.Group
	used := map[string]bool{} // the launch templates that a group uses, by their logical IDs
	for _, resource := range t.ofType("AWS::EKS::Nodegroup") {
		groups = append(groups, t.managedGroup(resource, used))
	}
	for _, resource := range t.ofType("AWS::AutoScaling::AutoScalingGroup") {
		if group, isOfEKS := t.selfManagedGroup(resource, used); isOfEKS {
			groups = append(groups, group)
		}
	}
	for _, resource := range t.ofType("AWS::EC2::LaunchTemplate") {
		if used[resource.Key] {
			continue
		}
		group := newGroup(resource)
		t.addTemplate(&group, resource)
		if group.IsOfEKS() {
			groups = append(groups, group)
		}
	}
	if t.budget < 0 { // The functions have produced too many bytes.
		return nil, errExpands
	}
	return groups, nil
}

func newGroup(resource source.Value) source.Group {
	place := resource.Place()
	address := place.Source + ": " + resource.Key
	return source.Group{Group: evidence.Group{Name: resource.Key, Address: address, Place: place}}
}

// ofType returns the resources of a type, apart from those whose condition is known to be false.
func (t *template) ofType(name string) (found []source.Value) {
	for _, resource := range t.root.Get("Resources").Entries() {
		if resource.Get("Type").String() != name {
			continue
		}
		if isCreated, isKnown := t.condition(resource.Get("Condition").String()); isCreated || !isKnown {
			found = append(found, resource)
		}
	}
	return found
}

// managedGroup reads an AWS::EKS::Nodegroup, and adds its launch template to used.
func (t *template) managedGroup(resource source.Value, used map[string]bool) source.Group {
	group := newGroup(resource)
	properties := resource.Get("Properties")
	group.Name = cmp.Or(t.knownString(properties, "NodegroupName"), group.Name)
	group.Kind = evidence.Managed
	group.AMIType = t.knownString(properties, "AmiType")
	group.OS = awsname.OS(group.AMIType)
	group.Version = t.knownString(properties, "Version")
	group.Cluster = t.clusterOf(t.valueOf(t.at(properties, "ClusterName")))
	for _, instanceType := range t.list(t.at(properties, "InstanceTypes")) {
		group.InstanceTypes = append(group.InstanceTypes, instanceType.String())
	}
	for _, label := range t.at(properties, "Labels").Entries() {
		value := t.valueOf(label).text.String()
		if !strings.Contains(value, evidence.Mask) && !isFunction(label.Key) {
			group.AddLabel(label.Key, value, label.Place())
		}
	}
	if specification := t.at(properties, "LaunchTemplate"); specification.Given() {
		if template := t.launchTemplate(specification, used, "Id", "Name"); template.Given() {
			t.addTemplate(&group, template)
		} else {
			group.Kind = "" // The unknown launch template may set a custom AMI.
			group.Skip(elsewhere, giveTemplate)
		}
	}
	return group
}

const (
	// These are the reason and the advice that the report gives when it skips the user data of a group.
	elsewhere    = "the launch template is not in this file, or the node group uses a fixed version of it"
	giveTemplate = `Run analyze with the output of "aws ec2 describe-launch-template-versions".`
)

// clusterOf returns the cluster in a ClusterName. It may refer to a resource, which the CDK makes as a custom one
// with a Config.
func (t *template) clusterOf(name value) source.Cluster {
	properties := t.resources[name.resource].Get("Properties")
	if !properties.Given() {
		return source.Cluster{Name: source.Known(name.text.String())}
	}
	return source.Cluster{
		Name:    cmp.Or(t.knownString(properties, "Name"), t.knownString(properties, "Config", "name")),
		Version: cmp.Or(t.knownString(properties, "Version"), t.knownString(properties, "Config", "version")),
		ServiceCIDR: cmp.Or(t.knownString(properties, "KubernetesNetworkConfig", "ServiceIpv4Cidr"),
			t.knownString(properties, "Config", "kubernetesNetworkConfig", "serviceIpv4Cidr")),
	}
}

// launchTemplate returns the launch template that a group's specification refers to under one of the keys, and
// marks it as used. It returns the zero value if that is not in this template.
func (t *template) launchTemplate(specification source.Value, used map[string]bool, keys ...string) source.Value {
	// A fixed number may be an older version, whose content is not in this template.
	version := t.knownString(specification, "Version")
	if version != "" && version != "1" && version != "$Latest" {
		return source.Value{}
	}
	for _, key := range keys {
		given := t.valueOf(t.at(specification, key))
		if name := cmp.Or(given.resource, t.templateNames[given.text.String()]); name != "" {
			used[name] = true
			return t.resources[name]
		}
	}
	return source.Value{}
}

// selfManagedGroup reads an Auto Scaling group, and adds its launch template to used. isOfEKS is false if nothing
// shows that its instances are EKS nodes.
func (t *template) selfManagedGroup(resource source.Value, used map[string]bool) (group source.Group, isOfEKS bool) {
	group = newGroup(resource)
	properties := resource.Get("Properties")
	group.Kind = evidence.SelfManaged
	specification := t.at(properties, "LaunchTemplate")
	if !specification.Given() {
		specification = t.at(properties, "MixedInstancesPolicy", "LaunchTemplate", "LaunchTemplateSpecification")
	}
	template := t.launchTemplate(specification, used, "LaunchTemplateId", "LaunchTemplateName")
	if !specification.Given() {
		template = t.resources[t.valueOf(t.at(properties, "LaunchConfigurationName")).resource]
	}
	if template.Given() {
		t.addTemplate(&group, template)
	} else {
		group.Skip(elsewhere, giveTemplate)
	}
	if t.at(properties, "MixedInstancesPolicy").Given() {
		group.Template.InstanceType = "" // The policy's overrides replace it.
	}
	for _, tag := range t.at(properties, "Tags").Items() {
		key := t.valueOf(t.at(tag, "Key")).text.String()
		if name, isClusterTag := strings.CutPrefix(key, "kubernetes.io/cluster/"); isClusterTag {
			group.Cluster.Name = source.Known(name)
			isOfEKS = true
		}
	}
	return group, isOfEKS || group.IsOfEKS()
}

// addTemplate reads a launch template or a launch configuration into the group.
func (t *template) addTemplate(group *source.Group, resource source.Value) {
	data := resource.Get("Properties")
	if resource.Get("Type").String() == "AWS::EC2::LaunchTemplate" {
		data = t.at(data, "LaunchTemplateData")
	}
	group.Template = evidence.Template{
		Name:         resource.Key,
		InstanceType: t.knownString(data, "InstanceType"),
		MetadataOff:  t.knownString(data, "MetadataOptions", "HttpEndpoint") == "disabled",
	}
	imageID := t.at(data, "ImageId")
	image := t.valueOf(imageID)
	group.SetImage(image.parameter)
	if function, _ := functionCall(imageID); group.Kind == evidence.Managed && function == "Fn::If" {
		group.Kind = "" // The condition is unknown, and may choose no AMI.
	} else if group.Kind == evidence.Managed && image.text != nil {
		group.Kind = evidence.ManagedCustomAMI
	}
	// Evaluating the user data collects the variables of Fn::Sub that are not defined.
	t.unresolved = nil
	userData := t.valueOf(t.at(data, "UserData"))
	group.SetEncoded(userData.text, userData.layers, "Wrap the user data in Fn::Base64.")
	for _, reference := range t.unresolved {
		name := strings.Trim(reference.String(), "${}")
		group.Refuse(boot.Unrendered, reference,
			"CloudFormation will refuse the template, because Fn::Sub finds no parameter or resource named "+name+".",
			"If "+name+" is a variable of the script, write it as ${!"+name+"}.")
	}
}
