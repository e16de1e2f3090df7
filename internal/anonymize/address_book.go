package anonymize

import (
	"cmp"
	"maps"
	"math/big"
	"net/netip"
	"slices"
)

// This file chooses a stand-in for each address and range. A range that holds another must still hold it
// afterwards, so that routes and rules give the same findings.

var (
	carrierGradeNAT = netip.MustParsePrefix("100.64.0.0/10")
	globalIPv6      = netip.MustParsePrefix("2000::/3")

	// The pools from which stand-ins are taken, in order. The public pools are ranges that are reserved for
	// tests. A range in 10.0.0.0/8 stays in it, and any other stays out, because the AMIs guess the cluster's
	// DNS address from that.
	tenNet       = netip.MustParsePrefix("10.0.0.0/8")
	tenNetPools  = parsePrefixes("10.192.0.0/10", "10.0.0.0/8", "240.0.0.0/4")
	privatePools = parsePrefixes("172.24.0.0/13", "172.16.0.0/12", "100.64.0.0/10", "fd00:1::/32", "240.0.0.0/4")
	publicPools  = parsePrefixes("198.18.0.0/15", "240.0.0.0/4", "2001:db8::/32", "3fff::/20")
)

func parsePrefixes(texts ...string) []netip.Prefix {
	var all []netip.Prefix
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func isPrivate(a netip.Addr) bool { return a.IsPrivate() || carrierGradeNAT.Contains(a) }

// isPublic reports whether a range is on the internet, and so belongs to someone. A netmask or a stand-in is not.
func isPublic(prefix netip.Prefix) bool {
	address := prefix.Addr()
	isReserved := slices.ContainsFunc(publicPools, func(pool netip.Prefix) bool { return pool.Contains(address) })
	isAssigned := globalIPv6.Contains(address) || (address.Is4() && address.As4()[0] > 0)
	return address.IsGlobalUnicast() && isAssigned && !isPrivate(address) && !isReserved
}

// standardRanges holds the private blocks, and the ranges and addresses that EKS gives to every cluster.
var standardRanges = parsePrefixes("10.0.0.0/8", "172.16.0.0/12", "10.100.0.0/16", "10.100.0.1/32", "10.100.0.10/32",
	"172.20.0.0/16", "172.20.0.1/32", "172.20.0.10/32", "fd00:ec2::254/128", "fd00:ec2::253/128")

// isStandard reports whether a range is the same in every account. It must not change, because rules know its value.
func isStandard(p netip.Prefix) bool {
	return slices.Contains(standardRanges, p) || !p.Addr().IsGlobalUnicast() || p.Bits() < minBits
}

// minBits is the prefix length of the widest range that can be replaced. A wider one identifies no one.
const minBits = 8

// addressBook maps addresses and ranges to their stand-ins. Call add for each one, then chooseStandIns, and then
// standIn.
type addressBook struct {
	// mustHide holds every range that was added, and whether it has to be hidden.
	mustHide map[netip.Prefix]bool
	// moved holds the stand-in of each range.
	moved map[netip.Prefix]netip.Prefix
}

func newAddressBook() *addressBook {
	return &addressBook{mustHide: map[netip.Prefix]bool{}, moved: map[netip.Prefix]netip.Prefix{}}
}

// add records a range. If it is written with a host's address, as in 10.0.1.5/24, that address is
// recorded too.
func (b *addressBook) add(prefix netip.Prefix, hide bool) {
	if prefix.Bits() < minBits {
		return
	}
	b.mustHide[prefix.Masked()] = b.mustHide[prefix.Masked()] || (hide && !isStandard(prefix.Masked()))
	if prefix != prefix.Masked() {
		b.add(singleAddress(prefix.Addr()), hide)
	}
}

// standIn returns the range that replaces one. It returns a range that was never added as it is.
func (b *addressBook) standIn(prefix netip.Prefix) netip.Prefix {
	key := prefix
	if prefix != prefix.Masked() {
		key = singleAddress(prefix.Addr())
	}
	if moved, found := b.moved[key]; found {
		return netip.PrefixFrom(moved.Addr(), prefix.Bits())
	}
	return prefix
}

// rangeNode is a range, with the ranges that are directly inside it.
type rangeNode struct {
	prefix   netip.Prefix
	children []*rangeNode
}

// chooseStandIns gives each range that was added its stand-in. A range that need not move is its own.
func (b *addressBook) chooseStandIns() {
	const widestToKeepFree = 16
	for _, prefix := range standardRanges {
		if prefix.Bits() >= widestToKeepFree {
			b.mustHide[prefix] = false // Listing it keeps any stand-in from landing on it.
		}
	}
	outermost := buildTree(slices.Collect(maps.Keys(b.mustHide)))
	free := newAllocator(outermost)
	for _, node := range outermost {
		target := node.prefix
		if b.mustMove(node) {
			target = free.allocate(node.prefix, poolsFor(node.prefix)...)
		}
		b.place(node, target)
	}
}

// buildTree nests each range under the smallest range that holds it, and returns the outermost ones in order.
func buildTree(prefixes []netip.Prefix) []*rangeNode {
	slices.SortFunc(prefixes, func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits())
	})
	root := &rangeNode{}
	ancestors := []*rangeNode{root}
	for _, prefix := range prefixes {
		parent := ancestors[len(ancestors)-1]
		for parent != root && !parent.prefix.Contains(prefix.Addr()) {
			ancestors = ancestors[:len(ancestors)-1]
			parent = ancestors[len(ancestors)-1]
		}
		node := &rangeNode{prefix: prefix}
		parent.children = append(parent.children, node)
		ancestors = append(ancestors, node)
	}
	return root.children
}

func poolsFor(prefix netip.Prefix) []netip.Prefix {
	switch {
	case tenNet.Contains(prefix.Addr()):
		return tenNetPools
	case isPrivate(prefix.Addr()):
		return privatePools
	}
	return publicPools
}

// mustMove reports whether a range needs a stand-in. It also marks a range as hidden if it has a hidden child
// and is too full for that child to move within it.
func (b *addressBook) mustMove(node *rangeNode) bool {
	const fullAtOneIn = 8 // a range is too full if its children take more than an eighth of it
	used := new(big.Int)
	hasMovingChild := false
	for _, child := range node.children {
		used.Add(used, rangeSize(child.prefix))
		// Every child is asked, because asking also marks those that are too full.
		if b.mustMove(child) {
			hasMovingChild = true
		}
	}
	isTooFull := used.Mul(used, big.NewInt(fullAtOneIn)).Cmp(rangeSize(node.prefix)) > 0
	if hasMovingChild && isTooFull {
		b.mustHide[node.prefix] = true
	}
	return b.mustHide[node.prefix]
}

// place moves a range, with its children, to the target. A child keeps its offset in the range, unless that
// offset would reveal a hidden child.
func (b *addressBook) place(node *rangeNode, target netip.Prefix) {
	b.moved[node.prefix] = target
	staysInPlace := target == node.prefix
	free := newAllocator(node.children)
	for _, child := range node.children {
		position := child.prefix
		offsetReveals := staysInPlace || (isWide(node.prefix) && !hasWellKnownOffset(child.prefix, node.prefix))
		if b.mustHide[position] && offsetReveals {
			position = free.allocate(position, node.prefix)
		}
		start := new(big.Int).Add(toInt(target.Addr()), offsetIn(position, node.prefix))
		b.place(child, netip.PrefixFrom(fromInt(start, target.Addr()), position.Bits()))
	}
}

// isWide reports whether a range is so large that an offset in it is most of an address.
func isWide(prefix netip.Prefix) bool {
	if prefix.Addr().Is4() {
		return prefix.Bits() < 16
	}
	return prefix.Bits() < 48
}

// hasWellKnownOffset reports whether the child is one of a range's first 16 addresses. Rules know the
// cluster's DNS address, and the VPC's resolver, by such an offset.
func hasWellKnownOffset(child, parent netip.Prefix) bool {
	return child.IsSingleIP() && offsetIn(child, parent).Cmp(big.NewInt(16)) < 0
}

func offsetIn(child, parent netip.Prefix) *big.Int {
	return new(big.Int).Sub(toInt(child.Addr()), toInt(parent.Addr()))
}
