package analyzers

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

// cniReason is one thing that keeps the network plugin from coming up. A node may have several at once.
type cniReason struct {
	// because is a sentence that can follow that word.
	because  string
	evidence []Evidence
	fix      string
	commands []string
	blames   evidence.Lookup
}

// accountReasons returns those that the cluster's own configuration shows, for any node that needs the plugin.
func accountReasons(p *pass) []cniReason {
	return slices.Concat(missingAddons(p), missingPrerequisites(p), missingAudience(p))
}

// missingPrerequisites returns what aws-node's own settings need, and the cluster lacks.
func missingPrerequisites(p *pass) []cniReason {
	return slices.Concat(missingENIConfigs(p), missingPodSubnets(p), missingOIDCProvider(p),
		missingTrust(p), missingIdentityAgent(p))
}

// missingAddons names them all, as aws-node reaches the API server through kube-proxy.
func missingAddons(p *pass) []cniReason {
	sets, read := p.cluster.Kubernetes.DaemonSets.Get()
	if !read || !runsSystemPods(p) || p.group.Kind == evidence.Hybrid {
		return nil
	}
	lacksPlugin := !slices.ContainsFunc(sets, networkPlugin.MatchString)
	if lacksPlugin && hasReadyLinuxNode(p.cluster, pluginRunsInPod) {
		return nil // it is in another namespace
	}
	var missing []string
	replacesProxy := slices.ContainsFunc(sets, func(name string) bool { return strings.Contains(name, "cilium") })
	if !slices.Contains(sets, "kube-proxy") && !replacesProxy && (lacksPlugin || slices.Contains(sets, vpcCNI)) {
		missing = append(missing, "kube-proxy")
	}
	reason := cniReason{
		because: "the cluster has no kube-proxy, through which aws-node reaches the API server",
		fix:     "Install kube-proxy.",
	}
	if lacksPlugin {
		missing = append(missing, "vpc-cni")
		reason.because = "kube-system has no network plugin"
		reason.fix = "Unless another namespace has one, install the VPC CNI, " +
			"or the plugin that the cluster is meant to use."
	}
	if len(missing) > 1 {
		reason.because += " and no kube-proxy"
		reason.fix += " Install kube-proxy too: aws-node reaches the API server through it."
	}
	if len(missing) == 0 {
		return nil
	}
	for _, addon := range missing {
		reason.commands = append(reason.commands,
			p.aws("eks", "create-addon", "--cluster-name", p.cluster.Name, "--addon-name", addon))
	}
	reason.blames = evidence.Lookup{Actions: []string{"eks:DeleteAddon"}, Resources: missing}
	return []cniReason{reason}
}

// missingENIConfigs finds the zones that have none, where aws-node looks for one named after the node's zone.
func missingENIConfigs(p *pass) []cniReason {
	names, read := p.cluster.Kubernetes.ENIConfigs.Get()
	if !read || !runsDaemonSet(p, vpcCNI) {
		return nil
	}
	var zones []string
	for _, id := range p.launch.subnets {
		if subnet, found := netpath.FindSubnet(&p.cluster.VPC, id); found && !slices.Contains(names, subnet.Zone) {
			zones = appendNew(zones, subnet.Zone)
		}
	}
	if len(zones) == 0 {
		return nil
	}
	cited := field("DaemonSet kube-system/aws-node", "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "true")
	return []cniReason{{
		because:  "aws-node uses custom networking, and there is no ENIConfig named " + list(zones),
		evidence: []Evidence{cited.noted("each node needs the ENIConfig that is named after its zone")},
		fix:      "Create an ENIConfig named " + list(zones) + ", with a subnet of that zone for the pods.",
	}}
}

// missingPodSubnets finds the ENIConfigs of the nodes' zones whose subnet is gone.
func missingPodSubnets(p *pass) (reasons []cniReason) {
	vpc := &p.cluster.VPC
	if !vpc.Subnets.Known || vpc.Shared || !runsDaemonSet(p, vpcCNI) {
		return nil
	}
	var zones []string
	for _, id := range p.launch.subnets {
		subnet, _ := netpath.FindSubnet(vpc, id)
		zones = appendNew(zones, subnet.Zone)
	}
	for _, zone := range zones {
		id := p.cluster.Kubernetes.PodSubnets[zone]
		if _, found := netpath.FindSubnet(vpc, id); id != "" && !found {
			reasons = append(reasons, cniReason{
				because:  "the ENIConfig " + zone + " names the subnet " + id + ", which is not in " + vpc.ID,
				evidence: []Evidence{field("ENIConfig/"+zone, "spec.subnet", id).noted("not found")},
				fix:      "Name a subnet of that zone in the ENIConfig " + zone + ".",
				blames:   byAction(id, "ec2:DeleteSubnet"),
			})
		}
	}
	return reasons
}

// missingAudience counts only on a node that fails, as a service account may ask for another audience.
func missingAudience(p *pass) []cniReason {
	shown := &p.cluster.Kubernetes
	if !shown.LacksAudience || cniRoleSource(p) != evidence.WebIdentity {
		return nil
	}
	const audience = "sts.amazonaws.com"
	provider := p.arn("iam::" + p.cluster.Account + ":oidc-provider/" + shown.Issuer)
	return []cniReason{{
		because:  "the cluster's OIDC provider in IAM does not list the audience " + audience,
		evidence: []Evidence{field("OIDC provider "+shown.Issuer, "ClientIDList", "no "+audience)},
		fix:      "Add the audience " + audience + " to the OIDC provider.",
		commands: []string{p.aws("iam", "add-client-id-to-open-id-connect-provider",
			"--open-id-connect-provider-arn", provider, "--client-id", audience)},
		blames: byAction(nameOf(shown.Issuer), "iam:RemoveClientIDFromOpenIDConnectProvider"),
	}}
}

func missingOIDCProvider(p *pass) []cniReason {
	issuer := "https://" + p.cluster.Kubernetes.Issuer
	if !p.cluster.Kubernetes.LacksProvider || cniRoleSource(p) != evidence.WebIdentity {
		return nil
	}
	return []cniReason{{
		because:  "aws-node has a role of its own, and IAM has no OIDC provider for the cluster",
		evidence: []Evidence{field("iam:GetOpenIDConnectProvider", issuer, "NoSuchEntity")},
		fix:      "Create the IAM OIDC provider for the cluster's issuer.",
		commands: []string{p.aws("iam", "create-open-id-connect-provider",
			"--url", issuer, "--client-id-list", "sts.amazonaws.com")},
		blames: byAction(nameOf(issuer), "iam:DeleteOpenIDConnectProvider"),
	}}
}

// missingTrust finds a role that is gone, or that trusts only other clusters, as one copied from them does.
func missingTrust(p *pass) []cniReason {
	shown := &p.cluster.Kubernetes
	role := p.cluster.Roles[shown.CNIRole]
	name := nameOf(shown.CNIRole)
	issuers, known := role.TrustedIssuers.Get()
	switch {
	case shown.CNIRole == "" || cniRoleSource(p) != evidence.WebIdentity:
		return nil
	case role.Gone:
		return []cniReason{{
			because:  "aws-node's own role, " + name + ", does not exist",
			evidence: []Evidence{field("iam:GetRole", shown.CNIRole, "NoSuchEntity")},
			fix: "Create the role " + name + " again, with AmazonEKS_CNI_Policy and " +
				"trust in the cluster's OIDC provider.",
			blames: byAction(name, "iam:DeleteRole"),
		}}
	case !known || slices.Contains(issuers, shown.Issuer):
		return nil
	}
	cited := field("trust policy of "+name, "Principal.Federated", "["+strings.Join(issuers, ", ")+"]")
	return []cniReason{{
		because:  "aws-node's own role, " + name + ", does not trust this cluster's OIDC provider",
		evidence: []Evidence{cited.noted("it does not include " + shown.Issuer)},
		fix: "Name " + shown.Issuer + " in the trust policy of " + name +
			", in both its principal and its condition.",
		blames: byAction(name, "iam:UpdateAssumeRolePolicy"),
	}}
}

func missingIdentityAgent(p *pass) []cniReason {
	sets, read := p.cluster.Kubernetes.DaemonSets.Get()
	isAgent := func(name string) bool { return strings.Contains(name, "pod-identity-agent") }
	if !read || cniRoleSource(p) != evidence.PodIdentity || slices.ContainsFunc(sets, isAgent) {
		return nil
	}
	if hasReadyLinuxNode(p.cluster, pluginRunsInPod) {
		return nil // it is in another namespace
	}
	return []cniReason{{
		because:  "aws-node gets its role through Pod Identity, and kube-system has no " + podIdentityAgent,
		evidence: []Evidence{field("kube-system", "DaemonSets", strings.Join(sets, ", "))},
		fix:      "Install the add-on " + podIdentityAgent + ".",
		commands: []string{p.aws("eks", "create-addon", "--cluster-name", p.cluster.Name,
			"--addon-name", podIdentityAgent)},
		blames: byAction(podIdentityAgent, "eks:DeleteAddon"),
	}}
}

// refusedPods returns the failures to create a network pod that the node is seen to lack.
func refusedPods(p *pass) []evidence.Event {
	node := p.node()
	if node == nil || node.IsReady() || !node.Pods.Known {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.cluster.Kubernetes.PodRefusals), func(refusal evidence.Event) bool {
		set := nameOf(refusal.Object)
		hasPod := slices.ContainsFunc(node.Pods.Value, func(pod evidence.Pod) bool { return pod.DaemonSet == set })
		return hasPod || !runsDaemonSet(p, set)
	})
}

func citeRefusedPod(refusal evidence.Event) Evidence {
	return field("event of "+refusal.Object, "FailedCreate", refusal.Message)
}

// refusalReasons leaves a webhook's refusal to its own rule.
func refusalReasons(p *pass) (reasons []cniReason) {
	for _, refusal := range refusedPods(p) {
		if !refusingWebhook.MatchString(refusal.Message) {
			reasons = append(reasons, cniReason{
				because:  "the API server refuses to create the pod of " + nameOf(refusal.Object),
				evidence: []Evidence{citeRefusedPod(refusal)},
				fix: "Remove the limit that the event names from kube-system, " +
					"such as a quota or a Pod Security level.",
			})
		}
	}
	return reasons
}

// explain puts the reasons into a fault, in place of its general words.
func (f *fault) explain(reasons []cniReason) {
	var causes, fixes []string
	f.commands = nil
	for _, reason := range reasons {
		causes = append(causes, reason.because)
		fixes = append(fixes, reason.fix)
		f.evidence = append(f.evidence, reason.evidence...)
		f.commands = append(f.commands, reason.commands...)
		if reason.commands == nil && len(reasons) > 1 {
			f.byHand = append(f.byHand, reason.fix)
		}
		if len(f.blames.Resources) == 0 {
			f.blames = reason.blames
		}
	}
	f.summary = "The nodes have no network plugin and stay NotReady, because " + strings.Join(causes, ". Also, ") + "."
	f.fix = strings.Join(fixes, " ")
}
