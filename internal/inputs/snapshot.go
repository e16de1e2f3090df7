package inputs

// This file makes the snapshot, after every file has been read.

import (
	"cmp"
	"fmt"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/preflight"
	"eksjoin-doctor/internal/status"
)

// snapshot makes the snapshot of all that was read. It refuses files that do not belong together.
func (r *reader) snapshot() (*evidence.Snapshot, error) {
	// Each of these is the name of a file of one sort, or "" if there was none: evidence about a node, a plan or a
	// manifest, and source. A bundle is a snapshot that an earlier run has saved.
	otherFile := cmp.Or(r.node.file, r.planFile, r.sources.file)
	switch {
	case r.bundle != nil && otherFile != "":
		return nil, fmt.Errorf("%s is a bundle, which cannot be combined with other files. Analyze it without %s",
			r.bundleFile, r.withKind(otherFile))
	case r.bundle != nil:
		return r.bundle, nil
	case len(r.plannedClusters) > 0 && r.node.file != "":
		return nil, fmt.Errorf(
			"%s describes planned node groups, but %s describes an existing node. Analyze them separately",
			r.withKind(r.planFile), r.withKind(r.node.file))
	case otherFile != "" && r.node.file == "":
		return r.preflightSnapshot()
	}
	return r.nodeSnapshot()
}

// preflightSnapshot makes a snapshot of the node groups that plans, manifests and source describe.
func (r *reader) preflightSnapshot() (*evidence.Snapshot, error) {
	snapshot := &evidence.Snapshot{Purpose: evidence.Preflight, Clusters: r.plannedClusters}
	if len(r.manifests) > 0 {
		clusters, err := preflight.Karpenter(r.manifests, r.evidenceReader)
		if err != nil {
			if r.sources.file == "" {
				return nil, err
			}
			r.skip(r.manifests[0].Name, err)
		}
		addManifestLines(clusters, r.manifestFiles, r.evidenceReader)
		snapshot.Clusters = append(snapshot.Clusters, clusters...)
	}
	snapshot.Gaps = r.gaps
	r.sources.addTo(snapshot, len(r.plannedClusters), r.evidenceReader)
	return snapshot, nil
}

// nodeSnapshot makes a snapshot of one node. Source and manifests count as more evidence about that node.
func (r *reader) nodeSnapshot() (*evidence.Snapshot, error) {
	if templates := r.node.templates; len(templates) > 1 {
		return nil, fmt.Errorf("%s and %s are both user data, but %w",
			templates[0].UserData.Value.Source, templates[1].UserData.Value.Source, errTwoNodes)
	}
	r.gaps = append(r.gaps, r.sources.gaps()...)
	if err := r.node.quoteSource(r.sources.groups(), r.evidenceReader); err != nil {
		return nil, err
	}
	for _, file := range r.manifests {
		if !r.node.status.ReadDocuments(status.Text{Source: file.Name, Body: file.Text}) {
			r.skip(file.Name, intake.CannotUse(file.Name, "it is not a valid manifest", preflight.FixOrRender))
		}
	}
	cluster, err := r.node.cluster(r.gaps, r.evidenceReader)
	if err != nil {
		return nil, err
	}
	return &evidence.Snapshot{
		Purpose:    evidence.Files,
		FromTicket: r.node.hasProse,
		Clusters:   []evidence.Cluster{cluster},
	}, nil
}

// apply writes what the user's flags say into the snapshot. They replace what was guessed from a node's files. In a
// plan, a manifest or the bundle of a live run, they only fill in what is unknown.
func (f Facts) apply(snapshot *evidence.Snapshot) {
	override := snapshot.Purpose == evidence.Files
	for c := range snapshot.Clusters {
		cluster := &snapshot.Clusters[c]
		setField(&cluster.Name, f.Cluster, override)
		setField(&cluster.Version, f.KubernetesVersion, override)
		setField(&cluster.ServiceCIDR, f.ServiceCIDR, override)
		for g := range cluster.Groups {
			group := &cluster.Groups[g]
			setField(&group.OS, f.OS, override)
			setField(&group.Kind, f.Kind, override)
			setField(&group.AMIRelease, f.AMIRelease, override)
		}
	}
}

// setField sets a field to a value that is not empty. It keeps an earlier value unless override is true.
func setField[T ~string](field *T, value T, override bool) {
	if value != "" && (override || *field == "") {
		*field = value
	}
}
