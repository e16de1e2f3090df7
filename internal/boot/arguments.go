package boot

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

func firstOf(texts ...trace.Text) trace.Text {
	for _, text := range texts {
		if text.Len() > 0 {
			return text
		}
	}
	return trace.Text{}
}

// setKubelet gives a node the flags in a string, and the labels and taints among them.
func (r *replayer) setKubelet(node *Node, extra trace.Text) {
	node.Kubelet.CommandLine = kubelet.Parse(words(extra))
	for _, flag := range node.Kubelet.Flags {
		switch {
		case flag.Name == "node-labels":
			node.Labels = append(node.Labels, flag.Value.Split(",")...)
		case flag.Name == "register-with-taints" && flag.Value.Len() > 0:
			node.Taints = flag.Value.Split(",")
		case flag.Name == "register-with-taints":
			node.Taints = nil
		case flag.Name == "cluster-dns":
			node.DNS = flag.Value
		case flag.Name == "hostname-override":
			r.Opaque = r.Opaque || !flag.Value.Known()
		}
	}
}

// words splits a string at spaces outside quotes, and drops the quotes.
func words(text trace.Text) (list []trace.Text) {
	s := text.String()
	var parts []trace.Text
	var quote byte
	start := 0
	for i := 0; i <= len(s); i++ {
		switch {
		case i == len(s) || quote == 0 && strings.IndexByte(" \t\r\n", s[i]) >= 0:
			if word := trace.Concat(append(parts, text.Slice(start, i))...); word.Len() > 0 {
				list = append(list, word)
			}
			parts = nil
		case s[i] == quote || quote == 0 && (s[i] == '"' || s[i] == '\''):
			parts = append(parts, text.Slice(start, i))
			quote = s[i] - quote
		default:
			continue
		}
		start = i + 1
	}
	return list
}

// reportArgument reports a fault of a call's arguments, or the unset variable behind it.
func (r *replayer) reportArgument(call *trace.Call, problem Problem) {
	if problem.missing && len(call.Holes) > 0 {
		hole := call.Holes[0]
		for _, later := range slices.Backward(call.Holes) {
			if later.At.Start >= problem.Marks[0].At.Start {
				hole = later
			}
		}
		if r.isPlaceholder(hole) {
			r.reportPlaceholder(hole.At, Blocks)
			return
		}
		problem.Marks = append(At(hole.At, "not set, so empty"), problem.Marks...)
		problem.Fix = "Set $" + hole.Name + " earlier in the same script."
		if r.OS != evidence.Windows {
			problem.Fix += " Variables do not pass from one MIME part to the next."
		}
	}
	r.report(problem)
}
