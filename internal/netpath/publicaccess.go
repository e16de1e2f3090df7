package netpath

import (
	"cmp"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// publicAccess is VPC Block Public Access on the way out through the NAT gateway or, with nil,
// straight through an internet gateway. It is no hop where it cannot apply.
//
// AWS does not say whether a subnet's mode allows for exclusions, so they are looked up as well.
func (t *tracer) publicAccess(nat *evidence.NATGateway) []Hop {
	edge := t.subnet
	excludable := t.subnet.ID
	if nat != nil {
		// A regional NAT gateway is in no subnet, so only an exclusion of the VPC is sure to cover it.
		excludable = cmp.Or(nat.Subnet, t.vpc.ID)
		if own, found := FindSubnet(t.vpc, nat.Subnet); found {
			edge = own
		}
	}
	mode := edge.PublicAccessBlock
	if mode != evidence.BlockBidirectional && (mode != evidence.BlockIngress || nat != nil) {
		return nil
	}
	excluded := func(matches func(evidence.Exclusion) bool) bool {
		return slices.ContainsFunc(t.vpc.Exclusions.Value, matches)
	}
	covers := func(e evidence.Exclusion) bool { return e.Resource == t.vpc.ID || e.Resource == excludable }
	hop := Hop{Name: "VPC Block Public Access", Status: Unknown}
	switch {
	case !t.vpc.Exclusions.Known:
		hop.Note = "its mode is " + mode + ", and its exclusions could not be read"
	case excluded(func(e evidence.Exclusion) bool { return covers(e) && (nat != nil || !e.EgressOnly) }):
		hop.Status = Open
	case excluded(covers):
		hop.Note = "an egress-only exclusion may let out only what goes through a NAT gateway"
	case excluded(func(e evidence.Exclusion) bool { return e.Resource == t.subnet.ID || excludable == t.vpc.ID }):
		hop.Note = "a subnet is excluded, and the NAT gateway may not be"
	default:
		hop.Status = Blocked
		hop.Obstacle = PublicAccessBlock
		hop.Resource = excludable
		hop.Setting = "InternetGatewayBlockMode: " + mode
		hop.ThroughNAT = nat != nil
		hop.Note = "the mode " + mode + " closes the internet gateway to " + excludable + ", which has no exclusion"
	}
	return []Hop{hop}
}
