package inputs

import (
	"strings"

	"eksjoin-doctor/internal/preflight"
	"eksjoin-doctor/internal/status"
)

// statusKind tests a piece by reading it into facts that are thrown away.
func (r *reader) statusKind(name string, read func(*status.Facts, status.Text) bool) kind {
	textOf := func(p piece) status.Text {
		return status.Text{Source: p.source, LinesAbove: p.linesAbove, Body: p.text, Command: p.command}
	}
	return kind{
		name: name,
		test: func(p piece) bool { return p.text != "" && read(&status.Facts{}, textOf(p)) },
		read: func(p piece) error {
			r.nodeFile = p.source
			read(&r.status, textOf(p))
			return nil
		},
	}
}

func readObjects(facts *status.Facts, text status.Text) bool {
	return !isPlainManifest(text) && facts.ReadDocuments(text)
}

// isPlainManifest says whether a file is valid classes and pools and no more. Those alone ask the
// pre-flight question, and join the rest only if there is other evidence.
func isPlainManifest(text status.Text) bool {
	if text.LinesAbove > 1 || !preflight.IsManifest(text.Body) || status.HoldsMore(text) {
		return false
	}
	var manifests preflight.Manifests
	isValid := manifests.Read(preflight.File{Text: text.Body}) == nil
	return isValid && (len(manifests.Classes) > 0 || !strings.Contains(text.Body, "conditions"))
}
