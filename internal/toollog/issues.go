package toollog

// This file finds the health issues of a node group, such as NodeCreationFailure, in a tool's message.

import (
	"regexp"
	"slices"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
)

// joinFailure is the health code with which EKS reports that instances did not join.
const joinFailure = "NodeCreationFailure"

// commonCodes are health codes that other services, or plain English, use too.
var commonCodes = []string{"AccessDenied", "InternalFailure", "LimitExceeded", "Unknown"}

var (
	healthCodes = listHealthCodes()
	codeSet     = keywords.New(healthCodes)
)

func listHealthCodes() (codes []string) {
	for _, code := range ekstypes.NodegroupIssueCode("").Values() {
		codes = append(codes, string(code))
	}
	return codes
}

func isHealthCode(text string) bool { return slices.Contains(healthCodes, text) }

const (
	// resourcePattern matches an ID or a name with a dash in it, also where it is masked.
	resourcePattern = `[\w*<>.]+[-_][\w*<>.-]+`
	resourceList    = `(?:` + resourcePattern + `(?:, ?` + resourcePattern + `)*)`
)

var (
	// beforeBareCode matches all that may stand before the code of an issue that is not inside a tool's error,
	// such as "* i-0abc: ", "[Issue(Code=" or "Health issues: ".
	beforeBareCode = regexp.MustCompile(`^[\s*•|"'>-]*(?i:(?:last )?error: ?)?(?:` + resourceList + `?: ?|` +
		`\[?(?:Issue\(|ErrorDetail\(|\{)(?:Error)?Code[=:] ?|(?:Issue type|Health issues?):?\s+)?$`)
	// afterCode matches what stands between a code and its message, such as ": " or ", Message=". After a single
	// space, it also captures the message's first letter, which must be a capital.
	afterCode = regexp.MustCompile(`^(?:, ?(?:Error)?Message[=:] ?|\s*[:|–-]\s*|\t\s*| {2,}|$| ([A-Z]))`)
	// resourcesBefore captures the resources that Terraform prints before a code: "* i-0abc, i-0def: ".
	resourcesBefore = regexp.MustCompile(`(?:\* )?(` + resourceList + `): $`)
	// resourcesAfter captures the resources after a message: ", ResourceIds=[i-0abc]" or " | i-0abc |".
	resourcesAfter = regexp.MustCompile(`,? ?Resource ?I[dD]s[=:] ?\[([^\]]*)\]?|[\s|]+((?:i-\w+,?\s*)+)\|?$`)
	// issueWithoutCode matches the messages of NodeCreationFailure, which people often copy without the code.
	issueWithoutCode = regexp.MustCompile(`^["*\s]*(?:Error: )?((?i:Instances failed to join the kubernetes cluster|` +
		`Unhealthy nodes in the kubernetes cluster))[."*]*$`)
	// aboutNodes matches words such as "node group", which show that an error with a common code is about nodes.
	aboutNodes = regexp.MustCompile(
		`(?i)node ?group|worker nodes|eks:node-manager|aws-auth|launch template|instance type`)
)

// codeMention is a health code in a text, with the offsets at which it and its message start.
type codeMention struct {
	code                string
	start, messageStart int
}

// findCodes finds the health codes in a text that are followed by a message.
func findCodes(text string) (found []codeMention) {
	const longestSeparator = 40
	codeSet.Each(text, func(word, start int) {
		code := healthCodes[word]
		// codeSet ignores case, and also finds a code inside a longer word.
		hasSameCase := strings.HasPrefix(text[start:], code)
		startsWord := start == 0 || strings.IndexByte(" \t=:|\"'*", text[start-1]) >= 0
		if !hasSameCase || !startsWord || len(found) == maxPerGroup {
			return
		}
		end := start + len(code)
		match := afterCode.FindStringSubmatch(firstBytes(text[end:], longestSeparator))
		// Inside the message of another issue, a common code is the error of some other service.
		isField := lex.HasSuffix(text[:start], "Code=", "Code: ")
		isQuoted := slices.Contains(commonCodes, code) && len(found) > 0 && !isField
		if match == nil || isQuoted {
			return
		}
		firstLetter := match[1] // It is empty unless the match has reached into the message.
		messageStart := end + len(match[0]) - len(firstLetter)
		found = append(found, codeMention{code: code, start: start, messageStart: messageStart})
	})
	return found
}

// startsIssue reports whether a line is a health issue, as the console or a list of errors shows it.
func startsIssue(text string) bool {
	found := findCodes(text)
	if len(found) == 0 {
		return issueWithoutCode.MatchString(text)
	}
	before := text[:found[0].start]
	if slices.Contains(commonCodes, found[0].code) && !aboutNodes.MatchString(text) {
		return false
	}
	return beforeBareCode.MatchString(before)
}

// issuesIn finds the health issues in a message, as Terraform, CloudFormation and the EKS console print them.
func issuesIn(msg message) (issues []evidence.Issue) {
	if text := firstCapture(issueWithoutCode, msg.text); text != "" {
		return []evidence.Issue{{Code: joinFailure, Message: text, From: msg.placeAt(0)}}
	}
	// The issues are read from the last to the first, because each message ends where the next issue starts.
	mentions := findCodes(msg.text)
	end := len(msg.text)
	for i, mention := range slices.Backward(mentions) {
		text := msg.text[mention.messageStart:max(mention.messageStart, end)]
		end = mention.start
		previousStart := 0
		if i > 0 {
			previousStart = min(mentions[i-1].messageStart, mention.start)
		}
		// An issue's resources stand after its message, or before its code. Those before it are no part of the previous
		// message.
		resources := firstCapture(resourcesAfter, text)
		if before := resourcesBefore.FindStringSubmatch(msg.text[previousStart:mention.start]); before != nil {
			resources = before[1]
			end -= len(before[0])
		}
		if after := resourcesAfter.FindStringIndex(text); after != nil {
			text = text[:after[0]]
		}
		issues = append(issues, evidence.Issue{
			Code:      mention.code,
			Message:   strings.Trim(singleSpaced(text), `|" `),
			Resources: strings.Fields(strings.ReplaceAll(resources, ",", " ")),
			From:      msg.placeAt(mention.start),
		})
	}
	slices.Reverse(issues)
	return issues
}
