package inputs

import (
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/preflight"
	"eksjoin-doctor/internal/source"
)

func isPlan(p piece) bool {
	text := p.document()
	return startsJSONDocument(text) && preflight.IsTerraform([]byte(text))
}

func (r *reader) plan(p piece) error {
	clusters, err := preflight.Terraform(p.source, []byte(p.document()), r.evidenceReader)
	r.planned = append(r.planned, clusters...)
	r.planFile = p.source
	return err
}

func isManifest(p piece) bool { return p.text != "" && preflight.IsManifest(p.document()) }

func (r *reader) manifest(p piece) error {
	r.manifests = append(r.manifests, preflight.File{Name: p.source, Text: p.document() + "\n"})
	r.planFile = p.source
	file, _ := r.sourceFile(p)
	r.manifestFiles = append(r.manifestFiles, file)
	return nil
}

// placeManifests ties each group, and its class's user data, to the lines of the manifests.
func (r *reader) placeManifests(clusters []evidence.Cluster) {
	classes := map[string]source.Node{}
	for _, file := range r.manifestFiles {
		documents, _ := source.ParseYAML(file) // without its lines, a finding still names the class
		for _, document := range documents {
			for _, object := range append(document.Get("items").Items(), document) {
				if object.Get("kind").String() == "EC2NodeClass" {
					classes[object.Get("metadata", "name").String()] = object
				}
			}
		}
	}
	for _, cluster := range clusters {
		for g := range cluster.Groups {
			if group := &cluster.Groups[g]; group.Own != nil {
				class := classes[group.Own.Name]
				written := source.Group{UserData: class.Get("spec", "userData").Text()}
				written.Place = class.Get("metadata", "name").Place()
				written.Inform(group, r.evidenceReader)
			}
		}
	}
}
