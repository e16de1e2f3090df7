package inputs

import (
	"eksjoin-doctor/internal/preflight"
)

func isPlan(p piece) bool {
	text := p.document()
	return startsJSONDocument(text) && preflight.IsTerraform([]byte(text))
}

func (r *reader) plan(p piece) error {
	clusters, err := preflight.Terraform(p.source, []byte(p.document()), r.door)
	r.planned = append(r.planned, clusters...)
	r.planFile = p.source
	return err
}

func isManifest(p piece) bool { return p.text != "" && preflight.IsManifest(p.document()) }

func (r *reader) manifest(p piece) error {
	r.manifests = append(r.manifests, preflight.File{Name: p.source, Text: p.document() + "\n"})
	r.planFile = p.source
	return nil
}
