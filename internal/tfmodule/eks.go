package tfmodule

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// eksUserData is what terraform-aws-eks renders.
func (g Group) eksUserData(cluster Facts) (Text, bool) {
	enabled := g.Arguments.Field("enable_bootstrap_user_data")
	if g.Arguments.Field("user_data_template_path").isGiven() || (g.Managed && enabled.isOpen()) {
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
		return word(before), true
	}
	return CloudInit("//", []Part{{Type: "text/x-shellscript", Content: word(before)}}), true
}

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
		written("#!/bin/bash\nset -e\n"),
		lines(g.Arguments.Field("pre_bootstrap_user_data")),
		written(exported+"B64_CLUSTER_CA="+cluster.CA+"\nAPI_SERVER_URL="+cluster.Endpoint+"\n"),
		written("/etc/eks/bootstrap.sh "+cluster.Name+" "),
		word(g.Arguments.Field("bootstrap_extra_args")),
		written(" --b64-cluster-ca $B64_CLUSTER_CA --apiserver-endpoint $API_SERVER_URL"+serviceRange+"\n"),
		word(g.Arguments.Field("post_bootstrap_user_data")),
	)
}

// windowsPaths are the lines with which both modules find the bootstrap script.
const windowsPaths = `[string]$EKSBinDir = "$env:ProgramFiles\Amazon\EKS"
[string]$EKSBootstrapScriptName = 'Start-EKSBootstrap.ps1'
[string]$EKSBootstrapScriptFile = "$EKSBinDir\$EKSBootstrapScriptName"
`

func (g Group) windowsScript(cluster Facts) Text {
	return slices.Concat(
		written("<powershell>\n"),
		lines(g.Arguments.Field("pre_bootstrap_user_data")),
		written(windowsPaths+"& $EKSBootstrapScriptFile -EKSClusterName "+cluster.Name+
			" -APIServerEndpoint "+cluster.Endpoint+" -Base64ClusterCA "+cluster.CA+" "),
		word(g.Arguments.Field("bootstrap_extra_args")),
		written(" 3>&1 4>&1 5>&1 6>&1\n$LastError = if ($?) { 0 } else { $Error[0].Exception.HResult }\n"),
		lines(g.Arguments.Field("post_bootstrap_user_data")),
		written("</powershell>\n"),
	)
}

func (g Group) bottlerocketSettings(cluster Facts, bootstraps bool) Text {
	extra := word(g.Arguments.Field("bootstrap_extra_args"))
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
			addresses = append(addresses, word(more).String())
		}
		settings += `"cluster-dns-ip" = ["` + strings.Join(addresses, `", "`) + "\"]\n"
	}
	return append(written(settings), extra...)
}

// dnsAddress is the tenth address of the service range.
func dnsAddress(serviceRange string) string {
	prefix, err := netip.ParsePrefix(serviceRange)
	if err != nil {
		return evidence.Mask
	}
	address := prefix.Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	return address.String()
}

// nodeadmParts leaves out cloudinit_post_nodeadm while the bootstrap is off, as the module does.
func (g Group) nodeadmParts(cluster Facts, bootstraps bool) (Text, bool) {
	parts, known := partsOf(g.Arguments.Field("cloudinit_pre_nodeadm"))
	if bootstraps {
		config := "---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster:\n" +
			"    name: " + cluster.Name + "\n    apiServerEndpoint: " + cluster.Endpoint + "\n" +
			"    certificateAuthority: " + cluster.CA + "\n    cidr: " + cluster.ServiceCIDR + "\n"
		later, laterKnown := partsOf(g.Arguments.Field("cloudinit_post_nodeadm"))
		parts = slices.Concat(parts, []Part{{Type: "application/node.eks.aws", Content: written(config)}}, later)
		known = known && laterKnown
	}
	if len(parts) == 0 || !known {
		return nil, known
	}
	return CloudInit("MIMEBOUNDARY", parts), true
}

func partsOf(list Value) (parts []Part, known bool) {
	for _, item := range list.Items {
		if item.Field("content_type").isOpen() {
			return nil, false
		}
		parts = append(parts, Part{Type: item.Field("content_type").Text, Content: word(item.Field("content"))})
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
	whole := written(`Content-Type: multipart/mixed; boundary="` + boundary + "\"\nMIME-Version: 1.0\r\n")
	for _, part := range parts {
		whole = append(whole, written("\r\n--"+boundary+"\r\nContent-Transfer-Encoding: 7bit\r\n"+
			"Content-Type: "+cmp.Or(part.Type, "text/plain")+"\r\nMime-Version: 1.0\r\n\r\n")...)
		whole = append(whole, part.Content...)
	}
	return append(whole, written("\r\n--"+boundary+"--\r\n")...)
}
