// Package logs parses the logs of nodes, whichever tool printed, exported or wrapped them.
//
// [Parse] gives each message a time, a host and a [Speaker], which is the program that wrote it. [Read] and
// [ReadNodes] put the entries of one node into a [Journal]. A journal knows how far the node got, as a set of
// [Milestone] values, and which units failed, each as a [Run].
//
// Three loggers are named throughout. klog is that of Kubernetes ("E0603 11:46:09.543987 2291 run.go:74] ..."),
// zap is that of nodeadm and the VPC CNI, and logrus is that of containerd (`time="..." level=error msg="..."`).
package logs

import (
	"strings"
	"time"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// Entry is one message of a log.
type Entry struct {
	// Source is the name of the log, such as a file's path.
	Source string
	// Line is the number of the entry's first line. Text is that line as it is in the file, for a finding to quote.
	Line int
	Text string
	// Message is without the time, host and unit that a journal, console or event viewer put before it.
	// klog's own header stays. Wrapped lines are joined, and CSV, JSON and backslash quoting is undone.
	Message string
	// Host is the machine's name as the line gives it, and may be empty.
	Host string
	// Unit is the program that spoke, such as kubelet, containerd, nodeadm, cloud-init, ec2launch,
	// kernel or systemd. It is empty where the log does not show it.
	Unit    string
	Speaker Speaker
	// Time is that of the last stamp so far, and zero if there is none. Where the log shows no year,
	// the year is 0. A console's uptime counts from one day after the zero time.
	Time time.Time
	// Dated says that Time is a real date with a year, in UTC.
	Dated bool
	// Boot counts from 0, and rises at each reboot.
	Boot int
	// Lasted is for how long a Kubernetes event has repeated, by its own count.
	Lasted time.Duration
	// Cut says that a pager or the terminal has taken away part of the line.
	Cut bool

	// A [Journal] fills in Level, Cause and Workload.
	Level Level
	// Cause is the innermost error that the message holds.
	Cause errkind.Cause
	// Workload is true if the line is about a pod that the node does not need in order to become Ready.
	Workload bool

	// index is the entry's place in the Entries of its [File].
	index int
	// process is the process ID, if the line has one.
	process string
	// clock is the kind of time stamp that Time comes from.
	clock        clock
	windowsEvent bool
}

// record is one message of a log while it is being parsed. [Parse] turns it into an [Entry].
type record struct {
	// line is the first line of the message, and lastLine is the number of its last.
	line     evidence.Line
	lastLine int
	message  string
	host     string
	// process is the process ID.
	process string
	unit    string
	// mayBeFrom holds the programs that may have written the line. It is 0 if the unit decides that.
	mayBeFrom Speaker
	stamp     stamp
	// exportStamp is the time that was added by a tool which passed the line on, such as CloudWatch or a CI job.
	exportStamp stamp
	// fullDate is any date with a year in the line. It gives a year to the stamps around it that have none.
	fullDate time.Time
	// lasted is how long a Kubernetes event has repeated.
	lasted time.Duration
	// looksLikeLog is true if the line has a time stamp, a tag, or the format of some logger.
	looksLikeLog bool
	// tagged is true if a prefix such as "kubelet[2291]:" shows the program. The stamp is then the journal's.
	tagged bool
	// windowsEvent is true for an entry of the Windows event log. Those are usually listed newest first.
	windowsEvent bool
	// isPrompt is true for a shell's prompt and the command that was typed at it.
	isPrompt bool
	// cut is true if a part of the line is missing.
	cut    bool
	bootID string
}

// Parse returns a log's entries, oldest first. Blank lines, table headers and prompts yield none.
func Parse(log evidence.Log) []Entry {
	records := readRecords(log.Lines)
	records = applyExportOrder(records)
	records = withYears(records)
	records = oldestFirst(records)
	records = joinWrapped(records)
	inferUnits(records, log.Source)
	logClock := mainClock(records)
	if logClock != uptime {
		records = sortedByTime(records)
	}

	entries := make([]Entry, 0, len(records))
	var now stamp // the last time stamp so far
	boots := bootCounter{clock: logClock}
	for _, r := range records {
		if r.isPrompt || isControlPlaneLine(r) || strings.TrimSpace(r.message) == "" {
			continue
		}
		boot := boots.bootOf(r, now)
		if r.stamp.comparesWith(logClock) {
			now = r.stamp
		}
		// klog puts a long value on the lines after "err=<", and a paste may stop before them.
		valueIsMissing := strings.HasSuffix(r.message, "=<")
		entries = append(entries, Entry{
			Source:       log.Source,
			Line:         r.line.Number,
			Text:         r.line.Text,
			Message:      unescape(strings.TrimSpace(r.message)),
			Host:         r.host,
			Unit:         r.unit,
			Speaker:      speakerOf(r),
			Time:         now.time,
			Dated:        now.clock == dated,
			Boot:         boot,
			Lasted:       r.lasted,
			Cut:          r.cut || valueIsMissing,
			process:      r.process,
			clock:        now.clock,
			windowsEvent: r.windowsEvent,
		})
	}
	return entries
}

// CountLogLines counts the lines that have the form of some log: a time stamp, a unit's tag, a table's row.
func CountLogLines(lines []evidence.Line) int {
	count := 0
	for _, r := range readRecords(lines) {
		if r.looksLikeLog {
			count += 1 + r.lastLine - r.line.Number
		}
	}
	return count
}

// readRecords makes records of lines, in the order of the file. One file may hold several formats, one after
// another.
func readRecords(lines []evidence.Line) []record {
	records := make([]record, 0, len(lines))
	screen := measureScreen(lines)
	var events eventReader
	var plain lineReader
	for len(lines) > 0 {
		// Each reader returns how many lines it used, which is 0 if they are not in its format.
		found, used := events.read(lines)
		if used == 0 {
			found, used = readFields(lines)
		}
		if used == 0 {
			var text string
			text, used = screen.unwrap(lines)
			// Where a crash lost a write, two unrelated lines have run together.
			for part := range strings.SplitSeq(text, LostBytes) {
				r := plain.read(lines[0], part)
				r.lastLine = lines[used-1].Number
				screen.markCut(&r, lines[used-1].Text)
				records = append(records, r)
			}
		}
		records = append(records, found...)
		lines = lines[used:]
	}
	return records
}

// escapes undoes the quoting of JSON and Go, and straightens the quotes that a chat or a word processor has curled.
var escapes = strings.NewReplacer(
	`\\\\\\\"`, `"`, `\\\"`, `"`, `\"`, `"`,
	`\u003c`, "<", `\u003e`, ">", `\u0026`, "&", `\u0027`, "'",
	`\“`, `"`, `\”`, `"`, "“", `"`, "”", `"`, "‘", "'", "’", "'",
)

func unescape(message string) string {
	const curledQuoteStart = "\xe2\x80" // In UTF-8, every curled quote starts with these two bytes.
	if !lex.Contains(message, `\`, curledQuoteStart) {
		return message
	}
	return escapes.Replace(message)
}

// lineStart returns the part of a line in which a prefix can stand. Patterns are matched against it and not against
// the whole line, because a pattern takes longer on a longer text even when it starts with ^.
func lineStart(text string) string { return firstBytes(text, 128) }

func firstBytes(text string, count int) string { return text[:min(len(text), count)] }
