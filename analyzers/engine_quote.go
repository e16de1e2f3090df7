package analyzers

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/logs"
)

const cutDetail = "the line is cut off, so print the log again with --no-pager --full"

// quote cites a log's line.
func quote(entry *logs.Entry) Evidence {
	return Evidence{Source: entry.Source, Line: entry.Line, Text: entry.Text}
}

// quoteMarks drops what a log's format may have escaped or doubled.
var quoteMarks = strings.NewReplacer(`\`, "", `"`, "")

// quoteProof cites a log's line so that it shows all of the proofs, and marks the last of them.
func quoteProof(entry *logs.Entry, proofs ...string) Evidence {
	cited := quote(entry)
	for _, proof := range proofs {
		// A wrapped record says what went wrong on a later line than its first.
		if !strings.Contains(quoteMarks.Replace(cited.Text), quoteMarks.Replace(proof)) {
			cited.Text = entry.Message
		}
	}
	for _, proof := range proofs {
		if proof = strings.Trim(proof, ": "); proof != "" {
			cited = cited.marking(strings.ReplaceAll(proof, `"`, `\"`)).marking(proof)
		}
	}
	return cited
}

var reference = regexp.MustCompile(`\$\{\w+\}`)

// expand fills in a fault's words from the line that shows it. ${1} is a pattern's first group, ${program}
// the speaker and ${reason} its own words. ${error}, ${host}, ${service} and ${action} are parts of the
// innermost error.
func expand(text string, entry *logs.Entry, groups []string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		name := found[2 : len(found)-1]
		if group, err := strconv.Atoi(name); err == nil {
			return shorten(groups[group])
		}
		switch cause := entry.Cause; name {
		case "program":
			return speakerName(entry)
		case "reason":
			return shorten(entry.Reason())
		case "error":
			return cause.Words
		case "host":
			return cmp.Or(cause.Host, "its host")
		case "service":
			return cause.Service
		case "action":
			return cmp.Or(cause.Action, "an action that it needs")
		}
		return found
	})
}

// speakerName names the speaker at the start of a sentence.
func speakerName(entry *logs.Entry) string {
	switch entry.Speaker {
	case logs.Nodeadm, logs.Kubelet, logs.KubeProxy, logs.Runtime, logs.Plugin:
		return entry.Unit
	case logs.Settings:
		return "Bottlerocket"
	case logs.Script:
		return "Bootstrap"
	}
	return "The node"
}

// shorten keeps a long error from burying the sentence that quotes it. It cuts the middle, because
// the cause stands at the end. The evidence has all of it.
func shorten(text string) string {
	const head, tail = 80, 220
	runes := []rune(text)
	if len(runes) <= head+tail {
		return text
	}
	start := string(runes[:head])
	end := string(runes[len(runes)-tail:])
	if space := strings.LastIndexByte(start, ' '); space > 0 {
		start = start[:space]
	}
	if _, words, found := strings.Cut(end, " "); found {
		end = words
	}
	return start + " … " + end
}
