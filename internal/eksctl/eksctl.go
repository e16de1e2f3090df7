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
	apiVersion = regexp.MustCompile(`(?m)(?:^|[{,]\s*|^\s+")"?apiVersion"?: *["']?eksctl\.io/`)
	opening    = regexp.MustCompile(`^(?:\s|#.*|---)*(?:\{\s*)?"?[\w.-]+"?:`)
	// placeholder matches what envsubst, a template engine or a person is to fill in.
	placeholder = regexp.MustCompile(`\$\{\w+\}|\$[A-Z_]{2,}\w*|\{\{[^{}]*\}\}|<[\w .-]+>`)
	version     = regexp.MustCompile(`^1\.\d\d$`)
)

// Is says whether a text is a ClusterConfig.
func Is(text string) bool {
	return strings.Contains(text, "eksctl.io/") && apiVersion.MatchString(text) && opening.MatchString(text)
}

// group is one item of nodeGroups or managedNodeGroups.
type group struct {
	source.Group
	spec    source.Node
	managed bool
	// isTemplate says that the file is filled in before eksctl reads it.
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
			Name:        known(config.Get("metadata", "name")),
			Version:     version.FindString(config.Get("metadata", "version").String()),
			ServiceCIDR: known(config.Get("kubernetesNetworkConfig", "serviceIPv4CIDR")),
		}
		isTemplate := slices.ContainsFunc(config.Get("metadata").Entries(), isOpen)
		for _, list := range []string{"managedNodeGroups", "nodeGroups"} {
			for i, spec := range config.Get(list).Items() {
				g := group{spec: spec, managed: list == "managedNodeGroups"}
				g.isTemplate = isTemplate || isOpen(spec.Get("name")) || isOpen(spec.Get("ami"))
				g.Name = cmp.Or(spec.Get("name").String(), fmt.Sprintf("%s[%d]", list, i))
				g.Address = fmt.Sprintf("%s: %s/%s", file.Name, list, g.Name)
				g.Place = spec.Place()
				g.Cluster = cluster
				g.read()
				groups = append(groups, g.Group)
			}
		}
	}
	return groups, nil
}

func isOpen(value source.Node) bool { return placeholder.MatchString(value.String()) }

func known(value source.Node) string { return source.Known(filled(value.String())) }

// filled makes the placeholders in a short value unknown.
func filled(value string) string { return placeholder.ReplaceAllLiteralString(value, evidence.Mask) }

func (g *group) override() source.Node { return g.spec.Get("overrideBootstrapCommand") }

// hasOwnAMI is false for the words, such as auto-ssm, that tell eksctl how to find one.
func (g *group) hasOwnAMI() bool {
	ami := g.spec.Get("ami")
	return strings.HasPrefix(ami.String(), "ami-") || isOpen(ami)
}

// families holds those whose names do not show the OS as AWS spells it.
var families = map[string]evidence.OS{"amazonlinux2": evidence.AL2, "amazonlinux2023": evidence.AL2023}

func (g *group) read() {
	family := cmp.Or(g.spec.Get("amiFamily").String(), "AmazonLinux2023")
	g.IsAssumed = !g.spec.Get("amiFamily").Given()
	g.OS = cmp.Or(families[strings.ToLower(family)], awsname.OS(family))
	switch {
	case !g.managed:
		g.Kind = evidence.SelfManaged
	case g.hasOwnAMI() || g.OS == evidence.Ubuntu: // EKS has no Ubuntu, so eksctl names the AMI
		g.Kind = evidence.ManagedCustomAMI
	default:
		g.Kind = evidence.Managed
	}
	switch {
	case g.spec.Get("launchTemplate").Given():
		g.Kind = ""
		g.OS = ""
		g.Skip("it is in a launch template that eksctl does not make", "Give analyze that template's user data.")
	case g.OS == "":
		g.Skip("its amiFamily is not known", "Fill in the file first, if it is a template.")
	default:
		g.validate()
		g.UserData = g.userData()
	}
}

// labels returns each as key=value.
func (g *group) labels() []source.Text {
	var labels []source.Text
	for _, label := range g.spec.Get("labels").Entries() {
		labels = append(labels, label.Computed(filled(label.Key+"="+label.String())))
	}
	return labels
}

// taints returns each as key=value:NoSchedule. A self-managed group may give a map in place of a list.
func (g *group) taints() []source.Text {
	var taints []source.Text
	for _, item := range g.spec.Get("taints").Items() {
		pair := strings.TrimSuffix(item.Get("key").String()+"="+item.Get("value").String(), "=")
		taints = append(taints, item.Computed(filled(pair+":"+item.Get("effect").String())))
	}
	for _, entry := range g.spec.Get("taints").Entries() {
		value, effect, hasValue := strings.Cut(entry.String(), ":")
		if !hasValue {
			value, effect = "", value
		}
		taints = append(taints, entry.Computed(filled(decode.Taint{Key: entry.Key, Value: value}.String()+effect)))
	}
	return taints
}

var templateVariable = regexp.MustCompile(`\$\{\w+\}|\$[A-Z_]{2,}\w*|\{\{[^{}]*\}\}`)

// script is a command's text. In a template, a variable may be the template's, and so is not known.
func (g *group) script(command source.Node) source.Text {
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
