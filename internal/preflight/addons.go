package preflight

// This file works out whether a planned cluster will have a network plugin when its nodes start.

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

const cniAddon = "vpc-cni"

// assignAddons gives each add-on and Pod Identity association to its cluster.
func (b *builder) assignAddons() {
	for _, res := range b.ofKinds("aws_eks_addon", "aws_eks_pod_identity_association") {
		key := b.clusterNamedBy(res)
		if cluster := b.byKey[key]; cluster != nil {
			cluster.addons = append(cluster.addons, res)
		}
		// Note whether the plan may change a network plugin in a way that cannot be followed here.
		name := res.at("addon_name")
		isAboutCNI := name.text == cniAddon || res.at("service_account").text == "aws-node"
		mayBeOtherPlugin := !isAboutCNI && (name.unknown || pluginWord.MatchString(name.text))
		isForUnknownCluster := isAboutCNI && key == clusterKey{}
		b.hidden.plugin = b.hidden.plugin || mayBeOtherPlugin || isForUnknownCluster
	}
}

// addCNI works out whether the cluster will have the VPC CNI, when it is installed, and which role it uses.
func addCNI(cluster *plannedCluster, p *plan) {
	plugin, roleSource := cluster.cniAddon()
	described := &cluster.Cluster
	startsWithoutCNI := cluster.resource.isNew() && cluster.resource.at("bootstrap_self_managed_addons").isFalse
	removed := removedCNI(p, described.Name)
	switch {
	case plugin != nil:
		addon := evidence.Addon{Address: plugin.address, OwnRole: roleSource != "", RoleSource: roleSource}
		if startsWithoutCNI {
			addon.WaitsFor = awaitedGroups(p, cluster, plugin)
		}
		described.Addons = map[string]evidence.Addon{cniAddon: addon}
	case removed != nil:
		described.Addons = map[string]evidence.Addon{cniAddon: {Gone: true, Address: removed.address}}
		return
	case startsWithoutCNI:
		described.Addons = map[string]evidence.Addon{cniAddon: {Gone: true}}
		return
	case !cluster.resource.isNew():
		return // The plan does not show what an existing cluster runs.
	}
	described.Kubernetes.DaemonSets = evidence.Known([]string{"aws-node", "kube-proxy"})
	described.Kubernetes.CNIOwnRole = evidence.Known(roleSource != "")
	described.Kubernetes.CNIRoleSource = roleSource
}

// cniAddon returns the cluster's VPC CNI add-on, or nil. roleSource is empty if the CNI uses the node role.
func (c *plannedCluster) cniAddon() (addon *resource, roleSource evidence.RoleSource) {
	for _, res := range c.addons {
		isCNI := res.at("addon_name").text == cniAddon
		if isCNI {
			addon = res
		}
		switch {
		case isCNI && res.at("service_account_role_arn").isSet():
			roleSource = evidence.WebIdentity
		case isCNI && res.at("pod_identity_association").isSet(), res.at("service_account").text == "aws-node":
			roleSource = evidence.PodIdentity
		}
	}
	return addon, roleSource
}

// removedCNI returns the cluster's VPC CNI add-on if the plan deletes it together with its pods, or nil.
func removedCNI(p *plan, clusterName string) *resource {
	for _, res := range p.before["aws_eks_addon"] {
		isCNI := res.at("addon_name").text == cniAddon && res.at("cluster_name").text == clusterName
		if isCNI && res.deleted && !res.at("preserve").isTrue {
			return res
		}
	}
	return nil
}

// awaitedGroups returns the addresses of the new managed node groups that Terraform creates before the add-on.
// EKS does not finish a node group until its nodes are Ready, unless it starts with no nodes.
func awaitedGroups(p *plan, cluster *plannedCluster, addon *resource) []string {
	earlier := predecessors{plan: p, resources: map[*resource]bool{}, modules: map[*module]bool{}}
	earlier.visit(addon)
	var addresses []string
	for _, group := range cluster.groupResources {
		isNewManaged := group.kind == "aws_eks_node_group" && group.created
		hasNodes := group.at("scaling_config", "desired_size").number > 0
		if isNewManaged && hasNodes && earlier.resources[group] {
			addresses = append(addresses, group.address)
		}
	}
	return addresses
}

// predecessors collects the resources that Terraform creates before a given one, because of depends_on or
// references.
type predecessors struct {
	*plan
	resources map[*resource]bool
	modules   map[*module]bool
}

// visit adds a resource and all that it waits for.
func (p predecessors) visit(res *resource) {
	if p.resources[res] {
		return
	}
	p.resources[res] = true
	if res.config == nil {
		return
	}
	p.dependencies(res.module, res.config.DependsOn)
	for mod := res.module; mod.call != nil; mod = mod.parent {
		p.dependencies(mod.parent, mod.call.DependsOn)
	}
	for name, given := range res.config.Expressions {
		if given == nil {
			continue
		}
		// A reference to a module's output does not wait for the whole module, so those are traced one by one below.
		isModule := func(reference string) bool { return strings.HasPrefix(reference, "module.") }
		p.dependencies(res.module, slices.DeleteFunc(withoutPrefixes(given.References), isModule))
		for _, group := range p.traceList("aws_eks_node_group").from(res, name).found {
			p.resources[group] = true
		}
	}
}

// dependencies adds the resources and modules with these names. Of a module, only its node groups are added.
func (p predecessors) dependencies(in *module, names []string) {
	for _, name := range names {
		// A name is "aws_iam_role.node" or "module.eks", perhaps with an attribute after it.
		steps := splitAddress(name)
		if len(steps) < 2 {
			continue
		}
		for _, res := range in.resources[steps[0].name+"."+steps[1].name].all {
			p.visit(res)
		}
		if steps[0].name != "module" || len(steps) > 2 {
			continue
		}
		for _, mod := range in.children[steps[1].name].all {
			if p.modules[mod] {
				continue
			}
			p.modules[mod] = true
			for _, group := range mod.created["aws_eks_node_group"] {
				p.resources[group] = true
			}
		}
	}
}
