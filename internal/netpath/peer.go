package netpath

import (
	"net/netip"

	"eksjoin-doctor/internal/evidence"
)

// This file describes a peer, which is the other end of a connection, and says how much of the traffic to or from
// it a rule applies to.

// direction says whether traffic enters or leaves a network interface or a subnet.
type direction string

// preposition is the word that goes before the peer.
func (d direction) preposition() string {
	if d == inbound {
		return "from"
	}
	return "to"
}

const (
	inbound  direction = "inbound"
	outbound direction = "outbound"
)

// peer is the other end of a connection.
type peer struct {
	// label is the peer in words, such as "the nodes".
	label string
	// cidr holds the peer's address. If it is not set, the peer is some public address of AWS.
	cidr netip.Prefix
	// groups holds the peer's security groups, if they are known.
	groups []string
	// prefixList is AWS's list of the peer's addresses, if there is one.
	prefixList string
	// ipv6 is true if the public address is an IPv6 address.
	ipv6 bool
}

func (p peer) String() string {
	if p.cidr.IsValid() {
		return p.cidr.String()
	}
	if p.ipv6 {
		return "::/0"
	}
	return "0.0.0.0/0"
}

// coverage is how much of some traffic a rule applies to. A greater value covers more.
type coverage int

const (
	coversNone coverage = iota
	coversSome
	coversAll
)

// isPrivateRange reports whether a range certainly holds no public address.
func isPrivateRange(cidr netip.Prefix) bool {
	const widestPrivateRange = 8 // 10.0.0.0/8
	address := cidr.Addr()
	isPrivate := address.IsPrivate() || address.IsLinkLocalUnicast() || carrierGradeNAT.Contains(address)
	return isPrivate && cidr.Bits() >= widestPrivateRange
}

var carrierGradeNAT = netip.MustParsePrefix("100.64.0.0/10")

// coveredBy says how many of the peer's possible addresses are in the range.
func (p peer) coveredBy(cidr netip.Prefix) coverage {
	isIPv6 := p.ipv6 || p.cidr.Addr().Is6()
	isPublic := !p.cidr.IsValid()
	switch {
	case !cidr.IsValid(), cidr.Addr().Is6() != isIPv6:
		return coversNone
	case cidr.Bits() == 0: // 0.0.0.0/0 or ::/0
		return coversAll
	case isPublic && isPrivateRange(cidr):
		return coversNone
	case isPublic: // We do not know which public address it is, so it may be in the range.
		return coversSome
	case !cidr.Overlaps(p.cidr):
		return coversNone
	case cidr.Bits() <= p.cidr.Bits():
		return coversAll
	}
	return coversSome
}

func portsCoveredBy(ports, rule evidence.Ports) coverage {
	switch {
	case rule.To < ports.From || ports.To < rule.From:
		return coversNone
	case rule.From <= ports.From && ports.To <= rule.To:
		return coversAll
	}
	return coversSome
}
