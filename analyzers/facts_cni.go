package analyzers

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/netpath"
)

// This file finds what a cluster is missing for its network plugin. aws-node is the pod of Amazon's VPC
// CNI, which is the default plugin.

// cniReason is one thing that keeps the network plugin from starting. A node may have several at once.
type cniReason struct {
	// because is a clause that can follow the word "because".
	because    string
	evidence   []Evidence
	fix        string
	commands   []string
	cloudTrail evidence.Lookup
}

// accountReasons returns the reasons that the cluster's own configuration shows, without any log.
func accountReasons(p *pass) []cniReason {
	return slices.Concat(missingAddons(p), missingPrerequisites(p), missingAudience(p))
}

// missingPrerequisites returns a reason for each thing that aws-node's settings need and the cluster does not have.
func missingPrerequisites(p *pass) []cniReason {
	return slices.Concat(missingENIConfigs(p), missingPodSubnets(p), missingOIDCProvider(p),
		missingTrust(p), missingIdentityAgent(p))
}

// missingAddons finds a cluster with no network plugin, or with no kube-proxy. aws-node needs kube-proxy
// to reach the API server.
func missingAddons(p *pass) []cniReason {
	sets, read := p.cluster.Kubernetes.DaemonSets.Get()
	if !read || !runsSystemPods(p) || p.group.Kind == evidence.Hybrid {
		return nil
	}
	lacksPlugin := !slices.ContainsFunc(sets, networkPlugin.MatchString)
	if lacksPlugin && hasReadyLinuxNode(p.cluster, pluginRunsInPod) {
		return nil // a Ready node shows that it runs in another namespace
	}
	var missing []string
	replacesProxy := slices.ContainsFunc(sets, func(name string) bool { return strings.Contains(name, "cilium") })
	needsProxy := !replacesProxy && (lacksPlugin || slices.Contains(sets, vpcCNI))
	if needsProxy && !slices.Contains(sets, "kube-proxy") {
		missing = append(missing, "kube-proxy")
	}
	reason := cniReason{
		because: "the cluster has no kube-proxy, which aws-node needs to reach the API server",
		fix:     "Install kube-proxy.",
	}
	if lacksPlugin {
		missing = append(missing, "vpc-cni")
		reason.because = "no CNI is installed in kube-system"
		reason.fix = "Install the VPC CNI, or the network plugin that the cluster is meant to use, " +
			"unless it runs in another namespace."
	}
	if len(missing) > 1 {
		reason.because += ", and kube-proxy is missing too"
		reason.fix += " Install kube-proxy too, because aws-node needs it to reach the API server."
	}
	if len(missing) == 0 {
		return nil
	}
	for _, addon := range missing {
		reason.commands = append(reason.commands,
			awsCommand(p, "eks", "create-addon", "--cluster-name", p.cluster.Name, "--addon-name", addon))
	}
	reason.cloudTrail = evidence.Lookup{Actions: []string{"eks:DeleteAddon"}, Resources: missing}
	return []cniReason{reason}
}

// missingENIConfigs finds the nodes' zones that have no ENIConfig, where aws-node uses custom networking
// and looks for one that is named after the zone.
func missingENIConfigs(p *pass) []cniReason {
	names, wereRead := p.cluster.Kubernetes.ENIConfigs.Get()
	if !wereRead || !runsDaemonSet(p, vpcCNI) {
		return nil
	}
	zones := lists.Keep(zonesOf(p), func(zone string) bool { return !slices.Contains(names, zone) })
	if len(zones) == 0 {
		return nil
	}
	cited := citeField("DaemonSet kube-system/aws-node", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "true")
	return []cniReason{{
		because:  "aws-node uses custom networking, and there is no ENIConfig named " + joinWords(zones),
		evidence: []Evidence{cited.withNote("each node needs the ENIConfig that is named after its zone")},
		fix:      "Create an ENIConfig named " + joinWords(zones) + ", with a subnet of that zone for the pods.",
	}}
}

// zonesOf lists the zones of the node's subnets.
func zonesOf(p *pass) []string {
	var zones []string
	for _, id := range p.launch.subnets {
		if subnet, found := netpath.FindSubnet(&p.cluster.VPC, id); found {
			zones = appendNew(zones, subnet.Zone)
		}
	}
	return zones
}

// missingPodSubnets finds the ENIConfigs of the nodes' zones whose subnet is gone.
func missingPodSubnets(p *pass) (reasons []cniReason) {
	vpc := &p.cluster.VPC
	if !vpc.Subnets.Known || vpc.Shared || !runsDaemonSet(p, vpcCNI) {
		return nil
	}
	for _, zone := range zonesOf(p) {
		id := p.cluster.Kubernetes.PodSubnets[zone]
		if _, found := netpath.FindSubnet(vpc, id); id != "" && !found {
			reasons = append(reasons, cniReason{
				because:    "the ENIConfig " + zone + " refers to the subnet " + id + ", which is not in " + vpc.ID,
				evidence:   []Evidence{citeField("ENIConfig/"+zone, "spec.subnet", id).withNote("not found")},
				fix:        "Set spec.subnet in the ENIConfig " + zone + " to a subnet of that zone.",
				cloudTrail: byAction(id, "ec2:DeleteSubnet"),
			})
		}
	}
	return reasons
}

// missingAudience finds an OIDC provider without STS's audience. It counts only on a node that fails,
// because a service account may ask for another audience.
func missingAudience(p *pass) []cniReason {
	kubernetes := &p.cluster.Kubernetes
	if !kubernetes.LacksAudience || cniRoleSource(p) != evidence.WebIdentity {
		return nil
	}
	const audience = "sts.amazonaws.com"
	provider := arnIn(p.cluster, "iam::"+p.cluster.Account+":oidc-provider/"+kubernetes.Issuer)
	return []cniReason{{
		because:  "the cluster's OIDC provider in IAM does not list the audience " + audience,
		evidence: []Evidence{citeField("OIDC provider "+kubernetes.Issuer, "ClientIDList", "no "+audience)},
		fix:      "Add the audience " + audience + " to the OIDC provider.",
		commands: []string{awsCommand(p, "iam", "add-client-id-to-open-id-connect-provider",
			"--open-id-connect-provider-arn", provider, "--client-id", audience)},
		cloudTrail: byAction(awsname.LastPart(kubernetes.Issuer), "iam:RemoveClientIDFromOpenIDConnectProvider"),
	}}
}

// missingOIDCProvider finds a cluster that IAM does not know, where aws-node has a role of its own (IRSA).
func missingOIDCProvider(p *pass) []cniReason {
	issuer := "https://" + p.cluster.Kubernetes.Issuer
	if !p.cluster.Kubernetes.LacksProvider || cniRoleSource(p) != evidence.WebIdentity {
		return nil
	}
	return []cniReason{{
		because:  "aws-node has a role of its own, but IAM has no OIDC provider for the cluster",
		evidence: []Evidence{citeField("iam:GetOpenIDConnectProvider", issuer, "NoSuchEntity")},
		fix:      "Create the IAM OIDC provider for the cluster's issuer.",
		commands: []string{awsCommand(p, "iam", "create-open-id-connect-provider",
			"--url", issuer, "--client-id-list", "sts.amazonaws.com")},
		cloudTrail: byAction(awsname.LastPart(issuer), "iam:DeleteOpenIDConnectProvider"),
	}}
}

// missingTrust finds that aws-node's own role is gone, or trusts only other clusters, as a copied role does.
func missingTrust(p *pass) []cniReason {
	kubernetes := &p.cluster.Kubernetes
	role := p.cluster.Roles[kubernetes.CNIRole]
	name := awsname.LastPart(kubernetes.CNIRole)
	issuers, known := role.TrustedIssuers.Get()
	switch {
	case kubernetes.CNIRole == "" || cniRoleSource(p) != evidence.WebIdentity:
		return nil
	case role.Gone:
		return []cniReason{{
			because:  "aws-node's own role, " + name + ", does not exist",
			evidence: []Evidence{citeField("iam:GetRole", kubernetes.CNIRole, "NoSuchEntity")},
			fix: "Create the role " + name + " again. Attach AmazonEKS_CNI_Policy, " +
				"and add the cluster's OIDC provider to its trust policy.",
			cloudTrail: byAction(name, "iam:DeleteRole"),
		}}
	case !known || slices.Contains(issuers, kubernetes.Issuer):
		return nil
	}
	cited := citeList("trust policy of "+name, "Principal.Federated", issuers)
	return []cniReason{{
		because:  "aws-node's own role, " + name + ", does not trust this cluster's OIDC provider",
		evidence: []Evidence{cited.withNote("it does not include " + kubernetes.Issuer)},
		fix: "Add " + kubernetes.Issuer + " to the trust policy of the role " + name +
			", in both the principal and the condition.",
		cloudTrail: byAction(name, "iam:UpdateAssumeRolePolicy"),
	}}
}

// missingIdentityAgent finds a cluster without the Pod Identity agent, where aws-node gets its role from that.
func missingIdentityAgent(p *pass) []cniReason {
	sets, read := p.cluster.Kubernetes.DaemonSets.Get()
	isAgent := func(name string) bool { return strings.Contains(name, "pod-identity-agent") }
	if !read || cniRoleSource(p) != evidence.PodIdentity || slices.ContainsFunc(sets, isAgent) {
		return nil
	}
	if hasReadyLinuxNode(p.cluster, pluginRunsInPod) {
		return nil // a Ready node shows that it runs in another namespace
	}
	return []cniReason{{
		because:  "aws-node gets its role through Pod Identity, but kube-system has no " + podIdentityAgent,
		evidence: []Evidence{citeField("kube-system", "DaemonSets", strings.Join(sets, ", "))},
		fix:      "Install the add-on " + podIdentityAgent + ".",
		commands: []string{awsCommand(p, "eks", "create-addon", "--cluster-name", p.cluster.Name,
			"--addon-name", podIdentityAgent)},
		cloudTrail: byAction(podIdentityAgent, "eks:DeleteAddon"),
	}}
}

// refusedPods returns the events in which the API server refused a network pod that this node does not have.
func refusedPods(p *pass) []evidence.Event {
	node := p.node()
	if node == nil || node.IsReady() || !node.Pods.Known {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.cluster.Kubernetes.PodRefusals), func(refusal evidence.Event) bool {
		set := awsname.LastPart(refusal.Object)
		hasPod := slices.ContainsFunc(node.Pods.Value, func(pod evidence.Pod) bool { return pod.DaemonSet == set })
		return hasPod || !runsDaemonSet(p, set)
	})
}

func citeRefusedPod(refusal evidence.Event) Evidence {
	return citeField("event of "+refusal.Object, "FailedCreate", refusal.Message)
}

// refusalReasons has a reason for each such refusal, except those of a webhook, which has its own rule.
func refusalReasons(p *pass) (reasons []cniReason) {
	for _, refusal := range refusedPods(p) {
		if !refusingWebhook.MatchString(refusal.Message) {
			reasons = append(reasons, cniReason{
				because:  "the API server refuses to create the pod of " + awsname.LastPart(refusal.Object),
				evidence: []Evidence{citeRefusedPod(refusal)},
				fix: "Remove the limit in this event from the namespace kube-system. " +
					"It may be a quota or a Pod Security level.",
			})
		}
	}
	return reasons
}

// describePluginReasons replaces a fault's general summary and fix with those of the reasons.
func (f *fault) describePluginReasons(reasons []cniReason) {
	var causes, fixes []string
	f.commands = nil
	for _, reason := range reasons {
		causes = append(causes, reason.because)
		fixes = append(fixes, reason.fix)
		f.evidence = append(f.evidence, reason.evidence...)
		f.commands = append(f.commands, reason.commands...)
		if reason.commands == nil && len(reasons) > 1 {
			f.manualSteps = append(f.manualSteps, reason.fix)
		}
		if len(f.cloudTrail.Resources) == 0 {
			f.cloudTrail = reason.cloudTrail
		}
	}
	f.summary = "The nodes have no network plugin and stay NotReady, because " + strings.Join(causes, ". Also, ") + "."
	f.fix = strings.Join(fixes, " ")
}
