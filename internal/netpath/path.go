// Package netpath works out, from a VPC's configuration, whether HTTPS from a node gets through.
// A hop is blocked only where it must be: whatever it cannot see, or sees only in part, is unknown.
package netpath

import (
	"net/netip"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// Status says whether traffic gets through.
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
	GroupOutbound       Obstacle = iota + 1 // the node's security groups
	GroupInbound                            // the destination's security groups
	ACLInbound                              // a network ACL
	ACLOutbound                             // a network ACL
	NoRoute                                 // no default route
	DeadRoute                               // a blackhole, or a NAT gateway that leads nowhere
	NoPublicAddress                         // an internet gateway, and no address to use it with
	AllowList                               // the public endpoint's CIDRs
	PublicAccessBlock                       // VPC Block Public Access
	TransitDetached                         // the VPC's attachment is not available
	TransitZone                             // it has no subnet in the node's zone
	TransitUnassociated                     // an attachment has no route table
	TransitNoRoute                          // a transit gateway's route table, either way
	NoReturnRoute                           // the route table of a NAT gateway in another VPC
	NoRecord                                // a private hosted zone lacks the name
	StaleRecord                             // it gives an address that no route leads to
	EndpointPolicy                          // a VPC endpoint's policy
)

// Hop is one step of a path.
type Hop struct {
	Name   string
	Status Status
	// Note says why the hop is blocked or unknown.
	Note string
	// Unread says that the hop is unknown for want of a read, and not by its nature.
	Unread bool
	// Resolves says that the hop is a private hosted zone or a Resolver rule.
	Resolves bool
	// Owner is the ID of another account, where only that one can see or change the hop.
	Owner string

	// ByName says that an unknown hop blocks unless a hosted zone or resolver rule leads the
	// service's name to an endpoint: to Endpoint or, with none, to one in another network.
	ByName   bool
	Endpoint string

	// The rest describes a blocked hop, and one that is unknown by name.
	Obstacle Obstacle
	// Resource is the ID of what must change, and Setting the part of it that blocks.
	Resource, Setting string
	// Peer and Ports are what it must let through. Peer is a CIDR or a security group.
	Peer  string
	Ports evidence.Ports
	// Target is where a dead route leads, or where a missing one must lead, if that is known.
	Target string
	// Groups holds all the security groups, any of which could allow the traffic.
	Groups []string
	// Actions holds those that an endpoint's policy denies, or may deny.
	Actions []string
	// Rule is the number of the ACL rule that denies, and FreeRule an unused one before it.
	Rule, FreeRule int
	// HasRoute says that there is a default route to replace.
	HasRoute bool
	// ThroughNAT says that Block Public Access stops a NAT gateway, and not the node itself.
	ThroughNAT bool
}

// Path is the way from a node to one destination.
type Path struct {
	To   string
	Hops []Hop
}

// Block returns the first hop that blocks.
func (p Path) Block() (Hop, bool) {
	at := slices.IndexFunc(p.Hops, func(hop Hop) bool { return hop.Status == Blocked })
	if at < 0 {
		return Hop{}, false
	}
	return p.Hops[at], true
}

// Unseen returns the first hop that cannot be seen through by its nature, and not for want of a read.
func (p Path) Unseen() (Hop, bool) {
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

// doubted turns the path's blocks into unknowns, where traffic may go another way.
func (p Path) doubted(why string) Path {
	hops := slices.Clone(p.Hops)
	for i, hop := range hops {
		if hop.Status == Blocked {
			hops[i] = Hop{Name: hop.Name, Status: Unknown, Note: hop.Note + ", but " + why}
		}
	}
	return Path{p.To, hops}
}

// doubtedByName is doubted for a name that may resolve otherwise. It keeps what each block is.
func (p Path) doubtedByName(endpoint, why string) Path {
	hops := slices.Clone(p.Hops)
	for i, hop := range hops {
		if hop.Status == Blocked {
			hop.Status = Unknown
			hop.ByName = true
			hop.Endpoint = endpoint
			hop.Note = hop.Note + ", but " + why
			hops[i] = hop
		}
	}
	return Path{p.To, hops}
}

// BlockByName returns the first hop that blocks unless the name resolves to an endpoint.
func (p Path) BlockByName() (Hop, bool) {
	return find(p.Hops, func(hop Hop) bool { return hop.ByName })
}

// Node is where traffic starts.
type Node struct {
	Subnet         string
	SecurityGroups []string
	// HasPublicAddress is unknown where the subnet decides.
	HasPublicAddress evidence.Fact[bool]
	PublicAddress    netip.Addr
	Windows          bool
	Proxied          bool
}

var https = evidence.Ports{From: 443, To: 443}

// replyPorts is the system's range of ephemeral ports, to which replies come back.
func (n Node) replyPorts() evidence.Ports {
	if n.Windows {
		return evidence.Ports{From: 49152, To: 65535}
	}
	return evidence.Ports{From: 32768, To: 60999}
}

// tracer traces paths from one node.
type tracer struct {
	vpc    *evidence.VPC
	node   Node
	subnet evidence.Subnet
	// home holds the ranges of the node's VPC, which is not always the one that is traced through.
	home []netip.Prefix
	// ipv6 says that the subnet's CIDR is its IPv6 range.
	ipv6 bool
}

func newTracer(vpc *evidence.VPC, node Node) (*tracer, []Hop) {
	subnet, found := FindSubnet(vpc, node.Subnet)
	switch {
	case node.Proxied:
		return nil, []Hop{{Name: "proxy", Status: Unknown, Note: "cannot see past here"}}
	case !vpc.Subnets.Known, !found && vpc.Partial:
		return nil, []Hop{unread("subnet")}
	case !found || !subnet.CIDR.IsValid():
		return nil, []Hop{{Name: node.Subnet, Status: Unknown, Note: "not an IPv4 subnet of the cluster's VPC"}}
	}
	return &tracer{vpc: vpc, node: node, subnet: subnet, home: vpc.CIDRs.Value}, nil
}

// FindSubnet looks a subnet up by its ID.
func FindSubnet(vpc *evidence.VPC, id string) (evidence.Subnet, bool) {
	return find(vpc.Subnets.Value, func(subnet evidence.Subnet) bool { return subnet.ID == id })
}

func find[T any](items []T, matches func(T) bool) (found T, ok bool) {
	if at := slices.IndexFunc(items, matches); at >= 0 {
		return items[at], true
	}
	return found, false
}

func unread(name string) Hop {
	return Hop{Name: name, Status: Unknown, Note: "not read", Unread: true}
}

// best picks the way that gets furthest, as a client tries each address of a name.
func best(ways [][]Hop) []Hop {
	for _, status := range []Status{Open, Unknown} {
		if way, ok := find(ways, func(hops []Hop) bool { return Path{Hops: hops}.Status() == status }); ok {
			return way
		}
	}
	return ways[0]
}
