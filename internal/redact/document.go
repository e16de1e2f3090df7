package redact

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file reads user data line by line, to find the values that are not known to be safe. It keeps track of the MIME
// parts, heredocs, YAML keys and TOML tables around each line. From those it works out the line's place: whether it is
// data or a command, and how far its values are trusted. keepPlain keeps only common words and safe shapes, keepNames
// all that does not look random, and keepAll everything, because the node's bootstrap reads it.

// block is a here-document, a here-string or a YAML block, whose lines share a place.
type block struct {
	// closer is the line that ends it. A YAML block has none, and ends where its indentation does.
	closer string
	indent int
	place  place
	// fresh says that its first line, which may be #!, is still to come.
	fresh bool
	// inString says that the block is a quoted string of several lines, so the closer is a quote. ending says that the
	// current line has that quote.
	inString, ending bool
}

// parent is a YAML key above the line that is being read.
type parent struct {
	indent int
	name   string
}

// layout is what the lines so far say of the next one.
type layout struct {
	blocks  []block
	parents []parent
	// table is the trust of the TOML table.
	table trust
	// afterBootstrapCall says that the line before was part of a bootstrap call. Flags on the next line may be meant
	// for that call, even if the backslash is missing.
	afterBootstrapCall bool
	// inCertificate says that the lines are those of a certificate or a public key.
	inCertificate bool
}

var (
	mimeHeader = regexp.MustCompile(`(?i)^(?:content-[a-z-]+|mime-version|merge-type): `)
	// yamlKey matches "  - key: value". Its groups are the indentation, the key and the value.
	yamlKey = regexp.MustCompile(`^([\s-]*)["']?([\w./-]+)["']?:(?:\s+(.*))?$`)
	// tomlKey matches the start of key = value.
	tomlKey = regexp.MustCompile(`^\s*["']?[\w./"-]+ += `)
	// tomlTable matches [settings.kubernetes], and captures the name.
	tomlTable = regexp.MustCompile(`^\s*\[\[?([\w."'/:*-]+)\]\]?\s*$`)
	// heredoc matches <<EOF or <<-'EOF', and captures the closing word.
	heredoc = regexp.MustCompile(`(?:^|[^<])<<-?\s*\\?["']?([A-Za-z_][\w-]*)["']?`)
	// runsText matches a line that writes or runs a script, such as "cat > setup.sh" or "bash <<EOF".
	runsText = regexp.MustCompile(`\.(?:sh|ps1)\b|\b(?:ba)?sh\b`)
	// boundary matches boundary="//" in a MIME header, and captures the value.
	boundary = regexp.MustCompile(`(?i)boundary *= *"?([^\s";]+)`)
	// openQuote matches a quote that its line does not close. It captures a " in the first group, or a ' in the second.
	openQuote = regexp.MustCompile(`[ =](?:(")[^"]*|(')[^']*)$`)
	publicPEM = regexp.MustCompile(`-----BEGIN [A-Z ]*(?:CERTIFICATE|PUBLIC KEY)`)
)

// readDocument reads user data, a line and its continuations at a time.
func (s *script) readDocument() {
	// A text with no newline may end its lines in a carriage return alone.
	if !strings.Contains(strings.TrimSpace(s.text), "\n") {
		s.text = strings.ReplaceAll(s.text, "\r", "\n")
	}
	s.exemptEncoded()
	var boundaries []string
	for _, match := range boundary.FindAllStringSubmatch(s.text, maxNesting) {
		boundaries = append(boundaries, "--"+match[1])
	}
	var l layout
	for start := 0; start < len(s.text); {
		end := s.statementEnd(start)
		line := strings.TrimRight(s.text[start:end], " \t\r")
		body := strings.TrimLeft(line, " \t")
		switch {
		case body == "":
			// There is nothing to read.
		case isBoundary(body, s.text[end:], boundaries):
			l = layout{}
		case l.closeBlocks(line, body):
			// The line is only the end of a block, such as EOF.
		case l.inCertificate && allOf(strings.Trim(body, `="'`), isBase64):
			// This is a line of a certificate. Unlike a private key, that is no secret.
		default:
			p := l.placeOf(line, body)
			// A single word that was decoded from base64, outside a script, is a value and not a command.
			isValue := s.encoded && !strings.HasPrefix(s.text, "#!") && !strings.Contains(body, " ")
			p.isData = p.isData || isValue
			p.verbatim = p.isData
			s.usedVariables = s.usedVariables[:0]
			// Do not read #! as a comment: a script that has lost its line ends is all on that line.
			lineEnd := start + len(line)
			codeStart := lineEnd - len(strings.TrimPrefix(body, "#!"))
			s.readCommands(codeStart, lineEnd, p)
			s.noteLine(&l, line, body, p)
		}
		start = end + 1
	}
}

// isBoundary says whether a line is a MIME boundary. rest is the text below it. A mistyped boundary looks like a flag,
// which may hold a secret, so it counts only by its position: above a part's header, or as the closing line.
func isBoundary(line, rest string, declared []string) bool {
	if slices.Contains(declared, line) || slices.Contains(declared, strings.TrimSuffix(line, "--")) {
		return true
	}
	if len(declared) == 0 || !strings.HasPrefix(line, "--") || strings.Contains(line, " ") {
		return false
	}
	rest = strings.TrimLeft(rest, " \t\r\n")
	isClosing := rest == "" && strings.HasSuffix(line, "--")
	return isClosing || mimeHeader.MatchString(rest)
}

// statementEnd finds the end of a line, past the line ends that are escaped.
func (s *script) statementEnd(start int) int {
	end := start
	for line := range strings.Lines(s.text[start:]) {
		end += len(line)
		if !lex.HasSuffix(line, "\\\n", " `\n", "\\\r\n", " `\r\n") {
			break
		}
	}
	if s.text[end-1] == '\n' {
		end--
	}
	return end
}

// closeBlocks drops the blocks that end before or at this line, and says whether the line is only their end. body is
// the line without its indentation.
func (l *layout) closeBlocks(line, body string) bool {
	for i, b := range l.blocks {
		if b.closer == "" && len(line)-len(body) <= b.indent {
			l.blocks = l.blocks[:i]
			return false
		}
		if b.inString && strings.Count(line, b.closer)%2 == 1 {
			l.blocks[i].ending = true
		}
		endsHereString := strings.HasSuffix(b.closer, "@") && strings.HasPrefix(body, b.closer)
		if !b.inString && (body == b.closer || endsHereString) {
			l.blocks = l.blocks[:i]
			return body == b.closer
		}
	}
	return false
}

// placeOf says where a line stands, by the blocks, YAML keys and TOML table around it.
// body is the line without its indentation.
func (l *layout) placeOf(line, body string) place {
	var p place
	if n := len(l.blocks); n > 0 {
		b := &l.blocks[n-1]
		if b.fresh && strings.HasPrefix(body, "#!") {
			b.place.isData = false
		}
		b.fresh = false
		p = b.place
	}
	isItem := strings.HasPrefix(body, "- ")
	if isComment := body[0] == '#'; !isComment {
		l.leaveParents(len(line)-len(body), isItem)
	}
	key := yamlKey.FindStringSubmatch(line)
	for _, above := range l.parents {
		p = p.withAtLeast(trustByParent(above.name))
	}
	if n := len(l.parents); n > 0 {
		switch above := strings.ToLower(l.parents[n-1].name); {
		case above == "cluster" && key != nil && (key[2] == "name" || key[2] == "id"):
			p.trust = keepAll // the cluster's name or ID in a NodeConfig
		case isItem && !lex.HasSuffix(above, "cmd", "commands"):
			p.isData = true // only the items of a list such as runcmd are commands
		}
	}
	if table := tomlTable.FindStringSubmatch(line); table != nil {
		lastPart := table[1][strings.LastIndexByte(table[1], '.')+1:]
		l.table = trustByParent(strings.Trim(lastPart, `"'`))
		return p.withAtLeast(keepNames)
	}
	if tomlKey.MatchString(line) {
		p = p.withAtLeast(l.table)
		p.isData = true
	}
	if l.afterBootstrapCall && body[0] == '-' && !isItem {
		p.trust = keepAll
	}
	if mimeHeader.MatchString(body) {
		p = p.withAtLeast(keepNames)
	}
	p.isData = p.isData || key != nil
	return p
}

// leaveParents drops the YAML keys that a line with this indentation is not under.
// The items of a list may be indented as far as their key.
func (l *layout) leaveParents(indent int, isItem bool) {
	for len(l.parents) > 0 {
		last := len(l.parents) - 1
		above := l.parents[last].indent
		if above < indent || (above == indent && isItem) {
			return
		}
		l.parents = l.parents[:last]
	}
}

// noteLine records what a line opens for the lines below it: a YAML key or block, a heredoc, a here-string, or a quote.
func (s *script) noteLine(l *layout, line, body string, p place) {
	continuesBootstrapCall := p.trust == keepAll && body[0] == '-'
	l.afterBootstrapCall = continuesBootstrapCall || lex.Contains(line, "eks/bootstrap.sh ", "-EKSClusterName")
	l.inCertificate = publicPEM.MatchString(body) && !strings.Contains(body, "-----END")
	// opened is the block that this line may open. If the line assigns it to a variable, it gets that variable's trust.
	opened := block{place: place{isData: !runsText.MatchString(line)}, fresh: true}
	if mentionsBootstrap(line) {
		opened.place.trust = keepNames
	}
	if match := psVariable.FindStringSubmatch(body); match != nil {
		opened.place = opened.place.withAtLeast(s.trustOf(match[1]))
	} else if match := assignment.FindStringSubmatch(body); match != nil {
		opened.place = opened.place.withAtLeast(s.trustOf(match[2]))
	}
	if n := len(l.blocks); n > 0 && l.blocks[n-1].inString {
		// The quote may never be closed, and then the rest of the script is no argument of the bootstrap.
		if body[0] != '-' && !strings.HasSuffix(body, ",") {
			l.blocks[n-1].place.trust = keepPlain
		}
		if l.blocks[n-1].ending {
			l.blocks = l.blocks[:n-1]
		}
		return
	}
	key := yamlKey.FindStringSubmatch(line)
	quote := openQuote.FindStringSubmatch(line)
	switch here := heredoc.FindStringSubmatch(line); {
	case body[0] == '#' || len(l.blocks) >= maxNesting || len(l.parents) >= maxNesting:
		// A comment opens nothing, and nesting is bounded.
	case key != nil && (key[3] == "" || key[3][0] == '#'):
		l.parents = append(l.parents, parent{len(key[1]), key[2]})
	case key != nil && blockHeader.MatchString(key[3]):
		opened.indent = len(key[1])
		opened.place = opened.place.withAtLeast(max(p.trust, trustByParent(key[2])))
		l.blocks = append(l.blocks, opened)
	case here != nil:
		opened.closer = here[1]
		l.blocks = append(l.blocks, opened)
		if s.studying {
			s.names.AddPublic(here[1])
		}
	case lex.HasSuffix(body, `@"`, "@'"):
		opened.closer = body[len(body)-1:] + "@"
		l.blocks = append(l.blocks, opened)
	case quote != nil && !p.isData && strings.Count(line, quote[1]+quote[2])%2 == 1:
		opened.closer = quote[1] + quote[2]
		opened.inString = true
		if l.afterBootstrapCall || opened.place.trust == keepAll {
			opened.place.trust = keepNames
			l.afterBootstrapCall = true
		}
		l.blocks = append(l.blocks, opened)
	}
}

// exemptEncoded blanks out the base64 of certificates and of whole files, so that it is not masked as one random word.
// It is decoded and masked from within later, so that the replay of the user data can still read it.
func (s *script) exemptEncoded() {
	text := []byte(s.text)
	for at := 0; at < len(s.text); at++ {
		length := prefixLength(s.text[at:], isBase64)
		if length < minEncoded {
			at += length
			continue
		}
		pieces := piecesAt(s.text, at)
		if holdsFile(joinPieces(s.text, pieces)) {
			for _, p := range pieces {
				copy(text[p.start:p.end], strings.Repeat("\x01", p.end-p.start))
				s.fill(p.start, p.end, expansionFiller)
			}
		}
		at = pieces[len(pieces)-1].end
	}
	s.text = string(text)
}

// holdsFile tells base64 of a file or a script from that of a password or a token.
func holdsFile(encoded string) bool {
	encoded = strings.TrimRight(encoded, "=")
	wholeGroups := encoded[:len(encoded)/4*4] // base64 comes in groups of four characters
	data, err := base64.RawStdEncoding.DecodeString(wholeGroups)
	if err != nil {
		return false
	}
	content := strings.TrimSpace(strings.ReplaceAll(string(data), "\x00", ""))
	if strings.HasPrefix(content, gzipMagic) {
		return true
	}
	// Text is at least 19 bytes in 20 of ordinary ASCII.
	isText := 20*countOf(content, func(b byte) bool { return '\t' <= b && b <= '~' }) >= 19*len(content)
	startsFile := lex.HasPrefix(content, "-----", "[settings", "#!", "#cloud", "MIME-", "Content-",
		"<powershell", "apiVersion")
	return isText && (startsFile || lex.Contains(content, "\n", " -", " /", " = ") || mentionsBootstrap(content))
}
