package logs

import (
	"regexp"
	"strings"
)

const (
	maxValueLines  = 100 // of a klog value
	maxFoldedLines = 20  // of a line that was broken between words
	maxErrorLines  = 8   // of a PowerShell error's text
)

// joinWrapped makes one record of each klog value, folded line and PowerShell error that spans lines.
func joinWrapped(records []record) []record {
	joined := make([]record, 0, len(records))
	for len(records) > 0 {
		r := records[0]
		used := 1
		switch {
		case strings.HasSuffix(r.message, "=<"):
			used = klogValueLength(records)
			r = join(records[:used])
		case isFolded(records):
			used = foldedLength(records)
			r = join(records[:used])
		case strings.Contains(r.message, " char:") && errorPosition.MatchString(r.message):
			used = errorDetailLength(records)
			text := errorTextLength(joined, records[:used])
			r = join(append(joined[len(joined)-text:], records[:used]...))
			joined = joined[:len(joined)-text]
		}
		joined = append(joined, r)
		records = records[used:]
	}
	return joined
}

func join(records []record) record {
	parts := make([]string, len(records))
	for i, r := range records {
		parts[i] = strings.TrimPrefix(strings.TrimPrefix(r.message, "#011"), `\t`)
	}
	r := records[0]
	last := records[len(records)-1]
	r.message = unwrap(parts)
	r.lastLine = last.lastLine
	r.cut = last.cut && hasOpenQuote(r.message)
	return r
}

// isFolded says whether the first record goes on in the second, which has no prefix of its own. klog
// prints nothing but whole records, so a mail program or a chat has broken the line between words.
func isFolded(records []record) bool {
	return len(records) > 1 && isKlog(records[0].message) && continues(records[0], records[1])
}

func continues(above, r record) bool {
	text := strings.TrimSpace(r.message)
	return !r.framed && !r.prompt && r.line.Number == above.lastLine+1 && text != "" && !SpeaksBare(text)
}

func foldedLength(records []record) int {
	used := 1
	for used < min(len(records), maxFoldedLines) && continues(records[used-1], records[used]) {
		used++
	}
	return used
}

func adjacent(a, b record) bool {
	return b.line.Number == a.lastLine+1 || b.line.Number == a.line.Number-1 || a.bootID != ""
}

// klogValueLength counts the records of err=< … >, up to the one that closes it.
func klogValueLength(records []record) int {
	used := 1
	for ; used < min(len(records), maxValueLines); used++ {
		r := records[used]
		if !adjacent(records[used-1], r) || r.unit != "" && r.unit != records[0].unit || isKlog(r.message) {
			break
		}
		if text := strings.TrimSpace(r.message); strings.HasPrefix(text, ">") && !strings.HasSuffix(text, "=<") {
			return used + 1
		}
	}
	return used
}

var (
	errorPosition = regexp.MustCompile(`(?:^|user scripts: )At (?:line|\S.*):\d+ char:\d+ *$`)
	errorStart    = regexp.MustCompile(`(?:^|user scripts: )(?:\S.* : |Exception (?:calling|setting) )`)
)

// errorDetailLength counts the records from an error's position to its ID. A parser error has its
// text among them.
func errorDetailLength(records []record) int {
	used := 1
	identified := false
	for ; used < min(len(records), 2*maxErrorLines); used++ {
		r := records[used]
		if r.stamp.clock != unstamped || !adjacent(records[used-1], r) || strings.TrimSpace(r.message) == "" ||
			errorPosition.MatchString(r.message) || identified && !strings.HasPrefix(r.message, "   ") {
			break
		}
		identified = identified || strings.Contains(r.message, "+ FullyQualifiedErrorId")
	}
	return used
}

// errorTextLength counts the records before an error's position that hold its text.
func errorTextLength(before, detail []record) int {
	if detail[0].stamp.clock != unstamped {
		return 0
	}
	next := detail[0]
	reachable := 0
	for ; reachable < min(len(before), maxErrorLines); reachable++ {
		r := before[len(before)-1-reachable]
		if !adjacent(r, next) || strings.TrimSpace(r.message) == "" || r.prompt || r.lastLine != r.line.Number {
			break
		}
		if errorStart.MatchString(r.message) || strings.Contains(r.message, "errors from user scripts") {
			return reachable + 1
		}
		if r.framed {
			break
		}
		next = r
	}
	for _, r := range detail {
		if strings.Contains(r.message, "ParserError") {
			return 0
		}
	}
	// What a script throws has no command's name before it.
	return min(reachable, 1)
}
