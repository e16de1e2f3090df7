package tfmodule

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// callsBootstrap says that cloudposse's module calls the bootstrap itself, and so pins an AMI to keep EKS from it.
func (g Group) callsBootstrap() bool {
	hasScript := g.OS() == evidence.AL2 || g.OS() == evidence.Windows
	return hasScript && g.needsOwnCall()
}

func (g Group) needsOwnCall() bool {
	arguments := []string{"bootstrap_additional_options", "kubelet_additional_options", "after_cluster_joining_userdata"}
	return slices.ContainsFunc(arguments, func(name string) bool { return g.Arguments.Field(name).isGiven() })
}

// cloudPosseUserData is what cloudposse's eks-node-group renders, but for comments and the Windows
// lines that format new disks.
func (g Group) cloudPosseUserData(cluster Facts) (Text, bool) {
	if g.Arguments.Field("userdata_override_base64").isGiven() {
		return nil, false
	}
	before := joined(g.Arguments.Field("before_cluster_joining_userdata"), "\n")
	if before == nil && !g.needsOwnCall() {
		return nil, true
	}
	after := joined(g.Arguments.Field("after_cluster_joining_userdata"), "\n")
	options := joined(g.Arguments.Field("bootstrap_additional_options"), " ")
	kubelet := g.kubeletOptions()
	switch g.OS() {
	case evidence.AL2023:
		return nodeadmFlags(before, kubelet), true
	case evidence.Windows:
		// The module calls the bootstrap even where it leaves EKS's own call in place.
		return slices.Concat(
			written("<powershell>\ntry{\n"), before, written("\n}catch{\n  Write-Host $_.ScriptStackTrace\n}\n"),
			written(windowsPaths+`& $EKSBootstrapScriptFile -EKSClusterName "`+cluster.Name+
				`" -APIServerEndpoint "`+cluster.Endpoint+`" -Base64ClusterCA "`+cluster.CA+`" `),
			options, written(` -KubeletExtraArgs "`), kubelet, written("\" 3>&1 4>&1 5>&1 6>&1\n"),
			written("try{\n"), after, written("\n}catch{\n  Write-Host $_.ScriptStackTrace\n}\n</powershell>\n"),
		), true
	}
	// Bottlerocket gets the script too, and cannot read it.
	script := slices.Concat(written(mimeStart("/:/+++")+scriptPart("/:/+++")), before, written("\n"))
	if kubelet != nil {
		script = slices.Concat(script, written(`export KUBELET_EXTRA_ARGS="`), kubelet, written("\"\n"))
	}
	if g.needsOwnCall() {
		script = slices.Concat(script,
			written("/etc/eks/bootstrap.sh --apiserver-endpoint '"+cluster.Endpoint+"' --b64-cluster-ca '"+cluster.CA+"' "),
			options, written(" '"+cluster.Name+"'\n\n"), after, written("\n"))
	}
	return append(script, written("\n--/:/+++--\n")...), true
}

// kubeletOptions adds the taints where EKS's bootstrap, which would set them, does not run.
func (g Group) kubeletOptions() Text {
	const flag = "--register-with-taints="
	options := joined(g.Arguments.Field("kubelet_additional_options"), " ")
	if taints := g.Taints(); g.callsBootstrap() && len(taints) > 0 && !strings.Contains(options.String(), flag) {
		options = append(options, written(" "+flag+strings.Join(taints, ","))...)
	}
	return options
}

func mimeStart(boundary string) string {
	return "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"" + boundary + "\"\n\n"
}

func scriptPart(boundary string) string {
	return "--" + boundary + "\nContent-Type: text/x-shellscript; charset=\"us-ascii\"\n\n#!/bin/bash\n\n"
}

func nodeadmFlags(before, kubelet Text) Text {
	whole := written(mimeStart("//"))
	if before != nil {
		whole = slices.Concat(whole, written(scriptPart("//")), before, written("\n\n"))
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
	return append(whole, written("--//--\n")...)
}
