package boot

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// replayer builds a plan.
type replayer struct {
	*Plan
	text trace.Text
	// explained holds the stops that a problem already accounts for.
	explained map[*trace.Stop]bool
}

// Replay works out the plan.
func Replay(in Input) *Plan {
	if in.Cluster == nil {
		in.Cluster = &evidence.Cluster{}
	}
	document := in.UserData
	plan := &Plan{Input: in, OS: in.OS, Record: &trace.Record{}, Added: in.Kind.AddsBootstrap() && !document.Merged}
	r := &replayer{Plan: plan, explained: map[*trace.Stop]bool{}}
	if origin := document.Origin; origin != nil && len(origin.Rejections) > 0 {
		r.reportRejections(origin.Rejections)
		return plan
	}
	if len(document.Text) > trace.MaxSize {
		r.checkSize()
		r.Record.Refuse("it is larger than %d bytes", trace.MaxSize)
	} else {
		r.follow()
	}
	if r.Record.Halted() {
		r.Nodes = nil // their settings were read only in part
		r.Kubelets = nil
		r.Record.Recover()
	}
	r.conclude()
	return plan
}

// reportRejections tells why a tool makes no user data. There is then none to replay.
func (r *replayer) reportRejections(rejections []evidence.Rejection) {
	r.Opaque = true
	lines := strings.SplitAfter(r.Input.UserData.Text, "\n")
	for _, rejection := range rejections {
		start := len(strings.Join(lines[:min(max(0, rejection.Line), len(lines))], ""))
		r.report(Problem{
			Cause: Cause(rejection.Rule), Summary: rejection.Summary, Fix: rejection.Fix, Outcome: "no node is launched",
			Marks: At(trace.Span{Start: start, End: start}, ""),
		})
	}
}

func (r *replayer) follow() {
	text := r.Input.UserData.Text
	r.text = trace.Source(text)
	written := writtenFor(text)
	r.OS = cmp.Or(r.Input.OS, written)
	r.checkSize()
	r.checkEncoding()
	switch {
	case r.forAnotherFamily(), r.forAnotherOS(written):
	case strings.HasPrefix(text, "#!") && r.endsLinesInCR(r.text):
	case r.OS == evidence.Windows:
		r.windows()
	case r.OS == evidence.Bottlerocket:
		r.bottlerocket()
	default:
		r.linux()
	}
	r.checkNoBreakSpaces()
	r.checkSyntax()
	r.checkStops()
	r.findProxies()
	r.assembleKubelets()
}

// report records a problem, unless a limit was passed, after which what seems to be one may not be.
func (r *replayer) report(problem Problem) {
	if r.Record.Halted() {
		return
	}
	if !slices.ContainsFunc(r.Problems, func(old Problem) bool { return old.Summary == problem.Summary }) {
		r.Problems = append(r.Problems, problem)
	}
	r.Record.Spend(len(r.Problems))
}

// Broken says whether a problem keeps some of the user data from running.
func (p *Plan) Broken() bool {
	return slices.ContainsFunc(p.Problems, func(problem Problem) bool { return problem.Weight <= Degrades || problem.Weight == loses })
}

// unlessUnsure is the weight of something missing that EKS may yet add, if the group's kind is not known.
func (p *Plan) unlessUnsure(weight Weight) Weight {
	if p.Input.Kind == "" && !p.Input.UserData.Bytes.Exact {
		return Suspect
	}
	return weight
}

// MissingWeight is the weight of a bootstrap that is not in the text.
func (p *Plan) MissingWeight() Weight { return p.unlessUnsure(Blocks) }

func (r *replayer) conclude() {
	document := r.Input.UserData
	if left := r.Record.Left; left != nil {
		r.Refused = left.Why
		r.StoppedAt = placed(left.At)
	}
	unknownText := document.Partial && strings.Contains(document.Text, evidence.Mask)
	r.Opaque = r.Opaque || len(r.Record.Unseen) > 0 || unknownText
	for _, node := range r.Nodes {
		r.DescribesCluster = r.DescribesCluster || node.Describes && node.Certain
	}
	for i := range r.Problems {
		problem := &r.Problems[i]
		if problem.Weight == loses {
			if problem.Weight = Blocks; r.Added || len(r.Nodes) > 0 || r.Opaque {
				problem.Weight = Degrades
			}
		}
		problem.Summary = Shown(problem.Summary)
		problem.Fix = Shown(problem.Fix)
	}
	if document.Quoted {
		// It may be the template, and not its result.
		r.Problems = slices.DeleteFunc(r.Problems, func(p Problem) bool { return p.Cause == Unrendered })
	}
	if unknownText {
		// What is not known until apply may be the very lines that these miss.
		r.Problems = slices.DeleteFunc(r.Problems, func(p Problem) bool {
			return p.Cause == Syntax || p.Cause == MIMEInvalid || p.Cause == NotExecuted
		})
	}
}

// search finds a pattern's first group, or else its match. It is tried only where the text holds the hint.
func search(text trace.Text, hint string, pattern *regexp.Regexp) (trace.Span, bool) {
	s := text.String()
	for from := 0; ; {
		i := strings.Index(s[from:], hint)
		if i < 0 {
			return trace.Span{}, false
		}
		start := strings.LastIndexByte(s[:from+i], '\n') + 1
		line, _, _ := strings.Cut(s[start:], "\n")
		if found := pattern.FindStringSubmatchIndex(line); found != nil {
			if len(found) > 2 && found[2] >= 0 {
				found = found[2:]
			}
			return text.Between(start+found[0], start+found[1]), true
		}
		from = start + len(line)
	}
}

func holds(text, hint string, pattern *regexp.Regexp) bool {
	_, found := search(trace.Plain(text), hint, pattern)
	return found
}

// firstLine is the first line of a text that is not blank.
func (r *replayer) firstLine(text trace.Text) trace.Span {
	line, _, _ := text.TrimSpace().Cut("\n")
	return placed(line.TrimSpace().Span())
}
