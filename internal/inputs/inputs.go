// Package inputs makes a snapshot from the files given to analyze. Each is recognised by its content.
package inputs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/paste"
	"eksjoin-doctor/internal/preflight"
	"eksjoin-doctor/internal/printable"
	"eksjoin-doctor/internal/source"
	"eksjoin-doctor/internal/status"
)

// Facts are what the user says of the node, as there is no cluster to ask. Empty is unknown.
type Facts struct {
	OS                                                  evidence.OS
	Kind                                                evidence.Kind
	Cluster, KubernetesVersion, AMIRelease, ServiceCIDR string
}

// reader gathers what the files hold.
type reader struct {
	evidenceReader *intake.Reader
	// os is the node's OS, if the user gave it.
	os evidence.OS
	// unpacked counts the bytes that compressed data has given so far.
	unpacked int64
	// kindNames holds the kind of each file.
	kindNames map[string]string

	// The parts of one node.
	templates []evidence.Template
	instance  evidence.Instance
	built     evidence.Builder
	status    status.Facts
	gaps      []evidence.Gap
	nodeFile  string

	// What tickets and transcripts hold beside those parts.
	hasProse bool
	quoted   []quotation
	names    paste.Names

	bundle     *evidence.Snapshot
	bundleFile string

	planned       []evidence.Cluster
	manifests     []preflight.File
	manifestFiles []*source.File
	planFile      string

	sources sources
	// onDisk holds the files that a patch could be applied to.
	onDisk map[string]bool
}

// Read returns the finished snapshot of the files and folders. The path - is standard input.
func Read(paths []string, stdin io.Reader, facts Facts, evidenceReader *intake.Reader) (*evidence.Snapshot, error) {
	if len(paths) == 0 {
		return nil, errors.New("no file was given: name one, or - for standard input")
	}
	r := &reader{evidenceReader: evidenceReader, os: facts.OS, kindNames: map[string]string{}, onDisk: map[string]bool{}}
	r.sources = sources{templates: map[string]bool{}}
	var distinct []string
	for _, path := range paths {
		if !slices.Contains(distinct, path) {
			distinct = append(distinct, path)
		}
	}
	rest := r.terraformFiles(distinct)
	var failures []error
	read := len(distinct) - len(rest)
	for _, path := range rest {
		err := r.path(path, stdin)
		switch {
		case err == nil:
			read++
		case errors.Is(err, errTwoNodes):
			return nil, err
		default:
			failures = append(failures, err)
			r.skip(printable.Line(path), err.Error())
		}
	}
	if read == 0 {
		return nil, failures[0]
	}
	snapshot, err := r.snapshot(facts)
	if err != nil {
		return nil, err
	}
	evidenceReader.Finish(snapshot)
	return snapshot, nil
}

// errTwoNodes stops the run, as the facts of two machines are already mixed.
var errTwoNodes = errors.New("files given together describe one node: analyze each on its own")

// skip notes input that was not read, and so may hide a fault. The message may end in a colon and what to do.
func (r *reader) skip(source, message string) {
	gap := evidence.Gap{Source: source, Reason: message, Essential: true}
	if at := strings.LastIndex(message, ": "); at >= 0 && !strings.HasSuffix(message, ": ") {
		hint := message[at+len(": "):]
		gap.Reason = message[:at]
		gap.Hint = strings.ToUpper(hint[:1]) + hint[1:] + "."
	}
	r.gaps = append(r.gaps, gap)
}

func (r *reader) path(path string, stdin io.Reader) error {
	if path == "-" {
		return r.stream("standard input", stdin, 0)
	}
	file, err := os.Open(path)
	if err != nil {
		return unreadable(path, err)
	}
	defer func() { _ = file.Close() }() // it was only read
	info, err := file.Stat()
	if err != nil {
		return unreadable(path, err)
	}
	if info.IsDir() {
		if found, err := r.sourceFolder(path); found {
			return err
		}
		return r.folder(path)
	}
	var magic [4]byte
	if _, err := file.ReadAt(magic[:], 0); err == nil && isZip(magic[:]) {
		return r.zip(printable.Line(path), file, info.Size(), 0)
	}
	r.onDisk[printable.Line(path)] = true
	return r.stream(printable.Line(path), file, 0)
}

func unreadable(name string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("cannot read %s (%w): check the path and its permissions", printable.Line(name), err)
}

func (r *reader) snapshot(facts Facts) (*evidence.Snapshot, error) {
	var snapshot *evidence.Snapshot
	var err error
	switch other := cmp.Or(r.nodeFile, r.planFile, r.sources.file); {
	case r.bundle != nil && other != "":
		return nil, fmt.Errorf("%s is a bundle, which holds all of its evidence: analyze it without %s", r.bundleFile, r.described(other))
	case r.bundle != nil:
		snapshot = r.bundle
	case len(r.planned) > 0 && r.nodeFile != "":
		return nil, fmt.Errorf("%s describes groups to be made, and %s one node: analyze them separately",
			r.described(r.planFile), r.described(r.nodeFile))
	case other != "" && r.nodeFile == "":
		snapshot, err = r.preflight()
	default:
		snapshot, err = r.node()
	}
	if err != nil {
		return nil, err
	}
	facts.apply(snapshot)
	return snapshot, nil
}

func (r *reader) preflight() (*evidence.Snapshot, error) {
	snapshot := &evidence.Snapshot{Purpose: evidence.Preflight, Clusters: r.planned}
	if len(r.manifests) > 0 {
		clusters, err := preflight.Karpenter(r.manifests, r.evidenceReader)
		if err != nil && r.sources.file == "" {
			return nil, err
		} else if err != nil {
			r.skip(r.manifests[0].Name, err.Error())
		}
		snapshot.Clusters = append(snapshot.Clusters, clusters...)
	}
	snapshot.Gaps = r.gaps
	r.placeManifests(snapshot.Clusters[len(r.planned):])
	r.addSources(snapshot)
	return snapshot, nil
}

func (r *reader) node() (*evidence.Snapshot, error) {
	if len(r.templates) > 1 {
		return nil, fmt.Errorf("%s and %s are both user data, and %w",
			r.templates[0].UserData.Value.Source, r.templates[1].UserData.Value.Source, errTwoNodes)
	}
	r.gaps = append(r.gaps, r.sources.gaps()...)
	if err := r.quoteSource(r.sources.groups()); err != nil {
		return nil, err
	}
	if err := r.addNode(); err != nil {
		return nil, err
	}
	r.addNames()
	return &evidence.Snapshot{Purpose: evidence.Files, FromTicket: r.hasProse, Clusters: []evidence.Cluster{r.built.Cluster}}, nil
}

// apply lets the user's word stand over what plain files suggest. In a plan, a manifest or a live
// run's bundle it only fills in what is unknown.
func (f Facts) apply(snapshot *evidence.Snapshot) {
	override := snapshot.Purpose == evidence.Files
	for c := range snapshot.Clusters {
		cluster := &snapshot.Clusters[c]
		set(&cluster.Name, f.Cluster, override)
		set(&cluster.Version, f.KubernetesVersion, override)
		set(&cluster.ServiceCIDR, f.ServiceCIDR, override)
		for g := range cluster.Groups {
			group := &cluster.Groups[g]
			set(&group.OS, f.OS, override)
			set(&group.Kind, f.Kind, override)
			set(&group.AMIRelease, f.AMIRelease, override)
		}
	}
}

func set[T ~string](field *T, value T, override bool) {
	if value != "" && (override || *field == "") {
		*field = value
	}
}
