package logs

// This file removes what another tool has put before each line of a log, such as grep's line numbers.

import (
	"cmp"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// longestPrefix is the most bytes that grep, a CI job or another tool may have put before a line.
const longestPrefix = 200

var (
	// lineNumber matches the prefix that grep -n or cat -n adds: "12:", "kubelet.log:12:" or "    12  ".
	lineNumber = regexp.MustCompile(`^((?:[\w./-]*[A-Za-z][\w./-]*:)?\d+:)(?:\d{4}-|\D|$)|^( *\d+\t|  +\d+  )`)
	// journalTag matches what follows a time stamp in a log: " host kubelet[2291]: ", " - util.py[" or " E0603 ".
	journalTag = regexp.MustCompile(`^ +(?:(?:\S+ )?[\w./@()-]+(?:\[\d+\])?: |` +
		`\[eks-bootstrap\] |- \w+\.py\[|[IWEF]\d{4} )`)
	// programFormat matches a line of a log that does not start with a time, such as `{"level":` or "pluto[812]: ".
	programFormat = regexp.MustCompile(`^(?:\{"level":|\{"ts":|time="\d{4}-|Cloud-init v\. \d|[\w.@-]+\[\d+\]: )`)
	// digits matches a number, such as "12".
	digits = regexp.MustCompile(`\d+`)
)

// logStart returns the offset at which a log's line starts, behind a prefix of any shape that another tool added.
// It returns 0 if there is no such prefix.
func (r *record) logStart(text string) int {
	if r.tagged || r.stamp.clock == uptime {
		return 0 // The start of the line has been read already.
	}
	if strings.HasPrefix(text, "+") {
		return 0 // This is a command that set -x printed, and it may quote anything.
	}
	if startsLog(text) || cloudInitLog.MatchString(lineStart(text)) {
		return 0
	}
	for at := 1; at < min(len(text), longestPrefix); at++ {
		afterSeparator := strings.IndexByte(" \t:|,\"->", text[at-1]) >= 0
		if afterSeparator && text[at] != ' ' && startsLog(text[at:]) {
			return at
		}
	}
	return 0
}

// startsLog reports whether a text starts in a way that only a line of a log does.
func startsLog(text string) bool {
	head := lineStart(text)
	if s, rest := cutStamp(head); s.clock != unstamped {
		return s.clock == uptime || journalTag.MatchString(rest)
	}
	if isKlog(head) || (strings.HasPrefix(head, "[") && systemdStatus.MatchString(head)) {
		return true
	}
	// This runs at many offsets of a line, so a quick test comes before the pattern.
	word, _, _ := strings.Cut(head, " ")
	mayMatch := strings.HasSuffix(word, "]:") || lex.HasPrefix(word, `{"`, `time="`, "Cloud-init")
	return mayMatch && programFormat.MatchString(head)
}

// lineReader reads plain lines in order. It learns the added prefix from the lines in which it can see where the
// log starts, and removes the same prefix from the other lines.
type lineReader struct {
	// prefix is the last prefix that it has seen, with each number replaced by 0.
	prefix string
}

// read parses one line. text is that line, with any rows that a terminal wrapped off it joined on.
func (l *lineReader) read(line evidence.Line, text string) record {
	if pagerStatus.MatchString(lineStart(text)) {
		return readLine(line, "") // The pager printed this line, so it has no message.
	}
	// logStart is a method of a record, and an empty one sets no limit on the search.
	var probe record
	if s, _ := cutStamp(strings.TrimLeft(text, " \t>")); s.clock == unstamped && !IsPrompt(text) {
		if at := probe.logStart(text); at > 0 && strings.Trim(text[:at], " \t>") != "" {
			l.prefix = digits.ReplaceAllString(text[:at], "0")
		} else if at == 0 {
			text = l.withoutPrefix(text)
		}
	}
	return readLine(line, text)
}

func (l *lineReader) withoutPrefix(text string) string {
	if rest, found := cutShape(text, l.prefix); found && l.prefix != "" {
		return rest
	}
	return withoutLineNumber(text)
}

func withoutLineNumber(text string) string {
	match := lineNumber.FindStringSubmatch(lineStart(text))
	if match == nil {
		return text
	}
	return text[len(cmp.Or(match[1:]...)):]
}

// cutShape removes a prefix from the text, and reports whether the text had it. Each 0 in the shape matches any
// number.
func cutShape(text, shape string) (string, bool) {
	for i := range len(shape) {
		switch {
		case text == "":
			return "", strings.TrimSpace(shape[i:]) == ""
		case shape[i] == '0' && lex.IsDigit(text[0]):
			text = strings.TrimLeft(text, "0123456789")
		case shape[i] == text[0]:
			text = text[1:]
		default:
			return "", false
		}
	}
	return text, true
}
