package netpath

import (
	"cmp"
	"fmt"

	"eksjoin-doctor/internal/evidence"
)

// This file checks VPC Block Public Access, an account setting that closes internet gateways. Its bidirectional
// mode blocks all traffic. Its ingress mode lets a NAT gateway's traffic out, but not that of a node with its own
// public address. An exclusion exempts a VPC or a subnet, either in both directions or egress-only.

// publicAccessHops returns the hop for Block Public Access, or no hop if the block does not apply. nat is the NAT
// gateway through which the traffic leaves, or nil if it goes straight from the node to an internet gateway.
//
// AWS does not document whether a subnet's mode already takes exclusions into account, so they are checked too.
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

	isRegionalNAT := toExclude == t.vpc.ID
	var isExcluded, isEgressOnly, mayBeExcluded bool
	for _, exclusion := range t.vpc.Exclusions.Value {
		covers := exclusion.Resource == t.vpc.ID || exclusion.Resource == toExclude
		// An egress-only exclusion is certain to work only for a NAT gateway.
		modeIsEnough := throughNAT || !exclusion.EgressOnly
		isOfNodeSubnet := exclusion.Resource == t.subnet.ID
		switch {
		case covers && modeIsEnough:
			isExcluded = true
		case covers:
			isEgressOnly = true
		case isOfNodeSubnet, isRegionalNAT:
			// The exclusion is for a subnet that the NAT gateway is not in. It may still help if that is the
			// node's own subnet, or if the gateway is regional and so in no subnet.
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
