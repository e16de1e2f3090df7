package tfmodule

// This file renders the user data that the Terraform module terraform-aws-modules/eks makes from its arguments.
// fromModule marks the text that the module writes, and fromUser the text that the user gave. The module bootstraps a
// node if it writes the cluster's details into the user data itself, and does not leave that to EKS.

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// eksUserData returns what terraform-aws-eks renders. It reports false if even the form of that is unknown. It returns
// nil and true if the module sets no user data.
func (g Group) eksUserData(cluster Facts) (Text, bool) {
	enabled := g.Arguments.Field("enable_bootstrap_user_data")
	if g.Arguments.Field("user_data_template_path").isGiven() || (g.Managed && enabled.hasUnknown()) {
		return nil, false
	}
	bootstraps := !g.Managed || enabled.Text == "true"
	before := g.Arguments.Field("pre_bootstrap_user_data")
	switch os := g.OS(); {
	case os == evidence.AL2023:
		return g.nodeadmParts(cluster, bootstraps)
	case os == evidence.Bottlerocket:
		return g.bottlerocketSettings(cluster, bootstraps), true
	case os == evidence.Windows && bootstraps:
		return g.windowsScript(cluster), true
	case bootstraps:
		return g.linuxScript(cluster), true
	case !before.isGiven(), os == evidence.Windows && g.windowsNeedsBootstrap:
		return nil, true
	case os == evidence.Windows:
		return fromUser(before), true
	}
	return CloudInit("//", []Part{{Type: "text/x-shellscript", Content: fromUser(before)}}), true
}

// linuxScript returns the script with which terraform-aws-eks calls bootstrap.sh.
func (g Group) linuxScript(cluster Facts) Text {
	var exported, serviceRange string
	switch {
	case g.passesServiceRange && cluster.IPv6:
		serviceRange = " \\\n  --ip-family ipv6 --service-ipv6-cidr " + cluster.ServiceCIDR
	case g.passesServiceRange:
		serviceRange = " \\\n  --ip-family ipv4 --service-ipv4-cidr " + cluster.ServiceCIDR
	case g.Managed && cluster.GivenIPv4Range != "":
		exported = "export SERVICE_IPV4_CIDR=" + cluster.GivenIPv4Range + "\n"
	}
	return slices.Concat(
		fromModule("#!/bin/bash\nset -e\n"),
		linesFromUser(g.Arguments.Field("pre_bootstrap_user_data")),
		fromModule(exported+"B64_CLUSTER_CA="+cluster.CA+"\nAPI_SERVER_URL="+cluster.Endpoint+"\n"),
		fromModule("/etc/eks/bootstrap.sh "+cluster.Name+" "),
		fromUser(g.Arguments.Field("bootstrap_extra_args")),
		fromModule(" --b64-cluster-ca $B64_CLUSTER_CA --apiserver-endpoint $API_SERVER_URL"+serviceRange+"\n"),
		fromUser(g.Arguments.Field("post_bootstrap_user_data")),
	)
}

// windowsPaths are the lines with which both modules find the bootstrap script.
const windowsPaths = `[string]$EKSBinDir = "$env:ProgramFiles\Amazon\EKS"
[string]$EKSBootstrapScriptName = 'Start-EKSBootstrap.ps1'
[string]$EKSBootstrapScriptFile = "$EKSBinDir\$EKSBootstrapScriptName"
`

// windowsScript returns the script with which terraform-aws-eks calls Start-EKSBootstrap.ps1.
func (g Group) windowsScript(cluster Facts) Text {
	return slices.Concat(
		fromModule("<powershell>\n"),
		linesFromUser(g.Arguments.Field("pre_bootstrap_user_data")),
		fromModule(windowsPaths+"& $EKSBootstrapScriptFile -EKSClusterName "+cluster.Name+
			" -APIServerEndpoint "+cluster.Endpoint+" -Base64ClusterCA "+cluster.CA+" "),
		fromUser(g.Arguments.Field("bootstrap_extra_args")),
		fromModule(" 3>&1 4>&1 5>&1 6>&1\n$LastError = if ($?) { 0 } else { $Error[0].Exception.HResult }\n"),
		linesFromUser(g.Arguments.Field("post_bootstrap_user_data")),
		fromModule("</powershell>\n"),
	)
}

// bottlerocketSettings returns the TOML for Bottlerocket. It has the cluster's settings only if the module
// bootstraps the node.
func (g Group) bottlerocketSettings(cluster Facts, bootstraps bool) Text {
	extra := fromUser(g.Arguments.Field("bootstrap_extra_args"))
	if !bootstraps {
		return extra
	}
	settings := "[settings.kubernetes]\n" +
		`"cluster-name" = "` + cluster.Name + "\"\n" +
		`"api-server" = "` + cluster.Endpoint + "\"\n" +
		`"cluster-certificate" = "` + cluster.CA + "\"\n"
	if g.passesServiceRange {
		addresses := []string{dnsAddress(cluster.ServiceCIDR)}
		for _, more := range g.Arguments.Field("additional_cluster_dns_ips").Items {
			addresses = append(addresses, fromUser(more).String())
		}
		settings += `"cluster-dns-ip" = ["` + strings.Join(addresses, `", "`) + "\"]\n"
	}
	return append(fromModule(settings), extra...)
}

// dnsAddress is the tenth address of the service range.
func dnsAddress(serviceRange string) string {
	prefix, err := netip.ParsePrefix(serviceRange)
	if err != nil {
		return evidence.Mask
	}
	address := prefix.Masked().Addr()
	const dnsHost = 10
	for range dnsHost {
		address = address.Next()
	}
	return address.String()
}

// nodeadmParts returns the user data for Amazon Linux 2023. Unless the module bootstraps the node, it leaves out
// cloudinit_post_nodeadm.
func (g Group) nodeadmParts(cluster Facts, bootstraps bool) (Text, bool) {
	parts, known := partsOf(g.Arguments.Field("cloudinit_pre_nodeadm"))
	if bootstraps {
		config := "---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster:\n" +
			"    name: " + cluster.Name + "\n    apiServerEndpoint: " + cluster.Endpoint + "\n" +
			"    certificateAuthority: " + cluster.CA + "\n    cidr: " + cluster.ServiceCIDR + "\n"
		later, laterKnown := partsOf(g.Arguments.Field("cloudinit_post_nodeadm"))
		parts = slices.Concat(parts, []Part{{Type: "application/node.eks.aws", Content: fromModule(config)}}, later)
		known = known && laterKnown
	}
	if len(parts) == 0 || !known {
		return nil, known
	}
	return CloudInit("MIMEBOUNDARY", parts), true
}

// partsOf reads a list of cloud-init parts. known is false if the list, or the type of a part, is unknown.
func partsOf(list Value) (parts []Part, known bool) {
	for _, item := range list.Items {
		if item.Field("content_type").hasUnknown() {
			return nil, false
		}
		parts = append(parts, Part{Type: item.Field("content_type").Text, Content: fromUser(item.Field("content"))})
	}
	return parts, !list.Unknown
}

// Part is a part block of a cloudinit_config.
type Part struct {
	Type    string
	Content Text
}

// CloudInit is the MIME document that the cloudinit provider makes of parts.
func CloudInit(boundary string, parts []Part) Text {
	whole := fromModule(`Content-Type: multipart/mixed; boundary="` + boundary + "\"\nMIME-Version: 1.0\r\n")
	for _, part := range parts {
		whole = append(whole, fromModule("\r\n--"+boundary+"\r\nContent-Transfer-Encoding: 7bit\r\n"+
			"Content-Type: "+cmp.Or(part.Type, "text/plain")+"\r\nMime-Version: 1.0\r\n\r\n")...)
		whole = append(whole, part.Content...)
	}
	return append(whole, fromModule("\r\n--"+boundary+"--\r\n")...)
}
