package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
)

// This file finds the secrets that take several lines, or that are written to a file: private keys, lists of passwords,
// and heredocs. Each find method is called with the offset of a keyword, such as "private key". It records what it
// finds in the finder, and returns the offset up to which it has looked.

// MaxKeyLines bounds the lines of a private key.
const MaxKeyLines = 200

var (
	// keyBegins and keyEnds match the text before PRIVATE KEY in the lines -----BEGIN RSA PRIVATE KEY----- and -----END
	// RSA PRIVATE KEY-----.
	keyBegins = regexp.MustCompile(`BEGIN [A-Z0-9 ]*$`)
	keyEnds   = regexp.MustCompile(`-+ ?END [A-Z0-9 ]*$`)
	// keyInline matches the start of a key's body, on the same line as its BEGIN.
	keyInline = regexp.MustCompile(`^(?:\\+[rn]|\s)*(?:[A-Za-z0-9+/]{8}|Proc-Type)`)
	// keyLine matches the key's part of a line, which may follow a log's prefix or an echo.
	keyLine = regexp.MustCompile(`(?:^|[\s"':])([A-Za-z0-9+/]{16,}={0,2}|[A-Za-z0-9+/]+={1,2})` +
		`(?:\\[rn])*["']?\s*(?:[,+\\]|>>.*)?$`)
	// keyTail matches a key's short last line.
	keyTail = regexp.MustCompile(`(?:^|[\s"'])(=?[A-Za-z0-9+/]+)["']?\s*$`)
)

// findPrivateKey records the body of a PEM private key, even where its first or last line is missing.
func (f *finder) findPrivateKey(offset int) int {
	before := f.lineBefore(offset)
	after := f.lineAfter(offset)
	rest, isMarker := strings.CutPrefix(after, "PRIVATE KEY")
	if !isMarker {
		return offset
	}
	if keyBegins.MatchString(before) {
		rest = strings.TrimLeft(strings.TrimPrefix(rest, " BLOCK"), "- ")
		body, _, _ := strings.Cut(rest, "-----END")
		if !keyInline.MatchString(body) {
			return f.addKeyLines(offset + len(after))
		}
		// The whole key is on this line, with \n or spaces for its line ends.
		if quote := strings.IndexAny(body, `"'`); quote >= 0 {
			body = strings.TrimRight(body[:quote], `\`)
		}
		bodyStart := offset + len(after) - len(rest)
		f.addKeyRuns(bodyStart, body)
		return bodyStart + len(body)
	}
	if keyEnds.MatchString(before) && !strings.Contains(before, "BEGIN ") {
		f.addKeyLinesAbove(offset - len(before))
	}
	return offset
}

// addKeyRuns records each run of base64 in a key that is on one line, and leaves escapes and variables.
func (f *finder) addKeyRuns(offset int, body string) {
	for at := 0; at < len(body); at++ {
		if body[at] == '\\' {
			at += prefixLength(body[at:], func(b byte) bool { return b == '\\' })
			continue
		}
		length := prefixLength(body[at:], func(b byte) bool { return isBase64(b) || b == '=' })
		isVariable := at > 0 && isOneOf(body[at-1], "${")
		if length > 0 && !isVariable {
			f.add(offset+at, offset+at+length, PrivateKey)
		}
		at += max(0, length-1)
	}
}

// addKeyLines records the key's lines after the offset. Other programs may write between them.
func (f *finder) addKeyLines(offset int) int {
	const maxOtherLines = 5
	var previous string
	otherLines := 0
	for lines := 0; lines < MaxKeyLines && otherLines < maxOtherLines; lines++ {
		next := strings.IndexByte(f.text[offset:], '\n')
		if next < 0 {
			break
		}
		start := offset + next + 1
		line := f.lineAfter(start)
		if strings.Contains(line, "END ") && strings.Contains(line, "PRIVATE KEY") {
			f.addKeyPart(offset-len(previous), previous, keyTail)
			return start + len(line)
		}
		if f.addKeyPart(start, line, keyLine) {
			otherLines = 0
		} else {
			otherLines++
		}
		offset = start + len(line)
		previous = line
	}
	return offset
}

// addKeyLinesAbove records the lines above the END marker of a key whose BEGIN may be lost.
func (f *finder) addKeyLinesAbove(lineStart int) {
	for lines := 0; lines < MaxKeyLines && lineStart > 0; lines++ {
		line := f.lineBefore(lineStart - 1)
		lineStart -= len(line) + 1
		added := f.addKeyPart(lineStart, line, keyLine)
		if !added && lines == 0 {
			added = f.addKeyPart(lineStart, line, keyTail)
		}
		if !added {
			return
		}
	}
}

// addKeyPart records the first group of a pattern in the line at the offset, and says whether the pattern matched.
func (f *finder) addKeyPart(offset int, line string, part *regexp.Regexp) bool {
	match := part.FindStringSubmatchIndex(line)
	if match != nil {
		f.add(offset+match[2], offset+match[3], PrivateKey)
	}
	return match != nil
}

var (
	// passwordList matches "chpasswd:" in a cloud-config, and "chpasswd <<EOF" in a script.
	passwordList = regexp.MustCompile(`^chpasswd(?::| *<<[^<].*)\s*$`)
	// passwordPair matches a line such as "- root:hunter2", and captures the password.
	passwordPair = regexp.MustCompile(`^[\s-]*["']?[\w.-]+:(\S*[^\s"'])["']?\s*$`)
)

// findPasswordList records the user:password lines under cloud-config's chpasswd, or in its heredoc.
func (f *finder) findPasswordList(offset int) int {
	header := f.lineAfter(offset)
	if !passwordList.MatchString(header) {
		return offset
	}
	at := offset + len(header)
	for line := range strings.Lines(f.window(at, searchDistance)) {
		if match := passwordPair.FindStringSubmatchIndex(line); match != nil {
			f.addValue(at+match[2], at+match[3], certainlySecret)
		} else if isUnindented := line[0] > ' '; isUnindented {
			break
		}
		at += len(line)
	}
	return at
}

// findPasswordHeredoc records the first line of a heredoc that is given to --password-stdin.
func (f *finder) findPasswordHeredoc(offset int) int {
	line := f.lineAfter(offset)
	end := offset + len(line)
	opensHeredoc := strings.Contains(line, "<<") && !strings.Contains(line, "<<<")
	if next := strings.IndexByte(f.window(end, len("\r\n")), '\n'); next >= 0 && opensHeredoc {
		const mayHaveSpaces = true
		f.addPlain(f.skipBlanks(end+next+1), certainlySecret, mayHaveSpaces)
	}
	return end
}

// Each of these has a group for the file's path, and an empty one where the value starts.
var (
	// printedToFile matches: echo VALUE > /path
	printedToFile = regexp.MustCompile(`^` + prints + `(?:\| *base64 +(?:-d|--decode) *)?` +
		`(?:>>?|\| *(?:sudo +)?tee(?: -a)?) *["']?([^\s"';]+)`)
	// heredocToFile matches "cat <<EOF > /path", a line with one word, and the line EOF.
	heredocToFile = regexp.MustCompile(`^(?:cat|tee) (?:.*> *)?["']?(/[^\s"'<]+).*\n` +
		`[ \t]*()\S+\r?\n\s*[A-Z_]+\r?(?:\n|$)`)
	// cloudConfigFile matches an item of write_files that has "path: /path" and then "content: VALUE".
	cloudConfigFile = regexp.MustCompile(`^path: *["']?([^\s"']+).*\n` +
		`(?:[ \t]+(?:owner|permissions|encoding|append|defer):.*\n)*` +
		`[ \t]+content: *(?:[|>][-+]?\s+)?()\S+\r?(?:\n|$)`)
)

// fileWrite reads a command or a cloud-config entry that writes one word to a file.
func fileWrite(text string) (path string, valueAt int, found bool) {
	if match := printedToFile.FindStringSubmatchIndex(text); match != nil {
		return text[match[4]:match[5]], match[2], true // here the value's group comes before the path's
	}
	for _, pattern := range []*regexp.Regexp{heredocToFile, cloudConfigFile} {
		if match := pattern.FindStringSubmatchIndex(text); match != nil {
			return text[match[2]:match[3]], match[4], true
		}
	}
	return "", 0, false
}

var nameKeywordSet = keywords.New(nameKeywords)

func mentionsSecret(text string) (found bool) {
	nameKeywordSet.Each(text, func(int, int) { found = true })
	return found
}

// findSecretFile records a lone word that is written to a file with a name such as "token".
func (f *finder) findSecretFile(offset int) int {
	// The file's name is on this line, and few are a secret's.
	if !mentionsSecret(f.lineAfter(offset)) {
		return offset + len(f.lineAfter(offset))
	}
	path, valueAt, found := fileWrite(f.window(offset, searchDistance))
	if !found {
		return offset
	}
	name := strings.TrimSuffix(path[strings.LastIndexByte(path, '/')+1:], ".txt")
	word, _, _ := strings.Cut(f.lineAfter(offset+valueAt), " ")
	isSetting := strings.Contains(strings.TrimRight(word, `="'`), "=")
	if s := nameStrength(name); s != notSecret && !isSetting && !lex.HasSuffix(name, ".sh", ".log") {
		f.addWord(offset+valueAt, noTextBefore, s)
	}
	return offset
}
