package tfmodule

// This file renders the user data that the Terraform module cloudposse/eks-node-group makes from its arguments.
// fromModule marks the text that the module writes, and joinFromUser the text that the user gave. A renderer returns
// false if the user data cannot be known, and nil with true if there is none.

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// callsBootstrap reports whether cloudposse's module calls the bootstrap script itself. It then also sets an AMI,
// so that EKS adds no call.
func (g Group) callsBootstrap() bool {
	hasScript := g.OS() == evidence.AL2 || g.OS() == evidence.Windows
	return hasScript && g.customizesBootstrap()
}

// customizesBootstrap reports whether the user sets an argument for which the module must make its own bootstrap
// call.
func (g Group) customizesBootstrap() bool {
	arguments := []string{
		"bootstrap_additional_options", "kubelet_additional_options", "after_cluster_joining_userdata",
	}
	return slices.ContainsFunc(arguments, func(name string) bool { return g.Arguments.Field(name).isGiven() })
}

// cloudPosseUserData returns what cloudposse's eks-node-group renders, without its comments and the Windows lines
// that format new disks.
func (g Group) cloudPosseUserData(cluster Facts) (Text, bool) {
	if g.Arguments.Field("userdata_override_base64").isGiven() {
		return nil, false
	}
	before := joinFromUser(g.Arguments.Field("before_cluster_joining_userdata"), "\n")
	if before == nil && !g.customizesBootstrap() {
		return nil, true
	}
	after := joinFromUser(g.Arguments.Field("after_cluster_joining_userdata"), "\n")
	options := joinFromUser(g.Arguments.Field("bootstrap_additional_options"), " ")
	kubelet := g.kubeletOptions()
	switch g.OS() {
	case evidence.AL2023:
		return nodeadmFlags(before, kubelet), true
	case evidence.Windows:
		// On Windows, the module calls the bootstrap script even if EKS calls it too.
		return slices.Concat(
			fromModule("<powershell>\ntry{\n"), before, fromModule("\n}catch{\n  Write-Host $_.ScriptStackTrace\n}\n"),
			fromModule(windowsPaths+`& $EKSBootstrapScriptFile -EKSClusterName "`+cluster.Name+
				`" -APIServerEndpoint "`+cluster.Endpoint+`" -Base64ClusterCA "`+cluster.CA+`" `),
			options, fromModule(` -KubeletExtraArgs "`), kubelet, fromModule("\" 3>&1 4>&1 5>&1 6>&1\n"),
			fromModule("try{\n"), after, fromModule("\n}catch{\n  Write-Host $_.ScriptStackTrace\n}\n</powershell>\n"),
		), true
	}
	// The module gives this script to Bottlerocket too, which cannot read it.
	const boundary = "/:/+++"
	script := slices.Concat(fromModule(mimeStart(boundary)+scriptPart(boundary)), before, fromModule("\n"))
	if kubelet != nil {
		script = slices.Concat(script, fromModule(`export KUBELET_EXTRA_ARGS="`), kubelet, fromModule("\"\n"))
	}
	if g.customizesBootstrap() {
		script = slices.Concat(script,
			fromModule("/etc/eks/bootstrap.sh --apiserver-endpoint '"+cluster.Endpoint+"' "),
			fromModule("--b64-cluster-ca '"+cluster.CA+"' "),
			options, fromModule(" '"+cluster.Name+"'\n\n"), after, fromModule("\n"))
	}
	return append(script, fromModule("\n--"+boundary+"--\n")...), true
}

// kubeletOptions returns the flags for kubelet. If the module calls the bootstrap script, it adds the taints,
// because EKS then does not.
func (g Group) kubeletOptions() Text {
	const flag = "--register-with-taints="
	options := joinFromUser(g.Arguments.Field("kubelet_additional_options"), " ")
	if taints := g.Taints(); g.callsBootstrap() && len(taints) > 0 && !strings.Contains(options.String(), flag) {
		options = append(options, fromModule(" "+flag+strings.Join(taints, ","))...)
	}
	return options
}

func mimeStart(boundary string) string {
	return "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"" + boundary + "\"\n\n"
}

func scriptPart(boundary string) string {
	return "--" + boundary + "\nContent-Type: text/x-shellscript; charset=\"us-ascii\"\n\n#!/bin/bash\n\n"
}

// nodeadmFlags returns cloudposse's user data for Amazon Linux 2023: the user's script, and a NodeConfig with
// kubelet's flags.
func nodeadmFlags(before, kubelet Text) Text {
	whole := fromModule(mimeStart("//"))
	if before != nil {
		whole = slices.Concat(whole, fromModule(scriptPart("//")), before, fromModule("\n\n"))
	}
	if kubelet != nil {
		// The module starts an item at every pair of hyphens, even one within a value.
		const item = "\n      - >-\n        "
		flags := strings.ReplaceAll(kubelet.String(), "--", item+"--")
		if strings.HasPrefix(flags, evidence.Mask) {
			flags = item + flags
		}
		whole = append(whole,
			Piece{Text: "--//\nContent-Type: application/node.eks.aws\n\n---\napiVersion: node.eks.aws/v1alpha1\n" +
				"kind: NodeConfig\nspec:\n  kubelet:\n    flags: "},
			Piece{Text: flags, Own: true, Ref: kubelet[0].Ref},
			Piece{Text: "\n\n"})
	}
	return append(whole, fromModule("--//--\n")...)
}
