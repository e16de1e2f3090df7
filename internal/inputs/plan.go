package inputs

// This file reads Terraform plans and Karpenter's manifests, with the help of package preflight.

import (
	"maps"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/preflight"
	"eksjoin-doctor/internal/source"
)

func isPlan(p piece) bool {
	text := p.body()
	return startsJSONDocument(text) && preflight.IsTerraform([]byte(text))
}

func (r *reader) readPlan(p piece) error {
	plan, err := preflight.Terraform(p.source, []byte(p.body()), r.evidenceReader)
	r.plannedClusters = append(r.plannedClusters, plan.Clusters...)
	maps.Copy(r.sources.userDataGaps, plan.UserDataGaps)
	r.planFile = p.source
	return err
}

func isManifest(p piece) bool { return p.text != "" && preflight.IsManifest(p.body()) }

func (r *reader) readManifest(p piece) error {
	r.manifests = append(r.manifests, preflight.File{Name: p.source, Text: p.body() + "\n"})
	r.planFile = p.source
	file, _ := r.sourceFile(p)
	r.manifestFiles = append(r.manifestFiles, file)
	return nil
}

// addManifestLines tells each node group where its EC2NodeClass and its user data stand in the manifests.
func addManifestLines(clusters []evidence.Cluster, files []*source.File, evidenceReader *intake.Reader) {
	classes := map[string]source.Value{}
	for _, file := range files {
		documents, _ := source.ParseYAML(file) // If this fails, a finding still has the name of the class.
		for _, document := range documents {
			// A document is one object, or a List that has its objects under "items".
			for _, object := range append(document.Get("items").Items(), document) {
				if object.Get("kind").String() == "EC2NodeClass" {
					classes[object.Get("metadata", "name").String()] = object
				}
			}
		}
	}
	for _, cluster := range clusters {
		for g := range cluster.Groups {
			if group := &cluster.Groups[g]; group.UserTemplate != nil {
				// For Karpenter, the group's own template is its EC2NodeClass.
				class := classes[group.UserTemplate.Name]
				declared := source.Group{UserData: class.Get("spec", "userData").Text()}
				declared.Place = class.Get("metadata", "name").Place()
				declared.Inform(group, nil, evidenceReader) // A manifest has no gaps about user data.
			}
		}
	}
}
