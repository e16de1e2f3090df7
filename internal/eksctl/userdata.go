package eksctl

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/source"
)

const unknown = evidence.Mask

// userData does what eksctl's does, in a form that keeps each of the user's lines whole.
func (g *group) userData() source.Text {
	switch {
	case g.OS == evidence.AL2023:
		return g.nodeadmParts()
	case g.OS == evidence.Bottlerocket:
		return g.bottlerocketSettings()
	case g.OS == evidence.Windows:
		return g.windowsScript()
	case g.OS == evidence.AL2 && g.managed:
		return g.managedScripts()
	}
	return g.linuxCommands()
}

func (g *group) clusterName() string { return cmp.Or(g.Cluster.Name, unknown) }

// around puts what eksctl writes before and after a text.
func around(before string, text source.Text, after string) source.Text {
	return slices.Concat(source.Added(before), text, source.Added(after))
}

func commas(texts []source.Text) source.Text { return source.Join(texts, source.Added(",")) }

func mimePart(contentType string, body source.Text) source.Text {
	return around("--eksctl\nContent-Type: "+contentType+"\n\n", body, "\n")
}

func bashPart(command source.Text) source.Text {
	return mimePart("text/x-shellscript", around("#!/bin/bash\n", command, ""))
}

func multipart(parts source.Text) source.Text {
	if parts == nil {
		return nil
	}
	return around("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=eksctl\n\n", parts, "--eksctl--\n")
}

func (g *group) preBootstrapParts() (parts source.Text) {
	for _, command := range g.preBootstrap() {
		parts = append(parts, bashPart(command)...)
	}
	return parts
}

func (g *group) nodeadmParts() source.Text {
	const nodeConfig = "application/node.eks.aws"
	parts := g.preBootstrapParts()
	if g.Kind != evidence.Managed {
		config := source.Added("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster:\n    name: " +
			strconv.Quote(g.clusterName()) + "\n    apiServerEndpoint: " + unknown + "\n    certificateAuthority: " + unknown +
			"\n    cidr: " + cmp.Or(g.Cluster.ServiceCIDR, unknown) + "\n  kubelet:\n")
		if taints := g.taints(); taints != nil {
			config = append(config, around("    flags:\n    - \"--register-with-taints=", commas(taints), "\"\n")...)
		}
		if extra := g.spec.Get("kubeletExtraConfig"); len(extra.Entries()) > 0 {
			config = append(config, around("    config: ", asJSON(extra), "\n")...)
		}
		parts = append(parts, mimePart(nodeConfig, config)...)
	}
	if g.override().Given() {
		parts = append(parts, mimePart(nodeConfig, g.script(g.override()))...)
	}
	return multipart(parts)
}

// managedScripts are parts as the user wrote them, with no interpreter added.
func (g *group) managedScripts() source.Text {
	var parts source.Text
	for _, script := range append(g.preBootstrap(), g.script(g.override())) {
		if script != nil {
			parts = append(parts, mimePart("text/x-shellscript", script)...)
		}
	}
	return multipart(parts)
}

// linuxCommands stands for a cloud-config that runs each command in a bash of its own, and writes the
// helper that an override may source.
func (g *group) linuxCommands() source.Text {
	const helper = "/var/lib/cloud/scripts/eksctl/bootstrap.helper.sh"
	arguments := "--node-labels=$NODE_LABELS"
	if g.taints() != nil {
		arguments += " --register-with-taints=$NODE_TAINTS"
	}
	files := slices.Concat(
		source.Added("cat > /etc/eksctl/kubelet.env <<'END'\nCLUSTER_NAME='"+g.clusterName()+"'\n"),
		unknownVariables("API_SERVER_URL B64_CLUSTER_CA CLUSTER_DNS NODE_LABELS MAX_PODS CONTAINER_RUNTIME"),
		around("NODE_TAINTS='", commas(g.taints()), "'\nEND\n"),
		source.Added("cat > "+helper+" <<'END'\nset -euo pipefail\nsource /etc/eksctl/kubelet.env\n"),
		unknownVariables("TOKEN INSTANCE_ID INSTANCE_LIFECYCLE KUBELET_CONFIG KUBELET_EXTRA_CONFIG TMP_KUBE_CONF"),
		source.Added("get_metadata() { echo "+unknown+"; }\nKUBELET_EXTRA_ARGS=\""+arguments+"\"\nEND\n"),
	)
	bootstrap := g.script(g.override())
	if !g.override().Given() {
		bootstrap = source.Added("source " + helper + "\n" +
			`/etc/eks/bootstrap.sh "$CLUSTER_NAME" --dns-cluster-ip "$CLUSTER_DNS" --apiserver-endpoint "$API_SERVER_URL" ` +
			`--b64-cluster-ca "$B64_CLUSTER_CA" --kubelet-extra-args "$KUBELET_EXTRA_ARGS"`)
	}
	if extra := g.spec.Get("kubeletExtraConfig"); extra.Given() {
		g.Gaps = append(g.Gaps, evidence.Gap{
			Source: "kubeletExtraConfig of " + g.Address, Reason: "its values are checked only on Amazon Linux 2023",
		})
	}
	return multipart(slices.Concat(bashPart(files), g.preBootstrapParts(), bashPart(bootstrap)))
}

func unknownVariables(names string) (lines source.Text) {
	for name := range strings.FieldsSeq(names) {
		lines = append(lines, source.Added(name+"="+unknown+"\n")...)
	}
	return lines
}

func (g *group) windowsScript() source.Text {
	before := source.Join(g.preBootstrap(), source.Added("\n"))
	if g.managed {
		if before == nil {
			return nil
		}
		return around("<powershell>\n", before, "\n</powershell>")
	}
	script := around("<powershell>\n[string]$EKSBootstrapScriptFile = "+
		"\"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\"\n", before, "\n")
	var call string
	for _, parameter := range [][2]string{
		{"EKSClusterName", g.clusterName()}, {"APIServerEndpoint", unknown}, {"Base64ClusterCA", unknown},
		{"ServiceCIDR", unknown}, {"DNSClusterIP", cmp.Or(known(g.spec.Get("clusterDNS")), unknown)},
		{"ContainerRuntime", unknown}, {"KubeletExtraArgs", ""},
	} {
		value := source.Added(parameter[1])
		if value == nil {
			value = around("--node-labels="+unknown+" --register-with-taints=", commas(g.taints()), "")
		}
		script = append(script, around("[string]$"+parameter[0]+" = '", value, "'\n")...)
		call += " -" + parameter[0] + " \"$" + parameter[0] + "\""
	}
	bootstrap := source.Added("& $EKSBootstrapScriptFile" + call)
	if g.override().Given() {
		bootstrap = around("$KubeletExtraArgsMap = @{ 'node-labels' = '"+unknown+"' }\n", g.script(g.override()), "")
	}
	return append(script, around("", bootstrap, "\n</powershell>")...)
}

// bottlerocketSettings has a line with a dotted key for each setting.
func (g *group) bottlerocketSettings() source.Text {
	settings := source.Added("[settings]\nkubernetes.cluster-name = " + strconv.Quote(g.clusterName()) +
		"\nkubernetes.api-server = \"" + unknown + "\"\nkubernetes.cluster-certificate = \"" + unknown + "\"\n")
	var add func(path string, table source.Node)
	add = func(path string, table source.Node) {
		for _, entry := range table.Entries() {
			key := path + tomlKey(entry.Key)
			switch isOverwritten := path == "kubernetes." && setByEKS[entry.Key] && entry.Key != "cluster-dns-ip"; {
			case entry.IsMap():
				add(key+".", entry)
			case entry.Given() && !isOverwritten:
				settings = append(settings, slices.Concat(entry.Computed(key+" = "), asTOML(entry), source.Added("\n"))...)
			}
		}
	}
	add("", g.spec.Get("bottlerocket", "settings"))
	return settings
}

var (
	bareKey = regexp.MustCompile(`^[\w-]+$`)
	number  = regexp.MustCompile(`^-?(?:0|[1-9]\d*)(?:\.\d+)?$`)
	// eksctl reads YAML 1.1, in which these are bools.
	trueWords  = lex.Set("true yes on y")
	falseWords = lex.Set("false no off n")
)

func tomlKey(key string) string {
	if bareKey.MatchString(key) {
		return key
	}
	return strconv.Quote(key)
}

// scalar is a value as both JSON and TOML spell it.
func scalar(value source.Node) source.Text {
	text := value.String()
	switch word := strings.ToLower(text); {
	case !value.Given():
		text = "null"
	case value.IsBare() && (trueWords[word] || falseWords[word]):
		text = strconv.FormatBool(trueWords[word])
	case !value.IsBare() || !number.MatchString(text):
		text = strconv.Quote(filled(text))
	}
	return value.Computed(text)
}

func asTOML(value source.Node) source.Text {
	return flow(value, func(key string) string { return tomlKey(key) + " = " }, ", ")
}

// asJSON has a line for each value.
func asJSON(value source.Node) source.Text {
	return flow(value, func(key string) string { return strconv.Quote(key) + ": " }, ",\n      ")
}

func flow(value source.Node, keyed func(key string) string, separator string) source.Text {
	var inner []source.Text
	for _, item := range value.Items() {
		inner = append(inner, flow(item, keyed, separator))
	}
	for _, entry := range value.Entries() {
		inner = append(inner, append(entry.Computed(keyed(entry.Key)), flow(entry, keyed, separator)...))
	}
	switch joined := source.Join(inner, source.Added(separator)); {
	case value.IsList():
		return around("[", joined, "]")
	case value.IsMap():
		return around("{", joined, "}")
	}
	return scalar(value)
}
