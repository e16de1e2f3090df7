package boot

import (
	"fmt"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

var (
	// placeholder matches what only a template engine, or a person, was meant to replace.
	placeholder = regexp.MustCompile(`\{\{[^{}]*\}\}|\$\{(?:AWS::|Token\[|[A-Za-z_]\w*[.(]| )[^}]*\}|%\{[^}]*\}|\$\$\{\w+\}|` +
		`<[A-Za-z][\w -]*[A-Za-z]>|\b(?:REPLACE|CHANGE)_?ME\b|\bYOUR_[A-Z_]+\b|\[object Object\]|@@\w+@@`)
	// reference matches what a shell would have expanded.
	reference   = regexp.MustCompile("\\$\\((?:[^()]|\\([^()]*\\))*\\)?|\\$\\{[^}]*\\}|\\$(?:env:)?[A-Za-z_]\\w*|`[^`]+`")
	windowsTags = lex.Set("<powershell> <script> <persist>")
)

// assigned says whether the user data sets a variable anywhere.
func (r *replayer) assigned(name string) bool {
	r.Record.Spend(1 + r.text.Len()>>10)
	return holds(r.text.String(), name, regexp.MustCompile(`(?:^|[^\w{-])`+regexp.QuoteMeta(name)+`(?: ?=| in )`))
}

// isPlaceholder says whether an unset variable is more likely a template's than the script's.
func (r *replayer) isPlaceholder(hole trace.Hole) bool { return hole.Braced && !r.assigned(hole.Name) }

func (r *replayer) reportPlaceholder(at trace.Span, weight Weight) {
	name := r.Written(at)
	if name == "" {
		name = "a placeholder"
	}
	r.report(Problem{
		Cause: Unrendered, Weight: weight, Marks: At(at, "never filled in"),
		Summary: fmt.Sprintf("Line %d still holds %s, which no template filled in.", r.Line(at), abridged(name)),
		Fix:     "Render the template before it reaches the launch template: templatefile() rather than file() in Terraform, !Sub in CloudFormation.",
	})
}

// reportPlaceholderOn reports the first placeholder in a span, and says whether there is one.
func (r *replayer) reportPlaceholderOn(at trace.Span, weight Weight) bool {
	written := r.Written(at)
	found := placeholder.FindStringIndex(written)
	if found == nil && r.OS != evidence.Windows {
		// Where no script can set it, ${name} is a placeholder too.
		if found = reference.FindStringIndex(written); found != nil && (!strings.HasPrefix(written[found[0]:], "${") || len(r.Record.Errors) > 0) {
			found = nil
		}
	}
	if found == nil || windowsTags[written[found[0]:found[1]]] {
		return false
	}
	r.reportPlaceholder(trace.Span{Start: at.Start + found[0], End: at.Start + found[1]}, weight)
	return true
}

// filled reports the placeholders and unexpanded variables in a setting, and returns it with each
// made unknown, so that one slip gives one finding.
func (r *replayer) filled(value trace.Text) trace.Text {
	value = substitute(value, placeholder, func(found trace.Text) { r.reportPlaceholder(found.Span(), Blocks) })
	return substitute(value, reference, r.reportReference)
}

func substitute(value trace.Text, pattern *regexp.Regexp, each func(trace.Text)) trace.Text {
	if !strings.ContainsAny(value.String(), "{<$`_[@") && !strings.Contains(value.String(), "EME") {
		return value
	}
	var parts []trace.Text
	start := 0
	for _, match := range pattern.FindAllStringIndex(value.String(), trace.MaxRounds) {
		found := value.Slice(match[0], match[1])
		each(found)
		parts = append(parts, value.Slice(start, match[0]), found.Unknown())
		start = match[1]
	}
	return trace.Concat(append(parts, value.From(start))...)
}

func (r *replayer) reportReference(found trace.Text) {
	at := found.Span()
	written := found.String()
	var quotes trace.Span
	for _, quoted := range r.Record.Quotes {
		if quoted.Holds(at) && !at.Empty() {
			quotes = quoted
		}
	}
	name, braced := strings.CutPrefix(strings.TrimSuffix(written, "}"), "${")
	if braced && !strings.Contains(name, ":") && !r.assigned(name) && (quotes.Empty() || name != strings.ToUpper(name)) {
		r.reportPlaceholder(at, Blocks)
		return
	}
	problem := Problem{
		Cause: Unexpanded, Marks: At(at, "passed on as it is written"),
		Summary: fmt.Sprintf("Nothing expands %s on line %d, so the node gets that text and not its value.", abridged(written), r.Line(at)),
		Fix:     "Have a script write the value out: leave the $ unescaped, and the here-document's first word unquoted.",
	}
	if r.OS == evidence.AL2023 && len(r.Record.Calls) == 0 {
		problem.Fix = "Write the NodeConfig from a shell script part, with an unquoted here-document, to a file under /etc/eks/nodeadm.d/. A NodeConfig is not a script."
	}
	if quoted := r.Written(quotes); quoted != "" {
		problem.Summary = fmt.Sprintf("Single quotes keep %s on line %d from expanding, so the node gets that text and not its value.", abridged(written), r.Line(at))
		problem.Fix = "Use double quotes around the argument."
		if inner := quoted[1 : len(quoted)-1]; quoted[0] == '\'' && !strings.ContainsAny(reference.ReplaceAllString(inner, ""), `"'\`) && !strings.Contains(inner, "''") {
			problem.Edits = Replace(quotes, `"`+inner+`"`)
		}
	}
	r.report(problem)
}
