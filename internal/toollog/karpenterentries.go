package toollog

// This file splits Karpenter's log into entries. karpenter.go works out what they mean. An export is the same log as
// CloudWatch or a log shipper gives it, with each entry inside JSON or CSV of its own.

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// entry is one entry of Karpenter's log. It is not parsed as JSON, because people cut it short and hide values.
// Its fields are found in text by their names.
type entry struct {
	at             time.Time
	level, message string
	text           string
	place          evidence.Place
}

var (
	// consoleEntry matches the level and the logger in Karpenter's older text format: "ERROR controller.provisioner ".
	consoleEntry = regexp.MustCompile(`(?:^|\s)(DEBUG|INFO|WARN|ERROR)\s+controller(?:\.[\w.-]+)?\s+`)
	// timeStamp matches "2025-06-03T11:46:09.543Z".
	timeStamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z`)
)

// valueAt returns the rest of a text from the value of a JSON field on, or "" if there is no such field.
func valueAt(text, name string) string {
	_, after, _ := strings.Cut(text, `"`+name+`":`)
	return strings.TrimLeft(after, " ")
}

// field returns the value of the first of these fields that has one. For an object, it returns the object's
// "name".
func (e entry) field(names ...string) string {
	for _, name := range names {
		value := valueAt(e.text, name)
		if strings.HasPrefix(value, "{") {
			value = valueAt(value, "name")
		}
		if rest, isString := strings.CutPrefix(value, `"`); isString && untilClosingQuote(rest) != "" {
			return untilClosingQuote(rest)
		}
	}
	return ""
}

// startsEntry reports whether a line may start an entry: as JSON, in the older text format, or as an error alone.
func startsEntry(text string) bool {
	return lex.Contains(text, `"level":`, `"controllerGroup":"karpenter`) || consoleStart(text) != nil ||
		loneError(text) != ""
}

// startsNext reports whether a line starts a new entry, and so cannot be the rest of the one above it.
func startsNext(text string) bool {
	return strings.Contains(unwrapExport(text, `"level":`), `"level":`) || consoleStart(text) != nil
}

// loneError returns the error of a failed launch that was copied without the entry around it, or "".
func loneError(text string) string {
	text = strings.TrimLeft(strings.TrimPrefix(strings.TrimSpace(text), `"error":`), `" `)
	start := strings.ToLower(firstBytes(text, len("launching nodeclaim, ")))
	if lex.HasPrefix(start, "launching nodeclaim, ", "launching machine, ") {
		return untilClosingQuote(text)
	}
	return ""
}

// k9sEdges removes the sides of the box in which k9s shows a log. k9s wraps lines inside words, so no space is
// left.
var k9sEdges = strings.NewReplacer(" ││ ", "", "│ ", "", " │", "")

// consoleStart returns the offsets of a match of consoleEntry near the start of a line, or nil.
func consoleStart(text string) []int {
	head := text[:min(len(text), longestPrefix)]
	if !lex.Contains(head, "\tcontroller", " controller") {
		return nil
	}
	return consoleEntry.FindStringSubmatchIndex(head)
}

// entries returns the entries of Karpenter's controller in the text.
func (t Text) entries() (entries []entry) {
	lines := t.lines()
	for i := range lines {
		if strings.Contains(lines[i].text, "│") {
			lines[i].text = k9sEdges.Replace(lines[i].text)
		}
	}
	for len(lines) > 0 {
		e := entry{text: unwrapExport(lines[0].text, `"level":`), place: lines[0].place}
		lines = lines[1:]
		isEntry := false
		if strings.TrimSpace(e.text) == "{" {
			lines, isEntry = e.joinIndented(lines)
		} else if startsEntry(e.text) {
			lines = e.joinWrapped(lines)
			isEntry = true
		}
		if isEntry && e.parse() {
			entries = append(entries, e)
		}
	}
	return entries
}

// joinWrapped adds the following lines that a terminal has wrapped off the entry, and returns the other lines.
func (e *entry) joinWrapped(lines []line) (rest []line) {
	for len(lines) > 0 && len(e.text) < longestMessage {
		next := lines[0].text
		isComplete := strings.HasSuffix(strings.TrimRight(e.text, ` ",`), "}")
		if isComplete || strings.TrimSpace(next) == "" || startsNext(next) {
			break
		}
		e.text += next
		lines = lines[1:]
	}
	return lines
}

// joinIndented adds the following lines of an entry that jq has indented, and returns the other lines.
// isEntry is false if the object is a record of an export, which holds the entry as a string on one of its lines.
func (e *entry) joinIndented(lines []line) (rest []line, isEntry bool) {
	// The closing brace has the same indentation as the opening one.
	closing := strings.Replace(e.text, "{", "}", 1)
	for len(lines) > 0 && len(e.text) < longestMessage {
		next := lines[0]
		if strings.Contains(next.text, `\"level\":`) {
			return lines, false
		}
		if strings.Contains(next.text, `"error":`) {
			e.place = next.place // A finding cites the line with the error.
		}
		e.text += next.text
		lines = lines[1:]
		if strings.HasPrefix(next.text, closing) {
			break
		}
	}
	return lines, true
}

// parse sets the entry's time, level and message from its text, and reports whether Karpenter's controller wrote
// it.
func (e *entry) parse() bool {
	withTime := cmp.Or(e.field("time"), firstBytes(e.text, longestPrefix))
	e.at, _ = time.Parse(time.RFC3339, timeStamp.FindString(withTime))
	if match := consoleStart(e.text); match != nil {
		// match holds the start and the end of the whole match, and then those of the level.
		e.level = e.text[match[2]:match[3]]
		e.message, _, _ = strings.Cut(e.text[match[1]:], `{"`)
		e.message = singleSpaced(e.message)
		// A sentence or a command before it shows that the entry is only quoted.
		return !proseOrCode.MatchString(e.text[:match[0]])
	}
	if text := loneError(e.text); text != "" {
		e.level = "ERROR"
		e.message = text
		e.text = ""
		return true
	}
	// An export has a message of its own around the entry.
	if outer := strings.Index(e.text, `{"level":`); outer > 0 {
		e.text = e.text[outer:]
	}
	e.level = strings.ToUpper(e.field("level"))
	if e.level == "" && e.field("error") != "" {
		e.level = "ERROR"
	}
	e.message = e.field("message", "msg")
	logger, _, _ := strings.Cut(e.field("logger"), ".")
	return logger == "controller" || strings.HasPrefix(e.field("controllerGroup"), "karpenter.")
}
