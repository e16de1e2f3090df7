package netpath

import (
	"cmp"
	"fmt"

	"eksjoin-doctor/internal/evidence"
)

// publicAccessHops checks VPC Block Public Access for traffic that leaves through the NAT gateway. If nat is
// nil, the traffic goes straight from the node to an internet gateway. It returns no hop if the block does not
// apply.
//
// AWS does not document whether a subnet's mode already takes exclusions into account, so they are checked
// too.
func (t *tracer) publicAccessHops(nat *evidence.NATGateway) []Hop {
	mode := t.subnet.PublicAccessBlock
	// toExclude is the resource that would need an exclusion.
	toExclude := t.subnet.ID
	throughNAT := nat != nil
	if throughNAT {
		// A regional NAT gateway is in no subnet, so only an exclusion of the whole VPC certainly covers it.
		toExclude = cmp.Or(nat.Subnet, t.vpc.ID)
		if natSubnet, found := FindSubnet(t.vpc, nat.Subnet); found {
			mode = natSubnet.PublicAccessBlock
		}
	}
	applies := mode == evidence.BlockBidirectional || (mode == evidence.BlockIngress && !throughNAT)
	if !applies {
		return nil
	}

	var isExcluded, isEgressOnly, mayBeExcluded bool
	for _, exclusion := range t.vpc.Exclusions.Value {
		covers := exclusion.Resource == t.vpc.ID || exclusion.Resource == toExclude
		switch {
		case covers && (throughNAT || !exclusion.EgressOnly):
			isExcluded = true
		case covers:
			isEgressOnly = true
		case exclusion.Resource == t.subnet.ID, toExclude == t.vpc.ID:
			mayBeExcluded = true
		}
	}
	hop := Hop{Name: "VPC Block Public Access", Status: Unknown}
	switch {
	case !t.vpc.Exclusions.Known:
		hop.Note = "its mode is " + mode + ", and its exclusions could not be read"
	case isExcluded:
		hop.Status = Open
	case isEgressOnly:
		hop.Note = "the exclusion is egress-only, which may not cover traffic that has no NAT gateway"
	case mayBeExcluded:
		hop.Note = "a subnet has an exclusion, which may not cover the NAT gateway"
	default:
		hop.Status = Blocked
		hop.Obstacle = PublicAccessBlock
		hop.Resource = toExclude
		hop.Setting = "InternetGatewayBlockMode: " + mode
		hop.ThroughNAT = throughNAT
		hop.Note = toExclude + " has no exclusion"
		hop.Problem = fmt.Sprintf("VPC Block Public Access, in the mode %s, blocks the internet gateway for %s.",
			mode, toExclude)
	}
	return []Hop{hop}
}
