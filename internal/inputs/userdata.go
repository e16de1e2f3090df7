package inputs

// This file recognises and reads user data. Its input is a piece, which is a whole file if p.file is set, and otherwise
// one block of a ticket or a transcript.

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/paste"
)

// opensAsUserData reports whether a piece starts as user data does, for example with "#!" or "MIME-Version".
func opensAsUserData(p piece) bool {
	if p.file != nil {
		// A file of Karpenter's manifests may start in the same way, with a NodeConfig or a comment such as "#
		// include".
		return unwrap.StartsUserData(p.verbatim) && !isManifest(p)
	}
	inner, _ := paste.Unframed(p.text)
	return unwrap.StartsUserData(inner)
}

// enclosingKey matches a line which shows that a script is a value in another file, such as "userData: |" or
// "<<EOF".
var enclosingKey = regexp.MustCompile(`(?m)^\s*(?:- )?[\w:]+:(?: +[|>!].*)?$|<<-?[A-Z]+$`)

// isUserDataPart reports whether a piece is user data without its usual first line. In a ticket, which may quote
// any script, it must also call the bootstrap program.
func (r *reader) isUserDataPart(p piece) bool {
	if p.file != nil {
		return r.isUserData(p.verbatim, p.depth)
	}
	return boot.CallsBootstrap(p.text) && !enclosingKey.MatchString(p.text) && boot.IsUserData(p.text)
}

// isUserData reports whether a text is user data. With --os bottlerocket any TOML counts, unless it comes from a
// folder or an archive, where it may belong to another program.
func (r *reader) isUserData(text string, depth int) bool {
	isNamedTOML := r.os == evidence.Bottlerocket && depth == 0 && boot.OpensAsTOML(text) && !isLog(text)
	return isNamedTOML || boot.IsUserData(text)
}

func (r *reader) readUserData(p piece) error {
	if p.file == nil {
		return r.readQuotedUserData(p)
	}
	if !p.file.isWhole {
		return intake.CannotUse(p.source,
			"it looks like user data, but it is larger than 1 MB, and EC2 accepts at most 16 KB", checkTheFile)
	}
	// The file may be a copy of a terminal, with prompts around the user data.
	if inner, above := paste.Unframed(p.verbatim); inner != p.verbatim {
		return r.addUserData(p.source, rawUserData{raw: []byte(inner), linesAbove: above})
	}
	return r.addUserData(p.source, rawUserData{raw: p.file.head})
}

func isBase64(p piece) bool {
	if p.text == "" {
		return false
	}
	_, ok := intake.FromBase64([]byte(p.body()))
	return ok
}

// readBase64 reads a text that is nothing but base64. For user data, that is the API's own layer as --query prints
// it, and so is no fault.
func (r *reader) readBase64(p piece) error {
	text := p.body()
	data, _ := intake.FromBase64([]byte(text))
	inner, _, err := intake.Unwrap(data)
	if err != nil || !r.isUserData(inner, p.depth) {
		return r.readStream(p.source, bytes.NewReader(data), p.depth+1)
	}
	encoded := strings.Join(strings.Fields(text), "")
	// Padding shows that the base64 is complete. Without it, only the decoded text can show a cut.
	if !strings.HasSuffix(encoded, "=") && paste.EndsEarly(inner) {
		return intake.CannotUse(p.source, "the copy is incomplete, because its base64 ends early", saveWhole)
	}
	return r.addUserData(p.source, rawUserData{raw: data, exact: true})
}

// rawUserData is user data as a file gave it, before it is decoded and masked.
type rawUserData struct {
	raw []byte
	// exact is true if the bytes come from an API, so that no editor or terminal has changed them.
	exact bool
	// merged is true if it already includes what EKS or Karpenter adds to the user's own part.
	merged bool
	// linesAbove counts the lines of the file before it.
	linesAbove int
	// template has the ID, name and version of the launch template that it comes from, if they are known.
	template evidence.Template
}

// userDataDocument decodes and masks user data. If it is a copy and not exact, the values that its owner hid
// become unknown, so that they cause no finding.
func (r *reader) userDataDocument(name string, data rawUserData) (evidence.Document, error) {
	document, err := r.evidenceReader.UserData(name, data.raw, data.exact)
	if inputError, ok := errors.AsType[*intake.InputError](err); ok {
		inputError.Advice = checkTheFile
	}
	if err != nil {
		return document, err
	}
	document.Merged = data.merged
	document.LinesAbove = data.linesAbove
	if data.exact {
		return document, nil
	}
	// This looks at the raw text, because masking changes the width of a line.
	if line := paste.CutByPager(string(data.raw)); line > 0 {
		problem := fmt.Sprintf("the copy is incomplete, because a pager cut off the end of line %d",
			data.linesAbove+line)
		return document, intake.CannotUse(name, problem, saveWhole)
	}
	document.Text, document.Partial = paste.Unknowns(document.Text)
	document.Quoted = document.Partial
	return document, nil
}

func (r *reader) addUserData(name string, data rawUserData) error {
	document, err := r.userDataDocument(name, data)
	if err != nil {
		return err
	}
	data.template.UserData = evidence.Known(document)
	r.node.templates = append(r.node.templates, data.template)
	r.node.file = name
	return nil
}
