package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// This file finds secrets in a log. Most are in traces: the commands that a log quotes, such as "+ export TOKEN=x"
// under set -x. Each trace is read as a command of a script is, and what is not known to be safe is masked. In the
// other lines, only words that look like a credential are.

// maxTraceLines bounds the lines of one traced string.
const maxTraceLines = 200

var (
	// traceMark matches what set -x, Set-PSDebug, a PowerShell error or sudo puts before a command. It
	// may follow the prefix of a journal or a console, or start a field of a record.
	traceMark = regexp.MustCompile(`(?:^\s*|[:\]|>\dZ]\s+|[:,"\t]|\\n)\++ |^\++[(\[\w/]|` +
		`\bDEBUG: +(?:\d+\+|! SET) |; COMMAND=`)
	// podQuery matches a typed command such as "kubectl logs aws-node-x7k2p". It stays unmasked, because the pod's name
	// shows which program wrote the lines below it.
	podQuery = regexp.MustCompile(`\bkubectl (?:\S+ ){0,4}(?:logs|describe) [\w ./=-]*$`)
	// notCommand matches the lines of a PowerShell error that start as its quote of the script does.
	notCommand = regexp.MustCompile(`^\s*(?:~|CategoryInfo|FullyQualifiedErrorId|PSComputerName)`)
)

// traceIn finds the next command that a line quotes. The end is 0 if there is none.
func traceIn(line string, from int) (start, end int) {
	const lookBehind = 2
	for lex.Contains(line[from:], "+", "COMMAND=", "! SET") {
		// The pattern is slow, so it starts just before the first +.
		plus := strings.IndexByte(line[from:], '+')
		if plus > lookBehind && !lex.Contains(line[from:], "COMMAND=", "DEBUG:") {
			if !strings.Contains(line[from+plus:], "+ ") {
				break // as in a time zone, or in base64
			}
			from += max(0, len(strings.TrimRight(line[from:from+plus], " "))-lookBehind)
		}
		mark := traceMark.FindStringIndex(line[from:])
		if mark == nil {
			break
		}
		start = from + mark[1]
		if line[start-1] != ' ' && line[start-1] != '=' {
			start-- // a prompt of the script's own, such as +(file:12)
		}
		if notCommand.MatchString(line[start:]) || strings.HasSuffix(line, "+++") {
			from = max(start, from+1)
			continue
		}
		end = len(line)
		if isInField(line[:start]) {
			end = start + fieldLength(line[start:])
		}
		// A PowerShell error that is all on one line goes on after the command with one of these.
		for _, goesOn := range []string{" + ~", " +  ", " + CategoryInfo"} {
			if at := strings.Index(line[start:end], goesOn); at >= 0 {
				end = start + at
			}
		}
		return start, end
	}
	return 0, 0
}

// isInField says whether the text ends within a string of a JSON or CSV record.
func isInField(before string) bool {
	return hasOddQuotes(before, `"`)
}

// fieldLength measures up to the end of a record's string, or of a line within it.
func fieldLength(text string) int {
	for i := 0; i < len(text); i++ {
		switch rest := text[i:]; {
		case strings.HasPrefix(rest, `\n`) && strings.Count(text[:min(i, searchDistance)], "'")%2 == 0:
			return i
		case rest[0] == '\\', strings.HasPrefix(rest, `""`):
			i++
		case rest[0] == '"':
			return i
		}
	}
	return len(text)
}

// readLog reads the commands that a log quotes, and what programs print of their credentials.
func (s *script) readLog() {
	s.traced = true
	s.traces = map[string]seenCommand{}
	offset := 0
	// The lines before skipTo have been read as the rest of a command above them.
	skipTo := 0
	for line := range strings.Lines(s.text) {
		start := offset
		offset += len(line)
		if start < skipTo {
			continue
		}
		line = strings.TrimRight(line, "\r\n")
		if at := logs.CommandOffset(line); at > 0 && !podQuery.MatchString(line) {
			// Someone typed this command at a prompt.
			skipTo = s.statementEnd(start)
			s.readCommands(start+at, start+len(strings.TrimRight(s.text[start:skipTo], "\r")), place{})
			continue
		}
		// One line may hold several traces. done is the offset in it up to which they have been read.
		done := 0
		for done < len(line) && !s.overWorkLimit() {
			from, to := traceIn(line, done)
			if to == 0 {
				break
			}
			s.work += len(line)
			s.readTraceOnce(start+from, start+to)
			if to == len(line) && leavesQuoteOpen(line[from:]) {
				skipTo = s.readContinuedTrace(offset, line[:from])
			}
			done = max(to, done+1)
		}
		if s.overWorkLimit() {
			s.maskRest(start)
			return
		}
		if done == 0 && !s.studying {
			s.findPrintedTokens(start, line)
		}
	}
}

// readTraceOnce reads one command, or reuses what was found in an earlier copy of it.
func (s *script) readTraceOnce(start, end int) {
	// A script that loops prints the same commands many times.
	command := s.text[start:end]
	before := len(s.spans)
	if earlier, read := s.traces[command]; read {
		for _, found := range earlier.spans {
			shift := start - earlier.start
			s.spans = append(s.spans, span{found.start + shift, found.end + shift, found.kind})
		}
		return
	}
	s.readTrace(start, end)
	s.traces[command] = seenCommand{start, s.spans[before:len(s.spans):len(s.spans)]}
}

// seenCommand is where a command was first met, and what was found there.
type seenCommand struct {
	start int
	spans []span
}

// readTrace reads a command as a shell printed it: with no operators, so a ; or a | is part of its word.
func (s *script) readTrace(start, end int) {
	p := place{verbatim: true, isData: true}
	var words []word
	for at := s.skipBlanks(start); at < end; at = s.skipBlanks(at) {
		w := word{at, s.wordEnd(at, end, p)}
		words = append(words, w)
		at = w.end
	}
	s.usedVariables = s.usedVariables[:0]
	// PowerShell quotes a line of the script, which may hold several commands.
	if text := s.text[start:end]; strings.HasPrefix(text, "$") || lex.Contains(text, " | ", "; ", "::", "($") {
		s.readCommands(start, end, place{})
		return
	}
	p.isData = false
	s.readCommand(words, p)
}

func leavesQuoteOpen(command string) bool {
	return hasOddQuotes(command, "'") && lex.Contains(command, " '", "='")
}

// hasOddQuotes counts the quotes that are not escaped.
func hasOddQuotes(text, quote string) bool {
	return (strings.Count(text, quote)-strings.Count(text, `\`+quote))%2 == 1
}

// readContinuedTrace reads the further lines of a traced string, and returns the offset after them. It
// returns 0 if the string is never closed. prefix is the first line up to its command. Each further line is taken to
// start with as many words, such as a time and a host, but without the +.
func (s *script) readContinuedTrace(offset int, prefix string) int {
	var lines []word
	skipped := len(strings.Fields(prefix)) - 1
	for line := range strings.Lines(s.text[offset:]) {
		if _, end := traceIn(line, 0); end > 0 || len(lines) == maxTraceLines {
			break
		}
		body := line
		for range skipped {
			_, body, _ = strings.Cut(strings.TrimLeft(body, " "), " ")
		}
		lines = append(lines, word{offset + len(line) - len(body), offset + len(line)})
		offset += len(line)
		if hasOddQuotes(line, "'") {
			p := place{isData: true, verbatim: true, quoted: true}
			for _, w := range lines {
				s.readCommands(w.start, w.end, p)
			}
			return offset
		}
	}
	return 0
}

// credentialWords introduce a value that is secret even if it is only hex, as hashes and IDs are.
var credentialWords = lex.Set(`key token secret password passphrase credential credentials license licence cid customer
	customerid activation activationid tenant code apikey enroll enrol enrolling enrolled`)

// findPrintedTokens masks what a program prints that can only be a credential. Most of a log's IDs are hex,
// and stay.
func (s *script) findPrintedTokens(offset int, line string) {
	const nearby, shortest = 3, 16
	// since counts the words since the last one of credentialWords.
	since := nearby
	isTokenByte := func(b byte) bool { return isBase64(b) || b == '-' || b == '_' }
	for at, token := range runs(line, isTokenByte) {
		since++
		if len(token) < shortest {
			if len(token) > 2 && credentialWords[strings.ToLower(token)] {
				since = 0
			}
			continue
		}
		// At least a fifth of it is capitals, and a fifth is small letters.
		mixesCases := 5*min(countOf(token, isUpper), countOf(token, isLower)) >= len(token)
		isObject := strings.Contains(token, "/") || lex.HasSuffix(line[:at], ".", "uid=", `UID="`)
		isIntroduced := since <= nearby && !isObject
		isKey := lex.HasPrefix(line[at+len(token):], `":`, `="`)
		if isKey || (!mixesCases && !isIntroduced) {
			continue
		}
		isSafe := s.names.public[token] || safeShape.MatchString(token) || strings.Contains(token, evidence.Mask) ||
			strings.HasSuffix(line[:at], "SHA256:") || systemPath.MatchString(token) ||
			lex.HasPrefix(token, "role/", "assumed-role/") || holdsFile(token)
		if !isSafe && isGenerated(token) {
			s.add(offset+at, offset+at+len(token), Unknown)
		}
	}
}

// Alike says whether a traced command may be this line of a script. A word with a mask in it may be
// any word, because the node masks more of a trace than is masked of the script.
func Alike(line, command string) bool {
	written := strings.Fields(line)
	traced := strings.Fields(command)
	if len(written) != len(traced) || len(written) == 0 || written[0] != traced[0] {
		return false
	}
	for i, word := range traced {
		if word != written[i] && !strings.Contains(word+written[i], evidence.Mask) {
			return false
		}
	}
	return true
}
