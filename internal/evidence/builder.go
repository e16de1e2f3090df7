package evidence

import (
	"cmp"
	"slices"
)

// Builder merges facts about one cluster by their identity, in whatever order they come.
// A pointer that it returns is valid until the next call.
type Builder struct {
	Cluster Cluster
}

// Group returns the group of that name, and makes it if need be. The empty name is whichever group
// the evidence is about.
func (b *Builder) Group(name string) *Group {
	groups := b.Cluster.Groups
	at := slices.IndexFunc(groups, func(g Group) bool { return g.Name == name })
	if at < 0 && len(groups) == 1 && (name == "" || groups[0].Name == "") {
		at = 0
	}
	if at < 0 {
		at = len(groups)
		b.Cluster.Groups = append(b.Cluster.Groups, Group{})
	}
	if name != "" {
		b.Cluster.Groups[at].Name = name
	}
	return &b.Cluster.Groups[at]
}

// AddCluster fills in what is not yet known of the cluster itself.
func (b *Builder) AddCluster(c Cluster) {
	own := &b.Cluster
	for field, value := range map[*string]string{
		&own.Partition: c.Partition, &own.Account: c.Account, &own.Region: c.Region, &own.Name: c.Name,
		&own.Status: c.Status, &own.Version: c.Version, &own.Endpoint: c.Endpoint, &own.CA: c.CA,
		&own.ServiceCIDR: c.ServiceCIDR, &own.Role: c.Role,
	} {
		*field = cmp.Or(*field, value)
	}
	own.AuthMode = cmp.Or(own.AuthMode, c.AuthMode)
	own.Issues = append(own.Issues, c.Issues...)
}

// AddGroup takes a group's description, and keeps what other evidence has said of it.
func (b *Builder) AddGroup(g Group) {
	own := b.Group(g.Name)
	if g.Kind == "" {
		own.Kind = cmp.Or(own.Kind, Managed) // only EKS reports issues
		own.Issues = Known(append(own.Issues.Value, g.Issues.Value...))
		return
	}
	g.Name = own.Name
	g.Status = cmp.Or(g.Status, own.Status)
	g.Role = cmp.Or(g.Role, own.Role)
	g.OS = cmp.Or(g.OS, own.OS)
	g.Own = cmp.Or(g.Own, own.Own)
	g.ScalingGroup = cmp.Or(g.ScalingGroup, own.ScalingGroup)
	if len(g.Issues.Value) == 0 && own.Issues.Known {
		g.Issues = own.Issues
	}
	g.Activities = own.Activities
	g.Updates = own.Updates
	g.Instances = own.Instances
	g.Gaps = own.Gaps
	g.Conditions = append(g.Conditions, own.Conditions...)
	g.CapacityErrors = own.CapacityErrors
	*own = g
}

// ScalingGroup returns the group that the Auto Scaling group launches for, and makes it if need be.
func (b *Builder) ScalingGroup(name string) *Group {
	groups := b.Cluster.Groups
	at := slices.IndexFunc(groups, func(g Group) bool { return g.ScalingGroup == name })
	if at < 0 && len(groups) == 1 && (name == "" || groups[0].ScalingGroup == "") {
		at = 0
	}
	if at < 0 {
		at = len(groups)
		b.Cluster.Groups = append(b.Cluster.Groups, Group{})
		if at > 0 {
			b.Cluster.Groups[at].Name = name
		}
	}
	group := &b.Cluster.Groups[at]
	group.ScalingGroup = cmp.Or(group.ScalingGroup, name)
	return group
}
