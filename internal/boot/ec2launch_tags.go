package boot

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file replays Windows user data that has its scripts between tags: <powershell> for PowerShell, and <script>
// for cmd.exe.

const (
	openingTag = "<powershell>"
	closingTag = "</powershell>"
	addTagsFix = "Put the script between <powershell> and </powershell>."
)

var tagInAnyCase = regexp.MustCompile(`(?i)</?powershell>`)

// tag is a <powershell> or </powershell> in the user data.
type tag struct {
	at    trace.Span
	opens bool
}

// tagsInUserData finds the tags in a text that starts outside any script.
func tagsInUserData(text string) []tag { return findTags(text, false) }

// tagsInScript finds the tags in a text that is itself a PowerShell script.
func tagsInScript(text string) []tag { return findTags(text, true) }

// findTags finds the tags, in any case. Inside a script, an opening tag in a comment or a string is only text, but a
// closing tag ends the script wherever it is.
func findTags(text string, insideScript bool) (tags []tag) {
	const maxTags = 200
	for _, match := range tagInAnyCase.FindAllStringIndex(text, maxTags) {
		at := trace.Span{Start: match[0], End: match[1]}
		opens := !strings.HasPrefix(text[at.Start:], "</")
		mayBeCommentOrString := strings.ContainsAny(text[lineStart(text, at.Start):at.Start], `#"'`)
		if opens && insideScript && mayBeCommentOrString {
			continue
		}
		tags = append(tags, tag{at: at, opens: opens})
		insideScript = opens
	}
	return tags
}

// runTags runs the <script> block and then the <powershell> block, as EC2Launch does.
func (e ec2Launch) runTags() {
	tags := tagsInUserData(e.userData())
	isOpening := func(t tag) bool { return t.opens }
	// block holds the first opening tag, and all the tags after it.
	var block []tag
	if first := slices.IndexFunc(tags, isOpening); first >= 0 {
		block = tags[first:]
	}

	outsideBlock := e.source
	if len(block) > 1 {
		// A <script> inside the PowerShell block is only text, such as a web page that the script writes.
		outsideBlock = trace.Concat(e.source.Slice(0, block[0].at.Start), e.source.From(block[1].at.End))
	}
	_, afterScriptTag, _ := outsideBlock.Cut("<script>")
	batchScript, _, hasBatch := afterScriptTag.Cut("</script>")
	if hasBatch {
		e.runBatch(batchScript)
	}

	// In correct user data, block holds just an opening tag and a closing one.
	switch {
	case len(block) == 0:
		if !hasBatch {
			e.report(e.noTagsProblem())
		}
	case len(block) == 1:
		e.report(unclosedTagProblem(e.userData(), block[0].at))
	case slices.ContainsFunc(block[1:], isOpening):
		e.report(severalBlocksProblem(e.Plan, tags))
	case !e.acceptsCase(block[0].at, block[1].at):
		e.report(tagCaseProblem(block[0].at, block[1].at))
	default:
		e.machine.Run(e.source.Slice(block[0].at.End, block[1].at.Start))
		callAt, hasLateCall := bootstrapPSUse.find(e.source.From(block[1].at.End))
		if hasLateCall && len(e.Record.Calls) == 0 && !hasBatch {
			e.report(notRunProblem(MarkAt(callAt, "outside the tags"),
				"The bootstrap call is after </powershell>, so EC2Launch will not run it.",
				"Move </powershell> to the end of the script."))
		}
	}
}

// acceptsCase says whether EC2Launch reads a pair of tags. AWS documents that they must be in lower case, but
// EC2Launch v1 accepts any case.
func (e ec2Launch) acceptsCase(opening, closing trace.Span) bool {
	return e.isV1 || (e.Written(opening) == openingTag && e.Written(closing) == closingTag)
}

func (e ec2Launch) noTagsProblem() Problem {
	problem := notRunProblem(MarkAt(firstLine(e.source), ""),
		"The user data has no <powershell> tag, so EC2Launch will not run any of it.",
		addTagsFix)
	problem.Edits = append(Insert(0, openingTag+"\n"), appendLines(e.userData(), closingTag+"\n")...)
	if e.BootstrapAdded {
		// Terraform's EKS module sends user data like this, and AWS does not document what EKS does with it.
		problem.Weight = Suspect
		problem.Summary = "The user data has no <powershell> tag, so EKS may leave it out when it adds its bootstrap."
	}
	return problem
}

func unclosedTagProblem(userData string, opening trace.Span) Problem {
	problem := notRunProblem(MarkAt(opening, "never closed"),
		"The <powershell> tag is never closed, so EC2Launch will not run any of the user data.",
		"End the script with </powershell>.")
	problem.Edits = appendLines(userData, closingTag+"\n")
	return problem
}

// severalBlocksProblem describes user data with several <powershell> blocks. There are at least two tags.
func severalBlocksProblem(plan *Plan, tags []tag) Problem {
	// The tags usually go open, close, open, close, so the third one opens the second block.
	secondOpening := tags[min(2, len(tags)-1)]
	problem := notRunProblem(MarkAt(secondOpening.at, "a second block"),
		"The user data has more than one <powershell> block, so EC2Launch will not run any of them.",
		"Join the scripts inside one pair of tags.")
	// The patch removes every tag but the first and the last.
	for _, inner := range tags[1 : len(tags)-1] {
		at := inner.at
		if plan.standsAlone(at) {
			at = plan.wholeLines(at)
		}
		problem.Edits = append(problem.Edits, Edit{At: at})
	}
	return problem
}

func tagCaseProblem(opening, closing trace.Span) Problem {
	problem := notRunProblem(MarkAt(opening, ""),
		"The tags are not in lower case, so EC2Launch v2 will not run any of the user data. "+
			"Windows Server 2022 and later have that version.",
		"Write the tags as <powershell> and </powershell>.")
	problem.Edits = append(Replace(opening, openingTag), Replace(closing, closingTag)...)
	return problem
}

// karpenterTagsProblem describes tags in user data that Karpenter puts between its own.
func karpenterTagsProblem(tags []tag) Problem {
	problem := Problem{
		Cause:  NotExecuted,
		Weight: Blocks,
		Summary: "The user data has <powershell> tags, and Karpenter adds its own around it, " +
			"so PowerShell cannot parse the script.",
		Fix:   "Remove the <powershell> and </powershell> tags.",
		Marks: MarkAt(tags[0].at, "Karpenter adds this tag"),
	}
	for _, extra := range tags {
		problem.Edits = append(problem.Edits, Edit{At: extra.at})
	}
	return problem
}
