package analyzers

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/netpath"
)

var _ = register(rule{
	id:    "nacl-blocks",
	stage: stageNetwork,
	title: "A network ACL stops the nodes' requests, or the replies",
	explain: "A network ACL does not let replies through by itself. Each subnet on the path must allow TCP 443 " +
		"in one direction, and the node's ephemeral ports in the other: 32768-60999 on Linux, " +
		"49152-65535 on Windows, and 1024-65535 behind a NAT gateway. " +
		"The matching rule with the lowest number decides.",
	fix:      "Allow TCP 443 in one direction and TCP 1024-65535 in the other, before any rule that denies them.",
	links:    []string{"https://docs.aws.amazon.com/vpc/latest/userguide/vpc-network-acls.html"},
	symptoms: networkSymptoms,
	check:    checkNetworkACLs,
})

// checkNetworkACLs reports each network ACL that blocks a path which the nodes need. A hop is one step of such a
// path.
func checkNetworkACLs(p *pass) {
	for _, b := range blockedHops(p) {
		if b.Obstacle == netpath.ACLInbound || b.Obstacle == netpath.ACLOutbound {
			reportACL(p, b)
		}
	}
}

// reportACL reports a network ACL that blocks a path, with the rule that would let the traffic through.
func reportACL(p *pass, b blockedHop) {
	direction := "inbound"
	directionFlag := "--ingress"
	if b.Obstacle == netpath.ACLOutbound {
		direction = "outbound"
		directionFlag = "--egress"
	}
	ports := strconv.Itoa(b.Ports.From)
	// A range is the ports of the replies. The widest one suits every OS, and a NAT gateway too.
	if b.Ports.From != b.Ports.To {
		b.Ports.From = 1024
		b.Ports.To = 65535
		ports = "1024-65535"
	}
	// The addresses behind a name change, so the rule is for the whole VPC, or for anywhere.
	cidrFlag := "--cidr-block"
	switch {
	case strings.Contains(b.Peer, ":"):
		cidrFlag = "--ipv6-cidr-block"
		b.Peer = vpcRangeOf(p, b.Peer)
	case len(b.cutOff) > 1 || b.Peer == "0.0.0.0/0":
		b.Peer = "0.0.0.0/0"
	default:
		b.Peer = vpcRangeOf(p, b.Peer)
	}
	fix := fmt.Sprintf("Add an %s rule to the network ACL %s that allows TCP %s for %s. "+
		"Give it a lower number than the rule that denies the traffic.", direction, b.Resource, ports, b.Peer)
	if b.FreeRule == 0 { // no rule number is free ahead of the denial
		reportBlock(p, b, fix)
		return
	}
	create := awsCommand(p, "ec2", "create-network-acl-entry", "--network-acl-id", b.Resource, directionFlag,
		"--rule-number", strconv.Itoa(b.FreeRule), "--protocol", "tcp",
		"--port-range", fmt.Sprintf("From=%d,To=%d", b.Ports.From, b.Ports.To),
		cidrFlag, b.Peer, "--rule-action", "allow")
	reportBlock(p, b, fix, create)
}

// vpcRangeOf widens a CIDR to the VPC's range that holds it.
func vpcRangeOf(p *pass, cidr string) string {
	inner, err := netip.ParsePrefix(cidr)
	for _, outer := range p.cluster.VPC.CIDRs.Value {
		if err == nil && outer.Contains(inner.Addr()) {
			return outer.String()
		}
	}
	return cidr
}
