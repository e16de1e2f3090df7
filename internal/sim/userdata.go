package sim

import (
	"fmt"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file writes the user data of the simulated groups.

const windowsScript = `[string]$EKSBootstrapScriptFile = "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"`

// powershell wraps lines in the tags that EC2Launch looks for.
func powershell(lines ...string) string {
	return "<powershell>\n" + strings.Join(lines, "\n") + "\n</powershell>\n"
}

// windowsCall returns a call of the Windows bootstrap script, with more arguments after the usual ones.
func (c *Cluster) windowsCall(more string) string {
	const call = "& $EKSBootstrapScriptFile -EKSClusterName %q -APIServerEndpoint %q -Base64ClusterCA %q %s " +
		"3>&1 4>&1 5>&1 6>&1"
	return windowsScript + "\n" + fmt.Sprintf(call, c.Name, c.Endpoint, c.CA, more)
}

const (
	boundary   = "--NODE\n"
	mimeHeader = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"NODE\"\n\n"
	mimeEnd    = "--NODE--\n"
)

func shellPart(script string) string {
	return boundary + "Content-Type: text/x-shellscript; charset=\"us-ascii\"\n\n" + script + "\n"
}

// nodeConfigPart returns a MIME part with a NodeConfig. It takes the lines that go under "spec".
func nodeConfigPart(spec string) string {
	return boundary + "Content-Type: application/node.eks.aws\n\n" +
		"apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n" + spec + "\n"
}

// The bootstrap of each OS, as a format for fmt.Sprintf.
const (
	bottlerocketFormat = `[settings.kubernetes]
cluster-name = %q
api-server = %q
cluster-certificate = %q
cluster-dns-ip = %q
`
	al2Format = `#!/bin/bash
set -ex
B64_CLUSTER_CA=%s
API_SERVER_URL=%s
/etc/eks/bootstrap.sh %s --kubelet-extra-args '%s' --b64-cluster-ca $B64_CLUSTER_CA ` +
		"--apiserver-endpoint $API_SERVER_URL --dns-cluster-ip %s\n"
	al2023Format = `  cluster:
    name: %s
    apiServerEndpoint: %s
    certificateAuthority: %s
    cidr: %s
`
)

func kubeletFlag(flag string) string { return "  kubelet:\n    flags:\n      - " + flag + "\n" }

func mime(parts ...string) string { return mimeHeader + strings.Join(parts, "") + mimeEnd }

// withBootstrap adds a correct bootstrap to the user's text, in the place where EKS or Karpenter would add it.
func (g *Group) withBootstrap(userText string) string {
	cluster := g.cluster
	flags := g.kubeletFlags()
	userParts := strings.TrimSuffix(strings.TrimPrefix(userText, mimeHeader), mimeEnd)
	switch g.OS {
	case evidence.Windows:
		const format = "-DNSClusterIP %q -ServiceCIDR %q -KubeletExtraArgs %q"
		call := cluster.windowsCall(fmt.Sprintf(format, cluster.dnsAddress(), cluster.ServiceCIDR, flags))
		userLines := strings.TrimSuffix(strings.TrimPrefix(userText, "<powershell>\n"), "</powershell>\n")
		return powershell(userLines + call)
	case evidence.Bottlerocket:
		settings := fmt.Sprintf(bottlerocketFormat, cluster.Name, cluster.Endpoint, cluster.CA, cluster.dnsAddress())
		return settings + userText
	case evidence.AL2:
		script := fmt.Sprintf(al2Format, cluster.CA, cluster.Endpoint, cluster.Name, flags, cluster.dnsAddress())
		return mime(userParts, shellPart(script))
	}
	spec := fmt.Sprintf(al2023Format, cluster.Name, cluster.Endpoint, cluster.CA, cluster.ServiceCIDR)
	config := nodeConfigPart(spec + kubeletFlag(flags))
	// Karpenter puts its NodeConfig after the user's parts, and EKS puts its own before them.
	if g.Kind.IsKarpenter() {
		return mime(userParts, config)
	}
	return mime(config, userParts)
}

func (g *Group) kubeletFlags() string {
	switch {
	case g.Kind.IsManaged():
		return "--node-labels=eks.amazonaws.com/nodegroup-image=" + g.image.ID +
			",eks.amazonaws.com/capacityType=ON_DEMAND,eks.amazonaws.com/nodegroup=" + g.Name
	case g.Kind.IsKarpenter():
		return "--register-with-taints=karpenter.sh/unregistered:NoExecute"
	}
	return "--node-labels=pool=" + g.Name
}
