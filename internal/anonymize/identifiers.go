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

const idKinds = `i|mi|ami|sg|sgr|subnet|vpc|vpce|vpce-svc|lt|vol|snap|eni|eni-attach|nat|igw|eigw|rtb|` +
	`rtbassoc|acl|dopt|pl|tgw|tgw-attach|tgw-rtb|vgw|lgw|cagw|pcx|vpn|` +
	`fs|fsap|cr|eipalloc|eipassoc|fleet|sir|r|h|op|key|mrk|vpcbpa-exclude|rslvr-rr|rslvr-rrassoc|rslvr-out|core-network`

var (
	// identifier matches a resource's ID, a UUID such as a KMS key's, IAM's unique IDs and a hosted zone's.
	identifier = regexp.MustCompile(`(?:(?:\b|_|\\n|%2F|%3A)((?:` + idKinds + `)-)` +
		`([0-9a-f]{32}|[0-9a-f]{17}|[0-9a-f]{8})|` +
		`\b()([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})|\b(A[IR][DOP]A)([A-Z0-9]{16,17})|` +
		`\b(Z)([0-9][A-Z0-9]{11,20}))(?:\b|_)`)
	idPrefix = regexp.MustCompile(`^(?:` + idKinds + `)-`)
)

// id is the part of an identifier that tells it from others of its kind.
type id struct{ kindStart, start, end int }

func idsIn(text string) []id {
	var found []id
	for _, match := range identifier.FindAllStringSubmatchIndex(text, -1) {
		for group := 2; group < len(match); group += 4 {
			if match[group] >= 0 && !strings.HasPrefix(text[match[group+2]:match[group+3]], "00000") {
				found = append(found, id{match[group], match[group+2], match[group+3]})
			}
		}
	}
	return found
}

// numbered gives each value a number in its own shape. Their order stays, and so that of the findings.
func numbered(values map[string]bool) map[string]string {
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
	longNumber = regexp.MustCompile(`\d{12,}|\b\d{4}-\d{4}-\d{4}\b`)
	// registries are AWS's own accounts that serve EKS's images. They tell a reader the region, and no more.
	registries = lex.Set(`602401143452 800184023465 533267051163 558608220178 918309763551 961992271922 013241004608
		151742754352 608367168043 725322719131 187977181151 249663109785 676585237158 877085696533 296578399912
		759879836304 590381155156 455263428931 900612956339 900889452093 491585149902 066635153087`)
)

// accountsIn returns the places of the numbers that may be an account's ID.
func accountsIn(text string) [][]int {
	return slices.DeleteFunc(longNumber.FindAllStringIndex(text, -1), func(match []int) bool {
		digits := strings.ReplaceAll(text[match[0]:match[1]], "-", "")
		start := match[0]
		end := match[1]
		for start > 0 && lex.IsHex(text[start-1]) {
			start--
		}
		for end < len(text) && lex.IsHex(text[end]) {
			end++
		}
		const shortestHash = 17
		isFraction := match[0] >= 2 && text[match[0]-1] == '.' && lex.IsDigit(text[match[0]-2])
		inUUID := strings.Contains(text[match[0]:match[1]], "-") &&
			(strings.HasSuffix(text[:start], "-") || strings.HasPrefix(text[end:], "-"))
		return len(digits) != 12 || registries[digits] || end-start >= shortestHash || isFraction || inUUID
	})
}

// Step masks the IDs in a message that is printed before there is a snapshot to number them in.
func Step(message string) string {
	var edits []edit
	for _, found := range idsIn(message) {
		edits = append(edits, edit{found.start, found.end, evidence.Mask})
	}
	for _, found := range accountsIn(message) {
		edits = append(edits, edit{found[0], found[1], evidence.Mask})
	}
	return edited(message, edits)
}
