package preflight

import (
	"regexp"

	"eksjoin-doctor/internal/lex"
)

// hiddenChanges says what the plan may do without showing it. A missing piece is then no fault.
type hiddenChanges struct {
	// scripts is true if it runs a provisioner or the like, which may do anything.
	scripts bool
	// kubernetes is true if it puts objects into some cluster.
	kubernetes bool
	// plugin is true if it may install or change a network plugin.
	plugin bool
	// untracedEntry is true if the cluster or the role of an access entry is unknown.
	untracedEntry bool
}

var (
	// scriptKinds are the kinds of resource that may create anything.
	scriptKinds = lex.Set("shell_script aws_cloudformation_stack aws_cloudcontrolapi_resource " +
		"awscc_eks_access_entry aws_lambda_invocation")
	// pluginWord matches the name of a network plugin, such as "cilium" or "aws-node".
	pluginWord = regexp.MustCompile(`aws-node\b(?:$|[^-])|\bcni\b|cilium|calico|tigera|flannel|antrea|weave|kube-ovn`)
)

// findHiddenChanges looks for the resources of a Terraform plan whose effects the plan does not show. Access entries
// and add-ons are looked at later, and may set more of the result.
func findHiddenChanges(p *plan) (found hiddenChanges) {
	for _, res := range p.resources {
		// State has no configuration, so it does not show whether a resource has provisioners.
		mayProvision := res.config == nil && (res.kind == "null_resource" || res.kind == "terraform_data")
		provisions := res.config != nil && len(res.config.Provisioners) > 0
		found.scripts = found.scripts || scriptKinds[res.kind] || mayProvision || provisions
		if lex.HasPrefix(res.kind, "kubernetes_", "kubectl_", "helm_", "kustomization_", "flux_", "cilium") {
			found.kubernetes = true
			found.plugin = found.plugin || pluginWord.MatchString(res.address) || res.anyText(pluginWord.MatchString)
		}
	}
	return found
}
