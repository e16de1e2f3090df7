package anonymize

import (
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file finds IP addresses and ranges in a text.

// addressPattern matches an IPv4 or IPv6 address or range, and a host name that EC2 makes from an address, such as
// ip-10-0-1-5.
var addressPattern = regexp.MustCompile(`(?:\d{1,3}(?:\.\d{1,3}){3}|(?i:[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){2,7}))` +
	`(?:/\d{1,3}\b)?|\b(?:ip|ec2)(?:-\d{1,3}){4}`)

// addressMatch is an address or a range that was found in a text.
type addressMatch struct {
	span
	// prefix is the range, or the single address with its full length.
	prefix netip.Prefix
	// hostPrefix is "ip-" or "ec2-" if the address is written as a host name.
	hostPrefix string
	isRange    bool
}

func addressesIn(text string) []addressMatch {
	var found []addressMatch
	for _, at := range addressPattern.FindAllStringIndex(text, -1) {
		match, ok := parseAddress(text, span{start: at[0], end: at[1]})
		if ok {
			found = append(found, match)
		}
	}
	return found
}

// parseAddress returns false if the text at that place only looks like an address.
func parseAddress(text string, at span) (addressMatch, bool) {
	match := addressMatch{span: at}
	written := at.in(text)
	after := text[at.end:]
	if lex.HasPrefix(written, "ip-", "ec2-") {
		name, digits, _ := strings.Cut(written, "-")
		match.hostPrefix = name + "-"
		written = strings.ReplaceAll(digits, "-", ".")
	} else {
		// A dot may end the sentence. With a digit after it, this is a longer number, such as 1.2.3.4.5.
		after = strings.TrimPrefix(after, ".")
	}
	hasMoreDigits := after != "" && lex.IsDigit(after[0])
	if hasMoreDigits || endsInsideWord(text[:at.start]) || endsInVersionLabel(text[:at.start]) {
		return match, false
	}
	if prefix, err := netip.ParsePrefix(written); err == nil {
		match.prefix = prefix
		match.isRange = true
		return match, true
	}
	// What follows the slash is no valid length. It may be the path of a URL.
	written, suffix, hasSuffix := strings.Cut(written, "/")
	if hasSuffix {
		match.end -= len("/") + len(suffix)
	}
	address, err := netip.ParseAddr(written)
	match.prefix = singleAddress(address)
	return match, err == nil
}

// endsInsideWord reports whether what follows the text would continue a word. An escaped newline or tab ends a word.
func endsInsideWord(text string) bool {
	if text == "" || lex.HasSuffix(text, `\n`, `\t`) {
		return false
	}
	last := text[len(text)-1]
	return lex.IsAlnum(last) || last == '.'
}

// endsInVersionLabel reports whether what follows the text is a version number, which may look like an address.
func endsInVersionLabel(text string) bool {
	return lex.HasSuffix(text, "version ", "version: ", "version=", "Version ", "Version: ", "Version=")
}

func singleAddress(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

// spell writes another address in the same form as this one: as a host name, a range or a plain address.
func (a addressMatch) spell(other netip.Addr) string {
	switch {
	case a.hostPrefix != "":
		return a.hostPrefix + strings.ReplaceAll(other.String(), ".", "-")
	case a.isRange:
		return other.String() + "/" + strconv.Itoa(a.prefix.Bits())
	}
	return other.String()
}
