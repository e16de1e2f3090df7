// Package watch turns a cluster's failing nodes into alerts and bundles, for as long as it runs.
//
// It calls no API and holds no rule: a [Source] reads the cluster, and a [Judge] names the causes.
package watch

import (
	"context"
	"time"

	"eksjoin-doctor/internal/lists"
)

// State is how an instance stands in one poll.
type State string

// The states.
const (
	Usable  State = "usable"
	Joining State = "joining"
	// Failing is past its grace time with no usable Node.
	Failing State = "failing"
	// Unknown is any instance in service while the Nodes cannot be read.
	Unknown State = "unknown"
	// Away needs no Node: it is terminated, stopped, on its way out, in a warm pool or in Standby.
	Away State = "away"
)

// Member is an instance of a group.
type Member struct {
	ID         string
	State      State
	LaunchedAt time.Time
	// Recipe is the same for instances that were launched from the same settings.
	Recipe string
	// Overdue marks an Unknown instance that is past its grace time, and was never seen to join.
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

// GroupID names a group of the cluster.
type GroupID struct {
	Kind Kind
	Name string
}

// Group is a group as one poll shows it.
type Group struct {
	GroupID
	Members []Member
	// Full says that it has a size, and that many usable nodes. A NodePool has no size.
	Full bool
	// CannotLaunch says that it shows signs of failing to launch. Only a diagnosis can confirm that.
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

// Part is something that the watcher depends on.
type Part string

// The parts.
const (
	AWS        Part = "aws"
	Kubernetes Part = "kubernetes"
	Karpenter  Part = "karpenter"
	Diagnosis  Part = "diagnosis"
	Disk       Part = "disk"
)

// Parts lists every part. A poll reads the first three.
var Parts = []Part{AWS, Kubernetes, Karpenter, Diagnosis, Disk}

// View is what one poll shows.
type View struct {
	At     time.Time
	Groups []Group
	// Troubles says in a sentence, for each part that could not be read, why not.
	Troubles map[Part]string
}

// ShowsNodes says whether every instance and Node was read, so that what is not in the view does not exist.
func (v View) ShowsNodes() bool { return v.Troubles[AWS] == "" && v.Troubles[Kubernetes] == "" }

// Request asks for the evidence about one group.
type Request struct {
	Group GroupID
	// Sample names the instances whose logs are read, and Scripted those of them on which the node script may run.
	Sample, Scripted []string
}

// Clock tells and passes the time. Its zero value is the real one.
type Clock struct {
	Now   func() time.Time
	After func(time.Duration) <-chan time.Time
}

// Time is the time now.
func (c Clock) Time() time.Time {
	if c.Now == nil {
		return time.Now()
	}
	return c.Now()
}

// Next is what a poll asks of the loop.
type Next int

// The choices.
const (
	Wait Next = iota
	// Again polls at once, as work is waiting.
	Again
	Stop
)

// Loop looks at the cluster and acts on each view, until act says to stop or ctx ends.
// A view that the end of ctx cut short is dropped.
func Loop(
	ctx context.Context, clock Clock, interval time.Duration, look func(context.Context) View, act func(View) Next,
) {
	after := clock.After
	if after == nil {
		after = time.After
	}
	for ctx.Err() == nil {
		view := look(ctx)
		if ctx.Err() != nil {
			return
		}
		switch act(view) {
		case Stop:
			return
		case Wait:
			select {
			case <-after(interval):
			case <-ctx.Done():
			}
		case Again:
		}
	}
}

// Troubles tells of each trouble when it starts, and when it ends.
type Troubles struct {
	Say      func(string)
	standing map[Part]string
}

var restored = map[Part]string{
	AWS:        "AWS can be read again.",
	Kubernetes: "The Kubernetes API can be read again.",
	Karpenter:  "Karpenter's objects can be read again.",
	Diagnosis:  "No group is waiting for a diagnosis any more.",
	Disk:       "The bundle folder can be written again.",
}

// Set takes the part's trouble, or an empty text for none. A new reason for a standing trouble is not told,
// as reasons hold ports and request IDs that change at each poll.
func (t *Troubles) Set(part Part, trouble string) {
	switch had := t.standing[part] != ""; {
	case trouble != "" && !had:
		t.Say(trouble)
	case trouble == "" && had:
		t.Say(restored[part])
	}
	if t.standing == nil {
		t.standing = map[Part]string{}
	}
	t.standing[part] = trouble
}

// Note takes the troubles of a poll.
func (t *Troubles) Note(view View) {
	t.Set(AWS, view.Troubles[AWS])
	t.Set(Kubernetes, view.Troubles[Kubernetes])
	// While the whole API fails, nothing is learnt about Karpenter's part of it.
	if view.Troubles[Kubernetes] == "" {
		t.Set(Karpenter, view.Troubles[Karpenter])
	}
}
