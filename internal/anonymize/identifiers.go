package anonymize

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// This file finds the IDs of resources and accounts in a text, and numbers them. The numbers are the stand-ins that
// replace them in an anonymized snapshot.

// idKinds lists the prefixes of AWS's resource IDs.
const idKinds = `i|mi|ami|sg|sgr|subnet|vpc|vpce|vpce-svc|lt|vol|snap|eni|eni-attach|nat|igw|eigw|rtb|` +
	`rtbassoc|acl|dopt|pl|tgw|tgw-attach|tgw-rtb|vgw|lgw|cagw|pcx|vpn|` +
	`fs|fsap|cr|eipalloc|eipassoc|fleet|sir|r|h|op|key|mrk|vpcbpa-exclude|rslvr-rr|rslvr-rrassoc|rslvr-out|core-network`

// Each alternative of identifier has two groups: the ID's prefix, which stays, and the rest, which is replaced. They
// match sg-0123abcd, a UUID, an IAM ID such as AROA..., and the ID of a Route 53 zone.
const (
	resourceIDPattern = `(?:\b|_|\\n|%2F|%3A)((?:` + idKinds + `)-)([0-9a-f]{32}|[0-9a-f]{17}|[0-9a-f]{8})`
	uuidPattern       = `\b()([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})`
	iamIDPattern      = `\b(A[IR][DOP]A)([A-Z0-9]{16,17})`
	zoneIDPattern     = `\b(Z)([0-9][A-Z0-9]{11,20})`
)

var (
	identifier = regexp.MustCompile(
		`(?:` + resourceIDPattern + `|` + uuidPattern + `|` + iamIDPattern + `|` + zoneIDPattern + `)(?:\b|_)`)
	idPrefix = regexp.MustCompile(`^(?:` + idKinds + `)-`)
)

// idMatch is an ID that was found in a text. Its span is the part after the prefix.
type idMatch struct {
	span
	prefixStart int
}

func (m idMatch) withPrefix() span { return span{start: m.prefixStart, end: m.end} }

// idsIn finds the IDs in a text. It leaves out those that are stand-ins already, which start with zeros.
func idsIn(text string) []idMatch {
	const indexesPerAlternative = 4 // The start and the end of two groups.
	var found []idMatch
	for _, match := range identifier.FindAllStringSubmatchIndex(text, -1) {
		for groups := range slices.Chunk(match[2:], indexesPerAlternative) {
			id := idMatch{prefixStart: groups[0], span: span{start: groups[2], end: groups[3]}}
			if id.prefixStart >= 0 && !strings.HasPrefix(id.in(text), "00000") {
				found = append(found, id)
			}
		}
	}
	return found
}

// numberInOrder gives each value a number with the same length and the same dashes. The values keep their
// order, so that the findings do too.
func numberInOrder(values map[string]bool) map[string]string {
	standIns := map[string]string{}
	for i, value := range slices.Sorted(maps.Keys(values)) {
		digits := []byte(fmt.Sprintf("%0*d", len(value), i+1))
		for at := range len(value) {
			if value[at] == '-' {
				digits[at] = '-'
			}
		}
		standIns[value] = string(digits)
	}
	return standIns
}

var (
	// longNumber matches twelve digits or more, and an account's ID as the console writes it: 1111-2222-3333.
	longNumber = regexp.MustCompile(`\d{12,}|\b\d{4}-\d{4}-\d{4}\b`)
	// eksRegistries are AWS's own accounts that serve EKS's images. They identify only a region.
	eksRegistries = lex.Set(`602401143452 800184023465 533267051163 558608220178 918309763551 961992271922 013241004608
		151742754352 608367168043 725322719131 187977181151 249663109785 676585237158 877085696533 296578399912
		759879836304 590381155156 455263428931 900612956339 900889452093 491585149902 066635153087`)
)

// accountsIn returns the places of the numbers that may be an account's ID.
func accountsIn(text string) []span {
	const accountIDLength = 12
	var accounts []span
	for _, match := range longNumber.FindAllStringIndex(text, -1) {
		at := span{start: match[0], end: match[1]}
		digits := withoutDashes(at.in(text))
		if len(digits) == accountIDLength && !eksRegistries[digits] && !isPartOfOtherValue(text, at) {
			accounts = append(accounts, at)
		}
	}
	return accounts
}

// isPartOfOtherValue reports whether the digits are inside a hash, a UUID or a decimal fraction.
func isPartOfOtherValue(text string, digits span) bool {
	const shortestHash = 17
	hex := digits
	for hex.start > 0 && lex.IsHex(text[hex.start-1]) {
		hex.start--
	}
	for hex.end < len(text) && lex.IsHex(text[hex.end]) {
		hex.end++
	}
	isInHash := hex.end-hex.start >= shortestHash
	touchesDash := strings.HasSuffix(text[:hex.start], "-") || strings.HasPrefix(text[hex.end:], "-")
	isInUUID := touchesDash && strings.Contains(digits.in(text), "-")
	isFraction := digits.start >= 2 && text[digits.start-1] == '.' && lex.IsDigit(text[digits.start-2])
	return isInHash || isInUUID || isFraction
}

// withoutDashes turns 1111-2222-3333, as the console writes an account's ID, into plain digits.
func withoutDashes(account string) string { return strings.ReplaceAll(account, "-", "") }

// MaskProgress masks the IDs in a progress message. There is no snapshot yet, so they cannot get their stand-ins.
func MaskProgress(message string) string {
	var edits []edit
	for _, id := range idsIn(message) {
		edits = append(edits, edit{span: id.span, standIn: evidence.Mask})
	}
	for _, account := range accountsIn(message) {
		edits = append(edits, edit{span: account, standIn: evidence.Mask})
	}
	return applyEdits(message, edits)
}
