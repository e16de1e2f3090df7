package evidence

import (
	"cmp"
	"slices"
)

// Builder puts one cluster together from input files, which may come in any order and describe the same group more
// than once. A pointer that it returns is valid until the next call.
type Builder struct {
	Cluster Cluster
}

// Group returns the group with that name, and adds it if it is new. If there is only one group, and either
// it or the caller has no name for it, the two are taken to be the same group.
func (b *Builder) Group(name string) *Group {
	groups := b.Cluster.Groups
	index := slices.IndexFunc(groups, func(g Group) bool { return g.Name == name })
	if index < 0 && len(groups) == 1 && (name == "" || groups[0].Name == "") {
		index = 0
	}
	if index < 0 {
		index = len(groups)
		b.Cluster.Groups = append(b.Cluster.Groups, Group{})
	}
	if name != "" {
		b.Cluster.Groups[index].Name = name
	}
	return &b.Cluster.Groups[index]
}

// AddCluster fills in what is not yet known of the cluster itself.
func (b *Builder) AddCluster(c Cluster) {
	stored := &b.Cluster
	stored.Partition = cmp.Or(stored.Partition, c.Partition)
	stored.Account = cmp.Or(stored.Account, c.Account)
	stored.Region = cmp.Or(stored.Region, c.Region)
	stored.Name = cmp.Or(stored.Name, c.Name)
	stored.Status = cmp.Or(stored.Status, c.Status)
	stored.Version = cmp.Or(stored.Version, c.Version)
	stored.Endpoint = cmp.Or(stored.Endpoint, c.Endpoint)
	stored.CA = cmp.Or(stored.CA, c.CA)
	stored.ServiceCIDR = cmp.Or(stored.ServiceCIDR, c.ServiceCIDR)
	stored.Role = cmp.Or(stored.Role, c.Role)
	stored.AuthMode = cmp.Or(stored.AuthMode, c.AuthMode)
	stored.Issues = append(stored.Issues, c.Issues...)
}

// AddGroup stores the description of a group, and keeps what other files have shown about it.
// A description without a Kind holds only health issues.
func (b *Builder) AddGroup(g Group) {
	stored := b.Group(g.Name)
	if g.Kind == "" {
		stored.Kind = cmp.Or(stored.Kind, Managed) // only EKS reports issues
		stored.Issues = Known(append(stored.Issues.Value, g.Issues.Value...))
		return
	}
	g.Name = stored.Name
	g.Status = cmp.Or(g.Status, stored.Status)
	g.Role = cmp.Or(g.Role, stored.Role)
	g.OS = cmp.Or(g.OS, stored.OS)
	g.UserTemplate = cmp.Or(g.UserTemplate, stored.UserTemplate)
	g.ScalingGroup = cmp.Or(g.ScalingGroup, stored.ScalingGroup)
	if len(g.Issues.Value) == 0 && stored.Issues.Known {
		g.Issues = stored.Issues
	}
	g.Activities = stored.Activities
	g.Updates = stored.Updates
	g.Instances = stored.Instances
	g.Gaps = stored.Gaps
	g.Conditions = append(g.Conditions, stored.Conditions...)
	g.CapacityErrors = stored.CapacityErrors
	*stored = g
}

// ScalingGroup returns the group that the Auto Scaling group launches for, and adds it if it is new.
func (b *Builder) ScalingGroup(name string) *Group {
	groups := b.Cluster.Groups
	index := slices.IndexFunc(groups, func(g Group) bool { return g.ScalingGroup == name })
	if index < 0 && len(groups) == 1 && (name == "" || groups[0].ScalingGroup == "") {
		index = 0
	}
	if index < 0 {
		index = len(groups)
		b.Cluster.Groups = append(b.Cluster.Groups, Group{})
		// The first group stays unnamed, so that Group can still match it to a node group of any name.
		if index > 0 {
			b.Cluster.Groups[index].Name = name
		}
	}
	group := &b.Cluster.Groups[index]
	group.ScalingGroup = cmp.Or(group.ScalingGroup, name)
	return group
}
