// Package toollog reads the output of the tools around a node: Terraform, eksctl, CloudFormation, the EKS console,
// Karpenter and the cluster's authenticator. It turns their errors into the evidence that the APIs would have given.
// The logs of the node itself are for package logs.
package toollog

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// Text is a file, or a part of one.
type Text struct {
	Source string
	// LinesAbove counts the lines of the file before Body.
	LinesAbove int
	Body       string
}

// line is a line of a text, without colours or its line end.
type line struct {
	text  string
	place evidence.Place
}

const (
	// longestMessage is the length past which no more lines are joined to a message. No real error is so long.
	longestMessage = 8 << 10
	// maxGroups limits the node groups that are taken from one text.
	maxGroups = 50
	// maxPerGroup limits each list that is taken for a group, such as its issues or conditions.
	maxPerGroup = 20
)

// lostColour matches a colour code whose escape byte a clipboard has changed or lost, such as "^[[31m".
var lostColour = regexp.MustCompile(`(?:\^\[|\\u001b|\\x1b|\\033|[␛←\x{fffd}])?\[(?:\d{1,3};)*\d{1,3}m`)

func (t Text) lines() []line {
	var lines []line
	for text := range strings.Lines(t.Body) {
		text = ansi.Strip(strings.TrimRight(text, "\r\n"))
		if lex.Contains(text, "[0m", "[1m", "[31m") {
			text = lostColour.ReplaceAllString(text, "")
		}
		lines = append(lines, line{text, evidence.Place{Source: t.Source, Line: t.LinesAbove + len(lines) + 1}})
	}
	return lines
}

// hasOtherContent reports whether a text is more than a tool's output: user data, Markdown, or a node's own log.
func (t Text) hasOtherContent() bool {
	text := strings.TrimSpace(t.Body)
	if lex.HasPrefix(text, "#!", "#cloud-", "MIME-Version:", "Content-Type:", "<powershell>", "[settings") {
		return true
	}
	return strings.Contains(text, "\n```") || lex.Contains(text, nodeLogWords...)
}

// nodeLogWords stand only in the logs of a node.
var nodeLogWords = []string{
	" kubelet[", " kubelet: ", " kubelet.go:", " kubelet_node_status.go:", " cloud-init[", " cloud-init: ",
	"Cloud-init v. ", " nodeadm[", " containerd[", " systemd[1]: ", "[eks-bootstrap] ",
}

// regionPattern matches a region such as "us-east-1".
const regionPattern = `[a-z]{2}(?:-gov|-iso[a-z]?)?-[a-z]+-\d`

var (
	// regionMention captures a region in an ARN, a host's name or a setting, such as "--region us-east-1".
	regionMention = regexp.MustCompile(`(?:arn:aws[\w-]*:(?:eks|ec2|autoscaling|cloudformation):|aws:///|sts[.=]|` +
		`(?:[uU]sing (?:AWS )?region |--region[= ])|"region": ?")(` + regionPattern + `)`)
	// wholeName matches a name with nothing hidden in it, such as "prod-workers".
	wholeName = regexp.MustCompile(`^[0-9A-Za-z][\w.-]*$`)
)

// setRegion gives the cluster the first region that the text mentions, unless it has one.
func (t Text) setRegion(cluster *evidence.Cluster) {
	const searchedBytes = 256 << 10
	cluster.Region = cmp.Or(cluster.Region, firstCapture(regionMention, firstBytes(t.Body, searchedBytes)))
}

// unlessHidden returns the name, or "" if the poster has hidden a part of it.
func unlessHidden(name string) string {
	lower := strings.ToLower(name)
	if !wholeName.MatchString(name) || lex.Contains(lower, "xxx", "redacted", "...") {
		return ""
	}
	return name
}

// firstCapture returns the first group that is not empty in the pattern's first match, or "".
func firstCapture(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return cmp.Or(match[1:]...)
	}
	return ""
}

// unwrapExport undoes the quoting of a line that CloudWatch or a log shipper has put into JSON or CSV. sign is a text
// with a quote in it that every line of the log has, such as `msg="`. JSON escapes that quote as \", and CSV doubles
// it.
func unwrapExport(text, sign string) string {
	switch {
	case strings.Contains(text, strings.ReplaceAll(sign, `"`, `\"`)):
		return fromJSON.Replace(text)
	case strings.Contains(text, strings.ReplaceAll(sign, `"`, `""`)):
		return strings.ReplaceAll(text, `""`, `"`)
	}
	return text
}

var fromJSON = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, " ", `\t`, " ", `\/`, "/",
	`\u003c`, "<", `\u003e`, ">", `\u0026`, "&", `\u0027`, "'")

// untilClosingQuote returns the string at the start of a text, with its escapes undone. The opening quote must be
// removed already. The closing quote may be cut off.
func untilClosingQuote(text string) string {
	end := 0
	for end < len(text) && text[end] != '"' {
		if text[end] == '\\' {
			end++
		}
		end++
	}
	return fromJSON.Replace(text[:min(end, len(text))])
}

// singleSpaced joins the words of a message that was wrapped or indented.
func singleSpaced(text string) string { return strings.Join(strings.Fields(text), " ") }

// firstBytes returns at most count bytes from the start of a text.
func firstBytes(text string, count int) string { return text[:min(len(text), count)] }
