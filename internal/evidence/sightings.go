package evidence

import (
	"cmp"
	"slices"
	"strings"
)

// Sighting is what one file shows of an instance: its Node, its claim, a pod on it or EC2's description.
type Sighting struct {
	Instance Instance
	// Group is the name that its labels or tags give, if any.
	Group string
	// Claim is as "NodeClaim/default-x7k2p", and Steps are that claim's conditions.
	Claim string
	Steps []Condition
	// Masked says that part of the node's name is hidden, so that another node may show the same.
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

// MergeSightings joins those of one instance, and keeps two nodes apart.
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
		at := len(merged)
		for _, name := range names {
			// An address, and so a name, is used again by a later instance.
			if known, found := byName[name]; found && !areApart(merged[known].Instance.ID, s.Instance.ID) {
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

func areApart(id, other string) bool { return id != "" && other != "" && id != other }

// withNameless gives a fragment that shows a fault to the only node that is not Ready, if there is just one.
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

func (s *Sighting) add(other Sighting) {
	s.Group = cmp.Or(s.Group, other.Group)
	s.Claim = cmp.Or(s.Claim, other.Claim)
	if len(other.Steps) > 0 {
		s.Steps = other.Steps
	}
	was := s.Instance
	now := other.Instance
	if now.State != "" {
		s.Instance = now
	}
	s.Instance.ID = cmp.Or(was.ID, now.ID)
	s.Instance.Logs = slices.Concat(was.Logs, now.Logs)
	s.Instance.Node = Fact[*Node]{Known: was.Node.Known || now.Node.Known, Value: mergeNodes(was.Node.Value, now.Node.Value)}
}

// mergeNodes takes the later word on Ready, unless that is a claim's or says less of the same state.
func mergeNodes(was, now *Node) *Node {
	if was == nil || now == nil {
		return cmp.Or(was, now)
	}
	isHearsay := now.Ready.Object != "" && was.Ready.Object == "" && was.Ready.Status != ""
	saysLess := now.IsReady() == was.IsReady() && now.Ready.Reason == "" && was.Ready.Reason != ""
	if now.Ready.Status == "" || isHearsay || saysLess {
		was, now = now, was
	}
	node := *now
	node.Name = cmp.Or(now.Name, was.Name)
	node.OS = cmp.Or(now.OS, was.OS)
	node.KubeletVersion = cmp.Or(now.KubeletVersion, was.KubeletVersion)
	node.Pods = Fact[[]Pod]{Known: was.Pods.Known || now.Pods.Known, Value: append(was.Pods.Value, now.Pods.Value...)}
	return &node
}

// otherNodes names the group of Ready nodes that nothing ties to the one that the evidence is about.
const otherNodes = "other nodes"

// AddInstances puts each in its group. A Ready node vouches only for a group that it is seen to be in.
func (b *Builder) AddInstances(sightings []Sighting) {
	hasSubject := len(b.Cluster.Groups) > 0 || slices.ContainsFunc(sightings, func(s Sighting) bool { return s.IsSubject })
	var others []Sighting
	for _, s := range sightings {
		isMember := s.Group != "" && slices.ContainsFunc(b.Cluster.Groups, func(g Group) bool { return g.Name == s.Group })
		if hasSubject && s.Instance.IsReady() && !isMember && !s.IsSubject {
			others = append(others, s)
			continue
		}
		// A class stands for its pools, whatever their names.
		if groups := b.Cluster.Groups; len(groups) == 1 && s.Claim != "" && groups[0].Own != nil {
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
	if s.Claim != "" && g.Own == nil {
		g.Kind = cmp.Or(g.Kind, Karpenter)
	}
	g.Instances = Known(append(g.Instances.Value, instance))
}
