package boot

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// This file holds what the bootstrap programs share in reading their arguments: it parses the extra flags for kubelet,
// and describes an argument that is wrong or has no value.

// The kubelet flags that a [Bootstrap] has fields for.
const (
	labelsFlag = "node-labels"
	taintsFlag = "register-with-taints"
)

// firstWithoutDocker is the minor version of Kubernetes from which containerd is the only container runtime.
const firstWithoutDocker = 24

// setKubeletFlags gives a node the kubelet flags in a string, and the labels, taints and DNS address that they set.
func (r *replayer) setKubeletFlags(bootstrap *Bootstrap, flags trace.Text) {
	bootstrap.Kubelet.CommandLine = kubelet.Parse(splitWords(flags))
	for _, flag := range bootstrap.Kubelet.Flags {
		switch flag.Name {
		case labelsFlag:
			bootstrap.Labels = append(bootstrap.Labels, flag.Value.Split(",")...)
		case taintsFlag:
			bootstrap.Taints = nil
			if flag.Value.Len() > 0 {
				bootstrap.Taints = flag.Value.Split(",")
			}
		case "cluster-dns":
			bootstrap.DNS = flag.Value
		case "hostname-override":
			// The node's name is then unknown, so the rules must be as careful as after code that cannot be read.
			r.RunsUnreadableCode = r.RunsUnreadableCode || !flag.Value.Known()
		}
	}
}

// splitWords splits a text at the spaces outside quotes, and removes the quotes.
func splitWords(text trace.Text) (words []trace.Text) {
	var pieces []trace.Text // of the current word
	start := 0              // of the current piece
	endPiece := func(end int) {
		pieces = append(pieces, text.Slice(start, end))
		start = end + 1
	}
	endWord := func(end int) {
		endPiece(end)
		if word := trace.Concat(pieces...); word.Len() > 0 {
			words = append(words, word)
		}
		pieces = nil
	}
	var openQuote rune
	for i, char := range text.String() {
		switch {
		case openQuote != 0:
			if char == openQuote {
				endPiece(i)
				openQuote = 0
			}
		case char == '"' || char == '\'':
			endPiece(i)
			openQuote = char
		case strings.ContainsRune(" \t\r\n", char):
			endWord(i)
		}
	}
	endWord(text.Len())
	return words
}

// argumentProblem returns a problem with the arguments of a bootstrap call that keeps the node from joining.
func argumentProblem(at trace.Span, summary, fix string) Problem {
	return Problem{Cause: ArgumentInvalid, Weight: Blocks, Summary: summary, Fix: fix, Marks: MarkAt(at, "")}
}

// missingValueProblem is argumentProblem for a call that is missing a value.
func missingValueProblem(at trace.Span, summary, fix string) Problem {
	problem := argumentProblem(at, summary, fix)
	problem.valueMissing = true
	return problem
}

// blameUnsetVariable changes a problem about a missing value to point at the variable that is not set, if the call
// has one. It returns any other problem as it is.
func blameUnsetVariable(plan *Plan, call *trace.Call, problem Problem) Problem {
	if !problem.valueMissing || len(call.UnsetVariables) == 0 {
		return problem
	}
	// The variable to blame is the first one from the marked place on, or else the first of the call.
	index := slices.IndexFunc(call.UnsetVariables, func(variable trace.UnsetVariable) bool {
		return variable.At.Start >= problem.Marks[0].At.Start
	})
	variable := call.UnsetVariables[max(index, 0)]
	if isTemplateVariable(plan, variable) {
		return placeholderProblem(plan, variable.At, Blocks)
	}
	problem.Marks = append(MarkAt(variable.At, "not set, so it is empty"), problem.Marks...)
	problem.Fix = unsetVariableFix(variable.Name, plan.OS)
	return problem
}

// unsetVariableFix is the fix for a variable that a script reads and has not set.
func unsetVariableFix(name string, os evidence.OS) string {
	if isArgument := strings.Trim(name, "0123456789") == ""; isArgument {
		return "Replace $" + name + " with the value, because nothing passes that argument."
	}
	fix := "Set $" + name + " earlier in the same script."
	if os != evidence.Windows {
		fix += " Variables do not pass from one MIME part to the next."
	}
	return fix
}
