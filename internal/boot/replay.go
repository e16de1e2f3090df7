package boot

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// This file is where a replay starts. It picks the reader for the node's OS, collects the problems that the readers
// report, and finishes the [Plan]. Nothing in the user data is executed.

// Replay works out what a node will do with its user data.
func Replay(in Input) *Plan {
	if in.Cluster == nil {
		in.Cluster = &evidence.Cluster{}
	}
	document := in.UserData
	plan := &Plan{
		Input:          in,
		OS:             in.OS,
		Record:         &trace.Record{},
		BootstrapAdded: in.Kind.AddsBootstrap() && !document.Merged,
	}
	r := &replayer{Plan: plan, explainedEnds: map[*trace.EarlyEnd]bool{}}
	if document.Origin != nil && len(document.Origin.Rejections) > 0 {
		// The tool that reads the user's source refuses it, so there is no user data to replay.
		plan.RunsUnreadableCode = true
		for _, rejection := range document.Origin.Rejections {
			r.report(rejectionProblem(document.Text, rejection))
		}
		return plan
	}
	r.reportIfAny(sizeProblem(document))
	if len(document.Text) > trace.MaxSize {
		plan.Record.HaltAtLimit("it is larger than %d bytes", trace.MaxSize)
	} else {
		r.read()
	}
	if plan.Record.HaltedAtLimit() {
		// These settings were read only in part.
		plan.Bootstraps = nil
		plan.Kubelets = nil
		plan.Record.ResumeIfHalted()
	}
	plan.finish()
	return plan
}

// replayer is a plan that is being built. The reader for each format embeds it, and reports its problems to it.
type replayer struct {
	*Plan
	// source is the user data, with the position of each byte.
	source trace.Text
	// explainedEnds holds the places where a script ends early that a problem already accounts for.
	explainedEnds map[*trace.EarlyEnd]bool
}

// read hands the user data to the reader for the node's OS, and then checks what its scripts did.
func (r *replayer) read() {
	r.source = trace.Source(r.userData())
	writtenFor := osOfUserData(r.userData())
	r.OS = cmp.Or(r.Input.OS, writtenFor)
	r.reportIfAny(encodingProblem(r.Plan))

	wrongFamily := amiFamilyProblem(r.Plan)
	r.reportIfAny(wrongFamily)
	if wrongFamily == nil || wrongFamily.Weight != Blocks {
		r.readForOS(writtenFor)
	}

	r.reportIfAny(noBreakSpaceProblem(r.Plan))
	for _, failure := range r.Record.Errors {
		r.report(scriptSyntaxProblem(r.Plan, failure))
	}
	r.reportEarlyEnds()
	r.Proxies = append(r.Proxies, scriptProxies(r.Plan)...)
	r.Proxied = len(r.Proxies) > 0 || proxyUse.isIn(r.userData())
	r.Kubelets = allKubelets(r.Plan)
}

func (r *replayer) readForOS(writtenFor evidence.OS) {
	if problem := wrongOSProblem(r.source, r.OS, writtenFor); problem != nil {
		r.report(*problem)
		return
	}
	switch {
	case strings.HasPrefix(r.userData(), "#!") && endsLinesInCR(r.userData()):
		r.report(carriageReturnProblem(r.source))
	case r.OS == evidence.Windows:
		replayWindows(r)
	case r.OS == evidence.Bottlerocket:
		replayBottlerocket(r)
	default:
		replayLinux(r)
	}
}

// report adds a problem to the plan, unless the plan already has one with the same summary. After replay has passed
// one of its limits, it adds nothing, because text that was read only in part can look wrong when it is not.
func (r *replayer) report(problem Problem) {
	if r.Record.HaltedAtLimit() {
		return
	}
	isRepeat := slices.ContainsFunc(r.Problems, func(old Problem) bool { return old.Summary == problem.Summary })
	if !isRepeat {
		r.Problems = append(r.Problems, problem)
	}
	// The search for a repeat counts against the replay's limit on work.
	r.Record.CountWork(len(r.Problems))
}

// reportIfAny reports a problem that may be nil.
func (r *replayer) reportIfAny(problem *Problem) {
	if problem != nil {
		r.report(*problem)
	}
}

// rejectionProblem describes why a tool such as eksctl refuses to make user data from the user's source.
func rejectionProblem(text string, rejection evidence.Rejection) Problem {
	lines := strings.SplitAfter(text, "\n")
	linesAbove := lines[:min(max(0, rejection.Line), len(lines))]
	start := len(strings.Join(linesAbove, ""))
	return Problem{
		Cause:   Cause(rejection.Rule),
		Weight:  Blocks,
		Summary: rejection.Summary,
		Fix:     rejection.Fix,
		Outcome: "no node is launched",
		Marks:   MarkAt(trace.Span{Start: start, End: start}, ""),
	}
}

// finish fills in what is known only after all of the user data has been read.
func (p *Plan) finish() {
	document := p.Input.UserData
	if abandoned := p.Record.Abandoned; abandoned != nil {
		p.WhyUnfinished = abandoned.Why
		p.StoppedAt = spanOrZero(abandoned.At)
	}
	// A Terraform plan leaves out the text that is not known until apply.
	hasUnknownText := document.Partial && strings.Contains(document.Text, evidence.Mask)
	p.RunsUnreadableCode = p.RunsUnreadableCode || len(p.Record.UnreadableCode) > 0 || hasUnknownText
	p.DescribesCluster = slices.ContainsFunc(p.Bootstraps, func(bootstrap *Bootstrap) bool {
		return bootstrap.CallsDescribeCluster && bootstrap.Certain
	})

	lostScriptWeight := Blocks
	if mayStillJoin := p.BootstrapAdded || len(p.Bootstraps) > 0 || p.RunsUnreadableCode; mayStillJoin {
		lostScriptWeight = Degrades
	}
	for i := range p.Problems {
		problem := &p.Problems[i]
		if problem.Weight == scriptLost {
			problem.Weight = lostScriptWeight
		}
		problem.Summary = ForDisplay(problem.Summary)
		problem.Fix = ForDisplay(problem.Fix)
	}
	if document.Quoted {
		// Text that is quoted in a ticket may be the template, and not what the node gets.
		p.dropProblems(Unrendered)
	}
	if hasUnknownText {
		// The unknown text may hold the very lines that these problems say are missing.
		p.dropProblems(Syntax, MIMEInvalid, NotExecuted)
	}
}

func (p *Plan) dropProblems(causes ...Cause) {
	p.Problems = slices.DeleteFunc(p.Problems, func(problem Problem) bool {
		return slices.Contains(causes, problem.Cause)
	})
}
