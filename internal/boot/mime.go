package boot

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

var (
	mimeOpening = regexp.MustCompile(`(?i)^\s*(?:mime-version|content-type) *:`)
	typeHeader  = regexp.MustCompile(`(?i)^[ \t]*(--\S+)[ \t]*\r?\n[ \t]*content-type:`)
)

// parts returns what cloud-init is handed, after EKS or Karpenter has wrapped it.
func (r *replayer) parts() []unwrap.Part {
	text := r.text.String()
	karpenter := r.byKarpenter()
	if strings.TrimSpace(text) == "" {
		if text != "" && karpenter && r.Input.OS == evidence.AL2023 && !strings.Contains(text, "\t") {
			r.reportEmptyConfig("blank space")
		}
		return nil
	}
	message := unwrap.CloudInit(r.text)
	if karpenter {
		message = unwrap.Multipart(r.text.TrimSpace())
	}
	if message.Err != nil {
		r.Record.Refuse("%v", message.Err)
	}
	switch {
	case message.Multipart:
		r.checkBoundaries(message)
		r.checkStrictly(message)
		return message.Parts
	case mimeOpening.MatchString(text) && strings.Contains(strings.ToLower(text), "multipart/"):
		return r.unreadHeaders()
	case karpenter:
		part := unwrap.Part{Type: cmp.Or(unwrap.Sniff(text), unwrap.ShellScript), Body: r.text, TypeAt: r.firstLine(r.text)}
		if isNodeConfig(text) {
			part.Type = unwrap.NodeConfig
		} else if r.Input.OS == evidence.AL2023 {
			part.Type = r.karpenterType(part)
		}
		return []unwrap.Part{part}
	case r.Added:
		return r.notMIME()
	}
	return message.Parts
}

// notMIME reports a managed group's user data that EKS cannot merge, and reads it as if it were wrapped.
func (r *replayer) notMIME() []unwrap.Part {
	text := r.text.String()
	part := unwrap.Part{Type: cmp.Or(unwrap.Sniff(text), unwrap.ShellScript), Body: r.text, TypeAt: r.firstLine(r.text)}
	if isNodeConfig(text) {
		part.Type = unwrap.NodeConfig
	}
	r.report(Problem{
		Cause: MIMEInvalid, Marks: At(part.TypeAt, "not a MIME header"),
		Summary: "The user data is not MIME multipart, so EKS cannot add its bootstrap and rejects the launch template.",
		Fix:     "Wrap it in a MIME multipart document, as a part of the type " + part.Type + ".",
		Edits:   r.wrapAs(part.Type),
	})
	return []unwrap.Part{part}
}

// karpenterType reports bare user data that Karpenter hands to nodeadm, as it does any YAML table,
// and returns the type that it was meant to have.
func (r *replayer) karpenterType(part unwrap.Part) string {
	root, _, err := unwrap.YAML(r.text)
	switch {
	case err != nil || !r.text.Known() || placeholder.MatchString(r.text.String()):
	case root == nil || root.Is(unwrap.Null):
		r.reportEmptyConfig("comments")
	case !root.Is(unwrap.Map):
	case unwrap.Sniff(r.text.String()) == "":
		r.checkHeader(root, r.text)
		return unwrap.NodeConfig
	default:
		r.report(Problem{
			Cause: MIMEInvalid, Marks: At(part.TypeAt, "not a MIME header"),
			Summary: "Karpenter takes any bare user data that reads as a YAML table for a NodeConfig, so nodeadm cannot decode it and drops all of the user data.",
			Fix:     "Wrap it in a MIME multipart document, as a part of the type " + part.Type + ".", Edits: r.wrapAs(part.Type),
		})
	}
	return part.Type
}

// reportEmptyConfig reports bare user data that reads as an empty YAML document.
func (r *replayer) reportEmptyConfig(content string) {
	r.report(Problem{
		Cause: MIMEInvalid, Marks: At(r.firstLine(r.text), "reads as empty YAML"),
		Summary: "The user data holds only " + content + ", so Karpenter takes it for a NodeConfig, " +
			"and nodeadm cannot decode it and drops Karpenter's own too.",
		Fix: "Remove userData from the EC2NodeClass, or give the script a command, such as true.",
	})
}

// wrapAs is the edit that makes the user data the one part of a MIME document.
func (r *replayer) wrapAs(contentType string) []Edit {
	return append(Insert(0, mimeHead+partHead(contentType)), Insert(r.text.Len(), r.missingLineEnd()+mimeTail)...)
}

const (
	mimeHead = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"==BOUNDARY==\"\n"
	mimeTail = "\n--==BOUNDARY==--\n"
)

func partHead(contentType string) string {
	return "\n--==BOUNDARY==\nContent-Type: " + contentType + "\n\n"
}

func (r *replayer) missingLineEnd() string {
	if strings.HasSuffix(r.text.String(), "\n") {
		return ""
	}
	return "\n"
}

// unreadHeaders reports MIME whose headers cloud-init does not see.
func (r *replayer) unreadHeaders() []unwrap.Part {
	text := r.text.String()
	problem := Problem{Cause: MIMEInvalid, Marks: At(r.firstLine(r.text), "")}
	switch lead := len(text) - len(strings.TrimLeft(text, " \t\r\n")); {
	case lead > 0:
		problem.Summary = "Space or a blank line stands before the MIME headers, so the node does not read the user data as MIME and runs none of it."
		problem.Fix = "Make MIME-Version the very first characters, and indent no line. In Terraform, write the heredoc as <<-EOT."
		indent := text[strings.LastIndexByte(text[:lead], '\n')+1 : lead]
		problem.Edits = Replace(trace.Span{End: lead}, "")
		for at := lead; indent != "" && at < len(text); at++ {
			if text[at-1] == '\n' && strings.HasPrefix(text[at:], indent) {
				problem.Edits = append(problem.Edits, Edit{At: trace.Span{Start: at, End: at + len(indent)}})
			}
		}
	case unwrap.Multipart(r.text).Multipart:
		problem.Summary = "The MIME document has no MIME-Version header, so cloud-init runs none of its scripts."
		problem.Fix = "Add MIME-Version: 1.0 as its first line."
		problem.Edits = Insert(0, "MIME-Version: 1.0\n")
		// nodeadm needs no such header, and EKS writes its own.
		if parts := unwrap.Multipart(r.text).Parts; r.Added || r.OS == evidence.AL2023 && !strings.Contains(text, "#!") {
			return parts
		}
		problem.Weight = loses
	default:
		problem.Summary = "The MIME headers end before the multipart Content-Type, so the node does not read the parts."
		problem.Fix = "Put MIME-Version and Content-Type on the first two lines, with no blank line between them."
	}
	r.report(problem)
	return nil
}

// checkBoundaries reports the parts that cloud-init does not see as parts.
func (r *replayer) checkBoundaries(message *unwrap.Message) {
	report := func(text trace.Text, weight Weight) bool {
		at, line, found := strayBoundary(text)
		if !found {
			return false
		}
		problem := Problem{
			Cause: MIMEInvalid, Weight: weight, Marks: append(At(at, "not a boundary"), Mark{message.TypeAt, "the boundary is declared here"}),
			Summary: fmt.Sprintf("Line %d is not the boundary that the header declares, so the part after it is never run.", r.Line(at)),
			Fix:     fmt.Sprintf("Start each part with the line --%s, not indented, and put --%[1]s-- only after the last.", message.Boundary),
		}
		for offset, each := range lineOffsets(r.text.String()) {
			if rest, same := strings.CutPrefix(strings.TrimSpace(each), line); same && (rest == "" || rest == "--") {
				span := trace.Span{Start: offset, End: offset + len(strings.TrimRight(each, "\r\n"))}
				problem.Edits = append(problem.Edits, Replace(span, "--"+message.Boundary+rest)...)
			}
		}
		r.report(problem)
		return true
	}
	reported := false
	for _, unread := range message.Unread {
		if reported = report(unread, loses) || reported; !reported && runnable(unread.String()) {
			reported = true
			r.report(Problem{
				Cause: MIMEInvalid, Weight: loses, Marks: At(r.firstLine(unread), "outside every part"),
				Summary: fmt.Sprintf("The text from line %d on is outside the MIME boundaries, so the node never runs it.", r.Line(r.firstLine(unread))),
				Fix:     fmt.Sprintf("Put it in a part: after a line --%s and a Content-Type header, and before --%[1]s--.", message.Boundary),
			})
		}
	}
	if len(message.Parts) == 0 && !reported && !message.Closed {
		r.report(Problem{
			Cause: MIMEInvalid, Weight: loses, Marks: At(message.TypeAt, ""),
			Summary: "No line of the user data is the boundary that the header declares, so it has no parts.",
			Fix:     "Declare boundary=\"NAME\", and start each part with the line --NAME.",
		})
	}
	for i, part := range message.Parts {
		if at, line, found := strayBoundary(part.Body); found && !strings.Contains(r.Written(trace.Span{End: at.Start}), "<<") && line != "" {
			report(part.Body, loses)
			message.Parts[i].Body, _, _ = part.Body.Cut(line)
		}
	}
}

func runnable(text string) bool {
	return unwrap.Sniff(text) != "" || holds(text, "bootstrap.sh", bootstrapUse) || holds(text, "node.eks.aws", nodeConfigUse)
}

// strayBoundary finds a line that looks like a boundary, by the header that follows it.
func strayBoundary(text trace.Text) (at trace.Span, line string, found bool) {
	for offset, each := range lineOffsets(text.String()) {
		if !strings.HasPrefix(strings.TrimLeft(each, " \t"), "--") {
			continue
		}
		if match := typeHeader.FindStringSubmatchIndex(text.String()[offset:]); match != nil {
			word := text.Slice(offset+match[2], offset+match[3])
			return word.Span(), word.String(), true
		}
	}
	return at, "", false
}

func lineOffsets(text string) func(yield func(int, string) bool) {
	return func(yield func(int, string) bool) {
		offset := 0
		for line := range strings.Lines(text) {
			if !yield(offset, line) {
				return
			}
			offset += len(line)
		}
	}
}

// checkStrictly reports MIME that cloud-init takes, and nodeadm or Karpenter does not.
func (r *replayer) checkStrictly(message *unwrap.Message) {
	reader := "nodeadm"
	multipart := true
	err := error(nil)
	switch {
	case r.byKarpenter():
		if multipart, err = unwrap.Karpenter(r.text.TrimSpace()); err != nil || !multipart {
			reader = "Karpenter"
		} else if r.OS == evidence.AL2023 {
			// Karpenter closes the document, and hands each part's headers on as they are.
			_, _, err = unwrap.Strict(trace.Concat(r.text.TrimSpace(), trace.Plain("\n\n\n--"+message.Boundary+"--\n")))
		}
	case r.OS == evidence.AL2023:
		_, multipart, err = unwrap.Strict(r.text)
	}
	failure, failed := errors.AsType[*unwrap.SyntaxError](err)
	if !multipart {
		failure = &unwrap.SyntaxError{At: message.TypeAt, Message: "its first headers are malformed, or no blank line ends them"}
		failed = true
	}
	if !failed || r.Broken() {
		return
	}
	problem := Problem{
		Cause: MIMEInvalid, Marks: At(failure.At, failure.Message),
		Summary: fmt.Sprintf("%s cannot read the MIME document at line %d, and drops all of it: %s.", reader, r.Line(failure.At), failure.Message),
		Fix:     "Write each part as its boundary, its Content-Type, a blank line and its body. Put the boundary's name in quotes in the header.",
	}
	switch failure.Message {
	case unwrap.NoBlankLine:
		problem.Fix = fmt.Sprintf("Add a blank line before line %d.", r.Line(failure.At))
		problem.Edits = Insert(r.wholeLines(failure.At).Start, "\n")
	case unwrap.NoClosingBoundary:
		closing := "--" + message.Boundary + "--"
		problem.Fix = "End the document with the line " + closing + "."
		problem.Edits = Insert(r.text.Len(), r.missingLineEnd()+closing+"\n")
		if last := r.Written(failure.At); strings.HasPrefix(last, "--") {
			problem.Edits = r.DropLines(failure.At)
			problem.Edits[0].With = closing + "\n"
		}
	}
	if r.Added && r.Input.Kind != evidence.Karpenter && failure.Message != unwrap.NoBlankLine {
		problem.Weight = Suspect // EKS writes the outer document anew
	}
	r.report(problem)
}
