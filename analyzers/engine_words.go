package analyzers

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/logs"
)

// This file has the small helpers that messages are written with.

// joinWords joins items as "a, b and c", and cuts a long list short.
func joinWords(items []string) string {
	const most = 5
	switch {
	case len(items) < 2:
		return strings.Join(items, "")
	case len(items) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most-1], ", "), len(items)-most+1)
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// shorten keeps a long error from burying the sentence that quotes it. It cuts the middle, because
// the cause stands at the end. The evidence has all of it.
func shorten(text string) string {
	const keptAtStart = 80
	const keptAtEnd = 220
	runes := []rune(text)
	if len(runes) <= keptAtStart+keptAtEnd {
		return text
	}
	start := string(runes[:keptAtStart])
	end := string(runes[len(runes)-keptAtEnd:])
	// Keep only whole words.
	if space := strings.LastIndexByte(start, ' '); space > 0 {
		start = start[:space]
	}
	if _, words, found := strings.Cut(end, " "); found {
		end = words
	}
	return start + " … " + end
}

// asClause shortens another program's message and drops its final "." or "!", so that it fits into our sentence.
func asClause(message string) string { return strings.TrimRight(shorten(message), ".! ") }

// roughDuration rounds a duration down to days, hours or minutes.
func roughDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%d hours", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d minutes", d/time.Minute)
	}
	return "under 2 minutes"
}

// placeholder matches ${1} or ${host} in the text of a signature's fault.
var placeholder = regexp.MustCompile(`\$\{\w+\}`)

// fillPlaceholders fills in a fault's text from the log line that shows the fault:
//   - ${1}, ${2}: the groups of the signature's pattern
//   - ${program}: the program that logged the line
//   - ${reason}: that program's own words
//   - ${error}, ${host}, ${service}, ${action}: parts of the line's innermost error
func fillPlaceholders(text string, entry *logs.Entry, groups []string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		name := strings.Trim(found, "${}")
		if group, err := strconv.Atoi(name); err == nil {
			return shorten(groups[group])
		}
		switch cause := entry.Cause; name {
		case "program":
			return speakerName(entry)
		case "reason":
			return asClause(entry.Reason())
		case "error":
			return cause.Words
		case "host":
			return cmp.Or(cause.Host, "its host")
		case "service":
			return cause.Service
		case "action":
			return cmp.Or(cause.Action, "an action that it needs")
		}
		return found
	})
}

// speakerName names the program that logged a line, for the start of a sentence.
func speakerName(entry *logs.Entry) string {
	switch entry.Speaker {
	case logs.Nodeadm, logs.Kubelet, logs.KubeProxy, logs.Runtime, logs.Plugin:
		return entry.Unit
	case logs.Settings:
		return "Bottlerocket"
	case logs.Script:
		return "Bootstrap"
	}
	return "The node"
}

// capitalized starts a text with a capital letter. The text must start with an ASCII word.
func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// toTheMinute spells a time in UTC, without seconds.
func toTheMinute(at time.Time) string { return at.UTC().Format("2006-01-02 15:04 UTC") }

// counted puts a number before a noun, and makes the noun plural if it must be.
func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// theseCommands is "this command" or "these commands".
func theseCommands(n int) string {
	if n == 1 {
		return "this command"
	}
	return "these commands"
}
