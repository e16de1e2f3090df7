package toollog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// IsKarpenter says whether a text is the log of Karpenter's controller.
func IsKarpenter(t Text) bool {
	isNamed := lex.Contains(t.Body, `"commit`, "arpenter", "nodeclaim", "nodepool", "controller.provision",
		"aunching machine")
	return isNamed && !t.holdsMore() && len(t.entries()) > 0
}

// claim is a node that Karpenter has launched.
type claim struct {
	name, instance, node string
	// step is the condition that the claim waits for, and empty once it is initialized.
	step     string
	timedOut bool
	last     entry
}

// pool is what the log says of a NodePool or a Provisioner.
type pool struct {
	name string
	// failures are the errors since the pool's last launch, with the latest of each type.
	failures []evidence.Condition
	claims   map[string]*claim
	order    []*claim
}

// ReadKarpenter adds each pool's launches, and the errors that no later launch has cleared.
func ReadKarpenter(b *evidence.Builder, t Text) {
	entries := t.entries()
	if !slices.ContainsFunc(entries, func(e entry) bool { return e.at.IsZero() }) {
		slices.SortStableFunc(entries, func(x, y entry) int { return x.at.Compare(y.at) })
	}
	// The first pool takes the errors that name none, such as those of a class.
	pools := []*pool{{claims: map[string]*claim{}}}
	for _, e := range entries {
		step := launchStep(e)
		failure := failureIn(e)
		if step == "" && failure.Type == "" {
			continue
		}
		name := poolOf(e)
		at := slices.IndexFunc(pools, func(p *pool) bool { return p.name == name })
		if at < 0 && len(pools) > mostGroups {
			continue
		} else if at < 0 {
			at = len(pools)
			pools = append(pools, &pool{name: name, claims: map[string]*claim{}})
		}
		if step == "launched" {
			pools[0].failures = nil
		}
		pools[at].read(e, step, failure)
	}
	t.noteRegion(&b.Cluster)
	var groups []*evidence.Group
	for _, p := range pools {
		if len(p.failures)+len(p.order) > 0 {
			groups = append(groups, p.group())
		}
	}
	if len(groups) == 2 && groups[0].Name == "" && len(groups[0].Instances.Value) == 0 {
		groups[1].Conditions = append(groups[0].Conditions, groups[1].Conditions...)
		groups[1].Instances = evidence.Fact[[]evidence.Instance]{}
		groups = groups[1:]
	}
	addGroups(b, groups)
}

// LastError is that of Karpenter's log, which says why a controller that keeps ending does so.
func LastError(t Text) string {
	for _, l := range slices.Backward(t.lines()) {
		if strings.HasPrefix(l.text, "panic: ") {
			return l.text
		}
	}
	for _, e := range slices.Backward(t.entries()) {
		if e.level == "ERROR" {
			return oneSpace(strings.TrimSuffix(e.message+": "+e.field("error"), ": "))
		}
	}
	return ""
}

var (
	stepMessage = regexp.MustCompile(`^(?i)(launched|registered|initialized) (?:nodeclaim|machine|(?:new )?instance)|` +
		`^(terminating) .*due to (?:registration ttl|timeout)`)
	claimSuffix = regexp.MustCompile(`^(.+)-[a-z0-9]{5}$`)
	poolInText  = regexp.MustCompile(`instance types for ([\w.-]+)`)
)

func launchStep(e entry) string {
	if e.level == "ERROR" {
		return ""
	}
	return strings.ToLower(firstGroup(stepMessage, e.message[:min(len(e.message), 80)]))
}

func claimOf(e entry) string { return e.field("NodeClaim", "nodeclaim", "Machine", "machine") }

func poolOf(e entry) string {
	named := e.field("NodePool", "nodepool", "provisioner")
	return nameOrNothing(cmp.Or(named, firstGroup(claimSuffix, claimOf(e)), firstGroup(poolInText, e.message)))
}

// selectorErrors are the words of each version for a class whose terms match nothing, by the condition of today.
var selectorErrors = []struct {
	condition, reason string
	words             []string
}{
	{"SubnetsReady", "SubnetsNotFound", []string{"no subnets ", "failed to resolve subnets", "subnetselector did not"}},
	{"SecurityGroupsReady", "SecurityGroupsNotFound",
		[]string{"no security groups ", "failed to resolve security groups", "securitygroupselector did not"}},
	{"AMIsReady", "AMINotFound", []string{"no amis ", "failed to resolve amis", "discover any amis",
		"amiselector did not"}},
}

// failureIn is the condition that an error would leave on Karpenter's objects. It is zero for an error that
// keeps no node from launching, such as one of prices, interruptions or a pod that fits no pool.
func failureIn(e entry) evidence.Condition {
	if e.level != "ERROR" {
		return evidence.Condition{}
	}
	text := oneSpace(strings.Trim(strings.TrimPrefix(e.message, "Reconciler error")+", "+e.field("error"), ", "))
	lower := strings.ToLower(text)
	c := evidence.Condition{Status: "False", Message: text, Since: e.at, From: e.place}
	c.Object = strings.TrimSuffix("EC2NodeClass/"+e.field("EC2NodeClass", "ec2nodeclass", "AWSNodeTemplate"), "/")
	for _, selector := range selectorErrors {
		if lex.Contains(lower, selector.words...) {
			c.Type = selector.condition
			c.Reason = selector.reason
			return c
		}
	}
	isOfClass := lex.HasPrefix(e.field("controller"), "nodeclass", "awsnodetemplate")
	switch {
	case lex.Contains(lower, "has been modified", "context canceled"):
		return evidence.Condition{}
	case isOfClass && lex.Contains(lower, "deleting ", "terminating ", `" not found`):
		return evidence.Condition{}
	case isOfClass, lex.Contains(lower, "resolving ec2nodeclass", "resolving node class", "getting launch template"):
		c.Type = "Reconciled"
		c.Reason = "ReconcilerError"
	case lex.Contains(lower, "launching ", "could not launch", "fleet error", "creating instance"):
		c.Object = "NodeClaim/" + claimOf(e)
		c.Type = "Launched"
		c.Reason = "LaunchFailed"
		if strings.Contains(lower, "insufficient capacity") {
			c.Reason = insufficientCapacity
		}
	case strings.Contains(lower, "ignoring nodepool, not ready"):
		c.Object = "NodePool/" + poolOf(e)
		c.Type = "Ready"
		c.Reason = "NotReady"
	}
	return c
}

const insufficientCapacity = "InsufficientCapacityError"

func (p *pool) read(e entry, step string, failure evidence.Condition) {
	if step == "" {
		at := slices.IndexFunc(p.failures, func(c evidence.Condition) bool { return c.Type == failure.Type })
		if at < 0 {
			p.failures = append(p.failures, failure)
		} else if !strings.Contains(failure.Message, "instance types were unavailable") { // it repeats an earlier error
			p.failures[at] = failure
		}
		return
	}
	instance := awsname.PostedInstanceID.FindString(cmp.Or(e.field("provider-id", "id", "launched-instance"), e.message))
	name := cmp.Or(claimOf(e), instance)
	c := p.claims[name]
	if c == nil {
		c = &claim{name: name, step: "Registered"}
		p.claims[name] = c
		p.order = append(p.order, c)
	}
	c.instance = cmp.Or(c.instance, instance)
	c.node = cmp.Or(c.node, e.field("Node", "node"))
	c.last = e
	switch step {
	case "launched":
		p.failures = nil
	case "registered":
		c.step = "Initialized"
	case "initialized":
		c.step = ""
	case "terminating":
		c.timedOut = true
	}
}

func (p *pool) group() *evidence.Group {
	group := &evidence.Group{Name: p.name}
	for _, c := range p.failures {
		if c.Reason == insufficientCapacity {
			group.CapacityErrors = []evidence.Event{{Object: c.Object, At: c.Since, Message: c.Message, From: c.From}}
		} else {
			group.Conditions = append(group.Conditions, c)
		}
	}
	var ready []evidence.Instance
	for _, c := range slices.Backward(p.order) {
		// A claim that timed out before it had an instance is a failed launch, which a later one clears.
		isCleared := c.timedOut && c.last.field("reason") == "launch_timeout" && len(ready) > 0
		switch {
		case c.step == "" && len(ready) < mostFacts:
			node := &evidence.Node{Name: c.node, Ready: evidence.Condition{Type: "Ready", Status: "True", From: c.last.place}}
			ready = append(ready, evidence.Instance{ID: cmp.Or(c.instance, c.name), Node: evidence.Known(node)})
		case c.step != "" && !isCleared && len(group.Conditions) < mostFacts:
			group.Conditions = append(group.Conditions, c.condition())
		}
	}
	// Karpenter initializes only a Ready node. That answers the question only where nothing else is open.
	if len(group.Conditions)+len(group.CapacityErrors) == 0 {
		group.Instances = evidence.Known(ready)
	}
	return group
}

func (c *claim) condition() evidence.Condition {
	condition := evidence.Condition{
		Object: "NodeClaim/" + c.name, Instance: c.instance, Type: c.step, Status: "Unknown", Reason: "NodeNotFound",
		Message: c.last.message, Since: c.last.at, From: c.last.place,
	}
	if c.step == "Initialized" {
		condition.Reason = "AwaitingReconciliation"
	}
	if c.timedOut {
		condition.Status = "False"
	}
	return condition
}
