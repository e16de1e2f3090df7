package evidence

import (
	"cmp"
	"slices"
	"strings"
)

// Sighting is what one input file shows about an instance: its Node, its NodeClaim, a pod on it, or EC2's
// description. Several files can show the same instance, so [MergeSightings] joins them.
type Sighting struct {
	Instance Instance
	// Group is the name of the instance's group, if its labels or tags show one.
	Group string
	// Claim is the instance's NodeClaim, such as "NodeClaim/default-x7k2p". Steps are that claim's conditions.
	Claim string
	Steps []Condition
	// Masked says that part of the node's name is hidden, so two nodes may appear with the same name.
	Masked bool
	// IsSubject says that the node's own logs are among the evidence.
	IsSubject bool
}

// Names returns the instance's ID and host name, as far as they are known.
func (i *Instance) Names() []string {
	name := i.PrivateDNSName
	if node := i.Node.Value; node != nil {
		name = cmp.Or(node.Name, name)
	}
	host, _, _ := strings.Cut(name, ".")
	return slices.DeleteFunc([]string{i.ID, host}, func(name string) bool { return name == "" })
}

// IsReady says whether the instance has a Ready Node.
func (i *Instance) IsReady() bool { return i.Node.Value != nil && i.Node.Value.IsReady() }

// MergeSightings returns one sighting for each instance. Sightings are joined if they share an instance ID,
// a host name or a NodeClaim.
func MergeSightings(all []Sighting) []Sighting {
	var merged, nameless []Sighting
	byName := map[string]int{}
	for _, s := range all {
		names := s.Instance.Names()
		if s.Masked {
			names = (&Instance{ID: s.Instance.ID}).Names()
		}
		if s.Claim != "" {
			names = append(names, s.Claim)
		}
		if len(names) == 0 && !s.Masked {
			nameless = append(nameless, s)
			continue
		}
		// at is the earliest merged sighting that shares a name with s, or len(merged) if there is none.
		at := len(merged)
		for _, name := range names {
			// A later instance can get the same address, and so the same host name. Only the IDs tell them apart.
			if known, found := byName[name]; found && !idsDiffer(merged[known].Instance.ID, s.Instance.ID) {
				at = min(at, known)
			}
		}
		if at == len(merged) {
			merged = append(merged, Sighting{Masked: s.Masked})
		}
		merged[at].add(s)
		for _, name := range names {
			byName[name] = at
		}
	}
	return withNameless(merged, nameless)
}

// idsDiffer says whether both instance IDs are known and are not the same.
func idsDiffer(id, other string) bool { return id != "" && other != "" && id != other }

// withNameless adds the sightings that do not say which node they are about. If such a sighting shows a fault
// and exactly one node is not Ready, it is taken to be about that node.
func withNameless(merged, nameless []Sighting) []Sighting {
	var unready []int
	for i := range merged {
		if !merged[i].Instance.IsReady() {
			unready = append(unready, i)
		}
	}
	for _, s := range nameless {
		switch {
		case len(unready) == 1 && !s.Instance.IsReady():
			merged[unready[0]].add(s)
		case len(unready) == 0 && !s.Instance.IsReady():
			unready = []int{len(merged)}
			merged = append(merged, s)
		default:
			merged = append(merged, s)
		}
	}
	return merged
}

// add merges a later sighting of the same instance into s.
func (s *Sighting) add(other Sighting) {
	s.Group = cmp.Or(s.Group, other.Group)
	s.Claim = cmp.Or(s.Claim, other.Claim)
	if len(other.Steps) > 0 {
		s.Steps = other.Steps
	}
	was := s.Instance
	now := other.Instance
	if now.State != "" { // A sighting with a state has EC2's description, which replaces the earlier fields.
		s.Instance = now
	}
	s.Instance.ID = cmp.Or(was.ID, now.ID)
	s.Instance.Logs = slices.Concat(was.Logs, now.Logs)
	s.Instance.Node = Fact[*Node]{
		Known: was.Node.Known || now.Node.Known,
		Value: mergeNodes(was.Node.Value, now.Node.Value),
	}
}

// mergeNodes joins two views of one Node. The later view wins, unless its Ready condition is missing, comes
// from a NodeClaim and not from the Node itself, or gives no reason for the same state.
func mergeNodes(was, now *Node) *Node {
	if was == nil || now == nil {
		return cmp.Or(was, now)
	}
	isFromClaim := now.Ready.Object != "" && was.Ready.Object == "" && was.Ready.Status != ""
	losesReason := now.IsReady() == was.IsReady() && now.Ready.Reason == "" && was.Ready.Reason != ""
	if now.Ready.Status == "" || isFromClaim || losesReason {
		was, now = now, was
	}
	node := *now
	node.Name = cmp.Or(now.Name, was.Name)
	node.OS = cmp.Or(now.OS, was.OS)
	node.KubeletVersion = cmp.Or(now.KubeletVersion, was.KubeletVersion)
	node.Pods = Fact[[]Pod]{Known: was.Pods.Known || now.Pods.Known, Value: append(was.Pods.Value, now.Pods.Value...)}
	return &node
}

// otherNodes is the name of the group for Ready nodes that are not known to be in the group being diagnosed.
const otherNodes = "other nodes"

// AddInstances puts each instance in its group. A Ready node suggests that its group works, so it is put in
// the group being diagnosed only if its labels or tags show that it belongs there.
func (b *Builder) AddInstances(sightings []Sighting) {
	hasNodeLogs := slices.ContainsFunc(sightings, func(s Sighting) bool { return s.IsSubject })
	hasSubject := len(b.Cluster.Groups) > 0 || hasNodeLogs
	var others []Sighting
	for _, s := range sightings {
		isItsGroup := func(g Group) bool { return g.Name == s.Group }
		isMember := s.Group != "" && slices.ContainsFunc(b.Cluster.Groups, isItsGroup)
		if hasSubject && s.Instance.IsReady() && !isMember && !s.IsSubject {
			others = append(others, s)
			continue
		}
		// If the only group is an EC2NodeClass, every NodeClaim belongs to it, whatever its NodePool is called.
		if groups := b.Cluster.Groups; len(groups) == 1 && s.Claim != "" && groups[0].UserTemplate != nil {
			s.Group = ""
		}
		b.Group(s.Group).add(s)
	}
	if len(others) > 0 {
		group := Group{Name: otherNodes}
		for _, s := range others {
			group.add(s)
		}
		b.Cluster.Groups = append(b.Cluster.Groups, group)
	}
}

// add appends the sighting's instance, and the conditions of its NodeClaim, to the group.
func (g *Group) add(s Sighting) {
	instance := s.Instance
	if node := instance.Node.Value; node != nil {
		instance.ID = cmp.Or(instance.ID, node.Name)
	}
	instance.ID = cmp.Or(instance.ID, s.Claim)
	for _, step := range s.Steps {
		step.Instance = instance.ID
		g.Conditions = append(g.Conditions, step)
	}
	if s.Claim != "" && g.UserTemplate == nil {
		g.Kind = cmp.Or(g.Kind, Karpenter)
	}
	g.Instances = Known(append(g.Instances.Value, instance))
}
