package boot

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// maxUserData is the most that EC2 takes.
const maxUserData = 16 << 10

func (r *replayer) checkSize() {
	document := r.Input.UserData
	size := document.Bytes.Size
	if !document.Bytes.Exact && !document.Bytes.Gzip {
		size = min(size, len(document.Text)) // an editor's UTF-16 doubles it
	}
	if size > maxUserData && !document.Merged {
		r.report(Problem{
			Cause: Encoding, Marks: At(Start, ""),
			Summary: fmt.Sprintf("The user data is %d bytes, and EC2 takes at most %d.", size, maxUserData),
			Fix:     "Move long files and scripts to S3 or into the AMI, or compress the user data with gzip.",
		})
	}
}

func (r *replayer) checkEncoding() {
	raw := r.Input.UserData.Bytes
	report := func(weight Weight, summary, fix string) {
		r.report(Problem{Cause: Encoding, Weight: weight, Summary: summary, Fix: fix, Marks: At(trace.Span{}, "")})
	}
	text := r.text.String()
	// nodeadm undoes base64 and takes a byte order mark, so a NodeConfig alone survives both.
	onlyNodeadm := r.OS == evidence.AL2023 && !strings.Contains(text, "#!") && !strings.Contains(text, "#cloud-") && !r.Added
	const saveAsUTF8 = "Save the user data as UTF-8 without a byte order mark."
	switch {
	case raw.ExtraBase64 > 0 && (!onlyNodeadm || raw.ExtraBase64 > 1):
		const fix = "Encode it once. In Terraform, a launch template's user_data takes base64encode() of the plain text; the console and CloudFormation's Fn::Base64 encode it themselves."
		if raw.ExtraBase64 > 1 || r.OS == evidence.Bottlerocket || r.Added || raw.WrappedBase64 && r.OS == evidence.Ubuntu {
			report(Blocks, "The user data is base64-encoded twice, so the node gets base64 and runs none of it.", fix)
		} else {
			report(Suspect, "The user data is base64-encoded twice, and only newer images undo that.", fix)
		}
	case r.OS == evidence.Windows:
	case raw.UTF16 && raw.Exact:
		report(Blocks, "The user data is UTF-16, which the node cannot read.", saveAsUTF8)
	case raw.UTF16:
		report(Suspect, "The file is UTF-16. If the launch template holds these very bytes, the node cannot read them.", saveAsUTF8)
	case raw.BOM && r.OS != evidence.Bottlerocket && !onlyNodeadm && text != "":
		report(Blocks, "A byte order mark stands before the first line, so cloud-init does not recognise the user data and runs none of it.", saveAsUTF8)
	}
}

// endsLinesInCR reports a script that is one line to bash or cmd.exe. PowerShell and YAML take a
// lone carriage return for a line end.
func (r *replayer) endsLinesInCR(script trace.Text) bool {
	text := strings.TrimRight(script.String(), "\r\n")
	if strings.Contains(text, "\n") || !strings.Contains(text, "\r") {
		return false
	}
	r.report(Problem{
		Cause: Encoding, Weight: loses, Marks: At(script.Between(0, 0), ""),
		Summary: "The script's lines end in a carriage return alone, so the node reads it all as one line.",
		Fix:     "Save the user data with LF line ends.",
	})
	return true
}

// checkNoBreakSpaces reports the first command in which one joins two words: its name, or a bootstrap's flag.
func (r *replayer) checkNoBreakSpaces() {
	glued := r.Record.Glued
	weight := loses
	joinsFlag := func(arg trace.Arg) bool {
		before, after, isJoined := strings.Cut(arg.String(), trace.NoBreakSpace)
		return isJoined && (strings.HasPrefix(before, "--") || strings.HasPrefix(after, "--"))
	}
	for _, call := range r.Record.Calls {
		if call.Program == trace.BootstrapSh && slices.ContainsFunc(call.Args, joinsFlag) {
			glued = append([]trace.Span{call.At}, glued...)
			weight = Blocks
		}
	}
	if len(glued) == 0 {
		return
	}
	if r.Input.UserData.Quoted {
		weight = Suspect // the page that it was copied from may have put them in
	}
	problem := Problem{
		Cause: Encoding, Weight: weight, Marks: At(glued[0], "holds a no-break space (U+00A0)"),
		Summary: fmt.Sprintf("Line %d has a no-break space between its words, so the shell takes them for one word.", r.Line(glued[0])),
		Fix:     "Type plain spaces in their place. They come from copying a script out of a web page or a chat.",
	}
	for _, at := range glued {
		problem.Edits = append(problem.Edits, Replace(at, strings.ReplaceAll(r.Written(at), trace.NoBreakSpace, " "))...)
	}
	r.report(problem)
}
