package anonymize

import (
	"math/big"
	"net/netip"
	"slices"
)

// This file finds free address ranges to use as stand-ins, which replace the real ranges in an anonymized snapshot. It
// counts with big.Int, because IPv6 addresses have 128 bits.

// allocator hands out ranges that overlap neither the existing ranges nor each other.
type allocator struct {
	// existing holds the ranges that are in use, sorted by address.
	existing []*rangeNode
	// allocated holds the ranges that were handed out. Single addresses are not listed, because next is enough
	// to keep them apart.
	allocated []netip.Prefix
	// next holds, for each pool, the address at which its search goes on.
	next map[netip.Prefix]*big.Int
}

func newAllocator(existing []*rangeNode) *allocator {
	return &allocator{existing: existing, next: map[netip.Prefix]*big.Int{}}
}

// allocate returns a free range of the same size as the original, from the first pool that has one. If none
// does, it returns the original.
func (a *allocator) allocate(original netip.Prefix, pools ...netip.Prefix) netip.Prefix {
	for _, pool := range pools {
		fits := pool.Addr().Is4() == original.Addr().Is4() && pool.Bits() < original.Bits()
		if !fits {
			continue
		}
		if free, found := a.allocateIn(pool, original); found {
			return free
		}
	}
	return original
}

func (a *allocator) allocateIn(pool, original netip.Prefix) (netip.Prefix, bool) {
	if a.next[pool] == nil {
		a.next[pool] = firstUsable(pool)
	}
	start := a.next[pool]
	for {
		// A range must start at a multiple of its size.
		start = roundUp(start, rangeSize(original))
		if start.Cmp(endOf(pool)) >= 0 {
			return netip.Prefix{}, false
		}
		candidate := netip.PrefixFrom(fromInt(start, original.Addr()), original.Bits())
		if inUse, overlaps := a.overlapping(candidate); overlaps {
			start = endOf(inUse)
			continue
		}
		a.next[pool] = endOf(candidate)
		if !candidate.IsSingleIP() {
			a.allocated = append(a.allocated, candidate)
		}
		return candidate, true
	}
}

// firstUsable skips the first addresses of a pool, because some of them have a meaning. It skips none in a
// small pool.
func firstUsable(pool netip.Prefix) *big.Int {
	const (
		reserved  = 32
		smallPool = 64
	)
	first := toInt(pool.Addr())
	if rangeSize(pool).Cmp(big.NewInt(smallPool)) > 0 {
		first.Add(first, big.NewInt(reserved))
	}
	return first
}

// overlapping returns a range that is in use and overlaps the candidate.
func (a *allocator) overlapping(candidate netip.Prefix) (netip.Prefix, bool) {
	compare := func(node *rangeNode, address netip.Addr) int { return node.prefix.Addr().Compare(address) }
	i, _ := slices.BinarySearchFunc(a.existing, candidate.Addr(), compare)
	// The existing ranges are sorted and do not overlap, so only the two around the candidate's start need a look.
	neighbors := a.existing[max(0, i-1):min(len(a.existing), i+1)]
	for _, node := range neighbors {
		if node.prefix.Overlaps(candidate) {
			return node.prefix, true
		}
	}
	if i := slices.IndexFunc(a.allocated, candidate.Overlaps); i >= 0 {
		return a.allocated[i], true
	}
	return netip.Prefix{}, false
}

// roundUp returns the smallest multiple of step that is not below n.
func roundUp(n, step *big.Int) *big.Int {
	rounded := new(big.Int).Add(n, step)
	rounded.Sub(rounded, big.NewInt(1))
	rounded.Div(rounded, step)
	return rounded.Mul(rounded, step)
}

// endOf returns the first address after a range.
func endOf(prefix netip.Prefix) *big.Int {
	return new(big.Int).Add(toInt(prefix.Addr()), rangeSize(prefix))
}

func toInt(a netip.Addr) *big.Int { return new(big.Int).SetBytes(a.AsSlice()) }

func rangeSize(p netip.Prefix) *big.Int {
	return new(big.Int).Lsh(big.NewInt(1), uint(p.Addr().BitLen()-p.Bits()))
}

// fromInt returns the address with this number, in the same IP family as "like".
func fromInt(n *big.Int, like netip.Addr) netip.Addr {
	a, _ := netip.AddrFromSlice(n.FillBytes(make([]byte, like.BitLen()/8)))
	return a
}
