package preflight

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

const cniAddon = "vpc-cni"

// placeAddons gives each add-on and Pod Identity association to its cluster.
func (b *builder) placeAddons() {
	for _, r := range b.all("aws_eks_addon", "aws_eks_pod_identity_association") {
		key := b.clusterNamedBy(r)
		if c := b.byKey[key]; c != nil {
			c.addons = append(c.addons, r)
		}
		isAboutPlugin := r.at("addon_name").text == cniAddon || r.at("service_account").text == "aws-node"
		isOtherPlugin := !isAboutPlugin && (r.at("addon_name").unknown || pluginWord.MatchString(r.at("addon_name").text))
		b.hidden.plugin = b.hidden.plugin || isOtherPlugin || (isAboutPlugin && key == clusterKey{})
	}
}

// addAddons works out whether the cluster will have the VPC CNI, when, and with whose role.
func (b *builder) addAddons(c *cluster) {
	if b.hidden.plugin || b.hidden.scripts {
		return
	}
	var plugin *instance
	var source evidence.RoleSource
	for _, r := range c.addons {
		if r.at("addon_name").text == cniAddon {
			plugin = r
		}
		switch {
		case r == plugin && r.at("service_account_role_arn").set():
			source = evidence.WebIdentity
		case r == plugin && r.at("pod_identity_association").set(), r.at("service_account").text == "aws-node":
			source = evidence.PodIdentity
		}
	}
	made := &c.Cluster
	startsBare := c.resource.isNew() && c.resource.at("bootstrap_self_managed_addons").isFalse
	removed := b.removedPlugin(c)
	switch {
	case plugin == nil && removed != nil:
		made.Addons = map[string]evidence.Addon{cniAddon: {Gone: true, Address: removed.address}}
		return
	case plugin == nil && startsBare:
		made.Addons = map[string]evidence.Addon{cniAddon: {Gone: true}}
		return
	case plugin == nil && !c.resource.isNew():
		return
	case plugin != nil:
		addon := evidence.Addon{Address: plugin.address, OwnRole: source != "", RoleSource: source}
		if startsBare {
			addon.WaitsFor = b.awaitedGroups(c, plugin)
		}
		made.Addons = map[string]evidence.Addon{cniAddon: addon}
	}
	made.Kubernetes.DaemonSets = evidence.Known([]string{"aws-node", "kube-proxy"})
	made.Kubernetes.CNIOwnRole = evidence.Known(source != "")
	made.Kubernetes.CNIRoleSource = source
}

// removedPlugin returns the add-on, if the plan deletes it along with its pods.
func (b *builder) removedPlugin(c *cluster) *instance {
	for _, r := range b.former["aws_eks_addon"] {
		isOurs := r.at("addon_name").text == cniAddon && r.at("cluster_name").text == c.Cluster.Name
		if isOurs && r.deleted && !r.at("preserve").isTrue {
			return r
		}
	}
	return nil
}

// awaitedGroups lists the new managed groups that Terraform creates before the add-on. EKS does not
// finish one until its nodes are Ready, unless it starts with none.
func (b *builder) awaitedGroups(c *cluster, addon *instance) []string {
	before := predecessors{b.plan, map[*instance]bool{}, map[*module]bool{}}
	before.visit(addon)
	var addresses []string
	for _, group := range c.members {
		size := group.at("scaling_config", "desired_size")
		if group.kind == "aws_eks_node_group" && group.created && size.number > 0 && before.instances[group] {
			addresses = append(addresses, group.address)
		}
	}
	return addresses
}

// predecessors gathers the resources that one waits for, through depends_on and its references.
type predecessors struct {
	*plan
	instances map[*instance]bool
	modules   map[*module]bool
}

func (p predecessors) visit(r *instance) {
	if p.instances[r] {
		return
	}
	p.instances[r] = true
	if r.config == nil {
		return
	}
	p.dependencies(r.module, r.config.DependsOn)
	for m := r.module; m.call != nil; m = m.parent {
		p.dependencies(m.parent, m.call.DependsOn)
	}
	for name, given := range r.config.Expressions {
		if given == nil {
			continue
		}
		// A reference to a module's output waits only for what that output is made of.
		isModule := func(reference string) bool { return strings.HasPrefix(reference, "module.") }
		p.dependencies(r.module, slices.DeleteFunc(longest(given.References), isModule))
		for _, group := range (search{p.plan, "aws_eks_node_group", false}).from(r, name).found {
			p.instances[group] = true
		}
	}
}

func (p predecessors) dependencies(in *module, names []string) {
	for _, name := range names {
		steps := splitAddress(name)
		if len(steps) < 2 {
			continue
		}
		for _, r := range in.resources[steps[0].name+"."+steps[1].name].all {
			p.visit(r)
		}
		if steps[0].name != "module" || len(steps) > 2 {
			continue
		}
		for _, m := range in.children[steps[1].name].all {
			if p.modules[m] {
				continue
			}
			p.modules[m] = true
			for _, group := range m.created["aws_eks_node_group"] {
				p.instances[group] = true
			}
		}
	}
}
