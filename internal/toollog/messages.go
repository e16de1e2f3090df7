package toollog

// This file splits the output of Terraform, eksctl and CloudFormation into messages. provisioning.go works out
// what they mean.

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// messageKind is the kind of a message, by the tool that printed it.
type messageKind int

const (
	noMessage messageKind = iota
	// errorLine is an error of Terraform, Pulumi or eksctl, which usually starts with "Error:".
	errorLine
	// terraformProgress is a line about a resource that Terraform works on, or that the error above is about.
	terraformProgress
	// eksctlLine is a line of eksctl's log, such as "[ℹ]  waiting for CloudFormation stack".
	eksctlLine
	// stackEventLine is an event of CloudFormation, from its console, the CDK or the AWS CLI.
	stackEventLine
	// healthIssue is a health issue of EKS that is not inside a tool's error.
	healthIssue
)

// message is one message of a tool, with its wrapped lines joined.
type message struct {
	kind messageKind
	text string
	// lines says where each line of the file starts in text.
	lines []lineOffset
}

// lineOffset says that a line of the file starts at this offset of a message.
type lineOffset struct {
	offset int
	place  evidence.Place
}

// placeAt returns the line of the file that holds an offset of the message.
func (m message) placeAt(offset int) (place evidence.Place) {
	for _, p := range m.lines {
		if p.offset <= offset {
			place = p.place
		}
	}
	return place
}

// openings lists how each kind of message starts. A CI job may have put anything before that.
var openings = []struct {
	kind messageKind
	// words is a quick test: the pattern is tried only on a line that has one of them.
	words   []string
	pattern *regexp.Regexp
}{
	{
		kind:    eksctlLine,
		words:   []string{"]  ", "[ℹ", "[✖", "[✔"},
		pattern: regexp.MustCompile(`\[(?:[ℹ✖✔▶]\x{fe0f}? ?\] |[!?x]\]  )`), // [✖]
	},
	{
		kind:  stackEventLine,
		words: []string{"_FAILED", "_COMPLETE", "_IN_PROGRESS", "Resource handler returned", "failed to stabilize"},
		pattern: lex.AnyOf(
			`(?:CREATE|UPDATE|DELETE)_[A-Z_]+[\s|]+AWS::\w+::`,                // CREATE_FAILED | AWS::EKS::Nodegroup
			`AWS::\w+::\S+[\s|]+(?:\w+[\s|]+)?(?:CREATE|UPDATE|DELETE)_[A-Z]`, // the same, with the type first
			`Resource handler returned message: `,
			`Nodegroup \S+ failed to stabilize`,
		),
	},
	{
		kind:  terraformProgress,
		words: []string{"Still ", " complete after ", ".tf line ", "+ provider"},
		pattern: lex.AnyOf(
			`\S+: Still \w+\.\.\. \[`, // aws_eks_node_group.a: Still creating... [10s elapsed]
			`\S+: (?:Creation|Modifications) complete after `,
			`on \S+\.tf line \d`,      // on main.tf line 12
			`^\+ provider[ .]\S+ v\d`, // + provider.aws v3.37.0
		),
	},
	{
		kind: errorLine,
		words: []string{
			"Error: ", "error: ", "unexpected state '", " EKS Node Group (", "to join the cluster and become ready",
		},
		// These errors are also recognised without "Error: " before them.
		pattern: lex.AnyOf(
			`unexpected state '`,
			`(?:error )?(?:waiting for|creating|updating) EKS Node Group \(`,
			`timed out .{0,20}waiting for at least \d+ nodes to join`,
		),
	},
}

var (
	// proseOrCode matches the text before an error that a person or a script only mentions.
	proseOrCode = lex.AnyOf(
		`(?:^| )[A-Za-z][a-z']* [a-z']+,? [a-z']+[ :,]`, // three plain words: "it fails with "
		`^(?:I|We|Got|Getting) `,
		`^(?:#+|//) `, // a comment
		`\b(?:echo|printf|grep|Write-\w+) `,
		"`",
		`= *["']`, // an assignment
	)
	// linePrefix matches what a CI job puts before a line, such as "deploy | 2025-06-03T11:46:09Z ".
	linePrefix = regexp.MustCompile(`^(?:\S+ {1,4}\| )?\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.]*Z?\]? |^\| ?`)
	// sentence matches the start of a person's sentence, such as "Any idea why".
	sentence = regexp.MustCompile(`^(?:[A-Z][a-z']*,?(?: [a-z][a-z']*,?){2}|I )`)
)

// longestPrefix is how far into a line a message may start.
const longestPrefix = 300

// unbox removes the edge of Terraform's box, and anything before it, from a line. From a line with no box, it
// removes a CI job's prefix.
func unbox(text string) (inside string, boxed bool) {
	head := text[:min(len(text), longestPrefix)]
	// The second and third are "│" as Windows shows it in the wrong code page.
	for _, edge := range []string{"│", "â”‚", "Γöé", "╷", "╵"} {
		if at := strings.Index(head, edge); at >= 0 {
			return strings.TrimSpace(text[at+len(edge):]), true
		}
	}
	return strings.TrimSpace(text[len(linePrefix.FindString(head)):]), false
}

// kindOfLine returns the kind of message that starts in a line, or noMessage. If several could, the leftmost wins.
func kindOfLine(text string) messageKind {
	head := firstBytes(text, longestPrefix)
	if strings.HasPrefix(head, "with ") && withAddress.MatchString(head) {
		return terraformProgress
	}
	kind := noMessage
	start := len(head)
	for _, opening := range openings {
		if !lex.Contains(head, opening.words...) {
			continue
		}
		if at := strings.Index(head, "Error: "); opening.kind == errorLine && at >= 0 && at < start {
			kind = errorLine
			start = at
		} else if span := opening.pattern.FindStringIndex(head); span != nil && span[0] < start {
			kind = opening.kind
			start = span[0]
		}
	}
	// A health issue inside an error, or inside a line of eksctl, stays a part of that message.
	if kind != errorLine && kind != eksctlLine && startsIssue(text) {
		return healthIssue
	}
	if kind != noMessage && isOnlyMentioned(head[:start]) {
		return noMessage
	}
	return kind
}

// isOnlyMentioned reports whether the text before a message shows that a person or a script only mentions it.
func isOnlyMentioned(before string) bool {
	// The CDK and Pulumi put a sentence of their own before a real error.
	return proseOrCode.MatchString(before) && !lex.Contains(before, "❌", "error occurred", "failed to deploy")
}

// narrowestWrap is the least width at which a tool or a terminal wraps its lines.
const narrowestWrap = 50

// messages returns the messages of tools in a text, and leaves out all other lines.
func (t Text) messages() []message {
	lines := t.lines()
	// The answer of describe-stack-events has fields in place of lines, and is read on its own.
	if events := stackEvents(lines); len(events) > 0 {
		return events
	}
	screenWidth := terminalWidth(lines)
	var messages []message
	for len(lines) > 0 {
		msg, used := readMessage(lines, screenWidth)
		if msg.kind != noMessage {
			messages = append(messages, msg)
		}
		lines = lines[used:]
	}
	return messages
}

// readMessage reads the message that starts at the first line, and returns the number of lines that it takes.
func readMessage(lines []line, screenWidth int) (msg message, used int) {
	text, inBox := unbox(lines[0].text)
	msg = message{kind: kindOfLine(text), text: text, lines: []lineOffset{{place: lines[0].place}}}
	if msg.kind == noMessage || msg.kind == terraformProgress {
		return msg, 1
	}
	for used = 1; used < len(lines) && len(msg.text) < longestMessage; used++ {
		above := lines[used-1].text
		next, nextInBox := unbox(lines[used].text)
		width := utf8.RuneCountInString(above)
		cutByScreen := width == screenWidth && !nextInBox
		continues := cutByScreen || (inBox && nextInBox) || msg.wrapsInto(next, width)
		if next == "" || !continues || msg.isEndedBy(next, cutByScreen) {
			break
		}
		// A terminal cuts a line anywhere, also inside a word.
		cutInsideWord := cutByScreen && !strings.HasSuffix(above, " ") && !strings.HasPrefix(lines[used].text, " ")
		if !cutInsideWord {
			msg.text += " "
		}
		msg.lines = append(msg.lines, lineOffset{offset: len(msg.text), place: lines[used].place})
		msg.text += next
	}
	return msg, used
}

// wrapsInto reports whether the tool seems to have wrapped the message into the next line.
// width is the width of the message's last line so far.
func (m message) wrapsInto(next string, width int) bool {
	if isHealthCode(m.text) || strings.HasSuffix(m.text, ":") {
		return true // The reason is still to come.
	}
	hasOpenQuote := strings.Count(m.text, `"`)%2 == 1
	return width >= narrowestWrap && (hasOpenQuote || !sentence.MatchString(next))
}

// isEndedBy reports whether the next line starts a message of its own.
func (m message) isEndedBy(next string, cutByScreen bool) bool {
	nextKind := kindOfLine(next)
	if nextKind == noMessage || isHealthCode(m.text) {
		return false
	}
	// The rest of a long error may look like the start of one, as with "unexpected state" or a health code.
	isInnerIssue := nextKind == healthIssue && cutByScreen
	isInnerError := nextKind == errorLine && !lex.Contains(next, "Error: ", "Node Group (")
	return m.kind == eksctlLine || (!isInnerIssue && !isInnerError)
}

// terminalWidth returns the width at which a terminal has wrapped the lines, or -1 if it has not. The sign of that is
// two or more lines that share the greatest width.
func terminalWidth(lines []line) int {
	widest := 0
	count := 0
	for _, each := range lines {
		switch width := utf8.RuneCountInString(each.text); {
		case width > widest:
			widest = width
			count = 1
		case width == widest:
			count++
		}
	}
	const widestTerminal = 240
	if count < 2 || widest < narrowestWrap || widest > widestTerminal {
		return -1
	}
	return widest
}
