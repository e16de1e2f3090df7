package redact

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// A secret that was found in one place may be repeated in another, where nothing shows it to be one. This file removes
// such repeats, which it calls sweeping.

const (
	// minSwept is the length from which a secret is removed everywhere. Shorter ones would match
	// by chance.
	minSwept = 8
	// minFragment is the least part of a secret that is recognised beside an ellipsis.
	minFragment = 5
	// maxFragment bounds the word that is searched for such a part.
	maxFragment = 128
)

// neverSwept holds words that are masked where they are a password, but stay elsewhere: they hide
// nothing, and the rules must read them.
var neverSwept = lex.Set(`password kubernetes bootstrap bootstrap.sh containerd container registry settings powershell
	username endpoint certificate credentials administrator amazonaws bottlerocket localhost nodeconfig kubeconfig
	internal external ec2-user multipart boundary metadata`)

// sweepable says whether a secret can be removed from every text without harm.
func sweepable(secret string) bool {
	if len(secret) < minSwept || neverSwept[strings.ToLower(secret)] {
		return false
	}
	isPartOfMask := strings.Contains(evidence.Mask, secret) //nolint:gocritic // the order is meant
	return !isPartOfMask && !strings.Contains(secret, evidence.Mask)
}

// Sweeper removes the secrets found so far from any text, in every common spelling.
type Sweeper struct {
	// plain masks the secrets, and encoded masks their base64. Both are nil if there are no secrets.
	plain, encoded *strings.Replacer
	// byStart and byEnd index the secrets by their first and last few bytes.
	byStart, byEnd map[string][]string
	// words are removed only where they stand alone.
	words map[string]bool
}

// Sweeper returns a sweeper for the secrets found so far. It leaves those that are also a public name, such as the
// cluster's.
func (r *Redactor) Sweeper(public map[string]bool) *Sweeper {
	r.mu.Lock()
	secrets := slices.Collect(maps.Keys(r.secrets))
	r.mu.Unlock()
	return newSweeper(secrets, func(spelling string) bool { return public[spelling] })
}

func newSweeper(secrets []string, stays func(spelling string) bool) *Sweeper {
	s := &Sweeper{byStart: map[string][]string{}, byEnd: map[string][]string{}}
	var plain, encoded []string
	for _, secret := range secrets {
		for _, spelling := range spellings(secret) {
			if stays(spelling) {
				continue
			}
			plain = append(plain, spelling)
			encoded = append(encoded, base64Spellings(spelling)...)
		}
	}
	slices.SortFunc(plain, longestFirst)
	for _, spelling := range plain {
		start := spelling[:minFragment]
		end := spelling[len(spelling)-minFragment:]
		s.byStart[start] = append(s.byStart[start], spelling)
		s.byEnd[end] = append(s.byEnd[end], spelling)
	}
	if len(plain) > 0 {
		s.plain = masker(plain)
		s.encoded = masker(encoded)
	}
	return s
}

// longestFirst is the order in which to try secrets, because one may start another.
func longestFirst(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }

func masker(secrets []string) *strings.Replacer {
	slices.SortFunc(secrets, longestFirst)          // the replacer prefers earlier pairs
	pairs := []string{evidence.Mask, evidence.Mask} // a mask that is already there stays whole
	for _, secret := range secrets {
		pairs = append(pairs, secret, evidence.Mask)
	}
	return strings.NewReplacer(pairs...)
}

// shellUnescaper removes the escapes with which bash and PowerShell write a quote or a backslash inside a string.
var shellUnescaper = strings.NewReplacer(`'\''`, "'", `'"'"'`, "'", `''`, "'", `\\`, `\`, `\`, "", "`", "")

// spellings returns a secret as it was found, and as a shell, a URL or JSON would escape or unescape it.
func spellings(secret string) []string {
	values := []string{secret, shellUnescaper.Replace(secret)}
	if unescaped, err := url.PathUnescape(secret); err == nil {
		values = append(values, unescaped)
	}
	if data, err := base64.StdEncoding.DecodeString(secret); err == nil {
		if decoded := strings.TrimSpace(string(data)); strconv.CanBackquote(decoded) {
			values = append(values, decoded)
		}
	}
	for _, value := range values {
		// The password of user:password may appear alone.
		if _, password, found := strings.Cut(value, ":"); found {
			values = append(values, password)
		}
	}
	for _, value := range values {
		quoted := strconv.Quote(value)
		inJSON := quoted[1 : len(quoted)-1]
		inShell := strings.ReplaceAll(value, "'", `'\''`)
		values = append(values, url.QueryEscape(value), inJSON, inShell)
	}
	slices.Sort(values)
	return slices.DeleteFunc(slices.Compact(values), func(value string) bool { return !sweepable(value) })
}

// base64Spellings returns how a secret looks inside a longer text in base64. That encodes three bytes at a time, so
// there are three forms, by where the secret starts. Each leaves out the bytes that share a group with other text.
func base64Spellings(secret string) []string {
	var found []string
	for skip := range 3 {
		if rest := secret[skip:]; len(rest) >= 6 {
			found = append(found, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
		}
	}
	return found
}

// Text removes the secrets from the text, and adds them to counts.
func (s *Sweeper) Text(text string, counts Counts) string {
	if (s.plain == nil && len(s.words) == 0) || len(text) < minGuess {
		return text
	}
	sweep := func(text string) string {
		swept := text
		if s.plain != nil {
			swept = s.maskFragments(s.plain.Replace(text))
		}
		swept = s.maskWholeWords(swept)
		if swept != text {
			counts[Repeat] += strings.Count(swept, evidence.Mask) - strings.Count(text, evidence.Mask)
		}
		return swept
	}
	// Base64 that decodes is rewritten, so that replay can read it. The last step is for the rest.
	text = rewriteEncoded(sweep(text), sweep, counts)
	if s.encoded == nil {
		return text
	}
	return s.encoded.Replace(text)
}

// maskFragments masks what is left of a secret that PowerShell or a pager has wrapped or cut short.
func (s *Sweeper) maskFragments(text string) string {
	f := finder{text: text}
	isWord := func(b byte) bool { return b > ' ' }
	lastWord := func(end int) string {
		before := text[max(0, end-maxFragment):end]
		return before[strings.LastIndexAny(before, " \t\n")+1:]
	}
	firstWord := func(start int) string {
		after := text[start:min(len(text), start+maxFragment)]
		return after[:prefixLength(after, isWord)]
	}
	for at := 0; at < len(text); at++ {
		isEllipsis := text[at] == '.' && strings.HasPrefix(text[at:], "...") && !strings.HasSuffix(text[:at], ".")
		if !isEllipsis && text[at] != '\n' {
			continue
		}
		end := len(strings.TrimRight(text[:at], " \r"))
		start := f.skipBlanks(at + 1)
		if isEllipsis {
			start = f.skipBlanks(at + len("..."))
		}
		// left and right are the words on the two sides of the ellipsis or the line end.
		left := lastWord(end)
		right := firstWord(start)
		if isEllipsis {
			f.add(end-s.headLength(left), end, Repeat)
			f.add(start, start+s.tailLength(right), Repeat)
		} else if head, tail := s.split(left, right); head > 0 {
			f.add(end-head, end, Repeat)
			f.add(start, start+tail, Repeat)
		}
	}
	return f.masked(Counts{})
}

// headLength measures the start of a secret at the end of the word.
func (s *Sweeper) headLength(word string) int {
	for i := 0; i+minFragment <= len(word); i++ {
		startsWord := i == 0 || !lex.IsAlnum(word[i-1])
		head := word[i:]
		startsSecret := func(secret string) bool { return strings.HasPrefix(secret, head) }
		if startsWord && sweepablePart(head) && slices.ContainsFunc(s.byStart[head[:minFragment]], startsSecret) {
			return len(word) - i
		}
	}
	return 0
}

// tailLength measures the end of a secret at the start of the word.
func (s *Sweeper) tailLength(word string) int {
	for i := len(word); i >= minFragment; i-- {
		tail := word[:i]
		endsSecret := func(secret string) bool { return strings.HasSuffix(secret, tail) }
		if sweepablePart(tail) && slices.ContainsFunc(s.byEnd[tail[i-minFragment:]], endsSecret) {
			return i
		}
	}
	return 0
}

// sweepablePart is false for only letters, which a password may share with a message such as "Starting containerd...".
func sweepablePart(part string) bool { return prefixLength(part, lex.IsLetter) < len(part) }

// split measures the two parts of a secret that starts in left and ends in right.
func (s *Sweeper) split(left, right string) (head, tail int) {
	joined := left + right
	for i := 0; i < len(left) && i+minFragment <= len(joined); i++ {
		for _, secret := range s.byStart[joined[i:i+minFragment]] {
			if i+len(secret) > len(left) && strings.HasPrefix(joined[i:], secret) {
				return len(left) - i, i + len(secret) - len(left)
			}
		}
	}
	return 0, 0
}
