package inputs

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/paste"
)

func opensAsUserData(p piece) bool {
	if p.file != nil {
		return unwrap.StartsUserData(p.exact) && !isManifest(p)
	}
	inner, _ := paste.Unframed(p.text)
	return unwrap.StartsUserData(inner)
}

// holderKey matches a line of a file that holds a script as one of its values.
var holderKey = regexp.MustCompile(`(?m)^\s*(?:- )?[\w:]+:(?: +[|>!].*)?$|<<-?[A-Z]+$`)

// isUserDataPart asks more of a ticket, which quotes other scripts too.
func (r *reader) isUserDataPart(p piece) bool {
	if p.file != nil {
		return r.isUserData(p.exact, p.depth)
	}
	return boot.CallsBootstrap(p.text) && !holderKey.MatchString(p.text) && boot.IsUserData(p.text)
}

// isUserData also takes any TOML for a Bottlerocket node's, if the user named the file. In a
// folder or an archive it may be another program's.
func (r *reader) isUserData(text string, depth int) bool {
	isNamedTOML := r.os == evidence.Bottlerocket && depth == 0 && boot.OpensAsTOML(text) && !isLog(text)
	return isNamedTOML || boot.IsUserData(text)
}

func (r *reader) userData(p piece) error {
	if p.file == nil {
		return r.quotedUserData(p)
	}
	if !p.file.whole {
		return fmt.Errorf("%s looks like user data, but is over 1 MB, and EC2 takes 16 KB: check that it is the right file",
			p.source)
	}
	// A terminal may have shown more around it.
	if inner, above := paste.Unframed(p.exact); inner != p.exact {
		return r.addUserData(p.source, userData{raw: []byte(inner), linesAbove: above})
	}
	return r.addUserData(p.source, userData{raw: p.file.head})
}

func isBase64(p piece) bool {
	if p.text == "" {
		return false
	}
	_, is := intake.FromBase64([]byte(p.document()))
	return is
}

// base64 takes a text of nothing but base64 as the API's own layer, which --query prints.
func (r *reader) base64(p piece) error {
	text := p.document()
	data, _ := intake.FromBase64([]byte(text))
	inner, _, err := intake.Unwrap(data)
	if err != nil || !r.isUserData(inner, p.depth) {
		return r.stream(p.source, bytes.NewReader(data), p.depth+1)
	}
	encoded := strings.Join(strings.Fields(text), "")
	if !strings.HasSuffix(encoded, "=") && paste.EndsEarly(inner) {
		return fmt.Errorf("the copy of %s is incomplete, because its base64 ends early: save the whole output to a file with >",
			p.source)
	}
	return r.addUserData(p.source, userData{raw: data, exact: true})
}

// userData is user data as a file gave it.
type userData struct {
	raw           []byte
	exact, merged bool
	linesAbove    int
	template      evidence.Template
}

// document admits user data. What was done to a copy of it is not held against the node.
func (r *reader) document(name string, u userData) (evidence.Document, error) {
	document, err := r.evidenceReader.UserData(name, u.raw, u.exact)
	if err != nil {
		return document, err
	}
	document.Merged = u.merged
	document.LinesAbove = u.linesAbove
	if u.exact {
		return document, nil
	}
	// This takes the raw text, as masks change the widths of lines.
	if line := paste.CutByPager(string(u.raw)); line > 0 {
		return document, fmt.Errorf("the copy of %s is incomplete, because a pager cut line %d: save the whole output to a file with >",
			name, u.linesAbove+line)
	}
	document.Text, document.Partial = paste.Unknowns(document.Text)
	document.Quoted = document.Partial
	return document, nil
}

func (r *reader) addUserData(name string, u userData) error {
	document, err := r.document(name, u)
	if err != nil {
		return err
	}
	u.template.UserData = evidence.Known(document)
	r.templates = append(r.templates, u.template)
	r.nodeFile = name
	return nil
}
