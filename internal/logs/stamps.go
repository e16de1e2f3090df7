package logs

// This file reads the time stamps of logs, in all the formats that a node and the tools around it print.

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/lex"
)

// clock is the kind of a time stamp. The kinds are in order of how much they tell.
type clock int

const (
	unstamped clock = iota // There is no time stamp.
	uptime                 // The time since the boot: [   12.345678]
	yearless               // A date with no year: Jun  3 11:46:09
	dated                  // A full date: 2025-06-03T11:46:09Z
)

// stamp is a time stamp, with its kind.
type stamp struct {
	time  time.Time
	clock clock
}

// comparesWith reports whether the stamp can be compared with one of this kind. An uptime and a date cannot.
func (s stamp) comparesWith(c clock) bool {
	return s.clock != unstamped && (s.clock == uptime) == (c == uptime)
}

// bootTime is the time that stands for an uptime of 0. The zero time cannot, because it means unknown.
var bootTime = time.Time{}.Add(24 * time.Hour)

const (
	month     = `(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)`
	weekday   = `(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)`
	timeOfDay = `\d\d:\d\d:\d\d(?:[.,]\d+)?`
	isoTime   = `(\d{4})[-/](\d\d)[-/](\d\d)[T ](` + timeOfDay + `)(Z| ?[-+]\d\d:?\d\d| UTC| GMT)?`
)

var (
	// isoStamp matches "2025-06-03T11:46:09Z" or "[Tue 2025/06/03 11:46:09 UTC]" at the start of a line.
	isoStamp = regexp.MustCompile(`^\[?(?:` + weekday + ` )?` + isoTime + `\]?`)
	// anyISOStamp matches "2025-06-03 11:46:09" anywhere in a line.
	anyISOStamp = regexp.MustCompile(isoTime)
	// dayAndTime matches what follows the month in syslog: "  3 11:46:09".
	dayAndTime = regexp.MustCompile(`^ +\d\d? ` + timeOfDay)
	// uptimeStamp matches "[   12.345678]".
	uptimeStamp = regexp.MustCompile(`^(?:<\d>)?\[ *(\d{1,9}\.\d{3,})(?: <[ \d.]+>)? *\]`)
	// unixStamp matches "1748951169.543987".
	unixStamp = regexp.MustCompile(`^1\d{9}\.\d{6}\b`)
	// dmesgStamp matches "[Tue Jun  3 11:46:09 2025]".
	dmesgStamp = regexp.MustCompile(`^\[` + weekday + ` (` + month + ` +\d\d? ` + timeOfDay + ` \d{4})\]`)
	// klogHeader matches "E0603 11:46:09.543987 ".
	klogHeader = regexp.MustCompile(`^[IWEF]\d{4} \d\d:\d\d:\d\d\.\d{6} `)
	// bannerDate matches the date in cloud-init's banner: "Tue, 03 Jun 2025 11:46:09 +0000".
	bannerDate = regexp.MustCompile(weekday + `, \d\d ` + month + ` \d{4} ` + timeOfDay + ` [-+]\d{4}`)
)

// cutStamp takes a time stamp off the start of a line. If there is none, it returns an unstamped one and the whole
// line.
func cutStamp(text string) (stamp, string) {
	const shortestStamp, longestStamp = len("[0.000]"), 48
	head := firstBytes(text, longestStamp)
	if len(head) < shortestStamp {
		return stamp{}, text
	}
	if s, length := syslogStamp(head); length > 0 {
		return s, text[length:]
	}
	// Every other stamp starts with a bracket, a year, or a weekday such as "Tue ".
	if strings.IndexByte("[<12", head[0]) < 0 && head[3] != ' ' {
		return stamp{}, text
	}
	if match := uptimeStamp.FindStringSubmatch(head); match != nil {
		elapsed, _ := time.ParseDuration(match[1] + "s")
		return stamp{bootTime.Add(elapsed), uptime}, text[len(match[0]):]
	}
	if match := isoStamp.FindStringSubmatch(head); match != nil {
		return parseISO(match), text[len(match[0]):]
	}
	if match := unixStamp.FindString(head); match != "" {
		return parseUnix(match), text[len(match):]
	}
	if match := dmesgStamp.FindStringSubmatch(head); match != nil {
		return parseStamp("Jan _2 15:04:05 2006", match[1], dated), text[len(match[0]):]
	}
	return stamp{}, text
}

// syslogStamp reads "Jun  3 11:46:09", with the month in any language, and says how long it is.
func syslogStamp(head string) (stamp, int) {
	space := strings.IndexByte(head, ' ')
	timeEnd := space + len(" 3 11:46:09")
	if space < 2 || len(head) < timeEnd || !strings.Contains(head[space:timeEnd], ":") {
		return stamp{}, 0
	}
	rest := dayAndTime.FindString(head[space:])
	if rest == "" {
		return stamp{}, 0
	}
	month, known := monthOf(head[:space])
	if !known {
		return stamp{}, 0
	}
	return parseStamp("Jan _2 15:04:05", month.String()[:3]+rest, yearless), space + len(rest)
}

const klogHeaderLength = len("E0603 11:46:09.543987 ")

// klogStamp reads the header of Kubernetes' own programs.
func klogStamp(text string) stamp {
	if len(text) < klogHeaderLength || text[5] != ' ' || !klogHeader.MatchString(text[:klogHeaderLength]) {
		return stamp{}
	}
	return parseStamp("0102 15:04:05", text[1:klogHeaderLength-1], yearless)
}

func isKlog(text string) bool { return klogStamp(text).clock != unstamped }

func parseStamp(layout, text string, c clock) stamp {
	parsed, err := time.Parse(layout, text)
	if err != nil {
		return stamp{}
	}
	return stamp{parsed.UTC(), c}
}

// parseISO reads a match of isoTime. Nodes use UTC, so a time without a zone is in UTC.
func parseISO(match []string) stamp {
	date := match[1] + match[2] + match[3] // the year, the month and the day
	clockTime := match[4]
	zone := strings.ReplaceAll(strings.TrimSpace(match[5]), ":", "")
	if !lex.HasPrefix(zone, "+", "-") {
		zone = "+0000"
	}
	return parseStamp("20060102 15:04:05-0700", date+" "+clockTime+zone, dated)
}

// parseUnix reads a count of seconds since 1970. A number that is no plausible date is no stamp.
func parseUnix(seconds string) stamp {
	const year2001, year2286 = 1e9, 1e10
	value, err := strconv.ParseFloat(seconds, 64)
	if err != nil || value < year2001 || value > year2286 {
		return stamp{}
	}
	return stamp{time.UnixMicro(int64(value*1e6 + 0.5)).UTC(), dated}
}

// eventLayouts are the ways in which PowerShell prints a time. 1/2/2025 with a 24-hour clock is not among them,
// because either number could be the month.
var eventLayouts = []string{
	"1/2/2006 3:04:05 PM",
	"2.1.2006 15:04:05",
	"2006/1/2 15:04:05",
	"2006-01-02 3:04:05 PM",
}

// parseEventTime reads the time of a Windows event, in any of the ways in which PowerShell prints it.
func parseEventTime(text string) stamp {
	text = strings.ReplaceAll(strings.TrimSpace(text), "\u202f", " ") // A narrow space may stand before "AM".
	for _, layout := range eventLayouts {
		if s := parseStamp(layout, text, dated); s.clock != unstamped {
			return s
		}
	}
	// ConvertTo-Json writes /Date(1748951169543)/, with ten digits of seconds and three of milliseconds.
	if milliseconds, ok := strings.CutPrefix(text, "/Date("); ok && len(milliseconds) > 13 {
		return parseUnix(milliseconds[:10] + "." + milliseconds[10:13])
	}
	if s, _ := cutStamp(text); s.clock != unstamped {
		return s
	}
	return parseStamp("Jan _2 15:04", text, yearless)
}

// mainClock returns uptime if most stamps of the records are uptimes, and dated otherwise.
func mainClock(records []record) clock {
	lead := 0 // how many more uptimes than dates there are
	for _, r := range records {
		if r.stamp.clock == uptime {
			lead++
		} else if r.stamp.clock != unstamped {
			lead--
		}
	}
	if lead > 0 {
		return uptime
	}
	return dated
}
