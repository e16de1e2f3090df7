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
	explain: "With private access off, nodes reach the API server as anyone on the internet does, so the address " +
		"that they leave from, their NAT gateway's or their own, must be in publicAccessCidrs. " +
		"With private access on, the list does not apply to them.",
	fix:      "Turn on private endpoint access, or add the nodes' public address to publicAccessCidrs.",
	links:    []string{userGuide("cluster-endpoint")},
	symptoms: []string{"endpoint-unreachable", "cni-not-ready"},
	check:    checkPublicAccessCIDRs,
})

func checkPublicAccessCIDRs(p *pass) {
	checkNewAddress(p)
	for _, b := range blockedHops(p) {
		if b.Obstacle != netpath.AllowList {
			continue
		}
		cidrs := slices.Concat(p.cluster.Access.Value.PublicCIDRs, addressesOutsideAllowList(p))
		reportBlock(p, b, "Add "+b.Peer+" to the cluster's publicAccessCidrs, "+
			"or turn on private endpoint access, which needs no list.",
			awsCommand(p, "eks", "update-cluster-config", "--name", p.cluster.Name, "--resources-vpc-config",
				`publicAccessCidrs=`+strings.Join(cidrs, ",")))
	}
}

// addressesOutsideAllowList lists the public addresses that the cluster refuses, for all of the group's subnets.
// The fix needs them all, because an update replaces the whole list.
func addressesOutsideAllowList(p *pass) []string {
	var cidrs []string
	next := newPass(p.snapshot, p.cluster, p.group, nodeLogs{}, p.cache)
	for _, b := range slices.Concat(blockedHops(next), blockedHops(p)) {
		if b.Obstacle == netpath.AllowList {
			cidrs = appendNew(cidrs, b.Peer)
		}
	}
	return cidrs
}
