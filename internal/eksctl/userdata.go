package eksctl

// This file rebuilds the user data that eksctl gives a node group, for each OS. A source.Text is a string that knows
// where each of its parts is written, and source.Added makes a part that eksctl writes. The override is the group's
// overrideBootstrapCommand.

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

// unknown stands for a value that the ClusterConfig does not show, such as the endpoint.
const unknown = evidence.Mask

// userData returns user data that behaves as eksctl's does. Its form differs, so that each of the user's lines
// stays whole and can be cited.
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

func commaSeparated(texts []source.Text) source.Text { return source.Join(texts, source.Added(",")) }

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

// nodeadmParts returns the user data for Amazon Linux 2023.
func (g *group) nodeadmParts() source.Text {
	const nodeConfig = "application/node.eks.aws"
	parts := g.preBootstrapParts()
	if g.Kind != evidence.Managed {
		config := source.Added("apiVersion: node.eks.aws/v1alpha1\n" +
			"kind: NodeConfig\n" +
			"spec:\n" +
			"  cluster:\n" +
			"    name: " + strconv.Quote(g.clusterName()) + "\n" +
			"    apiServerEndpoint: " + unknown + "\n" +
			"    certificateAuthority: " + unknown + "\n" +
			"    cidr: " + cmp.Or(g.Cluster.ServiceCIDR, unknown) + "\n" +
			"  kubelet:\n")
		if taints := g.taints(); taints != nil {
			flags := around("    flags:\n    - \"--register-with-taints=", commaSeparated(taints), "\"\n")
			config = append(config, flags...)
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

// managedScripts returns the user data for a managed group on Amazon Linux 2. Each script is a part as the user
// wrote it, and eksctl adds no "#!" line.
func (g *group) managedScripts() source.Text {
	var parts source.Text
	for _, script := range append(g.preBootstrap(), g.script(g.override())) {
		if script != nil {
			parts = append(parts, mimePart("text/x-shellscript", script)...)
		}
	}
	return multipart(parts)
}

// linuxCommands returns the user data for Ubuntu, and for self-managed Amazon Linux 2. eksctl writes a
// cloud-config that runs each command in its own bash, and a helper script that overrideBootstrapCommand may
// source.
func (g *group) linuxCommands() source.Text {
	const helper = "/var/lib/cloud/scripts/eksctl/bootstrap.helper.sh"
	arguments := "--node-labels=$NODE_LABELS"
	if g.taints() != nil {
		arguments += " --register-with-taints=$NODE_TAINTS"
	}
	files := slices.Concat(
		source.Added("cat > /etc/eksctl/kubelet.env <<'END'\nCLUSTER_NAME='"+g.clusterName()+"'\n"),
		unknownVariables("API_SERVER_URL B64_CLUSTER_CA CLUSTER_DNS NODE_LABELS MAX_PODS CONTAINER_RUNTIME"),
		around("NODE_TAINTS='", commaSeparated(g.taints()), "'\nEND\n"),
		source.Added("cat > "+helper+" <<'END'\nset -euo pipefail\nsource /etc/eksctl/kubelet.env\n"),
		unknownVariables("TOKEN INSTANCE_ID INSTANCE_LIFECYCLE KUBELET_CONFIG KUBELET_EXTRA_CONFIG TMP_KUBE_CONF"),
		source.Added("get_metadata() { echo "+unknown+"; }\nKUBELET_EXTRA_ARGS=\""+arguments+"\"\nEND\n"),
	)
	bootstrap := g.script(g.override())
	if !g.override().Given() {
		bootstrap = source.Added("source " + helper + "\n" +
			`/etc/eks/bootstrap.sh "$CLUSTER_NAME" --dns-cluster-ip "$CLUSTER_DNS" ` +
			`--apiserver-endpoint "$API_SERVER_URL" --b64-cluster-ca "$B64_CLUSTER_CA" ` +
			`--kubelet-extra-args "$KUBELET_EXTRA_ARGS"`)
	}
	if extra := g.spec.Get("kubeletExtraConfig"); extra.Given() {
		g.Gaps = append(g.Gaps, evidence.Gap{
			Source: "kubeletExtraConfig of " + g.Address,
			Reason: "its values are checked only on Amazon Linux 2023",
		})
	}
	return multipart(slices.Concat(bashPart(files), g.preBootstrapParts(), bashPart(bootstrap)))
}

// unknownVariables writes a line that sets each of the variables to an unknown value.
func unknownVariables(names string) (lines source.Text) {
	for name := range strings.FieldsSeq(names) {
		lines = append(lines, source.Added(name+"="+unknown+"\n")...)
	}
	return lines
}

// windowsScript returns the user data for Windows.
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
	call := "& $EKSBootstrapScriptFile"
	// Each parameter of the call is first put into a variable of the same name.
	addParameter := func(name string, value source.Text) {
		script = append(script, around("[string]$"+name+" = '", value, "'\n")...)
		call += " -" + name + ` "$` + name + `"`
	}
	addParameter("EKSClusterName", source.Added(g.clusterName()))
	addParameter("APIServerEndpoint", source.Added(unknown))
	addParameter("Base64ClusterCA", source.Added(unknown))
	addParameter("ServiceCIDR", source.Added(unknown))
	addParameter("DNSClusterIP", source.Added(cmp.Or(knownValue(g.spec.Get("clusterDNS")), unknown)))
	addParameter("ContainerRuntime", source.Added(unknown))
	addParameter("KubeletExtraArgs",
		around("--node-labels="+unknown+" --register-with-taints=", commaSeparated(g.taints()), ""))
	bootstrap := source.Added(call)
	if g.override().Given() {
		bootstrap = around("$KubeletExtraArgsMap = @{ 'node-labels' = '"+unknown+"' }\n", g.script(g.override()), "")
	}
	return append(script, around("", bootstrap, "\n</powershell>")...)
}

// bottlerocketSettings returns the user data for Bottlerocket, which is TOML.
func (g *group) bottlerocketSettings() source.Text {
	cluster := source.Added("[settings]\n" +
		"kubernetes.cluster-name = " + strconv.Quote(g.clusterName()) + "\n" +
		`kubernetes.api-server = "` + unknown + "\"\n" +
		`kubernetes.cluster-certificate = "` + unknown + "\"\n")
	return append(cluster, dottedSettings("", g.spec.Get("bottlerocket", "settings"))...)
}

// dottedSettings writes a line such as "kernel.lockdown = ..." for each value in a table. prefix is the table's path.
func dottedSettings(prefix string, table source.Value) (lines source.Text) {
	for _, entry := range table.Entries() {
		key := prefix + tomlKey(entry.Key)
		eksctlOverwrites := prefix == "kubernetes." && setByEKS[entry.Key] && entry.Key != "cluster-dns-ip"
		switch {
		case entry.IsMap():
			lines = append(lines, dottedSettings(key+".", entry)...)
		case entry.Given() && !eksctlOverwrites:
			lines = append(lines, slices.Concat(entry.Computed(key+" = "), asTOML(entry), source.Added("\n"))...)
		}
	}
	return lines
}

var (
	// bareKey matches a key that needs no quotes in TOML, such as "max-pods".
	bareKey = regexp.MustCompile(`^[\w-]+$`)
	// number matches "58" or "-0.5".
	number = regexp.MustCompile(`^-?(?:0|[1-9]\d*)(?:\.\d+)?$`)
	// eksctl reads YAML 1.1, in which these words are bools.
	trueWords  = lex.Set("true yes on y")
	falseWords = lex.Set("false no off n")
)

func tomlKey(key string) string {
	if bareKey.MatchString(key) {
		return key
	}
	return strconv.Quote(key)
}

// scalar writes a string, a number or a bool in a way that is valid in both JSON and TOML.
func scalar(value source.Value) source.Text {
	text := value.String()
	switch word := strings.ToLower(text); {
	case !value.Given():
		text = "null"
	case value.IsBare() && (trueWords[word] || falseWords[word]):
		text = strconv.FormatBool(trueWords[word])
	case !value.IsBare() || !number.MatchString(text):
		text = strconv.Quote(maskPlaceholders(text))
	}
	return value.Computed(text)
}

func asTOML(value source.Value) source.Text {
	return inline(value, func(key string) string { return tomlKey(key) + " = " }, ", ")
}

// asJSON writes a value as JSON, with each element on its own line.
func asJSON(value source.Value) source.Text {
	return inline(value, func(key string) string { return strconv.Quote(key) + ": " }, ",\n      ")
}

// inline writes a value with brackets around its lists and maps. keyed writes a key with its ":" or "=".
func inline(value source.Value, keyed func(key string) string, separator string) source.Text {
	var inner []source.Text
	for _, item := range value.Items() {
		inner = append(inner, inline(item, keyed, separator))
	}
	for _, entry := range value.Entries() {
		inner = append(inner, append(entry.Computed(keyed(entry.Key)), inline(entry, keyed, separator)...))
	}
	switch joined := source.Join(inner, source.Added(separator)); {
	case value.IsList():
		return around("[", joined, "]")
	case value.IsMap():
		return around("{", joined, "}")
	}
	return scalar(value)
}
