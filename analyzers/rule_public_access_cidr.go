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
	explain: "With private access off, nodes reach the API server as anyone on the internet does, so the address that they leave " +
		"from, their NAT gateway's or their own, must be in publicAccessCidrs. With private access on, the list does not apply to them.",
	fix:      "Turn on private endpoint access, or add the nodes' public address to publicAccessCidrs.",
	links:    []string{userGuide("cluster-endpoint")},
	symptoms: []string{"endpoint-unreachable", "cni-not-ready"},
	check: func(p *pass) {
		checkNewAddress(p)
		for _, b := range p.blocks() {
			if b.Obstacle != netpath.AllowList {
				continue
			}
			cidrs := slices.Concat(p.cluster.Access.Value.PublicCIDRs, addressesOutsideAllowList(p))
			p.reportBlock(b, "Add "+b.Peer+" to the cluster's publicAccessCidrs, or turn on private endpoint access, which needs no list.",
				p.aws("eks", "update-cluster-config", "--name", p.cluster.Name, "--resources-vpc-config", `publicAccessCidrs=`+strings.Join(cidrs, ",")))
		}
	},
})

// addressesOutsideAllowList covers every subnet of the group, as each update replaces the whole list.
func addressesOutsideAllowList(p *pass) []string {
	var cidrs []string
	next := newPass(p.snapshot, p.cluster, p.group, subject{}, p.shared)
	for _, b := range slices.Concat(next.blocks(), p.blocks()) {
		if b.Obstacle == netpath.AllowList {
			cidrs = appendNew(cidrs, b.Peer)
		}
	}
	return cidrs
}
