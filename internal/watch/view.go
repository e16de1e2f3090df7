// Package watch turns a cluster's failing nodes into alerts and bundles, for as long as it runs.
//
// A [Watcher] polls the cluster cheaply, which gives a [View]. It diagnoses each group that looks wrong, opens
// an alert for each new cause, and closes the alert when the group has recovered. It calls no API and has no
// rules of its own: a [Source] reads the cluster, and a [Judge] finds the causes.
package watch

import (
	"time"

	"eksjoin-doctor/internal/lists"
)

// State is the state of an instance in one poll.
type State string

// The states.
const (
	Usable  State = "usable"
	Joining State = "joining"
	// Failing means that the grace period is over, and the instance has no usable node.
	Failing State = "failing"
	// Unknown is the state of every instance in service while the nodes cannot be read.
	Unknown State = "unknown"
	// Away means that the instance needs no node: it is terminated, stopped, leaving, in a warm pool or in Standby.
	Away State = "away"
)

// Member is an instance of a group.
type Member struct {
	ID         string
	State      State
	LaunchedAt time.Time
	// LaunchSettings identifies the launch settings, such as the AMI and the template version. It is only compared.
	LaunchSettings string
	// Overdue is true for an Unknown instance whose grace period is over, and that was never seen to join.
	Overdue bool
}

// Kind is the kind of a group, as diagnose's flags spell it.
type Kind string

// The kinds.
const (
	Nodegroup    Kind = "nodegroup"
	ScalingGroup Kind = "asg"
	NodePool     Kind = "nodepool"
)

// GroupID identifies a group of the cluster.
type GroupID struct {
	Kind Kind
	Name string
}

// Group is a group as one poll shows it.
type Group struct {
	GroupID
	Members []Member
	// Full is true if the group has as many usable nodes as it asks for. It is never true for a NodePool.
	Full bool
	// CannotLaunch is true if the group's launches seem to fail. Only a diagnosis can confirm that.
	CannotLaunch bool
	// LaunchFailedAt is the time of the latest failed launch that was read, if any.
	LaunchFailedAt time.Time
}

// In returns the members that are in the state.
func (g Group) In(state State) []Member {
	return lists.Keep(g.Members, func(m Member) bool { return m.State == state })
}

// suspects returns the members that are worth a diagnosis.
func (g Group) suspects() []Member {
	return lists.Keep(g.Members, func(m Member) bool { return m.State == Failing || m.Overdue })
}

// View is what one poll shows.
type View struct {
	At     time.Time
	Groups []Group
	// Troubles holds a message for each part that could not be read.
	Troubles map[Part]string
}

// ShowsNodes reports whether every instance and node was read. If so, what is not in the view does not exist.
func (v View) ShowsNodes() bool { return v.Troubles[AWS] == "" && v.Troubles[Kubernetes] == "" }

// Request asks for the evidence about one group.
type Request struct {
	Group GroupID
	// Sample lists the instances whose logs are read.
	Sample []string
	// Scripted lists those of them on which the node script may run.
	Scripted []string
}
