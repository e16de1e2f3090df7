package analyzers

import (
	"slices"
	"strconv"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

var _ = register(rule{
	id:    "security-group-blocks",
	stage: stageNetwork,
	title: "Security groups stop traffic from the nodes to the API server",
	explain: "kubelet connects to the API server on TCP 443. The node's security groups must allow that outbound. " +
		"If private endpoint access is on, a security group of the control plane must allow it inbound. The cluster " +
		"security group allows both between its members, but EKS does not add it to a launch template that lists " +
		"its own security groups.",
	fix: "Add the cluster security group to the launch template, or allow TCP 443 from the nodes' security group " +
		"to the control plane's.",
	links:    []string{userGuide("sec-group-reqs"), userGuide("launch-templates")},
	symptoms: networkSymptoms,
	check:    checkSecurityGroups,
})

// checkSecurityGroups reports each security group that blocks the path to the API server. A hop is one step of
// that path.
func checkSecurityGroups(p *pass) {
	for _, b := range blockedHops(p) {
		if !b.stopsAPI() || (b.Obstacle != netpath.GroupInbound && b.Obstacle != netpath.GroupOutbound) {
			continue
		}
		fix, open := openSecurityGroup(p, b)
		clusterGroup := p.cluster.Access.Value.ClusterSecurityGroup
		hasClusterGroup := clusterGroup == "" || slices.Contains(p.launch.securityGroups, clusterGroup)
		needsClusterGroup := b.Obstacle == netpath.GroupInbound && !hasClusterGroup
		if needsClusterGroup && !p.isFromFiles() && (isPool(p.group) || !admitsControlPlane(p)) {
			reportMissingClusterGroup(p, b, clusterGroup)
			continue
		}
		if needsClusterGroup && p.group.Kind.IsManaged() {
			fix += " The launch template lists its own security groups, so EKS does not add the cluster's."
		}
		reportBlock(p, b, fix, open)
	}
}

// kubeletPort is where the control plane calls a node, for logs, exec and metrics.
const kubeletPort = 10250

// admitsControlPlane says whether the nodes' own groups are set up for a cluster, so that only port 443 is missing.
func admitsControlPlane(p *pass) bool {
	return slices.ContainsFunc(p.cluster.VPC.SecurityGroups.Value, func(group evidence.SecurityGroup) bool {
		return slices.Contains(p.launch.securityGroups, group.ID) &&
			slices.ContainsFunc(group.Inbound, func(rule evidence.GroupRule) bool {
				return rule.Ports.Has(kubeletPort)
			})
	})
}

// reportMissingClusterGroup reports a block whose fix is to give the nodes the cluster security group.
func reportMissingClusterGroup(p *pass, b blockedHop, clusterGroup string) {
	reportBlock(p, b, "Add the cluster security group, "+clusterGroup+", to the nodes' security groups"+newVersionFix+
		" A rule for TCP 443 from "+b.Peer+" is not enough: the nodes would register, "+
		"but DNS and kubelet's port would stay blocked.")
	reported := p.faults[len(p.faults)-1]
	reported.fixChanges = groupsSetting
	reported.classPatch = `{"op":"add","path":"/spec/securityGroupSelectorTerms/-","value":{"id":` +
		strconv.Quote(clusterGroup) + `}}`
}
