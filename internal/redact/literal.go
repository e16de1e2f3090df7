package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lex"
)

// trimmedLiteral judges a literal without the punctuation of the list or sentence around it.
func (s *script) trimmedLiteral(at int, text string, t trust) {
	isList := lex.HasPrefix(text, "[", "{", "(", "@{") && !strings.Contains(text, "://")
	if isList && strings.ContainsAny(text, ",:") && !hasPasswordSymbol(text) {
		for offset, item := range runs(text, func(b byte) bool { return strings.IndexByte("[]{}(),", b) < 0 }) {
			s.literal(at+offset, item, t)
		}
		return
	}
	trimmed := strings.TrimLeft(text, "[{(,:")
	s.literal(at+len(text)-len(trimmed), strings.TrimRight(trimmed, `]}),;:\`), t)
}

const (
	region     = `[a-z]{2,4}(?:-[a-z]+){1,2}-\d`
	resourceID = `(?:i|mi|ami|sg|sgr|subnet|vpc|vpce|lt|vol|snap|eni|nat|igw|eigw|rtb|acl|dopt|pl|` +
		`tgw|vgw|pcx|fs|fsap|cr|eipalloc)-(?:[0-9a-f]{17}|[0-9a-f]{8})`
)

var (
	// safeShape matches AWS's names, addresses, versions, quantities, times, devices and digests.
	safeShape = regexp.MustCompile(`^(?:arn:aws[\w-]*:\S*|` + resourceID + `|` + region + `[a-z]?|ip(?:-\d+){4}|` +
		`[a-z][a-z0-9-]{1,9}\.(?:nano|micro|small|medium|\d*x?large|metal)|` +
		`[vV]?\d+(?:\.\d+){1,3}(?:[-+](?:\d+|eks[\w.-]*|[a-z]{1,6}\d{0,4}))?(?:[:/]\d+)?|v20\d{6}|` +
		`\[?[0-9a-f]{0,4}(?::[0-9a-f]{0,4})*::[0-9a-f:]*\]?(?:[:/]\d+)?|` +
		`\d{1,5}(?:[a-zA-Z%]|[KMGT]i?B?|ms|min)|\d{4}-\d\d-\d\d(?:T[\d:.+-]+Z?)?|\+?(?:%[A-Za-z][-:T_./]?)+Z?|` +
		`nvme\d+n\d+(?:p\d+)?|sha256:[0-9a-f]{64}|[ugoa]*[+-][rwxst]+|-[A-Za-z0-9]{1,6}|` +
		`(?:[\w-]+\.)+(?:` + awsname.DomainPattern + `|compute\.internal|ec2\.internal)(?::\d+)?)$`)
	// nameShape matches hosts, mail addresses, images and files, whose parts are judged as names.
	nameShape = regexp.MustCompile(`^(?:[a-z0-9._+-]+@)?[\w\x01*.+-]*\.(?:com|net|org|io|aws|local|internal|` +
		`corp|sh|ps1|psm1|bat|cmd|vbs|exe|msi|py|rpm|deb|tar|gz|tgz|zip|xz|` +
		`json|ya?ml|toml|conf|cfg|ini|xml|txt|log|pem|crt|key|pub|` +
		`gpg|asc|repo|list|service|socket|timer|target|mount|sock|bin|run|jar|env)(?::\d+)?(?:/[\w\x01./:@-]*)?$`)
	systemPath = regexp.MustCompile(`(?i)^(?:/(?:etc|var|opt|run|tmp|usr|home|root|dev|proc|sys|mnt|srv|` +
		`s?bin|lib|snap)/|[a-z]:\\)[\w\x01./\\*@+-]*$`)
	otherPath = regexp.MustCompile(`^(?:[~.\x01]*[/\\]|(?i:[a-z]|hk[a-z]+):\\)[\w\x01./\\*@$~:+-]*$`)
	flagShape = regexp.MustCompile(`^(--?|/)[A-Za-z][\w.-]*(?::|$)`)
	// nextSetting matches where another name=value starts in a list.
	nextSetting = regexp.MustCompile(`[,;&] ?([A-Za-z_][\w.-]*)=`)
	sedCommand  = regexp.MustCompile(`^[\d,$]*s([/|#,@~!:;])`)
)

// literal judges text without blanks or quotes, by its shape and by the trust of its place.
func (s *script) literal(at int, text string, t trust) {
	s.work += len(text)
	body := strings.Trim(text, "\x01")
	switch {
	case s.login(at, text):
	case t == keepAll, countOf(text, lex.IsAlnum) == 0, s.names.public[body]:
	case commonWords[body], safeShape.MatchString(body):
	case s.exhausted():
		s.maskLiteral(at, text)
	case systemPath.MatchString(text):
	case s.sedScript(at, text, t), s.url(at, text, t), s.settings(at, text, t):
	case strings.HasPrefix(text, "-p") && t == keepPlain && !isPlainSetting(text):
		s.maskLiteral(at+len("-p"), text[len("-p"):])
	case strings.HasPrefix(text, "-") && flagShape.MatchString(text) && !isGenerated(flagShape.FindString(text)),
		strings.HasPrefix(text, "/") && strings.HasSuffix(flagShape.FindString(text), ":"):
		flag := flagShape.FindString(text)
		s.literal(at+len(flag), text[len(flag):], max(t, s.trustOf(flag)))
	case otherPath.MatchString(text), nameShape.MatchString(text):
		s.segments(at, text, keepNames)
	default:
		s.items(at, text, t)
	}
}

var loginAtHost = regexp.MustCompile(`^[\w.\\%\x01-]+:([^/].*)@[\w\x01.-]+(?:[:(/].*)?$`)

// login masks the password of user:password@host, which proxies and databases take with no scheme.
func (s *script) login(at int, text string) bool {
	if !strings.Contains(text, "@") || strings.Contains(text, "@sha256:") || strings.HasPrefix(text, "arn:") {
		return false
	}
	match := loginAtHost.FindStringSubmatchIndex(text)
	if match == nil || strings.Contains(text, "://") {
		return false
	}
	s.literal(at, text[:match[2]-1], keepNames)
	s.maskLiteral(at+match[2], text[match[2]:match[3]])
	s.literal(at+match[3]+1, text[match[3]+1:], keepNames)
	return true
}

// isSafe judges a literal that has no parts.
func (s *script) isSafe(text string, t trust) bool {
	body := strings.Trim(text, "\x01.")
	if s.names.public[body] || safeShape.MatchString(body) || isPlainSetting(body) {
		return true
	}
	return (t >= keepNames || nameShape.MatchString(body)) && !isGenerated(body)
}

// items judges a literal such as host:port:user:password. A password may hold the same marks, so all
// from the first unsafe item on is masked.
func (s *script) items(at int, text string, t trust) {
	start := 0
	for offset, item := range runs(text, func(b byte) bool { return strings.IndexByte(":,=\\", b) < 0 }) {
		isPath := strings.Contains(item, "/") && (t >= keepNames || otherPath.MatchString(item)) && !isGenerated(item)
		if !isPath && !s.isSafe(item, t) {
			s.maskLiteral(at+start, text[start:])
			return
		}
		if len(item) > 3 || IsCommonWord(item) {
			start = min(len(text), offset+len(item)+1)
		}
	}
}

// segments judges each part of a path. What follows a word such as "hooks" is a credential.
func (s *script) segments(at int, text string, t trust) {
	// Base64 holds slashes too, and its short parts would pass for names.
	if allOf(strings.TrimRight(text, "="), isBase64) && isGenerated(text) && 4*countOf(text, isUpper) > len(text) {
		if first, _, _ := strings.Cut(text[1:], "/"); !IsCommonWord(first) {
			s.maskLiteral(at, text)
			return
		}
	}
	for offset, segment := range runs(text, func(b byte) bool { return b != '/' && b != '\\' }) {
		name, digest, _ := strings.Cut(segment, "@sha256:")
		if !allOf(digest, lex.IsHex) || (!s.isSafe(name, t) && !isRelease(name)) {
			s.maskLiteral(at+offset, segment)
		}
		if lex.HasSuffix(strings.ToLower(segment), "hook", "hooks", "token", "key", "secret", "ping", "trigger") {
			t = keepPlain
		}
	}
}

var version = regexp.MustCompile(`v?\d+(?:\.\d+)+|x86_64|el\d+`)

// isRelease knows the name of a package or an image, whose numbers would otherwise look generated.
func isRelease(name string) bool {
	return version.MatchString(name) && !isGenerated(version.ReplaceAllString(name, "-"))
}

// settings judges name=value, and lists of them.
func (s *script) settings(at int, text string, t trust) bool {
	name, _, found := strings.Cut(text, "=")
	if !found || isPadded(text) || isGenerated(name) || strings.ContainsAny(name, ":,") {
		return false
	}
	for {
		start := len(name) + 1
		end := len(text)
		next := nextSetting.FindStringSubmatchIndex(text[start:])
		if next != nil && !isGenerated(text[start+next[2]:start+next[3]]) {
			end = start + next[0]
		}
		s.literal(at+start, text[start:end], max(t, s.trustOf(name)))
		if end == len(text) {
			return true
		}
		name = text[start+next[2] : start+next[3]]
		at += start + next[2]
		text = text[start+next[2]:]
	}
}

// sedScript judges the two parts of s/old/new/.
func (s *script) sedScript(at int, text string, t trust) bool {
	match := sedCommand.FindStringSubmatch(text)
	if match == nil {
		return false
	}
	start := len(match[0])
	for offset, part := range runs(text[start:], func(b byte) bool { return b != match[1][0] }) {
		if offset == 0 {
			pattern := strings.TrimLeft(part, `^#`)
			s.literal(at+start+len(part)-len(pattern), strings.TrimRight(pattern, ".*$"), max(t, keepNames))
		} else if len(part) > 2 {
			s.literal(at+start+offset, strings.TrimSuffix(part, `\`), t)
		}
	}
	return true
}

var urlParts = regexp.MustCompile(`^([\w+.:-]*://)(?:([^/?]*)@)?([^/?#]*)([^?#]*)(?:[?#](.*))?$`)

// url keeps the scheme, the host and the names in the path, and judges the user and the query.
func (s *script) url(at int, text string, t trust) bool {
	match := urlParts.FindStringSubmatchIndex(text)
	if match == nil {
		return false
	}
	part := func(n int) (int, string) {
		if match[2*n] < 0 {
			return at, ""
		}
		return at + match[2*n], text[match[2*n]:match[2*n+1]]
	}
	offset, info := part(2)
	user, password, hasPassword := strings.Cut(info, ":")
	if isGenerated(user) || (!hasPassword && !s.isSafe(user, keepPlain)) {
		s.maskLiteral(offset, user)
	}
	s.maskLiteral(offset+len(user)+1, password)

	offset, host := part(3)
	host, settings, _ := strings.Cut(host, ";")
	if !safeShape.MatchString(host) {
		for start, label := range runs(host, func(b byte) bool { return b != '.' && b != ':' }) {
			if len(label) >= 16 && isGenerated(label) && !s.names.public[label] {
				s.maskLiteral(offset+start, label)
			}
		}
	}
	s.literal(offset+len(host)+1, settings, keepPlain)
	if offset, path := part(4); path != "" {
		s.segments(offset, "/"+path[1:], keepNames)
	}
	offset, query := part(5)
	for start, parameter := range runs(query, func(b byte) bool { return b != '&' }) {
		s.literal(offset+start, parameter, min(t, keepPlain))
	}
	return true
}

// maskLiteral masks a literal, and leaves the expansions within it.
func (s *script) maskLiteral(at int, text string) {
	for offset, part := range runs(text, func(b byte) bool { return b > hole }) {
		part = strings.TrimRight(part, `\`)
		if countOf(part, lex.IsAlnum) > 0 {
			s.add(at+offset, at+offset+len(part), Unknown)
		}
	}
}
