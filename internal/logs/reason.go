package logs

// This file finds the line that explains a failure, and the words in that line that matter. A run is one start of a
// systemd unit or a program, up to its failure. An entry's Speaker is the program that wrote it, and its Cause.Kind is
// set if it holds a known error, such as a timeout.

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// reasonWithin is how many lines before the end of a run its reason may stand.
const reasonWithin = 12

// findReason returns the line that best explains why the unit failed at this index, or nil.
func (r *runReader) findReason(unit *unitState, at int) *Entry {
	entries := r.file.Entries
	// The unit's own error is best. The line of the failure itself counts only if it says why, or comes from the VPC
	// CNI.
	if unit.lastError != noIndex && (unit.lastError < at || givesReason(&entries[at]) || unit.role == RolePlugin) {
		return &entries[unit.lastError]
	}
	if strings.Contains(entries[at].Message, "Failed at step") {
		return &entries[at]
	}
	// The lines of a script, or of a unit that runs several programs, are not tagged with the unit's name.
	if unit.lastLine == noIndex || unit.name == "bootstrap.sh" {
		return LastComplaint(entries[max(unit.runStart, at-reasonWithin):at], unit.mayOwn)
	}
	return nil
}

// givesReason reports whether an error says why something failed, and not only that it failed.
func givesReason(entry *Entry) bool {
	if entry.Level == Fatal {
		// A fatal line gives a reason, unless it is one of these, which only report an earlier failure.
		return !lex.Contains(entry.Message,
			"Exited with error on line", "for IPAM daemon", "exited with non-zero status", "no config in chain")
	}
	return entry.Cause.Kind != 0
}

// mayOwn reports whether a line with another tag, just before the unit's end, is likely to be about the unit.
func (u *unitState) mayOwn(entry *Entry) bool {
	switch entry.Speaker {
	case Systemd:
		_, isNotice := readNotice(entry.Message)
		return !isNotice && lex.HasPrefix(entry.Message, u.name+".", u.name+":", "Failed to ")
	case OtherProgram:
		// An unknown program counts only on the console, where few programs write. The journal has too many.
		return entry.clock == uptime || (entry.Unit == "mount" && strings.HasSuffix(u.name, ".mount"))
	}
	return entry.Speaker.MayBe(Script|Settings) && u.role != RoleKubelet && u.role != RoleRuntime
}

// LastComplaint returns the last error among the entries for which counts is true, or nil. It prefers an error
// with a known cause to a later one without.
func LastComplaint(entries []Entry, counts func(*Entry) bool) *Entry {
	var last *Entry
	for i := range slices.Backward(entries) {
		entry := &entries[i]
		switch {
		case entry.Level == Info || !counts(entry):
			continue
		case entry.Cause.Kind != 0:
			return entry
		case last == nil:
			last = entry
		}
	}
	return last
}

var (
	// klogPrefix matches klog's header: "E0603 11:46:09.543987    2291 run.go:74] ".
	klogPrefix = regexp.MustCompile(`^(?:[IWEF]\d{4} \S+ +\d+ )?[\w-]+\.go:\d+\] *`)
	// errorField captures the value of err="timed out" or "error":"timed out". The closing quote may be cut off.
	errorField = regexp.MustCompile(`(?:\berr="|\berr=< *|\berror="|"err(?:or)?": ?")(.*?)` +
		`(?:" \w+=|","\w+":|", "\w+":|"\}|"$| >$|$)`)
	// messageField does the same for msg="timed out" and "msg":"timed out".
	messageField = regexp.MustCompile(`(?:\bmsg="|"msg": ?")(.*?)(?:" \w+=|","\w+":|"\}|"$|$)`)
)

// Reason is the message's own words, without the program's header and its other fields.
func (e *Entry) Reason() string {
	text := klogPrefix.ReplaceAllString(e.Message, "")
	for _, field := range []*regexp.Regexp{errorField, messageField} {
		if match := field.FindStringSubmatch(text); match != nil && match[1] != "" {
			text = match[1]
			break
		}
	}
	// kubelet follows some errors with the whole of its configuration.
	text, _, _ = strings.Cut(text, ", path: &")
	text = strings.NewReplacer(`\n`, " ", `\t`, "").Replace(text)
	return strings.TrimRight(strings.TrimPrefix(text, "Error: "), ".: ")
}
