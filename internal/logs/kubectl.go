package logs

// This file reads the Kubernetes events that kubectl prints, as lines of a log.

import (
	"regexp"
	"strings"
	"time"
)

var (
	// describedEvent matches an event of kubectl describe, up to its message. It captures how long the event has
	// repeated and who reports it: "Warning  Rebooted  2m (x3 over 9m)  kubelet  ".
	describedEvent = regexp.MustCompile(`^(?:Warning|Normal) +[A-Z]\w+ +\S+(?: \(x\d+ over (\w+)\))? ` +
		`+([a-z][\w.-]*)(?:, \S+)? +`)
	// listedEvent matches a pod's row of kubectl get events, up to its message. It captures the age, how long the
	// event has repeated, and the reason: "2m (x3 over 9m)  Warning  BackOff  pod/web  ".
	listedEvent = regexp.MustCompile(`^(?:[a-z][\w-]* +)?(\d\w*)(?: \(x\d+ over (\w+)\))? +(?:Warning|Normal) ` +
		`+([A-Z]\w+) +[Pp]od/\S+ +`)
)

// isEventHeading reports whether a line is the heading of kubectl's table of events. That table is not read by its
// columns, because people often paste its rows without the heading.
func isEventHeading(text string) bool {
	return strings.HasPrefix(strings.Join(strings.Fields(text), " "), "Type Reason Age ")
}

// readDescribedEvent reads an event of kubectl describe into the record, and returns the program that reports it. It
// returns "" for any other line.
func (r *record) readDescribedEvent(text string) (unit string) {
	const repeatedFor, reporter = 1, 2
	match := describedEvent.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	r.lasted = ParseAge(match[repeatedFor])
	r.message = text[len(match[0]):]
	return unitName(match[reporter])
}

// listedAt stands for the moment at which kubectl listed the events, which it does not print.
var listedAt = time.Date(0, time.July, 1, 0, 0, 0, 0, time.UTC)

// readListedEvent reads a row of kubectl get events, and returns the unit that reported it, or "" for any other
// line. The row does not show the unit, but only kubelet reports the reasons that are listed below.
func (r *record) readListedEvent(text string) (unit string) {
	const longestColumns = 400 // the most bytes before the message
	const age, repeatedFor, reason = 1, 2, 3
	match := listedEvent.FindStringSubmatch(firstBytes(text, longestColumns))
	if match == nil {
		return ""
	}
	r.addStamp(stamp{listedAt.Add(-ParseAge(match[age])), yearless})
	r.lasted = ParseAge(match[repeatedFor])
	r.message = text[len(match[0]):]
	switch match[reason] {
	case "FailedCreatePodSandBox", "NetworkNotReady", "Failed", "BackOff", "Started":
		return "kubelet"
	}
	return "kubectl"
}

// ParseAge reads kubectl's durations, such as 4m10s and 2d3h. What it cannot read is zero.
func ParseAge(age string) time.Duration {
	var total time.Duration
	if days, rest, found := strings.Cut(age, "d"); found {
		// time.ParseDuration has no unit for days.
		asHours, _ := time.ParseDuration(days + "h")
		total = 24 * asHours
		age = rest
	}
	rest, _ := time.ParseDuration(age)
	return total + rest
}
