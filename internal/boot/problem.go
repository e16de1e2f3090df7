package boot

import (
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file declares [Problem], a fault that the replay finds in the user data, and helps to write its messages. The
// rules in package analyzers turn problems into findings.

// Cause is the ID of the rule that reports a problem.
type Cause string

// The causes that replay finds while it reads user data.
const (
	Encoding        Cause = "userdata-encoding"
	NotExecuted     Cause = "userdata-not-executed"
	MIMEInvalid     Cause = "userdata-mime-invalid"
	WrongOS         Cause = "userdata-wrong-os"
	Syntax          Cause = "userdata-syntax"
	Unrendered      Cause = "userdata-unrendered"
	Aborted         Cause = "userdata-aborted"
	CommandSplit    Cause = "bootstrap-command-split"
	ArgumentInvalid Cause = "bootstrap-argument-invalid"
	Unexpanded      Cause = "bootstrap-unexpanded"
	ConfigInvalid   Cause = "nodeconfig-invalid"
	SettingsInvalid Cause = "bottlerocket-settings-invalid"
)

// Causes lists every cause.
var Causes = []Cause{
	Encoding, NotExecuted, MIMEInvalid, WrongOS, Syntax, Unrendered, Aborted,
	CommandSplit, ArgumentInvalid, Unexpanded, ConfigInvalid, SettingsInvalid,
}

// Weight is how much a problem harms the node.
type Weight int

// The weights, from the worst down.
const (
	// Blocks keeps the node from joining.
	Blocks Weight = iota
	// Degrades lets the node join, but it is broken or only a part of its user data runs.
	Degrades
	// Warns lets the node join and work, but not as the user meant.
	Warns
	// Suspect may be harmless. That depends on a fact that is not known.
	Suspect
	// scriptLost is for a script that will not run. At the end of the replay it becomes Degrades if something else
	// may bootstrap the node, and Blocks if nothing does.
	scriptLost
)

// Problem is one fault of the user data.
type Problem struct {
	Cause  Cause
	Weight Weight
	// Summary says in whole sentences what is wrong, and what that breaks.
	Summary string
	// Detail is a few more words, such as which lines will not run. It may be empty.
	Detail string
	// Outcome says in a few words what becomes of the node. It may be empty.
	Outcome string
	// Fix says in whole sentences what to change.
	Fix string
	// Marks are the evidence in the user data, and Quotes the evidence outside it.
	Marks  []Mark
	Quotes []Quote
	// Edits make the fix, if a program can make it.
	Edits []Edit

	// NotReady says that the node registers in spite of the problem, and then stays NotReady.
	NotReady bool

	// valueMissing says that a bootstrap call is missing a value, so a variable that is not set may be the cause.
	valueMissing bool
}

// Quote is a setting that is not in the user data.
type Quote struct{ Source, Text string }

// Start is the first line of the user data.
var Start = trace.Span{}

// Mark is a place to show, with a few words about it.
type Mark struct {
	At   trace.Span
	Note string
}

// MarkAt returns a list of one mark. The note may be empty.
func MarkAt(at trace.Span, note string) []Mark { return []Mark{{At: at, Note: note}} }

// ForDisplay returns a value as a message shows it, with <unknown> for the parts that only the node knows.
func ForDisplay(value string) string {
	return strings.ReplaceAll(value, trace.UnknownMarker, "<unknown>")
}

// shorten cuts a long value for a message.
func shorten(value string) string {
	const maxLength, ellipsis = 40, "..."
	if runes := []rune(value); len(runes) > maxLength {
		return string(runes[:maxLength-len(ellipsis)]) + ellipsis
	}
	return value
}

// joinWithAnd lists names for a message, as "a, b and c". There must be at least one.
func joinWithAnd(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
