package analyzers

import (
	"regexp"
	"strconv"

	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

// fewAddresses is the number of free addresses below which a subnet is reported. Even a small node and the CNI's
// first pool of addresses take about that many.
const fewAddresses = 6

var addressFailure = launchErrorKind{
	match: regexp.MustCompile(`InsufficientFreeAddresses\w*|not (?:have )?enough free addresses|` +
		`insufficient free addresses`),
	summary: "The group's subnets have no free address for a new instance.",
	fix: "Give the group a subnet with free addresses, or free some: lower the CNI's WARM_IP_TARGET, " +
		"or delete unattached network interfaces.",
}

var _ = register(rule{
	id:       "subnet-ips-exhausted",
	stage:    stageLaunch,
	title:    "The subnet has no free addresses",
	explain:  "A node takes one address to launch, and the VPC CNI then takes more from the same subnet for its pods.",
	fix:      addressFailure.fix,
	links:    []string{userGuide("network-reqs")},
	symptoms: []string{"cni-not-ready"},
	check:    checkFreeAddresses,
	signatures: []signature{
		{
			loggedBy: logs.Plugin,
			contains: "sufficient",
			match:    regexp.MustCompile(`InsufficientFreeAddressesInSubnet|aren't sufficient free Ipv4 addresses`),
			example: "Failed to allocate a private IP/Prefix addresses on ENI eni-1: " +
				"InsufficientFreeAddressesInSubnet: The specified subnet does not have enough free addresses to " +
				"satisfy the request.",
			checkedIn: closedAWS.seenIn("aws/amazon-vpc-cni-k8s#1773"),
			fault: fault{
				effect:  blocksReady,
				summary: "The CNI finds no free address in the node's subnet.",
			},
		},
		{
			loggedBy: logs.Plugin,
			contains: "InsufficientCidrBlocks",
			example: "Failed to allocate a private IP/Prefix addresses on ENI eni-1: InsufficientCidrBlocks: " +
				"The specified subnet does not have enough free cidr blocks to satisfy the request.",
			checkedIn: closedAWS.seenIn("aws/amazon-vpc-cni-k8s#1585"),
			fault: fault{
				effect:  blocksReady,
				summary: "The CNI finds no free /28 prefix in the node's subnet.",
			},
		},
	},
})

// checkFreeAddresses reports a launch that found no free address, and a subnet that has few or none.
func checkFreeAddresses(p *pass) {
	if reportLaunchError(p, addressFailure) && !p.isNextLaunch() {
		return
	}
	if !p.cluster.VPC.Subnets.Known {
		p.skipWithout("the VPC's subnets")
	} else if p.cluster.VPC.Partial {
		p.skipWithout("the number of addresses in use")
	}
	var f fault
	var lowSubnets []string
	fullSubnets := 0
	for _, id := range p.launch.subnets {
		subnet, found := netpath.FindSubnet(&p.cluster.VPC, id)
		if !found || !subnet.CIDR.IsValid() || subnet.FreeAddresses >= fewAddresses {
			continue
		}
		lowSubnets = append(lowSubnets, id)
		f.evidence = append(f.evidence, citeField(id, "AvailableIpAddressCount", strconv.Itoa(subnet.FreeAddresses)))
		if subnet.FreeAddresses == 0 {
			fullSubnets++
		}
	}
	switch {
	case lowSubnets == nil:
		return
	case p.isNextLaunch() && fullSubnets == len(p.launch.subnets):
		f.summary = "The next instance cannot launch, because there is no free address in the subnet " +
			joinWords(lowSubnets) + "."
	case p.isNextLaunch():
		f.severity = Warning
		f.summary = "Too few addresses are left for a node and its pods in the subnet " + joinWords(lowSubnets) + "."
	case p.node() != nil && fullSubnets > 0:
		f.effect = blocksReady
		f.summary = "The CNI can get no address for pods, because the subnet " + lowSubnets[0] + " is full."
	default:
		return
	}
	p.report(f)
}
