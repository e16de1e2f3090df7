package evidence

import "time"

// Change is a call that succeeded and changed something, as CloudTrail recorded it.
type Change struct {
	At time.Time `json:"at"`
	// Action is as IAM spells it, such as eks:DeleteAccessEntry.
	Action string `json:"action"`
	// Resources lists the resources of the [Lookup] that the event mentions.
	Resources []string `json:"resources"`
	By        Actor    `json:"by"`
}

// Actor is who made a call. The zero Actor is one that the event does not name.
type Actor struct {
	// Role is an ARN, and Session the name of its session, which may be a person's.
	Role    string `json:"role,omitempty"`
	Session string `json:"session,omitempty"`
	// User is the name of an IAM user, and Root says that it was the account's root user.
	User string `json:"user,omitempty"`
	Root bool   `json:"root,omitempty"`
	// Service is the AWS service that made the call, for itself or for the role.
	Service string `json:"service,omitempty"`
}

// Lookup is a question for CloudTrail: which of these actions changed any of these resources in this time?
type Lookup struct {
	Actions, Resources []string
	// Parameter, if set, is a request parameter that the event must have. It narrows down an action that can
	// change several settings.
	Parameter    string
	Since, Until time.Time
	Index        Index
}

// Index is how CloudTrail is searched, which is by one attribute at a time.
type Index int

// The indexes.
const (
	// ByAction makes one search for each action. It suits resources that appear in very many events, and
	// resources that CloudTrail does not index.
	ByAction Index = iota
	// ByResource makes one search for each resource.
	ByResource
	// ByTime reads every change in the time range.
	ByTime
)
