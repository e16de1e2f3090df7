package boot

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// This file splits Linux user data into its MIME parts, and reports MIME that is missing or not recognised.
// mime_faults.go has the faults inside a MIME document.

// mimeOpening matches text that starts with a MIME header, perhaps after spaces.
var mimeOpening = regexp.MustCompile(`(?i)^\s*(?:mime-version|content-type) *:`)

// mimeReader works out which parts cloud-init gets, after EKS or Karpenter has merged in its own.
type mimeReader struct{ *replayer }

// parts returns the parts that the node gets, and reports what is wrong with their MIME.
func (m mimeReader) parts() []unwrap.Part {
	text := m.userData()
	if strings.TrimSpace(text) == "" {
		// Text that has only spaces and newlines is valid YAML. With a tab, it is not.
		isEmptyYAML := text != "" && !strings.Contains(text, "\t")
		if isEmptyYAML && m.karpenterAddsBootstrap() && m.Input.OS == evidence.AL2023 {
			m.report(emptyNodeConfigProblem(m.source, "spaces and blank lines"))
		}
		return nil
	}
	message := unwrap.CloudInit(m.source)
	if m.karpenterAddsBootstrap() {
		message = unwrap.Multipart(m.source.TrimSpace())
	}
	if message.Err != nil {
		m.Record.HaltAtLimit("%v", message.Err)
	}
	switch {
	case message.Multipart:
		m.checkBoundaries(message)
		m.checkStrictReaders(message)
		return message.Parts
	case mimeOpening.MatchString(text) && strings.Contains(strings.ToLower(text), "multipart/"):
		return m.partsOfUnrecognisedMIME()
	case m.karpenterAddsBootstrap():
		return []unwrap.Part{m.karpenterPart()}
	case m.BootstrapAdded:
		// EKS cannot merge this. The rest of the replay reads it as it will be once it is wrapped.
		part := asOnePart(m.source)
		m.report(notMIMEProblem(text, part, "The user data is not a MIME multipart document, "+
			"so EKS cannot add its bootstrap and rejects the launch template."))
		return []unwrap.Part{part}
	}
	return message.Parts
}

// asOnePart returns user data that is not MIME as a part of the type that it looks like.
func asOnePart(source trace.Text) unwrap.Part {
	contentType := cmp.Or(unwrap.TypeByOpening(source.String()), unwrap.ShellScript)
	if isNodeConfig(source.String()) {
		contentType = unwrap.NodeConfig
	}
	return unwrap.Part{Type: contentType, Body: source, TypeAt: firstLine(source)}
}

// karpenterPart returns the part that user data without MIME is meant to be. On Amazon Linux 2023, Karpenter hands
// such text to nodeadm whenever it parses as a YAML table or as empty YAML. That is reported, unless it is a
// NodeConfig.
func (m mimeReader) karpenterPart() unwrap.Part {
	part := asOnePart(m.source)
	if part.Type == unwrap.NodeConfig || m.Input.OS != evidence.AL2023 {
		return part
	}
	root, _, err := unwrap.YAML(m.source)
	if err != nil || !m.source.Known() || placeholder.MatchString(m.userData()) {
		return part
	}
	switch {
	case root == nil || root.Is(unwrap.Null):
		m.report(emptyNodeConfigProblem(m.source, "comments"))
	case root.Is(unwrap.Map) && unwrap.TypeByOpening(m.userData()) == "":
		m.reportIfAny(nodeConfigHeaderProblem(m.Plan, root, m.source))
		part.Type = unwrap.NodeConfig
	case root.Is(unwrap.Map):
		m.report(notMIMEProblem(m.userData(), part, "The user data is YAML and is not MIME, "+
			"so Karpenter treats it as a NodeConfig. nodeadm cannot read it as one, and ignores all of the user data."))
	}
	return part
}

// notMIMEProblem describes user data that must be wrapped in a MIME document, as the given part.
func notMIMEProblem(userData string, part unwrap.Part, summary string) Problem {
	return Problem{
		Cause:   MIMEInvalid,
		Weight:  Blocks,
		Summary: summary,
		Fix:     "Wrap the user data in a MIME multipart document, as a part with the Content-Type " + part.Type + ".",
		Marks:   MarkAt(part.TypeAt, "not a MIME header"),
		Edits:   append(Insert(0, mimeHeader+partHeader(part.Type)), appendLines(userData, mimeEnd)...),
	}
}

// mimeHeader, partHeader and mimeEnd are the pieces of the MIME document that a patch writes.
const (
	mimeHeader = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"==BOUNDARY==\"\n"
	mimeEnd    = "\n--==BOUNDARY==--\n"
)

func partHeader(contentType string) string {
	return "\n--==BOUNDARY==\nContent-Type: " + contentType + "\n\n"
}

// emptyNodeConfigProblem describes user data that Karpenter reads as empty YAML. content says what it has.
func emptyNodeConfigProblem(source trace.Text, content string) Problem {
	return Problem{
		Cause:  MIMEInvalid,
		Weight: Blocks,
		Summary: fmt.Sprintf("The user data has only %s, so Karpenter treats it as a NodeConfig. "+
			"nodeadm cannot read it, and ignores Karpenter's own NodeConfig too.", content),
		Fix:   "Remove userData from the EC2NodeClass, or add a command to the script, such as true.",
		Marks: MarkAt(firstLine(source), "this is empty YAML"),
	}
}

// partsOfUnrecognisedMIME reports user data that is meant to be MIME, but whose headers cloud-init does not see.
// It returns the parts only if the node gets them all the same.
func (m mimeReader) partsOfUnrecognisedMIME() []unwrap.Part {
	text := m.userData()
	problem := Problem{Cause: MIMEInvalid, Weight: Blocks, Marks: MarkAt(firstLine(m.source), "")}
	headersStart := len(text) - len(strings.TrimLeft(text, " \t\r\n"))
	message := unwrap.Multipart(m.source)
	switch {
	case headersStart > 0:
		problem.Summary = "There is a space or a blank line before the MIME headers, " +
			"so the node does not read the user data as MIME and will not run any of it."
		problem.Fix = "Remove everything before MIME-Version, and do not indent the lines. " +
			"In Terraform, write the heredoc as <<-EOT."
		problem.Edits = unindent(text, headersStart)
	case message.Multipart:
		// Only MIME-Version is missing. EKS writes its own, and nodeadm does not need one.
		onlyForNodeadm := m.OS == evidence.AL2023 && !strings.Contains(text, "#!")
		if m.BootstrapAdded || onlyForNodeadm {
			return message.Parts
		}
		problem.Weight = scriptLost
		problem.Summary = "The MIME document has no MIME-Version header, so cloud-init will not run any of its scripts."
		problem.Fix = "Add MIME-Version: 1.0 as the first line of the user data."
		problem.Edits = Insert(0, "MIME-Version: 1.0\n")
	default:
		problem.Summary = "The MIME headers end before the multipart Content-Type, so the node does not read the parts."
		problem.Fix = "Put MIME-Version and Content-Type on the first two lines, with no blank line between them."
	}
	m.report(problem)
	return nil
}

// unindent returns the edits that remove all before the offset start, and that line's indentation from later lines.
func unindent(text string, start int) []Edit {
	edits := Replace(trace.Span{End: start}, "")
	indent := text[lineStart(text, start):start]
	for offset, line := range linesWithOffsets(text) {
		if offset > start && strings.HasPrefix(line, indent) {
			edits = append(edits, Replace(trace.Span{Start: offset, End: offset + len(indent)}, "")...)
		}
	}
	return edits
}
