package eksctl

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
	for _, label := range g.labels() {
		if why := kubelet.CheckLabel(label.String()); why != "" && source.Known(label.String()) != "" {
			g.refuse("kubelet-label-invalid", label, fmt.Sprintf("of the label %s: %s", label, why),
				"Correct the label. Use a domain of your own, and set node-role labels with kubectl once the node has joined.")
		}
	}
	for _, taint := range g.taints() {
		if why := kubelet.CheckTaint(trace.Plain(taint.String())); why != "" && source.Known(taint.String()) != "" {
			g.refuse("kubelet-taint-invalid", taint, fmt.Sprintf("of the taint %s: %s", taint, why),
				"Correct the taint. Its effect is NoSchedule, PreferNoSchedule or NoExecute.")
		}
	}
}

func (g *group) refuse(rule boot.Cause, at source.Text, because, fix string) {
	g.Refuse(rule, at, fmt.Sprintf("eksctl refuses the node group %s, because %s.", g.Name, because), fix)
}

// citeKey returns an entry's key for a finding to cite. The value is left out, because it may be a secret.
func citeKey(entry source.Value) source.Text { return entry.Computed(entry.Key + ":") }

func (g *group) validateBootstrap() {
	override := g.override()
	before := g.spec.Get("preBootstrapCommands")
	hasScript := g.OS == evidence.AL2 || g.OS == evidence.Ubuntu
	switch {
	case g.hasCustomAMI() && !g.spec.Get("amiFamily").Given():
		g.refuse(boot.WrongOS, citeKey(g.spec.Get("ami")), "it names an AMI and no amiFamily, which says how to bootstrap that",
			"Set amiFamily to the family of the AMI, such as AmazonLinux2023.")
	case g.OS == evidence.Bottlerocket && (override.Given() || before.Given()):
		if !override.Given() {
			override = before
		}
		g.refuse(boot.WrongOS, citeKey(override), "Bottlerocket has no shell to run "+override.Key,
			"Remove "+override.Key+". Use bottlerocket.settings, or a bootstrap container.")
	case !override.Given():
		if hasScript && g.hasCustomAMI() {
			g.refuse("bootstrap-missing", citeKey(g.spec.Get("ami")), "nothing bootstraps its custom AMI",
				"Add an overrideBootstrapCommand that calls /etc/eks/bootstrap.sh with the cluster's name.")
		}
	case g.OS == evidence.AL2023:
		g.validateNodeConfig()
	case g.managed && (g.OS == evidence.Windows || !g.hasCustomAMI()):
		g.refuse("bootstrap-doubled", citeKey(override),
			"it has an overrideBootstrapCommand, and its AMI is bootstrapped for it",
			"Remove overrideBootstrapCommand. On Linux you can keep it if you set ami too.")
	}
}

// validateNodeConfig checks the override of AL2023, which eksctl parses as YAML.
func (g *group) validateNodeConfig() {
	text := g.script(g.override())
	var fields map[string]yaml.Node
	isYAML := yaml.Unmarshal([]byte(text.String()), &fields) == nil
	isScript := lex.HasPrefix(strings.TrimSpace(text.String()), "#!", "MIME-Version", "Content-Type") ||
		boot.CallsBootstrap(text.String())
	// A broken text that is meant to be a NodeConfig is left to the boot replay, which says what is wrong with it.
	if !isYAML && (isScript || !strings.Contains(text.String(), "NodeConfig")) {
		g.refuse(boot.WrongOS, citeKey(g.override()), "on Amazon Linux 2023 the overrideBootstrapCommand must be a NodeConfig",
			"Write a NodeConfig there, with kubelet's flags under spec.kubelet.flags, and move any commands to "+
				"preBootstrapCommands. This AMI has no bootstrap.sh, and the cluster's details are added for you.")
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

func (g *group) validateSettings() {
	if settings := g.spec.Get("bottlerocket"); settings.Given() && g.OS != evidence.Bottlerocket && !g.managed {
		g.refuse(boot.WrongOS, citeKey(settings), "it has settings for Bottlerocket and another amiFamily",
			"Set amiFamily to Bottlerocket, or remove the settings.")
	}
	for _, setting := range g.spec.Get("bottlerocket", "settings", "kubernetes").Entries() {
		because := "it sets " + setting.Key + " in Bottlerocket's settings"
		switch field := fieldForSetting[setting.Key]; {
		case g.OS != evidence.Bottlerocket, g.managed && setting.Key == "max-pods":
			continue
		case field != "":
			g.refuse(boot.SettingsInvalid, citeKey(setting), because, "Use the group's own "+field+" field.")
		case g.managed && setByEKS[setting.Key]:
			g.refuse(boot.SettingsInvalid, citeKey(setting), because, "Remove it. It is set for you.")
		}
	}
	extra := g.spec.Get("kubeletExtraConfig")
	if extra.Given() && (g.managed || g.OS == evidence.Windows || g.OS == evidence.Bottlerocket) {
		g.refuse(kubeletConfigInvalid, citeKey(extra),
			"only a self-managed group of Amazon Linux or Ubuntu takes kubeletExtraConfig",
			"Remove it. Use a NodeConfig in overrideBootstrapCommand, or Bottlerocket's settings.")
	}
	for _, field := range extra.Entries() {
		if reservedKubeletFields[field.Key] {
			g.refuse(kubeletConfigInvalid, citeKey(field), "its kubeletExtraConfig sets "+field.Key, "Remove "+field.Key+".")
		}
	}
}

// kubeletConfigInvalid is the rule under which a refused kubeletExtraConfig is reported.
const kubeletConfigInvalid = "kubelet-start-failed"
