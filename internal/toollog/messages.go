package toollog

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// speaker is the tool that printed a message.
type speaker int

const (
	nobody speaker = iota
	// failure is a line that starts with "Error:", as those of Terraform, Pulumi and eksctl do.
	failure
	// progress is Terraform's word on a resource that it works on, or that an error is about.
	progress
	eksctl
	// stack is an event of CloudFormation, from its console, the CDK or the AWS CLI.
	stack
	// health is an issue of EKS with nothing around it.
	health
)

// message is what a tool said in one go, with its wrapped lines joined.
type message struct {
	speaker speaker
	text    string
	// parts holds where each line starts in text.
	parts []part
}

type part struct {
	offset int
	place  evidence.Place
}

func (m message) placeAt(offset int) (place evidence.Place) {
	for _, p := range m.parts {
		if p.offset <= offset {
			place = p.place
		}
	}
	return place
}

// openings are how each tool starts a message. Whatever a CI job puts first may stand before them.
var openings = []struct {
	speaker speaker
	// words are looked for first, so that few lines meet the pattern.
	words   []string
	pattern *regexp.Regexp
}{
	{eksctl, []string{"]  ", "[ℹ", "[✖", "[✔"}, regexp.MustCompile(`\[(?:[ℹ✖✔▶]\x{fe0f}? ?\] |[!?x]\]  )`)},
	{stack, []string{"_FAILED", "_COMPLETE", "_IN_PROGRESS", "Resource handler returned", "failed to stabilize"},
		regexp.MustCompile(`(?:CREATE|UPDATE|DELETE)_[A-Z_]+[\s|]+AWS::\w+::|AWS::\w+::\S+[\s|]+(?:\w+[\s|]+)?(?:CREATE|` +
			`UPDATE|DELETE)_[A-Z]|` +
			`Resource handler returned message: |Nodegroup \S+ failed to stabilize`)},
	{progress, []string{"Still ", " complete after ", ".tf line ", "+ provider"},
		regexp.MustCompile(`\S+: (?:Still \w+\.\.\. \[|(?:Creation|Modifications) complete after )|on \S+\.tf line \d|` +
			`^\+ provider[ .]\S+ v\d`)},
	{failure, []string{"Error: ", "error: ", "unexpected state '", " EKS Node Group (",
		"to join the cluster and become ready"},
		regexp.MustCompile(`unexpected state '|(?:error )?(?:waiting for|creating|updating) EKS Node Group \(|` +
			`timed out .{0,20}waiting for at least \d+ nodes to join`)},
}

var (
	// proseOrCode matches what stands before an error that somebody only mentions.
	proseOrCode = regexp.MustCompile("(?:^| )[A-Za-z][a-z']* [a-z']+,? [a-z']+[ :,]|^(?:I|We|Got|Getting) |^(?:#+|//) |" +
		"\\b(?:echo|printf|grep|Write-\\w+) |`|= *[\"']")
	linePrefix = regexp.MustCompile(`^(?:\S+ {1,4}\| )?\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.]*Z?\]? |^\| ?`)
	sentence   = regexp.MustCompile(`^(?:[A-Z][a-z']*,?(?: [a-z][a-z']*,?){2}|I )`)
)

// longestPrefix is how far into a line a message may start.
const longestPrefix = 300

// unbox takes away Terraform's box, and whatever stands before it.
func unbox(text string) (inside string, boxed bool) {
	head := text[:min(len(text), longestPrefix)]
	for _, edge := range []string{"│", "â”‚", "Γöé", "╷", "╵"} {
		if at := strings.Index(head, edge); at >= 0 {
			return strings.TrimSpace(text[at+len(edge):]), true
		}
	}
	return strings.TrimSpace(text[len(linePrefix.FindString(head)):]), false
}

// opening says who starts a message in this line, if anyone does.
func opening(text string) speaker {
	head := text[:min(len(text), longestPrefix)]
	if strings.HasPrefix(head, "with ") && withAddress.MatchString(head) {
		return progress
	}
	first := nobody
	start := len(head)
	for _, o := range openings {
		if !lex.Contains(head, o.words...) {
			continue
		}
		// A node's log is full of "Error: ", and the pattern costs far more than this search.
		if at := strings.Index(head, "Error: "); o.speaker == failure && at >= 0 && at < start {
			first = failure
			start = at
			continue
		}
		if at := o.pattern.FindStringIndex(head); at != nil && at[0] < start {
			first = o.speaker
			start = at[0]
		}
	}
	switch {
	case first != failure && first != eksctl && startsIssue(text):
		return health
	case first == nobody:
		return nobody
	// The CDK and Pulumi put a sentence of their own before the error.
	case proseOrCode.MatchString(head[:start]) && !lex.Contains(head[:start], "❌", "error occurred", "failed to deploy"):
		return nobody
	}
	return first
}

// narrowestWrap is the least width at which a tool or a terminal wraps its lines.
const narrowestWrap = 50

// messages splits a text. Lines that belong to no tool are left out.
func (t Text) messages() []message {
	lines := t.lines()
	if events := stackEvents(lines); len(events) > 0 {
		return events
	}
	terminal := terminalWidth(lines)
	var all []message
	for at := 0; at < len(lines); {
		text, boxed := unbox(lines[at].text)
		m := message{speaker: opening(text), text: text, parts: []part{{0, lines[at].place}}}
		for at++; m.speaker != nobody && at < len(lines) && len(m.text) < longestMessage; at++ {
			next, nextBoxed := unbox(lines[at].text)
			width := utf8.RuneCountInString(lines[at-1].text)
			isCut := width == terminal && !nextBoxed
			wantsMore := width >= narrowestWrap || strings.HasSuffix(m.text, ":") || isCode(m.text)
			goesOn := isCut || (boxed && nextBoxed) || (wantsMore && (!sentence.MatchString(next) || isCode(m.text) ||
				isOpen(m.text)))
			another := opening(next)
			isSameError := (isCut && another == health) || (another == failure && !lex.Contains(next, "Error: ", "Node Group ("))
			startsAnother := another != nobody && !isCode(m.text) && (!isSameError || m.speaker == eksctl)
			if next == "" || !goesOn || startsAnother || m.speaker == progress {
				break
			}
			if !isCut || strings.HasSuffix(lines[at-1].text, " ") || strings.HasPrefix(lines[at].text, " ") {
				m.text += " "
			}
			m.parts = append(m.parts, part{len(m.text), lines[at].place})
			m.text += next
		}
		if m.speaker != nobody {
			all = append(all, m)
		}
	}
	return all
}

// isOpen says whether a message stops before its reason, or within the quotes around it.
func isOpen(text string) bool { return strings.HasSuffix(text, ":") || strings.Count(text, `"`)%2 == 1 }

// terminalWidth is the width at which a terminal has cut the lines, within words too, or else -1.
func terminalWidth(lines []line) int {
	widest := 0
	count := 0
	for _, l := range lines {
		switch width := utf8.RuneCountInString(l.text); {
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
