package analyzers

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/netpath"
)

var _ = register(rule{
	id:    "public-access-cidr",
	stage: stageNetwork,
	title: "The nodes' public address is not in the cluster's public access CIDRs",
	explain: "If private endpoint access is off, the nodes reach the API server over the internet. Their public IP " +
		"address, which is usually their NAT gateway's, must then be in the cluster's public access CIDRs " +
		"(publicAccessCidrs). If private access is on, that list does not apply to the nodes.",
	fix:      "Turn on private endpoint access, or add the nodes' public IP address to the public access CIDRs.",
	links:    []string{userGuide("cluster-endpoint")},
	symptoms: []string{"endpoint-unreachable", "cni-not-ready"},
	check:    checkPublicAccessCIDRs,
})

// checkPublicAccessCIDRs reports a subnet whose nodes reach the API server from an address that it does not allow.
func checkPublicAccessCIDRs(p *pass) {
	checkNewAddress(p)
	for _, b := range blockedHops(p) {
		if b.Obstacle != netpath.PublicAccessCIDRs {
			continue
		}
		cidrs := slices.Concat(p.cluster.Access.Value.PublicCIDRs, addressesOutsideAllowList(p))
		fix := "Add " + b.Peer + " to the cluster's public access CIDRs, or turn on private endpoint access."
		update := awsCommand(p, "eks", "update-cluster-config", "--name", p.cluster.Name,
			"--resources-vpc-config", "publicAccessCidrs="+strings.Join(cidrs, ","))
		reportBlock(p, b, fix, update)
	}
}

// addressesOutsideAllowList lists the public addresses that the cluster refuses, for all of the group's subnets.
// The fix needs them all, because an update replaces the whole list.
func addressesOutsideAllowList(p *pass) []string {
	var cidrs []string
	next := newPass(p.snapshot, p.cluster, p.group, nodeLogs{}, p.cache)
	for _, b := range slices.Concat(blockedHops(next), blockedHops(p)) {
		if b.Obstacle == netpath.PublicAccessCIDRs {
			cidrs = appendNew(cidrs, b.Peer)
		}
	}
	return cidrs
}
