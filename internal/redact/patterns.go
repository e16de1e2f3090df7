package redact

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
)

// This file drives the search for secrets in any text. One pass finds all keywords, and each keyword starts the search
// that belongs to it. The file also holds the searches for secrets that are known by their own spelling, such as an AWS
// key or a password in a URL.

// shape is a secret that its own spelling gives away. The pattern starts at one of the prefixes,
// and its last group, if any, is the secret.
type shape struct {
	kind     Kind
	prefixes []string
	pattern  *regexp.Regexp
}

func newShape(kind Kind, pattern string, prefixes ...string) shape {
	return shape{kind, prefixes, regexp.MustCompile(`^(?:` + pattern + `)`)}
}

var shapes = []shape{
	// The ID of an access key, and a session token.
	newShape(AWSKey, `A[KS]IA[A-Z0-9]{16}\b`, "akia", "asia"),
	newShape(AWSKey, `(?:IQoJb3Jp|F[wQ]oGZXIv|FQoDYXdz|AQoDYXdz|AgoJb3Jp)[A-Za-z0-9+/=%]{30,}`,
		"iqojb3jp", "fwogzxiv", "fqogzxiv", "fqodyxdz", "aqodyxdz", "agojb3jp"),
	// A JSON Web Token, and a token for an EKS cluster.
	newShape(Token, `eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`, "eyj"),
	newShape(Token, `k8s-aws-v1\.[\w-]{16,}`, "k8s-aws-v1."),
	// The tokens of GitHub, GitLab, Docker, npm, Slack and other services.
	newShape(Token, `(?:gh[pousr]_|github_pat_|glpat-|dckr_pat_|npm_|xox[abeprs]-|[sr]k_live_|`+
		`hvs\.|tskey-|AIza|sk-(?:proj|ant)-|hf_|nvapi-)[\w-]{20,}`,
		"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "dckr_pat_", "npm_", "xox",
		"sk_live_", "rk_live_", "hvs.", "tskey-", "aiza", "sk-proj-", "sk-ant-", "hf_", "nvapi-"),
	newShape(Token, `hooks\.slack\.com/(?:services|workflows)/([\w/]{16,})`, "hooks.slack.com"),
	// Bearer TOKEN, and the header Authorization: Basic TOKEN.
	newShape(Token, `(?i:bearer) +([\w.~+/-]{20,}=*|[A-Za-z._~+/-]*\d[\w.~+/-]{5,}=*)`, "bearer "),
	newShape(Token, `(?i:authorization)[\\"']* *[:=] *[\\"'\[]*`+
		`(?i:bearer|basic|token|splunk|apikey|negotiate) +([\w.~+/-]{4,}=*)`, "authorization"),
}

// trigger is what to do where a keyword is found. It returns the offset up to which it has looked.
type trigger func(f *finder, offset int) int

// keywordTriggers has, for each word of keywordList, the index of its trigger in triggers.
var keywordList, keywordTriggers, triggers = listTriggers()

func listTriggers() (words []string, owners []int, all []trigger) {
	register := func(t trigger, keywords ...string) {
		words = append(words, keywords...)
		owners = append(owners, slices.Repeat([]int{len(all)}, len(keywords))...)
		all = append(all, t)
	}
	for _, s := range shapes {
		register(s.find, s.prefixes...)
	}
	for _, c := range secretCommands {
		register(c.find, c.keywords...)
	}
	register((*finder).findPrivateKey, "private key")
	register((*finder).findURLPassword, "@")
	register((*finder).findPasswordList, "chpasswd")
	register((*finder).findPasswordHeredoc, "-stdin")
	register((*finder).findSecretFile, "echo ", "printf ", "cat ", "tee ", "path:")
	register((*finder).findTraced, "+ ")
	register((*finder).findNamed, nameKeywords...)
	return words, owners, all
}

var keywordSet = keywords.New(keywordList)

// Keywords lists the words at which a secret is looked for, in any case.
func Keywords() []string { return slices.Clone(keywordList) }

// Hit is a place in a text where one of the [Keywords] starts.
type Hit struct{ Keyword, Offset int }

func (f *finder) findByKeyword() {
	keywordSet.Each(f.text, func(keyword, offset int) { f.findAt(Hit{keyword, offset}) })
}

func (f *finder) findAt(hit Hit) {
	owner := keywordTriggers[hit.Keyword]
	switch {
	case hit.Offset < int(f.done[owner]):
		// The trigger has looked here already.
	case !f.overWorkLimit():
		f.done[owner] = int32(triggers[owner](f, hit.Offset))
	case !f.givenUp:
		f.maskRest(hit.Offset)
	}
}

// maskRest masks all from the line at the offset on, as none of it will be searched.
func (f *finder) maskRest(offset int) {
	f.givenUp = true
	f.spans = append(f.spans, span{offset - len(f.lineBefore(offset)), len(f.text), Opaque})
}

// awsSecretKey matches exactly 40 characters of base64, and captures them.
var awsSecretKey = regexp.MustCompile(`(?:^|[^A-Za-z0-9+/])([A-Za-z0-9+/]{40})(?:$|[^A-Za-z0-9+/=])`)

// find records the secret that starts at the offset, if one does. It must start a word, or follow an escape such as \n.
func (s shape) find(f *finder, offset int) int {
	if offset > 0 && lex.IsAlnum(f.text[offset-1]) && !lex.HasSuffix(f.text[:offset], `\n`, "%3D", "%20") {
		return offset
	}
	match := s.pattern.FindStringSubmatchIndex(f.lineAfter(offset))
	if match == nil {
		return offset
	}
	end := offset + match[1]
	f.add(offset+match[len(match)-2], offset+match[len(match)-1], s.kind)
	if s.kind == AWSKey {
		// A secret key has no shape of its own, but follows its ID. A hash has no capitals.
		near := f.text[end:min(len(f.text), end+200)]
		key := awsSecretKey.FindStringSubmatchIndex(near)
		if key != nil && countOf(near[key[2]:key[3]], isUpper) > 0 {
			f.add(end+key[2], end+key[3], AWSKey)
		}
	}
	return end
}

// findURLPassword records the password before the @ at the offset, or a token that stands alone there.
func (f *finder) findURLPassword(offset int) int {
	before := f.lineBefore(offset)
	word := before[strings.LastIndexAny(before, " \t\"")+1:]
	scheme := strings.LastIndex(word, "://")
	inURL := scheme >= 0 || containsFold(word, "proxy=")
	if !inURL || lex.HasPrefix(f.text[offset:], "@sha256:", "@ ") {
		return offset
	}
	// info is the user:password after the scheme, or after the = of proxy=user:password@host.
	info := word[strings.IndexByte(word, '=')+1:]
	if scheme >= 0 {
		info = word[scheme+len("://"):]
	}
	user, password, found := strings.Cut(info, ":")
	port := prefixLength(password, lex.IsDigit)
	isPort := port > 0 && lex.HasPrefix(password[port:], "/", ",", "?")
	isMasked := strings.Trim(password, "*") == "" || password == "xxxxx"
	switch {
	case isPort, strings.ContainsAny(user, "/?"):
		// The @ is past the host.
	case found && !isMasked && !isExpression(password, outsideSingleQuotes):
		// Where the password holds an @, a later call takes all of it.
		if host := f.lineAfter(offset + 1); !strings.Contains(host[:prefixLength(host, isHostByte)], "@") {
			f.add(offset-len(password), offset, URLPassword)
		}
	case found:
		f.noteVariable(password, certainlySecret)
	case looksRandom(user) && !isExpression(user, outsideSingleQuotes):
		f.add(offset-len(user), offset, URLPassword)
	}
	return offset
}

func isHostByte(b byte) bool { return b > ' ' && strings.IndexByte(`/"',;:`, b) < 0 }

// findBootstrapTokens records Kubernetes bootstrap tokens: six characters, a dot, and sixteen more.
func (f *finder) findBootstrapTokens() {
	const idLength, secretLength = 6, 16
	isTokenByte := func(b byte) bool { return lex.IsDigit(b) || isLower(b) }
	for dot := idLength; dot+secretLength < len(f.text); dot++ {
		if f.text[dot] != '.' {
			continue
		}
		start := dot - idLength
		end := dot + 1 + secretLength
		if !allOf(f.text[start:dot], isTokenByte) || !allOf(f.text[dot+1:end], isTokenByte) {
			continue
		}
		startsWord := start == 0 || (!isNameByte(f.text[start-1]) && f.text[start-1] != '/')
		endsWord := end == len(f.text) || !isNameByte(f.text[end])
		token := f.text[start:end]
		if startsWord && endsWord && countOf(token, lex.IsDigit) > 0 && countOf(token, isLower) > 0 {
			f.add(start, end, Token)
		}
	}
}
