// Package bundle saves a snapshot and its reports as one zip file, and opens it again.
//
// docs/bundles.md describes the format.
package bundle

import (
	"time"

	"eksjoin-doctor/internal/evidence"
)

const (
	formatName = "eksjoin-doctor-bundle"
	// formatVersion rises only when an older reader would misread a bundle. New fields do not raise it.
	formatVersion = 1

	manifestName = "manifest.json"
	snapshotName = "snapshot.json"
)

// manifest is the content of manifest.json.
type manifest struct {
	Format        string               `json:"format"`
	FormatVersion int                  `json:"formatVersion"`
	ToolVersion   string               `json:"toolVersion"`
	CreatedAt     time.Time            `json:"createdAt"`
	Purpose       evidence.Purpose     `json:"purpose"`
	Targets       []target             `json:"targets"`
	Gaps          []evidence.Gap       `json:"gaps"` // What could not be read.
	Redactions    []evidence.Redaction `json:"redactions"`
	Members       []member             `json:"members"`
}

// target is a group that the bundle is about.
type target struct {
	Account string `json:"account,omitempty"`
	Region  string `json:"region,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Group   string `json:"group,omitempty"`
}

// member describes one file of the bundle.
type member struct {
	Name string `json:"name"`
	// Source is the name under which findings cite the member's text.
	Source string `json:"source,omitempty"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}
