package inputs

// This file connects the table of kinds to package status, which reads the output of kubectl and the AWS CLI.

import (
	"strings"

	"eksjoin-doctor/internal/preflight"
	"eksjoin-doctor/internal/status"
)

// statusKind makes the kind for one form of status output. To test a piece, it reads the piece and throws the
// result away.
func (r *reader) statusKind(name string, read func(*status.Facts, status.Text) bool) kind {
	textOf := func(p piece) status.Text {
		return status.Text{Source: p.source, LinesAbove: p.linesAbove, Body: p.text, Command: p.command}
	}
	return kind{
		name:    name,
		matches: func(p piece) bool { return p.text != "" && read(&status.Facts{}, textOf(p)) },
		read: func(p piece) error {
			r.node.file = p.source
			read(&r.node.status, textOf(p))
			return nil
		},
	}
}

// readObjects reads objects of Kubernetes or AWS in JSON or YAML, but leaves plain manifests to isManifest.
func readObjects(facts *status.Facts, text status.Text) bool {
	return !isPlainManifest(text) && facts.ReadDocuments(text)
}

// isPlainManifest reports whether a text has only valid EC2NodeClasses and NodePools of Karpenter. Given alone,
// those describe nodes that do not exist yet, and are no status output.
func isPlainManifest(text status.Text) bool {
	// A text with more above it than a command or a fence is a part of a ticket or a transcript.
	if text.LinesAbove > 1 || !preflight.IsManifest(text.Body) || status.HoldsMore(text) {
		return false
	}
	var manifests preflight.Manifests
	isValid := manifests.Read(preflight.File{Text: text.Body}) == nil
	// NodePools alone that have conditions were printed by kubectl to show their status.
	return isValid && (len(manifests.Classes) > 0 || !strings.Contains(text.Body, "conditions"))
}
