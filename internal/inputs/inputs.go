// Package inputs makes a snapshot from the files given to analyze. Each is recognised by its content.
//
// Start at the table in kinds.go, which has a row for each kind of input. [Read] passes each file, each member of an
// archive and each block of a ticket to the first row that matches it.
package inputs

import (
	"errors"
	"io"
	"os"
	"slices"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/preflight"
	"eksjoin-doctor/internal/printable"
	"eksjoin-doctor/internal/source"
)

// Facts are what the user's flags say about the node. An empty field is unknown.
type Facts struct {
	OS                evidence.OS
	Kind              evidence.Kind
	Cluster           string
	KubernetesVersion string
	AMIRelease        string
	ServiceCIDR       string
}

// reader collects what the files hold. The files of one run are a bundle, or evidence about one node,
// or a description of node groups that do not exist yet.
type reader struct {
	// evidenceReader masks the secrets in all that is kept.
	evidenceReader *intake.Reader
	// os is the node's OS, if the user gave it.
	os evidence.OS
	// unpacked counts the bytes that compressed input has unpacked to so far.
	unpacked int64
	// kindNames maps each file to the name of its kind, for messages.
	kindNames map[string]string
	// onDisk holds the files that were read straight from disk, and not from an archive or standard input. A patch can
	// be offered only for those.
	onDisk map[string]bool
	// gaps lists the input that could not be used, for the report to mention.
	gaps []evidence.Gap

	// bundle is a snapshot that an earlier run has saved, and bundleFile is where it was read from.
	bundle     *evidence.Snapshot
	bundleFile string

	node nodeEvidence

	// plannedClusters come from Terraform plans.
	plannedClusters []evidence.Cluster
	// manifests are Karpenter's. manifestFiles are the same files, with the lines that findings point to.
	manifests     []preflight.File
	manifestFiles []*source.File
	// planFile is the last plan or manifest that was read, for messages.
	planFile string

	sources sources
}

// Read returns the finished snapshot of the files and folders. The path - is standard input.
func Read(paths []string, stdin io.Reader, facts Facts, evidenceReader *intake.Reader) (*evidence.Snapshot, error) {
	if len(paths) == 0 {
		return nil, errors.New(`no file was given. Give a path, or "-" for standard input`)
	}
	r := &reader{
		evidenceReader: evidenceReader,
		os:             facts.OS,
		kindNames:      map[string]string{},
		onDisk:         map[string]bool{},
		sources:        sources{templateFiles: map[string]bool{}, userDataGaps: source.UserDataGaps{}},
	}
	var distinct []string
	for _, path := range paths {
		if !slices.Contains(distinct, path) {
			distinct = append(distinct, path)
		}
	}
	// Terraform files come first, because those of one folder must be read together.
	rest := r.readTerraformFiles(distinct)
	var failures []error
	readCount := len(distinct) - len(rest)
	for _, path := range rest {
		err := r.readPath(path, stdin)
		switch {
		case err == nil:
			readCount++
		case errors.Is(err, errTwoNodes):
			return nil, err
		default:
			failures = append(failures, err)
			r.skip(printable.Line(path), err)
		}
	}
	if readCount == 0 {
		return nil, failures[0]
	}
	snapshot, err := r.snapshot()
	if err != nil {
		return nil, err
	}
	facts.apply(snapshot)
	evidenceReader.Finish(snapshot)
	return snapshot, nil
}

// readPath reads one of the paths that the user gave.
func (r *reader) readPath(path string, stdin io.Reader) error {
	const depth = 0 // No archive or encoding is around it.
	if path == "-" {
		return r.readStream("standard input", stdin, depth)
	}
	file, err := os.Open(path)
	if err != nil {
		return cannotRead(path, err)
	}
	defer func() { _ = file.Close() }() // Nothing was written, so an error does not matter.
	info, err := file.Stat()
	if err != nil {
		return cannotRead(path, err)
	}
	if info.IsDir() {
		if found, err := r.readSourceFolder(path); found {
			return err
		}
		return r.readFolder(path)
	}
	var magic [4]byte
	if _, err := file.ReadAt(magic[:], 0); err == nil && isZip(magic[:]) {
		return r.readZip(printable.Line(path), file, info.Size(), depth)
	}
	r.onDisk[printable.Line(path)] = true
	return r.readStream(printable.Line(path), file, depth)
}
