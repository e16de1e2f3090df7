package anonymize

import (
	"cmp"
	"math/big"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// addressText matches an address or a range, also as the host name that EC2 makes of one.
var addressText = regexp.MustCompile(`(?:\d{1,3}(?:\.\d{1,3}){3}|(?i:[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){2,7}))` +
	`(?:/\d{1,3}\b)?|\b(?:ip|ec2)(?:-\d{1,3}){4}`)

// address is one that a text holds.
type address struct {
	start, end int
	// at has the length of its range, or the full length if it stands alone.
	at netip.Prefix
	// host is "ip-" or "ec2-" for a host name.
	host    string
	isRange bool
}

func addressesIn(text string) []address {
	var found []address
	for _, match := range addressText.FindAllStringIndex(text, -1) {
		a := address{start: match[0], end: match[1]}
		written := text[a.start:a.end]
		before := text[:a.start]
		after := text[a.end:]
		if lex.HasPrefix(written, "ip-", "ec2-") {
			name, digits, _ := strings.Cut(written, "-")
			a.host = name + "-"
			written = strings.ReplaceAll(digits, "-", ".")
		}
		inWord := before != "" && (lex.IsAlnum(before[len(before)-1]) || before[len(before)-1] == '.')
		inWord = inWord && !lex.HasSuffix(before, `\n`, `\t`)
		if a.host == "" {
			after = strings.TrimPrefix(after, ".")
		}
		goesOn := after != "" && lex.IsDigit(after[0])
		if inWord || goesOn || lex.HasSuffix(before, "ersion ", "ersion: ", "ersion=") {
			continue
		}
		var err error
		if a.at, err = netip.ParsePrefix(written); err == nil {
			a.isRange = true
			found = append(found, a)
			continue
		}
		written, length, cut := strings.Cut(written, "/")
		if cut {
			a.end -= len(length) + 1
		}
		if alone, err := netip.ParseAddr(written); err == nil {
			a.at = single(alone)
			found = append(found, a)
		}
	}
	return found
}

func single(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

// spelled writes another address as this one was written.
func (a address) spelled(other netip.Addr) string {
	switch {
	case a.host != "":
		return a.host + strings.ReplaceAll(other.String(), ".", "-")
	case a.isRange:
		return other.String() + "/" + strconv.Itoa(a.at.Bits())
	}
	return other.String()
}

var (
	carrierGradeNAT = netip.MustParsePrefix("100.64.0.0/10")
	globalIPv6      = netip.MustParsePrefix("2000::/3")

	// The pools of stand-ins, in the order in which they are tried. The public ones are reserved.
	// The AMIs guess the DNS address by whether a VPC is within 10.0.0.0/8, so a range stays in or out of it.
	tenPools     = prefixes("10.192.0.0/10", "10.0.0.0/8", "240.0.0.0/4")
	privatePools = prefixes("172.24.0.0/13", "172.16.0.0/12", "100.64.0.0/10", "fd00:1::/32", "240.0.0.0/4")
	publicPools  = prefixes("198.18.0.0/15", "240.0.0.0/4", "2001:db8::/32", "3fff::/20")
)

func prefixes(texts ...string) []netip.Prefix {
	var all []netip.Prefix
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func isPrivate(a netip.Addr) bool { return a.IsPrivate() || carrierGradeNAT.Contains(a) }

// isPublic says whether a range belongs to someone. A netmask and a stand-in do not.
func isPublic(p netip.Prefix) bool {
	a := p.Addr()
	isReserved := slices.ContainsFunc(publicPools, func(pool netip.Prefix) bool { return pool.Contains(a) })
	isAssigned := globalIPv6.Contains(a) || (a.Is4() && a.As4()[0] > 0)
	return a.IsGlobalUnicast() && isAssigned && !isPrivate(a) && !isReserved
}

// standard holds the private blocks, and the ranges and addresses that EKS gives every cluster.
var standard = prefixes("10.0.0.0/8", "172.16.0.0/12", "10.100.0.0/16", "10.100.0.1/32", "10.100.0.10/32",
	"172.20.0.0/16", "172.20.0.1/32", "172.20.0.10/32", "fd00:ec2::254/128", "fd00:ec2::253/128")

// isStandard says whether a range is the same in every account. Rules know such a one by its value.
func isStandard(p netip.Prefix) bool {
	return slices.Contains(standard, p) || !p.Addr().IsGlobalUnicast() || p.Bits() < minBits
}

// minBits is the length of the widest range that can move. A wider one names no one's network.
const minBits = 8

// addressBook moves ranges and addresses so that each still holds the same others, and the network's
// routes and rules lead to the same findings.
type addressBook struct {
	// hidden says, for each range that was seen, whether it must move.
	hidden map[netip.Prefix]bool
	moved  map[netip.Prefix]netip.Prefix
}

func newAddressBook() *addressBook {
	return &addressBook{hidden: map[netip.Prefix]bool{}, moved: map[netip.Prefix]netip.Prefix{}}
}

func (b *addressBook) note(p netip.Prefix, hide bool) {
	if p.Bits() < minBits {
		return
	}
	b.hidden[p.Masked()] = b.hidden[p.Masked()] || (hide && !isStandard(p.Masked()))
	if p != p.Masked() {
		b.note(single(p.Addr()), hide)
	}
}

func (b *addressBook) standIn(p netip.Prefix) netip.Prefix {
	key := p
	if p != p.Masked() {
		key = single(p.Addr())
	}
	if moved, found := b.moved[key]; found {
		return netip.PrefixFrom(moved.Addr(), p.Bits())
	}
	return p
}

// network is a range with those that it holds directly.
type network struct {
	at    netip.Prefix
	parts []*network
}

// plan gives each hidden range its new place. It runs once, after all are noted.
func (b *addressBook) plan() {
	for _, p := range standard {
		if p.Bits() >= 16 {
			b.note(p, false) // so that nothing moves there
		}
	}
	var all []netip.Prefix
	for p := range b.hidden {
		all = append(all, p)
	}
	slices.SortFunc(all, func(x, y netip.Prefix) int { return cmp.Or(x.Addr().Compare(y.Addr()), x.Bits()-y.Bits()) })
	root := &network{}
	open := []*network{root}
	for _, p := range all {
		for len(open) > 1 && !open[len(open)-1].at.Contains(p.Addr()) {
			open = open[:len(open)-1]
		}
		n := &network{at: p}
		open[len(open)-1].parts = append(open[len(open)-1].parts, n)
		open = append(open, n)
	}
	free := newRoom(root.parts)
	for _, n := range root.parts {
		target := n.at
		if b.mustMove(n) {
			pools := publicPools
			if strings.HasPrefix(n.at.String(), "10.") {
				pools = tenPools
			} else if isPrivate(n.at.Addr()) {
				pools = privatePools
			}
			target = free.take(n.at, pools...)
		}
		b.place(n, target)
	}
}

// mustMove says whether a range is hidden, or too full for its hidden parts to move within it.
func (b *addressBook) mustMove(n *network) bool {
	const spareBits = 3
	used := new(big.Int)
	anyMoves := false
	for _, part := range n.parts {
		used.Add(used, size(part.at))
		anyMoves = anyMoves || b.mustMove(part)
	}
	b.hidden[n.at] = b.hidden[n.at] || (anyMoves && used.Lsh(used, spareBits).Cmp(size(n.at)) > 0)
	return b.hidden[n.at]
}

// place puts a range at the target. Its parts keep their offsets, unless those give a hidden one away.
func (b *addressBook) place(n *network, target netip.Prefix) {
	b.moved[n.at] = target
	isWide := n.at.Bits() < n.at.Addr().BitLen()/2 && n.at.Bits() < 48
	free := newRoom(n.parts)
	for _, part := range n.parts {
		at := part.at
		offset := new(big.Int).Sub(number(at.Addr()), number(n.at.Addr()))
		// The cluster's DNS address and the VPC's resolver are known by their offsets.
		isWellKnown := at.IsSingleIP() && offset.BitLen() <= 4
		if b.hidden[at] && (target == n.at || (isWide && !isWellKnown)) {
			at = free.take(at, n.at)
			offset.Sub(number(at.Addr()), number(n.at.Addr()))
		}
		b.place(part, netip.PrefixFrom(addressOf(offset.Add(offset, number(target.Addr())), target.Addr()), at.Bits()))
	}
}

// room hands out ranges that overlap neither the known ones nor each other.
type room struct {
	// taken is in order. next holds, for each pool, where its search goes on.
	taken []*network
	next  map[netip.Prefix]*big.Int
	given []netip.Prefix
}

func newRoom(taken []*network) *room { return &room{taken: taken, next: map[netip.Prefix]*big.Int{}} }

// take returns a free range as large as this one, or the same if the pools have none.
func (r *room) take(like netip.Prefix, pools ...netip.Prefix) netip.Prefix {
	const reserved = 32 // addresses at a range's start, some of which have a meaning
	step := size(like)
	for _, pool := range pools {
		if pool.Addr().Is4() != like.Addr().Is4() || pool.Bits() >= like.Bits() {
			continue
		}
		end := new(big.Int).Add(number(pool.Addr()), size(pool))
		if r.next[pool] == nil {
			r.next[pool] = number(pool.Addr())
			if pool.Addr().BitLen()-pool.Bits() > 6 {
				r.next[pool].Add(r.next[pool], big.NewInt(reserved))
			}
		}
		for at := new(big.Int).Set(r.next[pool]); ; {
			at.Add(at, step).Sub(at, big.NewInt(1)).Div(at, step).Mul(at, step) // up to a multiple of the size
			if at.Cmp(end) >= 0 {
				break
			}
			candidate := netip.PrefixFrom(addressOf(at, like.Addr()), like.Bits())
			obstacle, blocked := r.obstacle(candidate)
			if !blocked {
				r.next[pool] = at.Add(at, step)
				if !candidate.IsSingleIP() {
					r.given = append(r.given, candidate)
				}
				return candidate
			}
			at.Add(number(obstacle.Addr()), size(obstacle))
		}
	}
	return like
}

func (r *room) obstacle(candidate netip.Prefix) (netip.Prefix, bool) {
	after, _ := slices.BinarySearchFunc(r.taken, candidate.Addr(), func(n *network, a netip.Addr) int {
		return n.at.Addr().Compare(a)
	})
	for _, n := range r.taken[max(0, after-1):min(len(r.taken), after+1)] {
		if n.at.Overlaps(candidate) {
			return n.at, true
		}
	}
	if at := slices.IndexFunc(r.given, candidate.Overlaps); at >= 0 {
		return r.given[at], true
	}
	return netip.Prefix{}, false
}

func number(a netip.Addr) *big.Int { return new(big.Int).SetBytes(a.AsSlice()) }

func size(p netip.Prefix) *big.Int {
	return new(big.Int).Lsh(big.NewInt(1), uint(p.Addr().BitLen()-p.Bits()))
}

func addressOf(n *big.Int, like netip.Addr) netip.Addr {
	a, _ := netip.AddrFromSlice(n.FillBytes(make([]byte, like.BitLen()/8)))
	return a
}
