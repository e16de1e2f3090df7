// Package eksctl reads the node groups of a ClusterConfig, and works out the user data that eksctl gives
// them. It follows eksctl's pkg/nodebootstrap and validation as of August 2026.
package eksctl

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

var (
	// apiVersion matches "apiVersion: eksctl.io/v1alpha5", in YAML or JSON.
	apiVersion = regexp.MustCompile(`(?m)(?:^|[{,]\s*|^\s+")"?apiVersion"?: *["']?eksctl\.io/`)
	// firstKey matches a text that starts with a key, such as "kind:". A script that writes a ClusterConfig does not.
	firstKey = regexp.MustCompile(`^(?:\s|#.*|---)*(?:\{\s*)?"?[\w.-]+"?:`)
	// placeholder matches a value that is still to be filled in: "${NAME}", "$NAME", "{{ name }}" or "<name>".
	placeholder = regexp.MustCompile(`\$\{\w+\}|\$[A-Z_]{2,}\w*|\{\{[^{}]*\}\}|<[\w .-]+>`)
	// kubernetesVersion matches "1.33".
	kubernetesVersion = regexp.MustCompile(`^1\.\d\d$`)
)

// Is reports whether a text is a ClusterConfig.
func Is(text string) bool {
	return strings.Contains(text, "eksctl.io/") && apiVersion.MatchString(text) && firstKey.MatchString(text)
}

// group is one item of nodeGroups or managedNodeGroups.
type group struct {
	source.Group
	// spec is the item's YAML.
	spec    source.Value
	managed bool
	// isTemplate is true if the file has placeholders, and so is filled in before eksctl reads it.
	isTemplate bool
}

// Read returns the groups of each ClusterConfig in a file.
func Read(file *source.File) ([]source.Group, error) {
	documents, err := source.ParseYAML(file)
	if err != nil {
		return nil, err
	}
	var groups []source.Group
	for _, config := range documents {
		if config.Get("kind").String() != "ClusterConfig" {
			continue
		}
		cluster := source.Cluster{
			Name:        knownValue(config.Get("metadata", "name")),
			Version:     kubernetesVersion.FindString(config.Get("metadata", "version").String()),
			ServiceCIDR: knownValue(config.Get("kubernetesNetworkConfig", "serviceIPv4CIDR")),
		}
		isTemplate := slices.ContainsFunc(config.Get("metadata").Entries(), hasPlaceholder)
		for _, list := range []string{"managedNodeGroups", "nodeGroups"} {
			for i, spec := range config.Get(list).Items() {
				found := group{spec: spec, managed: list == "managedNodeGroups"}
				found.isTemplate = isTemplate || hasPlaceholder(spec.Get("name")) || hasPlaceholder(spec.Get("ami"))
				found.Name = cmp.Or(spec.Get("name").String(), fmt.Sprintf("%s[%d]", list, i))
				found.Address = fmt.Sprintf("%s: %s/%s", file.Name, list, found.Name)
				found.Place = spec.Place()
				found.Cluster = cluster
				found.read()
				groups = append(groups, found.Group)
			}
		}
	}
	return groups, nil
}

func hasPlaceholder(value source.Value) bool { return placeholder.MatchString(value.String()) }

// knownValue returns a value, or "" if it has a placeholder.
func knownValue(value source.Value) string { return source.Known(maskPlaceholders(value.String())) }

// maskPlaceholders puts the mask for an unknown value in place of each placeholder.
func maskPlaceholders(value string) string {
	return placeholder.ReplaceAllLiteralString(value, evidence.Mask)
}

func (g *group) override() source.Value { return g.spec.Get("overrideBootstrapCommand") }

// hasCustomAMI reports whether the group sets an AMI's ID. A word such as auto-ssm only tells eksctl how to find
// one.
func (g *group) hasCustomAMI() bool {
	ami := g.spec.Get("ami")
	return strings.HasPrefix(ami.String(), "ami-") || hasPlaceholder(ami)
}

// families holds the values of amiFamily that awsname.OS does not recognise.
var families = map[string]evidence.OS{"amazonlinux2": evidence.AL2, "amazonlinux2023": evidence.AL2023}

// read works out the group's OS, kind and user data.
func (g *group) read() {
	family := cmp.Or(g.spec.Get("amiFamily").String(), "AmazonLinux2023")
	g.IsAssumed = !g.spec.Get("amiFamily").Given()
	g.OS = cmp.Or(families[strings.ToLower(family)], awsname.OS(family))
	switch {
	case !g.managed:
		g.Kind = evidence.SelfManaged
	case g.hasCustomAMI() || g.OS == evidence.Ubuntu: // EKS has no Ubuntu AMI type, so eksctl sets the AMI.
		g.Kind = evidence.ManagedCustomAMI
	default:
		g.Kind = evidence.Managed
	}
	switch {
	case g.spec.Get("launchTemplate").Given():
		g.Kind = ""
		g.OS = ""
		g.Skip("it is in a launch template that eksctl does not create",
			"Run analyze with the user data of that launch template.")
	case g.OS == "":
		g.Skip("the node group's amiFamily is not known",
			"Check the value of amiFamily. If the file is a template, render it first.")
	default:
		g.validate()
		g.UserData = g.userData()
	}
}

// labels returns each label as key=value.
func (g *group) labels() []source.Text {
	var labels []source.Text
	for _, label := range g.spec.Get("labels").Entries() {
		labels = append(labels, label.Computed(maskPlaceholders(label.Key+"="+label.String())))
	}
	return labels
}

// taints returns each as key=value:NoSchedule. A self-managed group may give a map in place of a list.
func (g *group) taints() []source.Text {
	var taints []source.Text
	for _, item := range g.spec.Get("taints").Items() {
		pair := strings.TrimSuffix(item.Get("key").String()+"="+item.Get("value").String(), "=")
		taints = append(taints, item.Computed(maskPlaceholders(pair+":"+item.Get("effect").String())))
	}
	for _, entry := range g.spec.Get("taints").Entries() {
		value, effect, hasValue := strings.Cut(entry.String(), ":")
		// The entry is "key: value:NoSchedule", or "key: NoSchedule".
		if !hasValue {
			effect = value
			value = ""
		}
		taint := decode.Taint{Key: entry.Key, Value: value}.String() + effect // String ends in the colon.
		taints = append(taints, entry.Computed(maskPlaceholders(taint)))
	}
	return taints
}

// templateVariable matches "${NAME}", "$NAME" or "{{ name }}".
var templateVariable = regexp.MustCompile(`\$\{\w+\}|\$[A-Z_]{2,}\w*|\{\{[^{}]*\}\}`)

// script returns the text of a command. In a template, each variable becomes unknown, because the template may
// fill it in.
func (g *group) script(command source.Value) source.Text {
	if !g.isTemplate {
		return command.Text()
	}
	return command.Text().Replace(templateVariable, func(found source.Text) source.Text {
		return found.Instead(evidence.Mask)
	})
}

func (g *group) preBootstrap() []source.Text {
	var commands []source.Text
	for _, command := range g.spec.Get("preBootstrapCommands").Items() {
		commands = append(commands, g.script(command))
	}
	return commands
}
