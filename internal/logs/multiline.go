package logs

// This file joins the lines of one message: a long klog value, a folded line, or a PowerShell error. klog is the logger
// of Kubernetes. A record is one parsed message, which so far is mostly one line.

import (
	"regexp"
	"strings"
)

// The most lines that are joined into one message.
const (
	maxValueLines  = 100 // for a klog value between "err=<" and ">"
	maxFoldedLines = 20  // for a line that a mail program has broken between words
	maxErrorLines  = 8   // for the text of a PowerShell error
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
			r = joinRecords(records[:used])
		case isFolded(records):
			used = foldedLength(records)
			r = joinRecords(records[:used])
		case strings.Contains(r.message, " char:") && errorPosition.MatchString(r.message):
			used = errorDetailLength(records)
			// The error's text stands above its position, so those records are taken back out of joined.
			textStart := len(joined) - errorTextLength(joined, records[:used])
			r = joinRecords(append(joined[textStart:], records[:used]...))
			joined = joined[:textStart]
		}
		joined = append(joined, r)
		records = records[used:]
	}
	return joined
}

// joinRecords makes one record of the lines of one message.
func joinRecords(records []record) record {
	parts := make([]string, len(records))
	for i, r := range records {
		// syslog writes a tab as #011, and JSON writes it as \t.
		parts[i] = strings.TrimPrefix(strings.TrimPrefix(r.message, "#011"), `\t`)
	}
	r := records[0]
	last := records[len(records)-1]
	r.message = joinParts(parts)
	r.lastLine = last.lastLine
	r.cut = last.cut && hasOpenQuote(r.message)
	return r
}

// isFolded reports whether the first record is a line of klog that continues in the second. klog never breaks a
// line, so a mail program or a chat has done it.
func isFolded(records []record) bool {
	return len(records) > 1 && isKlog(records[0].message) && continuesFold(records[0], records[1])
}

// continuesFold reports whether r is the rest of the folded line above it.
func continuesFold(above, r record) bool {
	text := strings.TrimSpace(r.message)
	isNextLine := r.line.Number == above.lastLine+1
	return isNextLine && !r.looksLikeLog && !r.isPrompt && text != "" && !StartsAsNodeOutput(text)
}

func foldedLength(records []record) int {
	used := 1
	for used < min(len(records), maxFoldedLines) && continuesFold(records[used-1], records[used]) {
		used++
	}
	return used
}

// adjacent reports whether two records were neighbours in the file, in either order. Records with a boot ID always
// count as neighbours, because each takes many lines.
func adjacent(a, b record) bool {
	return b.line.Number == a.lastLine+1 || b.line.Number == a.line.Number-1 || a.bootID != ""
}

// klogValueLength counts the records of err=< … >, up to the one that closes it.
func klogValueLength(records []record) int {
	used := 1
	for ; used < min(len(records), maxValueLines); used++ {
		r := records[used]
		isOtherUnit := r.unit != "" && r.unit != records[0].unit
		if !adjacent(records[used-1], r) || isOtherUnit || isKlog(r.message) {
			break
		}
		if text := strings.TrimSpace(r.message); strings.HasPrefix(text, ">") && !strings.HasSuffix(text, "=<") {
			return used + 1
		}
	}
	return used
}

var (
	// errorPosition matches the line of a PowerShell error that says where it is: "At line:3 char:1".
	errorPosition = regexp.MustCompile(`(?:^|user scripts: )At (?:line|\S.*):\d+ char:\d+ *$`)
	// errorStart matches the first line of a PowerShell error: "Get-EKSCluster : " or "Exception calling ".
	errorStart = regexp.MustCompile(`(?:^|user scripts: )(?:\S.* : |Exception (?:calling|setting) )`)
)

// errorDetailLength counts the records of a PowerShell error from its "At line:3 char:1" to the end of its
// "FullyQualifiedErrorId". The text of a parser error stands between those two.
func errorDetailLength(records []record) int {
	used := 1
	sawID := false
	for ; used < min(len(records), 2*maxErrorLines); used++ {
		r := records[used]
		if r.stamp.clock != unstamped || !adjacent(records[used-1], r) || strings.TrimSpace(r.message) == "" {
			break
		}
		isPastID := sawID && !strings.HasPrefix(r.message, "   ")
		if isPastID || errorPosition.MatchString(r.message) {
			break
		}
		sawID = sawID || strings.Contains(r.message, "+ FullyQualifiedErrorId")
	}
	return used
}

// errorTextLength counts the records at the end of before that hold the text of a PowerShell error. detail is the
// rest of that error, from its "At line:3 char:1".
func errorTextLength(before, detail []record) int {
	if detail[0].stamp.clock != unstamped {
		return 0
	}
	next := detail[0]
	reachable := 0
	for ; reachable < min(len(before), maxErrorLines); reachable++ {
		r := before[len(before)-1-reachable]
		if !adjacent(r, next) || strings.TrimSpace(r.message) == "" || r.isPrompt || r.lastLine != r.line.Number {
			break
		}
		if errorStart.MatchString(r.message) || strings.Contains(r.message, "errors from user scripts") {
			return reachable + 1
		}
		if r.looksLikeLog {
			break
		}
		next = r
	}
	for _, r := range detail {
		if strings.Contains(r.message, "ParserError") {
			return 0
		}
	}
	// The text of a "throw" has no command's name before it, so the one line above the position is taken.
	return min(reachable, 1)
}
