package netpath

import (
	"net/netip"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file holds the tracer, which follows HTTPS from one node hop by hop, and traces the way to an address in the
// same VPC.

// Origin describes the node at which the traffic starts.
type Origin struct {
	Subnet         string
	SecurityGroups []string
	// HasPublicAddress is unknown if the subnet's setting decides.
	HasPublicAddress evidence.Fact[bool]
	PublicAddress    netip.Addr
	Windows          bool
	// Proxied is true if the user data sets an HTTP proxy.
	Proxied bool
}

var httpsPort = evidence.Ports{From: 443, To: 443}

// replyPorts returns the ephemeral ports of the node's OS. Replies come back to one of them.
func (n Origin) replyPorts() evidence.Ports {
	if n.Windows {
		return evidence.Ports{From: 49152, To: 65535}
	}
	return evidence.Ports{From: 32768, To: 60999}
}

// tracer traces paths from one node.
type tracer struct {
	// vpc is the VPC that is being traced through. It is the node's own, or an egress VPC behind a transit gateway.
	vpc  *evidence.VPC
	node Origin
	// subnet is the node's subnet.
	subnet evidence.Subnet
	// nodeVPCRanges holds the CIDRs of the node's own VPC.
	nodeVPCRanges []netip.Prefix
	// ipv6 is true while tracing over IPv6. The CIDR of subnet is then its IPv6 range.
	ipv6 bool
}

// newTracer returns a tracer for the node. If nothing can be traced, it returns nil, and a hop that says why.
func newTracer(vpc *evidence.VPC, node Origin) (*tracer, []Hop) {
	subnet, found := FindSubnet(vpc, node.Subnet)
	switch {
	case node.Proxied:
		return nil, []Hop{opaqueHop("proxy")}
	case !vpc.Subnets.Known || (!found && vpc.Partial):
		return nil, []Hop{unreadHop("subnet")}
	case !found || !subnet.CIDR.IsValid():
		return nil, []Hop{{Name: node.Subnet, Status: Unknown, Note: "it is not an IPv4 subnet of the cluster's VPC"}}
	}
	return &tracer{vpc: vpc, node: node, subnet: subnet, nodeVPCRanges: vpc.CIDRs.Value}, nil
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

// withinVPC traces the way to a network interface.
func (t *tracer) withinVPC(nic networkInterface) []Hop {
	subnet, found := FindSubnet(t.vpc, nic.subnet)
	if !found || !t.rangeOf(subnet).IsValid() {
		const note = "it is not a subnet of the cluster's VPC, or has no range in this IP version"
		return []Hop{{Name: nic.subnet, Status: Unknown, Note: note}}
	}
	node := t.nodePeer()
	target := peer{label: nic.label, cidr: t.rangeOf(subnet), groups: nic.groups}
	if nic.address.Is4() && !t.ipv6 {
		target.cidr = netip.PrefixFrom(nic.address, ipv4Bits)
	}
	out := t.securityGroupHop(node, outbound, target)
	in := t.securityGroupHop(target, inbound, node)
	if subnet.ID == t.subnet.ID {
		return []Hop{out, in} // Network ACLs do not apply within a subnet.
	}
	// The request leaves the node's subnet and enters the other. The replies come back the same way.
	return []Hop{
		out,
		t.aclHop(t.subnet.ID, outbound, target, httpsPort),
		t.aclHop(subnet.ID, inbound, node, httpsPort),
		in,
		t.aclHop(subnet.ID, outbound, node, t.node.replyPorts()),
		t.aclHop(t.subnet.ID, inbound, target, t.node.replyPorts()),
	}
}

// ipv4Bits is the prefix length of one IPv4 address.
const ipv4Bits = 32

// nodePeer describes the node as one end of a connection.
func (t *tracer) nodePeer() peer {
	return peer{label: "the nodes", cidr: t.subnet.CIDR, groups: t.node.SecurityGroups}
}

// networkInterface is a destination inside the VPC.
type networkInterface struct {
	// label is its owner in words, such as "the control plane".
	label  string
	subnet string
	// address is not set if it is not known.
	address netip.Addr
	groups  []string
}
