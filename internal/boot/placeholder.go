package boot

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// This file finds text that something should have replaced before the node read it. A placeholder, such as
// {{ name }}, was for a template engine or a person to replace. A reference, such as $name, was for a shell.

var (
	placeholder = regexp.MustCompile(strings.Join([]string{
		`\{\{[^{}]*\}\}`, // Jinja, Helm
		`\$\{(?:AWS::|Token\[|[A-Za-z_]\w*[.(]| )[^}]*\}`, // CloudFormation, CDK, Terraform
		`%\{[^}]*\}|\$\$\{\w+\}`,                          // Terraform's directives and escapes
		`<[A-Za-z][\w -]*[A-Za-z]>`,                       // <cluster name>
		`\b(?:REPLACE|CHANGE)_?ME\b|\bYOUR_[A-Z_]+\b`,     // REPLACE_ME, YOUR_CLUSTER
		`\[object Object\]`,                               // JavaScript
		`@@\w+@@`,                                         // for sed or a build tool to replace
	}, "|"))
	shellReference = regexp.MustCompile(strings.Join([]string{
		`\$\((?:[^()]|\([^()]*\))*\)?`, // $(command)
		`\$\{[^}]*\}`,                  // ${name}
		`\$(?:env:)?[A-Za-z_]\w*`,      // $name
		"`[^`]+`",                      // `command`
	}, "|"))
	// ec2LaunchTags look like placeholders, and are not.
	ec2LaunchTags = lex.Set("<powershell> <script> <persist>")
)

// isAssigned says whether the user data sets a variable anywhere.
func isAssigned(plan *Plan, name string) bool {
	plan.Record.CountWork(1 + len(plan.userData())/trace.BytesPerStep)
	// This matches name=, name = and "for name in".
	assignment := newLinePattern(`(?:^|[^\w{-])`+regexp.QuoteMeta(name)+`(?: ?=| in )`, name)
	return assignment.isIn(plan.userData())
}

// isTemplateVariable says whether a variable that is not set was more likely meant for a template than for the shell.
func isTemplateVariable(plan *Plan, variable trace.UnsetVariable) bool {
	return variable.Braced && !isAssigned(plan, variable.Name)
}

// findPlaceholder returns the first placeholder within a span of text that could not be read.
func findPlaceholder(plan *Plan, within trace.Span) (at trace.Span, found bool) {
	text := plan.Written(within)
	match := placeholder.FindStringIndex(text)
	// Outside a script, nothing can set a variable, so ${name} is a placeholder too.
	mayBeScript := plan.OS == evidence.Windows || len(plan.Record.Errors) > 0
	if match == nil && !mayBeScript {
		if first := shellReference.FindStringIndex(text); first != nil && strings.HasPrefix(text[first[0]:], "${") {
			match = first
		}
	}
	if match == nil || ec2LaunchTags[text[match[0]:match[1]]] {
		return at, false
	}
	return trace.Span{Start: within.Start + match[0], End: within.Start + match[1]}, true
}

func placeholderProblem(plan *Plan, at trace.Span, weight Weight) Problem {
	name := shorten(cmp.Or(plan.Written(at), "a placeholder"))
	return Problem{
		Cause:  Unrendered,
		Weight: weight,
		Summary: fmt.Sprintf("Line %d still has %s, "+
			"because nothing replaced it with a real value.", plan.Line(at), name),
		Fix: "Write the real value there, or render the template before it goes into the launch template. " +
			"In Terraform, use templatefile() and not file(). In CloudFormation, use !Sub.",
		Marks: MarkAt(at, "not replaced"),
	}
}

// checkPlaceholders reports the placeholders and references in the value of a setting. It returns the value with each
// of them made unknown, so that no rule reports the same mistake again.
func (r *replayer) checkPlaceholders(value trace.Text) trace.Text {
	if !strings.ContainsAny(value.String(), "{<$`_[@") && !containsAny(value.String(), "REPLACEME", "CHANGEME") {
		return value // this saves two slow searches of each certificate
	}
	value, placeholders := makeUnknown(value, placeholder)
	for _, found := range placeholders {
		r.report(placeholderProblem(r.Plan, found.Span(), Blocks))
	}
	value, references := makeUnknown(value, shellReference)
	for _, found := range references {
		r.report(referenceProblem(r.Plan, found))
	}
	return value
}

// makeUnknown returns a text with each match of a pattern made unknown, and the matches.
func makeUnknown(text trace.Text, pattern *regexp.Regexp) (result trace.Text, matches []trace.Text) {
	const maxMatches = 200
	var pieces []trace.Text
	start := 0
	for _, match := range pattern.FindAllStringIndex(text.String(), maxMatches) {
		found := text.Slice(match[0], match[1])
		matches = append(matches, found)
		pieces = append(pieces, text.Slice(start, match[0]), found.AsUnknown())
		start = match[1]
	}
	return trace.Concat(append(pieces, text.From(start))...), matches
}

// referenceProblem describes a reference that reaches the bootstrap as it is written.
func referenceProblem(plan *Plan, found trace.Text) Problem {
	at := found.Span()
	quotesAt := singleQuotesAround(plan.Record, at)
	name, isBraced := strings.CutPrefix(strings.TrimSuffix(found.String(), "}"), "${")
	isPlainName := isBraced && !strings.Contains(name, ":")
	// '${NAME}' in capitals is more likely an environment variable in the wrong quotes.
	isQuotedEnvironment := !quotesAt.Empty() && name == strings.ToUpper(name)
	// A ${name} that the user data never sets was meant for a template.
	if isPlainName && !isAssigned(plan, name) && !isQuotedEnvironment {
		return placeholderProblem(plan, at, Blocks)
	}

	shortName := shorten(found.String())
	problem := Problem{Cause: Unexpanded, Weight: Blocks, Marks: MarkAt(at, "not expanded")}
	if quoted := plan.Written(quotesAt); quoted != "" {
		problem.Summary = fmt.Sprintf("%s on line %d is inside single quotes, "+
			"so the node gets that text and not its value.", shortName, plan.Line(at))
		problem.Fix = "Use double quotes around the argument."
		problem.Edits = toDoubleQuotes(quoted, quotesAt)
		return problem
	}
	problem.Summary = fmt.Sprintf("Nothing expands %s on line %d, "+
		"so the node gets that text and not its value.", shortName, plan.Line(at))
	problem.Fix = "Let a script fill in the value. Do not put a backslash before the $, " +
		"and start the heredoc with <<EOF and not <<'EOF'."
	if plan.OS == evidence.AL2023 && len(plan.Record.Calls) == 0 {
		problem.Fix = "A NodeConfig is not a script, so it cannot use variables or commands. " +
			"Add a shell script part that writes the NodeConfig to a file in /etc/eks/nodeadm.d/, " +
			"with a heredoc that starts with <<EOF."
	}
	return problem
}

// singleQuotesAround returns the string in single quotes that holds a span, or the zero span.
func singleQuotesAround(record *trace.Record, at trace.Span) trace.Span {
	for _, quoted := range slices.Backward(record.SingleQuoted) {
		if !at.Empty() && quoted.Holds(at) {
			return quoted
		}
	}
	return trace.Span{}
}

// toDoubleQuotes returns the edit that changes a string's single quotes to double quotes. It returns none if that
// would change more than the references in the string.
func toDoubleQuotes(quoted string, at trace.Span) []Edit {
	inner := quoted[1 : len(quoted)-1]
	hasQuoteOrEscape := strings.ContainsAny(shellReference.ReplaceAllString(inner, ""), `"'\`)
	if quoted[0] != '\'' || hasQuoteOrEscape || strings.Contains(inner, "''") {
		return nil
	}
	return Replace(at, `"`+inner+`"`)
}
