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
	explain: "Network ACLs keep no state. Each subnet on the way must allow TCP 443 in one direction, and the node's ephemeral " +
		"ports in the other: 32768-60999 on Linux, 49152-65535 on Windows, and 1024-65535 behind a NAT gateway. " +
		"The lowest-numbered rule that matches decides.",
	fix:      "Allow TCP 443 one way and TCP 1024-65535 the other, ahead of any rule that denies them.",
	links:    []string{"https://docs.aws.amazon.com/vpc/latest/userguide/vpc-network-acls.html"},
	symptoms: networkSymptoms,
	check: func(p *pass) {
		for _, b := range p.blocks() {
			way := "inbound"
			flag := "--ingress"
			if b.Obstacle == netpath.ACLOutbound {
				way = "outbound"
				flag = "--egress"
			} else if b.Obstacle != netpath.ACLInbound {
				continue
			}
			if b.Ports.From != b.Ports.To {
				b.Ports.From = 1024
				b.Ports.To = 65535
			}
			// A name's addresses change, so the rule is for the whole VPC, or for anywhere.
			rangeFlag := "--cidr-block"
			switch {
			case strings.Contains(b.Peer, ":"):
				rangeFlag = "--ipv6-cidr-block"
				b.Peer = vpcRangeOf(p, b.Peer)
			case len(b.cutOff) > 1 || b.Peer == "0.0.0.0/0":
				b.Peer = "0.0.0.0/0"
			default:
				b.Peer = vpcRangeOf(p, b.Peer)
			}
			ports := strconv.Itoa(b.Ports.From)
			if b.Ports.To != b.Ports.From {
				ports += "-" + strconv.Itoa(b.Ports.To)
			}
			fix := fmt.Sprintf("Add an %s rule to %s that allows TCP %s for %s, ahead of the rule that denies it.", way, b.Resource, ports, b.Peer)
			if b.FreeRule == 0 {
				p.reportBlock(b, fix)
				continue
			}
			p.reportBlock(b, fix, p.aws("ec2", "create-network-acl-entry", "--network-acl-id", b.Resource, flag,
				"--rule-number", strconv.Itoa(b.FreeRule), "--protocol", "tcp", "--port-range", fmt.Sprintf("From=%d,To=%d", b.Ports.From, b.Ports.To),
				rangeFlag, b.Peer, "--rule-action", "allow"))
		}
	},
})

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
