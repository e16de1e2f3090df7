package status

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/intake"
)

// AddTo gives the builder all but the instances. It comes last, as one text may name what another is about.
func (f *Facts) AddTo(b *evidence.Builder, evidenceReader *intake.Reader) error {
	manifests, err := f.Manifests.Cluster(evidenceReader)
	if err != nil {
		return err
	}
	b.AddCluster(f.cluster)
	b.Cluster.Images = manifests.Images
	b.Cluster.Gaps = append(b.Cluster.Gaps, manifests.Gaps...)
	for _, group := range slices.Concat(f.groups, manifests.Groups) {
		b.AddGroup(group)
	}
	if len(f.issues) > 0 {
		b.AddGroup(evidence.Group{Issues: evidence.Known(f.issues)})
	}
	for _, name := range slices.Sorted(maps.Keys(f.activities)) {
		activities := f.activities[name]
		slices.SortStableFunc(activities, func(a, b evidence.Activity) int { return b.At.Compare(a.At) })
		b.ScalingGroup(name).Activities = evidence.Known(activities)
	}
	f.addKarpenter(b)
	if len(f.requests) > 0 {
		b.Group("").PendingCSRs = f.requests
	}
	f.addIdentity(&b.Cluster)
	if f.awsAuth != nil && len(b.Cluster.Groups) == 0 {
		b.Group("")
	}
	return nil
}

// addKarpenter gives each condition to the groups of its pool or class.
func (f *Facts) addKarpenter(b *evidence.Builder) {
	owners := map[string][]int{}
	for i, group := range b.Cluster.Groups {
		owners["NodePool/"+group.Name] = []int{i}
		if group.Own != nil {
			class := "EC2NodeClass/" + group.Own.Name
			owners[class] = append(owners[class], i)
		}
	}
	for _, c := range f.conditions {
		for _, i := range owners[c.Object] {
			b.Cluster.Groups[i].Conditions = append(b.Cluster.Groups[i].Conditions, c)
		}
		if owners[c.Object] == nil {
			group := b.Group("")
			group.Kind = cmp.Or(group.Kind, evidence.Karpenter)
			group.Conditions = append(group.Conditions, c)
		}
	}
	if len(f.capacityErrors) > 0 {
		group := b.Group("")
		slices.Reverse(f.capacityErrors)
		group.Kind = cmp.Or(group.Kind, evidence.Karpenter)
		group.CapacityErrors = append(f.capacityErrors, group.CapacityErrors...)
	}
}

// addIdentity keeps the entries and rows that could be meant for nodes. Others name people.
func (f *Facts) addIdentity(cluster *evidence.Cluster) {
	var roles []string
	for _, group := range cluster.Groups {
		if group.Role == "" {
			continue
		}
		roles = append(roles, path.Base(group.Role))
		for principal, entry := range f.entries {
			if !strings.EqualFold(iamdoc.WithoutPath(principal), iamdoc.WithoutPath(group.Role)) {
				continue
			}
			if cluster.Entries == nil {
				cluster.Entries = map[string]*evidence.AccessEntry{}
			}
			cluster.Entries[group.Role] = entry
		}
	}
	if found := f.awsAuth; found != nil {
		for _, row := range found.rows {
			if row.MapsNode() {
				roles = append(roles, path.Base(row.RoleARN))
			}
		}
		cluster.Kubernetes.AWSAuth = evidence.Known(evidence.AWSAuth{
			Rows: decode.RowsForNodes(found.rows, roles), Error: found.failure, Partial: found.partial,
		})
	}
}

// Sightings returns what the texts show of instances, with their events admitted as logs.
func (f *Facts) Sightings(evidenceReader *intake.Reader) []evidence.Sighting {
	for _, sighting := range f.sightings {
		for i, log := range sighting.Instance.Logs {
			sighting.Instance.Logs[i] = evidenceReader.Excerpt(log)
		}
	}
	return f.sightings
}
