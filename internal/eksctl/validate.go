package eksctl

// This file repeats the checks with which eksctl refuses a node group. Each refusal names the rule under which it is
// reported, and the line to cite. The override is the group's overrideBootstrapCommand.

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/source"
)

// validate records the errors that eksctl will give, as far as they are about how a node joins.
func (g *group) validate() {
	g.validateBootstrap()
	g.validateSettings()
	// A label or a taint with a placeholder in it is not judged. source.Known returns "" for those.
	for _, label := range g.labels() {
		if why := kubelet.CheckLabel(label.String()); why != "" && source.Known(label.String()) != "" {
			g.refuse("kubelet-label-invalid", label, fmt.Sprintf("the label %s is not valid: %s", label, why),
				"Fix the label, and use a domain of your own in its key. "+
					"Set node-role labels with kubectl after the node has joined.")
		}
	}
	for _, taint := range g.taints() {
		if why := kubelet.CheckTaint(trace.Plain(taint.String())); why != "" && source.Known(taint.String()) != "" {
			g.refuse("kubelet-taint-invalid", taint, fmt.Sprintf("the taint %s is not valid: %s", taint, why),
				"Fix the taint. Its effect must be NoSchedule, PreferNoSchedule or NoExecute.")
		}
	}
}

func (g *group) refuse(rule boot.Cause, at source.Text, because, fix string) {
	g.Refuse(rule, at, fmt.Sprintf("eksctl will refuse the node group %s, because %s.", g.Name, because), fix)
}

// citeKey returns an entry's key for a finding to cite. The value is left out, because it may be a secret.
func citeKey(entry source.Value) source.Text { return entry.Computed(entry.Key + ":") }

// validateBootstrap checks that the AMI, its family and the bootstrap commands fit together.
func (g *group) validateBootstrap() {
	override := g.override()
	before := g.spec.Get("preBootstrapCommands")
	hasScript := g.OS == evidence.AL2 || g.OS == evidence.Ubuntu
	switch {
	case g.hasCustomAMI() && !g.spec.Get("amiFamily").Given():
		g.refuse(boot.WrongOS, citeKey(g.spec.Get("ami")), "it sets ami but not amiFamily",
			"Set amiFamily to the family of the AMI, such as AmazonLinux2023.")
	case g.OS == evidence.Bottlerocket && (override.Given() || before.Given()):
		command := override
		if !override.Given() {
			command = before
		}
		g.refuse(boot.WrongOS, citeKey(command), "it sets "+command.Key+", and Bottlerocket has no shell to run that",
			"Remove "+command.Key+". Use bottlerocket.settings or a bootstrap container instead.")
	case !override.Given():
		if hasScript && g.hasCustomAMI() {
			g.refuse("bootstrap-missing", citeKey(g.spec.Get("ami")),
				"it uses a custom AMI but has no overrideBootstrapCommand",
				"Add an overrideBootstrapCommand that calls /etc/eks/bootstrap.sh with the cluster's name.")
		}
	case g.OS == evidence.AL2023:
		g.validateNodeConfig()
	case g.managed && (g.OS == evidence.Windows || !g.hasCustomAMI()):
		g.refuse("bootstrap-doubled", citeKey(override),
			"it sets overrideBootstrapCommand, but EKS already bootstraps this node group's nodes",
			"Remove overrideBootstrapCommand. On Linux, you can keep it if you also set ami.")
	}
}

// validateNodeConfig checks the override of AL2023, which eksctl parses as YAML.
func (g *group) validateNodeConfig() {
	text := g.script(g.override())
	var fields map[string]yaml.Node
	isYAML := yaml.Unmarshal([]byte(text.String()), &fields) == nil
	isScript := lex.HasPrefix(strings.TrimSpace(text.String()), "#!", "MIME-Version", "Content-Type") ||
		boot.CallsBootstrap(text.String())
	// A broken text that is meant to be a NodeConfig is left to package boot, which says what is wrong with it.
	if !isYAML && (isScript || !strings.Contains(text.String(), "NodeConfig")) {
		g.refuse(boot.WrongOS, citeKey(g.override()),
			"on Amazon Linux 2023 the overrideBootstrapCommand must be a NodeConfig",
			"Replace the script with a NodeConfig, because this AMI has no bootstrap.sh. "+
				"Put kubelet's flags under spec.kubelet.flags, and move any commands to preBootstrapCommands. "+
				"The cluster's details are added for you.")
	}
}

var (
	// fieldForSetting maps a setting of Bottlerocket to the field of a node group that eksctl wants in its place.
	fieldForSetting = map[string]string{"node-labels": "labels", "node-taints": "taints", "max-pods": "maxPodsPerNode"}
	// setByEKS holds the settings of Bottlerocket that a managed node group is not allowed to set.
	setByEKS = lex.Set("cluster-certificate api-server cluster-name cluster-dns-ip")
	// reservedKubeletFields holds the fields that kubeletExtraConfig is not allowed to set.
	reservedKubeletFields = lex.Set(`kind apiVersion address clusterDomain authentication authorization
		serverTLSBootstrap`)
)

// validateSettings checks bottlerocket.settings and kubeletExtraConfig.
func (g *group) validateSettings() {
	if settings := g.spec.Get("bottlerocket"); settings.Given() && g.OS != evidence.Bottlerocket && !g.managed {
		g.refuse(boot.WrongOS, citeKey(settings), "it has Bottlerocket settings, but its amiFamily is not Bottlerocket",
			"Set amiFamily to Bottlerocket, or remove the settings.")
	}
	for _, setting := range g.spec.Get("bottlerocket", "settings", "kubernetes").Entries() {
		because := "it sets " + setting.Key + " in Bottlerocket's settings"
		switch field := fieldForSetting[setting.Key]; {
		case g.OS != evidence.Bottlerocket, g.managed && setting.Key == "max-pods":
			continue
		case field != "":
			g.refuse(boot.SettingsInvalid, citeKey(setting), because,
				"Move the value to the node group's "+field+" field.")
		case g.managed && setByEKS[setting.Key]:
			g.refuse(boot.SettingsInvalid, citeKey(setting), because, "Remove "+setting.Key+", because EKS sets it.")
		}
	}
	extra := g.spec.Get("kubeletExtraConfig")
	if extra.Given() && (g.managed || g.OS == evidence.Windows || g.OS == evidence.Bottlerocket) {
		g.refuse(kubeletConfigInvalid, citeKey(extra),
			"only a self-managed node group on Amazon Linux or Ubuntu is allowed to set kubeletExtraConfig",
			"Remove kubeletExtraConfig. Use a NodeConfig in overrideBootstrapCommand on Amazon Linux 2023, "+
				"or bottlerocket.settings on Bottlerocket.")
	}
	for _, field := range extra.Entries() {
		if reservedKubeletFields[field.Key] {
			g.refuse(kubeletConfigInvalid, citeKey(field), "kubeletExtraConfig is not allowed to set "+field.Key,
				"Remove "+field.Key+" from kubeletExtraConfig.")
		}
	}
}

// kubeletConfigInvalid is the rule under which a refused kubeletExtraConfig is reported.
const kubeletConfigInvalid = "kubelet-start-failed"
