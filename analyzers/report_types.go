package analyzers

import "time"

// SchemaVersion is that of the JSON report. Fields are added within a version, never changed.
const SchemaVersion = 1

// Verdict sums up a group or a whole report.
type Verdict string

// The verdicts. The first that applies holds.
const (
	Broken       Verdict = "broken"
	Inconclusive Verdict = "inconclusive"
	AtRisk       Verdict = "at-risk"
	Healthy      Verdict = "healthy"
)

// Severity follows a fault's effect on the node.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Report is the result of an analysis, and the JSON report.
type Report struct {
	SchemaVersion int     `json:"schemaVersion"`
	Verdict       Verdict `json:"verdict"`
	// Purpose is diagnose, audit, files or preflight.
	Purpose   string    `json:"purpose,omitempty"`
	TakenAt   time.Time `json:"takenAt,omitzero"`
	Simulated bool      `json:"simulated,omitempty"`
	// Shard is set, as "2/4", on the report of one part of an audit.
	Shard  string  `json:"shard,omitempty"`
	Groups []Group `json:"groups"`
	// Findings holds the root cause first, then its consequences and everything else.
	Findings []Finding `json:"findings"`
	// Compared says that a baseline was given. Its findings that are gone are in Resolved or, where
	// this run could not look, in Unverified.
	Compared   bool      `json:"compared,omitempty"`
	Resolved   []Finding `json:"resolved,omitempty"`
	Unverified []Finding `json:"unverified,omitempty"`
	Suppressed []Finding `json:"suppressed,omitempty"`
	Checks     []Check   `json:"checks"`
	Gaps       []Gap     `json:"gaps"`
}

// Scope says where something is, as far as that is known.
type Scope struct {
	Account string `json:"account,omitempty"`
	Region  string `json:"region,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	Group   string `json:"group,omitempty"`
}

// Finding is one cause, or one consequence, in one group.
type Finding struct {
	Rule string `json:"rule"`
	// Fingerprint is the same for the same fault in the same group on every run.
	Fingerprint string   `json:"fingerprint"`
	Severity    Severity `json:"severity"`
	Stage       string   `json:"stage"`
	// Confidence is confirmed, predicted or possible.
	Confidence string `json:"confidence"`
	Scope
	// Address is the group's Terraform resource address, or its manifest.
	Address string `json:"address,omitempty"`
	// File and Line say where in the source that was given the fix goes.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Instances have the fault now. It is empty where only the next launch will.
	Instances []string `json:"instances"`
	// ConfirmedOn counts the instances whose own logs or status show the fault.
	ConfirmedOn int        `json:"confirmedOn,omitempty"`
	Summary     string     `json:"summary"`
	Detail      string     `json:"detail,omitempty"`
	Evidence    []Evidence `json:"evidence"`
	Fix         string     `json:"fix"`
	// Snippet is text that the fix says to use, such as a NodeConfig.
	Snippet string `json:"snippet,omitempty"`
	// Commands carry out the fix in a POSIX shell. The product never runs them.
	Commands []string `json:"commands,omitempty"`
	// Recovery says what running instances need after the fix: "self" or "replace".
	Recovery string `json:"recovery,omitempty"`
	// Owner is the tool that owns what the fix changes, where something shows one.
	Owner *Owner `json:"owner,omitempty"`
	// Steps lead, in order, from a root cause in an account to working nodes.
	Steps []Step `json:"steps,omitempty"`
	Patch string `json:"patch,omitempty"`
	// ChangedBy is the change that most likely made a root cause, where CloudTrail shows one.
	ChangedBy *ChangedBy `json:"changedBy,omitempty"`
	// CausedBy, on a consequence, is the fingerprint of its cause.
	CausedBy string `json:"causedBy,omitempty"`
	// Baseline is new, standing, resolved or unverified, where a baseline was given.
	Baseline string `json:"baseline,omitempty"`
	// SuppressedBecause is the reason that a suppression gives.
	SuppressedBecause string `json:"suppressedBecause,omitempty"`

	// These say what the finding quotes, so that Omit can take it out.
	fromUserData bool
	fromLogs     bool
	logSources   []string
}

// Owner says through which tool a change must be made in order to last.
type Owner struct {
	// Tool is terraform, eksctl, cloudformation or karpenter.
	Tool     string `json:"tool"`
	Resource string `json:"resource"`
	// Stack is the CloudFormation stack, where there is one.
	Stack string `json:"stack,omitempty"`
	// Setting is the tool's own name for what changes.
	Setting string `json:"setting,omitempty"`
}

// Step is one step of a fix.
type Step struct {
	// Kind is change, apply, replace or confirm.
	Kind string `json:"kind"`
	Text string `json:"text"`
	// Commands are for one POSIX shell, because a later step may use a file or a variable of an earlier one.
	Commands []string `json:"commands,omitempty"`
	// Disrupts says what the step does to running nodes, if anything.
	Disrupts string `json:"disrupts,omitempty"`
	// Shared marks a step that is taken once for all of the group's findings that list it, after their own.
	Shared bool `json:"shared,omitempty"`
}

// ChangedBy is a call that changed what a finding blames.
type ChangedBy struct {
	At time.Time `json:"at"`
	// Action is as IAM spells it, such as eks:DeleteAccessEntry.
	Action   string `json:"action"`
	Resource string `json:"resource"`
	Actor    string `json:"actor"`
	// Summary says all of that in a sentence, with the time to the first failed launch.
	Summary string `json:"summary"`
}

// Evidence cites a line of a source, or an API's field and its value.
type Evidence struct {
	Source string `json:"source"`
	Line   int    `json:"line,omitempty"`
	Text   string `json:"text"`
	// Offset and Length mark the part of Text to blame, in bytes.
	Offset int    `json:"offset,omitempty"`
	Length int    `json:"length,omitempty"`
	Note   string `json:"note,omitempty"`

	// field is the name of the API's field that Text shows, if it shows one.
	field string
	// isClusterLog marks a line of the control plane's or a controller's log, which has no line number.
	isClusterLog bool
}

// Check is a rule that found nothing.
type Check struct {
	Rule string `json:"rule"`
	// Status is passed or skipped.
	Status string `json:"status"`
	// Lacked is the fact without which the rule was skipped.
	Lacked string `json:"lacked,omitempty"`
}

// Gap is a source that could not be read.
type Gap struct {
	Scope
	Source     string `json:"source"`
	Reason     string `json:"reason"`
	Permission string `json:"permission,omitempty"`
	Hint       string `json:"hint,omitempty"`
	// Essential says that the gap hides a group, or what the group launches.
	Essential bool `json:"essential,omitempty"`
}

// Group is what the analysis made of one node group.
type Group struct {
	Scope
	Verdict Verdict `json:"verdict"`
	// Unproven says, in a sentence each, what the evidence would have to show for the group to be healthy.
	Unproven []string `json:"unproven,omitempty"`
	Address  string   `json:"address,omitempty"`
	// Type is as the flag --group-type spells it, or auto-mode or hybrid.
	Type              string     `json:"type,omitempty"`
	OS                string     `json:"os,omitempty"`
	Status            string     `json:"status,omitempty"`
	KubernetesVersion string     `json:"kubernetesVersion,omitempty"`
	Image             string     `json:"image,omitempty"`
	Template          string     `json:"template,omitempty"`
	Role              string     `json:"role,omitempty"`
	AuthMode          string     `json:"authMode,omitempty"`
	ClusterARN        string     `json:"clusterARN,omitempty"`
	VPC               string     `json:"vpc,omitempty"`
	Subnets           []string   `json:"subnets,omitempty"`
	Desired           *int       `json:"desired,omitempty"`
	Instances         []Instance `json:"instances"`
	// InstancesUnknown says that Instances is empty because they could not be listed.
	InstancesUnknown bool `json:"instancesUnknown,omitempty"`
	// Outcome is a few words on what the root cause did, as "user data aborted at line 9".
	Outcome  string    `json:"outcome,omitempty"`
	Ladder   []Rung    `json:"ladder,omitempty"`
	Timeline []Event   `json:"timeline,omitempty"`
	Paths    []Path    `json:"paths,omitempty"`
	Changes  []Change  `json:"changes,omitempty"`
	Suspects []Suspect `json:"suspects,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	// Unchecked names the rules that were skipped, where a gap may be the reason.
	Unchecked []string `json:"unchecked,omitempty"`
	// Plan holds the node's effective settings.
	Plan []Setting `json:"plan,omitempty"`
	// Excerpts holds the user data that findings cite, and the log lines around their evidence.
	Excerpts []Excerpt `json:"-"`
}

// Instance is one instance of a group.
type Instance struct {
	ID string `json:"id"`
	// State is joined, not-ready, not-joined, joining or unknown.
	State      string `json:"state"`
	Zone       string `json:"zone,omitempty"`
	Terminated bool   `json:"terminated,omitempty"`
}

// Rung is how a group's nodes fared at one stage.
type Rung struct {
	Stage string `json:"stage"`
	// Status is passed, failed, warning, not-reached or unknown.
	Status string `json:"status"`
}

// Event is a moment in a group's history.
type Event struct {
	At   time.Time `json:"at"`
	What string    `json:"what"`
	Bad  bool      `json:"bad,omitempty"`
}

// Path is the way from a subnet to something that nodes need.
type Path struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Needed is false where this group's nodes can join without the destination.
	Needed bool  `json:"needed"`
	Hops   []Hop `json:"hops"`
}

// Hop is one step of a path.
type Hop struct {
	Name string `json:"name"`
	// Status is open, blocked or unknown.
	Status string `json:"status"`
	Note   string `json:"note,omitempty"`
}

// Change says when failures began, or how failing nodes differ from those that joined.
type Change struct {
	Summary string `json:"summary"`
	Diff    string `json:"diff,omitempty"`
}

// Suspect is a stage that an inconclusive analysis could not clear. The likeliest comes first.
type Suspect struct {
	Stage string `json:"stage"`
	Why   string `json:"why"`
	Next  string `json:"next"`
	// Command gets what is missing, where one command does.
	Command string `json:"command,omitempty"`

	// fromLogs says that Why quotes a log, so that Omit can take it out.
	fromLogs bool
}

// Setting is an effective setting of the node, and the line that set it.
type Setting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source,omitempty"`
	Line   int    `json:"line,omitempty"`
}

// Excerpt is some lines of one source, in order.
type Excerpt struct {
	Source   string
	UserData bool
	Lines    []Evidence
}

// Rule describes a cause.
type Rule struct {
	ID          string   `json:"id"`
	Stage       string   `json:"stage"`
	Title       string   `json:"title"`
	Explanation string   `json:"explanation"`
	Fix         string   `json:"fix"`
	Links       []string `json:"links,omitempty"`
}
