package analyzers

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

// This file has the checks that apply only to a Terraform plan, where the cluster and its nodes may not
// exist yet.

// adaptToTerraformPlan fits a fault to a Terraform plan. It cites the resource to change and what the plan
// deletes from it. It drops the commands, because Terraform would undo what they do.
func adaptToTerraformPlan(p *pass, f *fault) {
	planned := p.cluster.TerraformPlan
	if planned == nil {
		return
	}
	f.commands = nil
	if p.rule.stage == stageAuth {
		f.resource = cmp.Or(f.resource, p.launch.role)
	}
	if address := planned.Addresses[f.resource]; address != "" {
		f.evidence = append(f.evidence, citeField("the plan", f.resource, address))
	}
	deleted := planned.Deletes[f.resource]
	for _, address := range deleted[:min(len(deleted), mostProblems)] {
		f.evidence = append(f.evidence, citeField("the plan", "delete", address))
	}
	if len(deleted) > 0 {
		f.fix = "Keep " + joinWords(deleted) + ", which the plan deletes, or replace it. " + f.fix
	}
}

// checkPlannedPlugin reports a cluster whose nodes the plan leaves without a network plugin.
func checkPlannedPlugin(p *pass) {
	addon := p.cluster.Addons["vpc-cni"]
	f := fault{effect: blocksReady}
	switch {
	case !runsSystemPods(p):
		return
	case slices.Contains(addon.WaitsFor, p.group.Address):
		f.summary = "The vpc-cni add-on waits for this group, and the group waits for Ready nodes, " +
			"which need the add-on. The apply will fail."
		f.evidence = []Evidence{citeField(addon.Address, "waits for", p.group.Address)}
		f.fix = "Create the add-on before the group. In terraform-aws-eks, set before_compute = true for vpc-cni."
	case addon.Gone && addon.Address != "": // Terraform had the add-on
		f.summary = "The plan deletes the vpc-cni add-on with its pods, so new nodes stay NotReady."
		f.evidence = []Evidence{citeField("the plan", "delete", addon.Address)}
		f.fix = "Keep the add-on, or install another network plugin first."
	case addon.Gone:
		f.summary = "The cluster gets no default add-ons, and the plan has no vpc-cni or other network plugin, " +
			"so the nodes stay NotReady."
		f.evidence = []Evidence{citeField("cluster "+p.cluster.Name, "bootstrap_self_managed_addons", "false")}
		f.fix = "Add the vpc-cni and kube-proxy add-ons. In terraform-aws-eks, set before_compute = true for vpc-cni."
		// Only a managed group with nodes makes the apply wait. For another, a later step may install a plugin.
		if !p.group.Kind.IsManaged() || p.group.Desired == evidence.Known(0) {
			f.confidence = possible
		}
	case !p.cluster.Kubernetes.DaemonSets.Known:
		p.skipWithout("the cluster's network plugin")
		return
	default:
		return
	}
	p.report(f)
}

// checkNewAddress reports a NAT gateway whose address AWS has yet to choose, so that no fixed list can hold it.
func checkNewAddress(p *pass) {
	access := p.cluster.Access.Value
	// A /8 or wider may hold any address that AWS chooses, and so may a value that is not known yet.
	isWide := func(cidr string) bool {
		prefix, err := netip.ParsePrefix(cidr)
		return err != nil || prefix.Bits() <= 8
	}
	if access.Private || len(access.PublicCIDRs) == 0 || slices.ContainsFunc(access.PublicCIDRs, isWide) {
		return
	}
	cited := citeField("cluster "+p.cluster.Name, "publicAccessCidrs", strings.Join(access.PublicCIDRs, ", "))
	for _, from := range tracePaths(p) {
		for _, gateway := range p.cluster.VPC.NATGateways.Value {
			isOnPath := func(hop netpath.Hop) bool { return hop.Name == gateway.ID }
			toAPI := from.paths[0]
			if !gateway.NewAddress || toAPI.Status() == netpath.Blocked || !slices.ContainsFunc(toAPI.Hops, isOnPath) {
				continue
			}
			p.report(fault{
				summary: "The nodes cannot reach the API server. Private access is off, " +
					"and the public access CIDRs cannot include the address that their new NAT gateway will get.",
				evidence: []Evidence{cited},
				fix: "Turn on private endpoint access, or add the NAT gateway's Elastic IP to the list by " +
					"reference.",
				subnet: from.subnet,
			})
		}
	}
}

// isUndecided says whether a Terraform plan does not yet show if the node role is allowed one of the actions.
func isUndecided(p *pass, actions []string) bool {
	return p.cluster.TerraformPlan != nil && slices.ContainsFunc(actions, func(action string) bool {
		return p.cluster.Roles[p.launch.role].Decisions[action] == evidence.Undecided
	})
}
