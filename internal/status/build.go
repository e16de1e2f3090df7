package status

// This file adds what was read from the output of kubectl and the AWS CLI to the cluster of a snapshot.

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

// onlyGroup is the name with which to ask evidence.Builder for the cluster's only node group. If there are several,
// or none, the builder returns the group without a name, and adds it if need be.
const onlyGroup = ""

// AddTo gives the builder all facts but the instances. Call it after every text has been read, because one text
// may give the name of what another is about.
func (f *Facts) AddTo(builder *evidence.Builder, evidenceReader *intake.Reader) error {
	manifests, err := f.Manifests.Cluster(evidenceReader)
	if err != nil {
		return err
	}
	builder.AddCluster(f.cluster)
	builder.Cluster.Images = manifests.Images
	builder.Cluster.Gaps = append(builder.Cluster.Gaps, manifests.Gaps...)
	for _, group := range slices.Concat(f.groups, manifests.Groups) {
		builder.AddGroup(group)
	}
	if len(f.issues) > 0 {
		builder.AddGroup(evidence.Group{Issues: evidence.Known(f.issues)})
	}
	for _, name := range slices.Sorted(maps.Keys(f.activities)) {
		activities := f.activities[name]
		// A group lists its activities newest first.
		slices.SortStableFunc(activities, func(a, b evidence.Activity) int { return b.At.Compare(a.At) })
		// A launch error that another file quoted has no time, so it stays, after those that have one.
		group := builder.ScalingGroup(name)
		group.Activities = evidence.Known(slices.Concat(activities, group.Activities.Value))
	}
	f.addKarpenter(builder)
	if len(f.requests) > 0 {
		builder.Group(onlyGroup).PendingCSRs = f.requests
	}
	f.addIdentity(&builder.Cluster)
	if f.awsAuth != nil && len(builder.Cluster.Groups) == 0 {
		builder.Group(onlyGroup) // This adds a group, because the rules check aws-auth for each group.
	}
	return nil
}

// addKarpenter gives each condition to the groups of its pool or class.
func (f *Facts) addKarpenter(builder *evidence.Builder) {
	owners := map[string][]int{} // from a pool or class, such as "NodePool/default", to the indexes of its groups
	for i, group := range builder.Cluster.Groups {
		owners["NodePool/"+group.Name] = []int{i}
		// For Karpenter, the group's own template is its EC2NodeClass.
		if group.UserTemplate != nil {
			class := "EC2NodeClass/" + group.UserTemplate.Name
			owners[class] = append(owners[class], i)
		}
	}
	for _, condition := range f.conditions {
		for _, i := range owners[condition.Object] {
			builder.Cluster.Groups[i].Conditions = append(builder.Cluster.Groups[i].Conditions, condition)
		}
		if owners[condition.Object] == nil {
			group := builder.Group(onlyGroup)
			group.Kind = cmp.Or(group.Kind, evidence.Karpenter)
			group.Conditions = append(group.Conditions, condition)
		}
	}
	if len(f.capacityErrors) > 0 {
		group := builder.Group(onlyGroup)
		slices.Reverse(f.capacityErrors) // They were read oldest first, and a group lists them newest first.
		group.Kind = cmp.Or(group.Kind, evidence.Karpenter)
		group.CapacityErrors = append(f.capacityErrors, group.CapacityErrors...)
	}
}

// addIdentity adds the access entries and the rows of aws-auth that could be meant for nodes. The others are
// dropped, because they are about people.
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
			Rows:    decode.RowsForNodes(found.rows, roles),
			Error:   found.parseError,
			Partial: found.partial,
		})
	}
}

// Sightings returns an element for each time that a text shows an instance or a Node. The events of each have become
// logs, whose secrets are masked here.
func (f *Facts) Sightings(evidenceReader *intake.Reader) []evidence.Sighting {
	for _, sighting := range f.sightings {
		for i, log := range sighting.Instance.Logs {
			sighting.Instance.Logs[i] = evidenceReader.Excerpt(log)
		}
	}
	return f.sightings
}
