// Package netpath works out, from a VPC's configuration, whether HTTPS from a node gets through.
//
// A Path is a list of hops, such as a security group or a route table. A hop is blocked only if it certainly
// stops the traffic. A hop that could not be read, or that stops only some of the traffic, is unknown.
package netpath

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// Status says whether a hop, or a whole path, lets the traffic through.
type Status string

// The statuses.
const (
	Open    Status = "open"
	Blocked Status = "blocked"
	Unknown Status = "unknown"
)

// Obstacle is the way in which a hop blocks.
type Obstacle int

// The obstacles.
const (
	GroupOutbound       Obstacle = iota + 1 // The node's security groups do not let the traffic out.
	GroupInbound                            // The destination's security groups do not let it in.
	ACLInbound                              // A network ACL does not let it into a subnet.
	ACLOutbound                             // A network ACL does not let it out of a subnet.
	NoRoute                                 // The node's subnet has no default route.
	DeadRoute                               // A route is a blackhole, or its NAT gateway leads nowhere.
	NoPublicAddress                         // The route is to an internet gateway, but the node has no public IP.
	PublicAccessCIDRs                       // The cluster's public access CIDRs do not include the node's address.
	PublicAccessBlock                       // VPC Block Public Access closes the internet gateway.
	TransitDetached                         // The VPC's transit gateway attachment is not available.
	TransitZone                             // That attachment has no subnet in the node's Availability Zone.
	TransitUnassociated                     // An attachment has no transit gateway route table.
	TransitNoRoute                          // A transit gateway route table has no route out, or none back.
	NoReturnRoute                           // A NAT gateway in an egress VPC has no route back to the node.
	NoRecord                                // A private hosted zone has no record for the service's name.
	StaleRecord                             // A private hosted zone gives an address that no route leads to.
	EndpointPolicy                          // A VPC endpoint's policy denies the node's calls.
)

// Hop is one step of a path.
type Hop struct {
	// Name is the hop as a list of hops shows it: usually a resource's ID, with a direction if it has one.
	Name   string
	Status Status
	// Note says in a short clause why the hop is blocked or unknown. It is shown beside Name.
	Note string
	// Unread is true if the hop is unknown only because it could not be read.
	Unread bool
	// Resolves is true if the hop is a private hosted zone or a Resolver rule.
	Resolves bool
	// Owner is the ID of another account, if only that account can see or change the hop.
	Owner string

	// ByName is true for an unknown hop that blocks unless the account's own DNS leads to a VPC endpoint.
	ByName bool
	// Endpoint is that VPC endpoint. It is empty if the endpoint would be in another network.
	Endpoint string

	// The fields below are set for a blocked hop, and for one with ByName.

	Obstacle Obstacle
	// Problem says in whole sentences what blocks the traffic. It makes sense without Name.
	Problem string
	// Resource is the ID of the resource that must change.
	Resource string
	// Setting quotes the configuration that blocks.
	Setting string
	// SettingOf is the ID of the resource that has that setting, if it is not Resource.
	SettingOf string
	// Peer is the CIDR or security group that the resource must allow, or have a route to.
	Peer string
	// Ports holds the ports that it must allow.
	Ports evidence.Ports
	// Target is where a dead route leads, or where a missing route must lead, if that is known.
	Target string
	// Groups holds all the security groups of the hop. A rule in any of them would be enough.
	Groups []string
	// Actions holds the IAM actions that an endpoint's policy denies, or may deny.
	Actions []string
	// Rule is the number of the network ACL rule that denies the traffic.
	Rule int
	// FreeRule is an unused rule number below Rule, or 0 if there is none.
	FreeRule int
	// HasRoute is true if a route for the destination exists, so that a fix must replace it and not create one.
	HasRoute bool
	// ThroughNAT is true if Block Public Access stops a NAT gateway, and not the node itself.
	ThroughNAT bool
}

// Path is the way from a node to one destination.
type Path struct {
	To   string
	Hops []Hop
}

// Block returns the first hop that blocks.
func (p Path) Block() (Hop, bool) {
	return find(p.Hops, func(hop Hop) bool { return hop.Status == Blocked })
}

// FirstOpaqueHop returns the first unknown hop that no further read would explain, such as a firewall.
func (p Path) FirstOpaqueHop() (Hop, bool) {
	return find(p.Hops, func(hop Hop) bool { return hop.Status == Unknown && !hop.Unread })
}

// Status is that of the worst hop.
func (p Path) Status() Status {
	if _, blocked := p.Block(); blocked {
		return Blocked
	}
	if slices.ContainsFunc(p.Hops, func(hop Hop) bool { return hop.Status == Unknown }) {
		return Unknown
	}
	return Open
}

// statusOf returns the status of the worst hop.
func statusOf(hops []Hop) Status { return Path{Hops: hops}.Status() }

// withUncertainBlocks turns each blocked hop into an unknown one, because the traffic may take another way.
func (p Path) withUncertainBlocks(why string) Path {
	hops := slices.Clone(p.Hops)
	for i, hop := range hops {
		if hop.Status == Blocked {
			hops[i] = Hop{Name: hop.Name, Status: Unknown, Note: hop.Note + ", but " + why}
		}
	}
	return Path{To: p.To, Hops: hops}
}

// withBlocksThatDependOnDNS is withUncertainBlocks for a name that may resolve to a VPC endpoint. Each hop
// keeps the details of its block.
func (p Path) withBlocksThatDependOnDNS(endpoint, why string) Path {
	hops := slices.Clone(p.Hops)
	for i, hop := range hops {
		if hop.Status == Blocked {
			hop.Status = Unknown
			hop.ByName = true
			hop.Endpoint = endpoint
			hop.Note += ", but " + why
			hops[i] = hop
		}
	}
	return Path{To: p.To, Hops: hops}
}

// BlockByName returns the first hop that blocks unless the service's name resolves to a VPC endpoint.
func (p Path) BlockByName() (Hop, bool) {
	return find(p.Hops, func(hop Hop) bool { return hop.ByName })
}

func openHop(name string) Hop { return Hop{Name: name, Status: Open} }

// unreadHop is a hop whose resource could not be read.
func unreadHop(name string) Hop {
	return Hop{Name: name, Status: Unknown, Note: "it was not read", Unread: true}
}

// opaqueHop is a hop whose rules we never read, such as a firewall, a proxy or a peering connection.
func opaqueHop(target string) Hop {
	return Hop{Name: target, Status: Unknown, Note: "the path cannot be followed past here"}
}

// bestWay returns the way with the best status, because a client tries each address of a name. A way is a
// list of hops, and there must be at least one way.
func bestWay(ways [][]Hop) []Hop {
	for _, status := range []Status{Open, Unknown} {
		if way, ok := find(ways, func(hops []Hop) bool { return statusOf(hops) == status }); ok {
			return way
		}
	}
	return ways[0]
}
