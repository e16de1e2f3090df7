package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lex"
)

// This file decides whether to mask one literal of a script, which is text with no spaces, quotes or expansions. A
// literal with a structure, such as a URL or name=value, is split and its parts are judged. The argument at is the
// literal's offset in the script, and t is how far its place is trusted: keepPlain keeps only common words and safe
// shapes, keepNames all that does not look random, and keepAll everything. The byte \x01 in a literal stands where the
// script has a variable.

// judgeTrimmedLiteral judges a literal without the punctuation of the list or sentence around it.
func (s *script) judgeTrimmedLiteral(at int, text string, t trust) {
	isList := lex.HasPrefix(text, "[", "{", "(", "@{") && !strings.Contains(text, "://")
	if isList && strings.ContainsAny(text, ",:") && !hasPasswordSymbol(text) {
		for offset, item := range runs(text, func(b byte) bool { return strings.IndexByte("[]{}(),", b) < 0 }) {
			s.judgeLiteral(at+offset, item, t)
		}
		return
	}
	trimmed := strings.TrimLeft(text, "[{(,:")
	s.judgeLiteral(at+len(text)-len(trimmed), strings.TrimRight(trimmed, `]}),;:\`), t)
}

const (
	region     = `[a-z]{2,4}(?:-[a-z]+){1,2}-\d`
	resourceID = `(?:i|mi|ami|sg|sgr|subnet|vpc|vpce|lt|vol|snap|eni|nat|igw|eigw|rtb|acl|dopt|pl|` +
		`tgw|vgw|pcx|fs|fsap|cr|eipalloc)-(?:[0-9a-f]{17}|[0-9a-f]{8})`
)

var (
	// safeShape matches the values whose form shows that they are no secret.
	safeShape = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`arn:aws[\w-]*:\S*`,
		resourceID,        // sg-0123abcd
		region + `[a-z]?`, // us-east-1a
		`ip(?:-\d+){4}`,   // ip-10-0-1-5
		`[a-z][a-z0-9-]{1,9}\.(?:nano|micro|small|medium|\d*x?large|metal)`, // m5.large
		// v1.31.2-eks-7f9249a, 10.0.0.0/16
		`[vV]?\d+(?:\.\d+){1,3}(?:[-+](?:\d+|eks[\w.-]*|[a-z]{1,6}\d{0,4}))?(?:[:/]\d+)?`,
		`v20\d{6}`, // an AMI release
		`\[?[0-9a-f]{0,4}(?::[0-9a-f]{0,4})*::[0-9a-f:]*\]?(?:[:/]\d+)?`, // fd00:ec2::254
		`\d{1,5}(?:[a-zA-Z%]|[KMGT]i?B?|ms|min)`,                         // 500Mi, 30s
		`\d{4}-\d\d-\d\d(?:T[\d:.+-]+Z?)?`,                               // a date or a time
		`\+?(?:%[A-Za-z][-:T_./]?)+Z?`,                                   // +%Y-%m-%d
		`nvme\d+n\d+(?:p\d+)?`,                                           // a disk
		`sha256:[0-9a-f]{64}`,
		`[ugoa]*[+-][rwxst]+`, // a mode for chmod
		`-[A-Za-z0-9]{1,6}`,   // short options
		// a host of AWS
		`(?:[\w-]+\.)+(?:` + awsname.DomainPattern + `|compute\.internal|ec2\.internal)(?::\d+)?`,
	}, "|") + `)$`)
	// nameShape matches hosts, mail addresses, images and files, whose parts are judged as names.
	nameShape = regexp.MustCompile(`^(?:[a-z0-9._+-]+@)?[\w\x01*.+-]*\.(?:com|net|org|io|aws|local|internal|` +
		`corp|sh|ps1|psm1|bat|cmd|vbs|exe|msi|py|rpm|deb|tar|gz|tgz|zip|xz|` +
		`json|ya?ml|toml|conf|cfg|ini|xml|txt|log|pem|crt|key|pub|` +
		`gpg|asc|repo|list|service|socket|timer|target|mount|sock|bin|run|jar|env)(?::\d+)?(?:/[\w\x01./:@-]*)?$`)
	// systemPath matches a path in a standard folder, such as /etc/hosts, or on a Windows drive.
	systemPath = regexp.MustCompile(`(?i)^(?:/(?:etc|var|opt|run|tmp|usr|home|root|dev|proc|sys|mnt|srv|` +
		`s?bin|lib|snap)/|[a-z]:\\)[\w\x01./\\*@+-]*$`)
	// otherPath matches any other path, such as ./run, ~/bin or HKLM:\Software.
	otherPath = regexp.MustCompile(`^(?:[~.\x01]*[/\\]|(?i:[a-z]|hk[a-z]+):\\)[\w\x01./\\*@$~:+-]*$`)
	// flagShape matches a flag such as --name, or the -Name: or /name: before a value.
	flagShape = regexp.MustCompile(`^(--?|/)[A-Za-z][\w.-]*(?::|$)`)
	// nextSetting matches where another name=value starts in a list.
	nextSetting = regexp.MustCompile(`[,;&] ?([A-Za-z_][\w.-]*)=`)
	// sedCommand matches the start of s/old/new/, and captures the delimiter.
	sedCommand = regexp.MustCompile(`^[\d,$]*s([/|#,@~!:;])`)
)

// judgeLiteral masks a literal, or those of its parts that are not known to be safe. Each judgeIf method says whether
// the literal has its form, and has then dealt with it. In the other empty cases, the literal is safe.
func (s *script) judgeLiteral(at int, text string, t trust) {
	s.work += len(text)
	body := strings.Trim(text, "\x01")
	switch {
	case s.judgeIfLogin(at, text):
	case t == keepAll, countOf(text, lex.IsAlnum) == 0, s.names.public[body]:
	case commonWords[body], safeShape.MatchString(body):
	case s.overWorkLimit():
		s.maskLiteral(at, text)
	case systemPath.MatchString(text):
	case s.judgeIfSedScript(at, text, t), s.judgeIfURL(at, text, t), s.judgeIfSettings(at, text, t):
	case strings.HasPrefix(text, "-p") && t == keepPlain && !isPlainSetting(text):
		s.maskLiteral(at+len("-p"), text[len("-p"):]) // as in mysql -pSECRET
	case strings.HasPrefix(text, "-") && flagShape.MatchString(text) && !isGenerated(flagShape.FindString(text)),
		strings.HasPrefix(text, "/") && strings.HasSuffix(flagShape.FindString(text), ":"):
		flag := flagShape.FindString(text)
		s.judgeLiteral(at+len(flag), text[len(flag):], max(t, s.trustOf(flag)))
	case otherPath.MatchString(text), nameShape.MatchString(text):
		s.judgeSegments(at, text, keepNames)
	default:
		s.judgeItems(at, text, t)
	}
}

// loginAtHost matches user:password@host, and captures the password.
var loginAtHost = regexp.MustCompile(`^[\w.\\%\x01-]+:([^/].*)@[\w\x01.-]+(?:[:(/].*)?$`)

// judgeIfLogin masks the password of user:password@host, which proxies and databases take with no scheme. It says
// whether the text has that form.
func (s *script) judgeIfLogin(at int, text string) bool {
	if !strings.Contains(text, "@") || strings.Contains(text, "@sha256:") || strings.HasPrefix(text, "arn:") {
		return false
	}
	match := loginAtHost.FindStringSubmatchIndex(text)
	if match == nil || strings.Contains(text, "://") {
		return false
	}
	passwordStart := match[2]
	passwordEnd := match[3]
	hostStart := passwordEnd + len("@")
	s.judgeLiteral(at, text[:passwordStart-len(":")], keepNames)
	s.maskLiteral(at+passwordStart, text[passwordStart:passwordEnd])
	s.judgeLiteral(at+hostStart, text[hostStart:], keepNames)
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

// judgeItems judges a literal such as host:port:user:password. A password may hold the same punctuation, so all
// from the first unsafe item on is masked.
func (s *script) judgeItems(at int, text string, t trust) {
	start := 0
	for offset, item := range runs(text, func(b byte) bool { return strings.IndexByte(":,=\\", b) < 0 }) {
		isPath := strings.Contains(item, "/") && (t >= keepNames || otherPath.MatchString(item)) && !isGenerated(item)
		if !isPath && !s.isSafe(item, t) {
			s.maskLiteral(at+start, text[start:])
			return
		}
		// A very short item may be the start of the password, so a mask still starts before it.
		if len(item) > 3 || IsCommonWord(item) {
			start = min(len(text), offset+len(item)+1)
		}
	}
}

// judgeSegments judges each part of a path. What follows a word such as "hooks" is a credential.
func (s *script) judgeSegments(at int, text string, t trust) {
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

// version matches the parts of a package's name such as v1.7.2, x86_64 and el9.
var version = regexp.MustCompile(`v?\d+(?:\.\d+)+|x86_64|el\d+`)

// isRelease knows the name of a package or an image, whose numbers would otherwise look generated.
func isRelease(name string) bool {
	return version.MatchString(name) && !isGenerated(version.ReplaceAllString(name, "-"))
}

// judgeIfSettings judges name=value, or a list of them, with each value trusted by its name. It says whether the text
// has that form.
func (s *script) judgeIfSettings(at int, text string, t trust) bool {
	name, _, found := strings.Cut(text, "=")
	if !found || isPadded(text) || isGenerated(name) || strings.ContainsAny(name, ":,") {
		return false
	}
	for {
		start := len(name) + 1
		end := len(text)
		// The value ends where the next setting starts. next[2] and next[3] are the bounds of that setting's name.
		next := nextSetting.FindStringSubmatchIndex(text[start:])
		if next != nil && !isGenerated(text[start+next[2]:start+next[3]]) {
			end = start + next[0]
		}
		s.judgeLiteral(at+start, text[start:end], max(t, s.trustOf(name)))
		if end == len(text) {
			return true
		}
		name = text[start+next[2] : start+next[3]]
		at += start + next[2]
		text = text[start+next[2]:]
	}
}

// judgeIfSedScript judges the two parts of s/old/new/. It says whether the text has that form.
func (s *script) judgeIfSedScript(at int, text string, t trust) bool {
	match := sedCommand.FindStringSubmatch(text)
	if match == nil {
		return false
	}
	start := len(match[0])
	for offset, part := range runs(text[start:], func(b byte) bool { return b != match[1][0] }) {
		if offset == 0 {
			pattern := strings.TrimLeft(part, `^#`)
			s.judgeLiteral(at+start+len(part)-len(pattern), strings.TrimRight(pattern, ".*$"), max(t, keepNames))
		} else if len(part) > 2 { // a shorter part, such as the flag g, is no secret
			s.judgeLiteral(at+start+offset, strings.TrimSuffix(part, `\`), t)
		}
	}
	return true
}

// urlParts matches a URL. Its groups are the scheme, user:password, the host, the path and the query.
var urlParts = regexp.MustCompile(`^([\w+.:-]*://)(?:([^/?]*)@)?([^/?#]*)([^?#]*)(?:[?#](.*))?$`)

// judgeIfURL keeps the scheme, the host and the names in the path, and judges the user and the query. It says whether
// the text is a URL.
func (s *script) judgeIfURL(at int, text string, t trust) bool {
	match := urlParts.FindStringSubmatchIndex(text)
	if match == nil {
		return false
	}
	const userGroup, hostGroup, pathGroup, queryGroup = 2, 3, 4, 5
	// part returns the offset and the text of a group.
	part := func(n int) (int, string) {
		if match[2*n] < 0 {
			return at, ""
		}
		return at + match[2*n], text[match[2*n]:match[2*n+1]]
	}
	offset, info := part(userGroup)
	user, password, hasPassword := strings.Cut(info, ":")
	if isGenerated(user) || (!hasPassword && !s.isSafe(user, keepPlain)) {
		s.maskLiteral(offset, user)
	}
	s.maskLiteral(offset+len(user)+1, password)

	offset, host := part(hostGroup)
	host, settings, _ := strings.Cut(host, ";") // as in jdbc:sqlserver://host;password=x
	if !safeShape.MatchString(host) {
		for start, label := range runs(host, func(b byte) bool { return b != '.' && b != ':' }) {
			if len(label) >= 16 && isGenerated(label) && !s.names.public[label] {
				s.maskLiteral(offset+start, label)
			}
		}
	}
	s.judgeLiteral(offset+len(host)+1, settings, keepPlain)
	if offset, path := part(pathGroup); path != "" {
		s.judgeSegments(offset, "/"+path[1:], keepNames)
	}
	offset, query := part(queryGroup)
	for start, parameter := range runs(query, func(b byte) bool { return b != '&' }) {
		s.judgeLiteral(offset+start, parameter, min(t, keepPlain))
	}
	return true
}

// maskLiteral masks a literal. It leaves the variables within it, which are filler bytes here.
func (s *script) maskLiteral(at int, text string) {
	for offset, part := range runs(text, func(b byte) bool { return b > expansionFiller }) {
		part = strings.TrimRight(part, `\`)
		if countOf(part, lex.IsAlnum) > 0 {
			s.add(at+offset, at+offset+len(part), Unknown)
		}
	}
}
