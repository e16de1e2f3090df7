package toollog

// This file works out from the log of Karpenter's controller what has become of each NodePool's launches. Its errors
// and its stuck NodeClaims become the conditions that Karpenter would have set on its objects. A NodeClaim, or claim,
// is Karpenter's request for one node, which is first launched, then registered, and then initialized.

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// IsKarpenter reports whether a text is the log of Karpenter's controller.
func IsKarpenter(t Text) bool {
	hasKarpenterWords := lex.Contains(t.Body, `"commit`, "karpenter", "Karpenter", "nodeclaim", "nodepool",
		"controller.provision", "launching machine", "Launching machine")
	return hasKarpenterWords && !t.hasOtherContent() && len(t.entries()) > 0
}

// claim is what the log says about one NodeClaim.
type claim struct {
	// instance is the instance's ID, and node is the Node's name.
	name, instance, node string
	// waitsFor is the next condition that it must reach: Registered or Initialized. It is empty after both.
	waitsFor string
	// timedOut is true if Karpenter gave up waiting.
	timedOut bool
	// last is the last entry about it.
	last entry
}

// pool is what the log says about one NodePool, or one Provisioner of older versions.
type pool struct {
	name string
	// failures holds the latest error of each type since the pool's last launch.
	failures []evidence.Condition
	// claims and claimsInOrder hold the same claims: by name, and in the order of the log.
	claims        map[string]*claim
	claimsInOrder []*claim
}

// ReadKarpenter adds each pool's launches, and the errors that no later launch has cleared.
func ReadKarpenter(builder *evidence.Builder, t Text) {
	entries := t.entries()
	if !slices.ContainsFunc(entries, func(e entry) bool { return e.at.IsZero() }) {
		slices.SortStableFunc(entries, func(x, y entry) int { return x.at.Compare(y.at) })
	}
	// The first pool has no name. It takes the errors that are about no pool, such as those of a class.
	pools := []*pool{{claims: map[string]*claim{}}}
	for _, e := range entries {
		step := launchStep(e)
		failure := failureIn(e)
		if step == "" && failure.Type == "" {
			continue
		}
		name := poolOf(e)
		at := slices.IndexFunc(pools, func(p *pool) bool { return p.name == name })
		if at < 0 {
			if len(pools) > maxGroups {
				continue
			}
			at = len(pools)
			pools = append(pools, &pool{name: name, claims: map[string]*claim{}})
		}
		if step == "launched" {
			pools[0].failures = nil // A launch in any pool clears the errors that are about no pool.
		}
		if step == "" {
			pools[at].addFailure(failure)
		} else {
			pools[at].addStep(e, step)
		}
	}
	t.setRegion(&builder.Cluster)
	var groups []*evidence.Group
	for _, p := range pools {
		if len(p.failures)+len(p.claimsInOrder) > 0 {
			groups = append(groups, p.group())
		}
	}
	// With only one named pool, the errors that are about no pool must be about that one.
	if len(groups) == 2 && groups[0].Name == "" && len(groups[0].Instances.Value) == 0 {
		groups[1].Conditions = append(groups[0].Conditions, groups[1].Conditions...)
		groups[1].Instances = evidence.Fact[[]evidence.Instance]{} // Ready nodes would make it look healthy.
		groups = groups[1:]
	}
	addGroups(builder, groups)
}

// LastError returns the last panic or error in Karpenter's log, which says why the controller keeps restarting.
func LastError(t Text) string {
	for _, each := range slices.Backward(t.lines()) {
		if strings.HasPrefix(each.text, "panic: ") {
			return each.text
		}
	}
	for _, e := range slices.Backward(t.entries()) {
		if e.level == "ERROR" {
			return singleSpaced(strings.TrimSuffix(e.message+": "+e.field("error"), ": "))
		}
	}
	return ""
}

var (
	// stepMessage captures the step in a message such as "registered nodeclaim" or "terminating due to timeout".
	stepMessage = lex.AnyOf(
		`(?i)^(launched|registered|initialized) (?:nodeclaim|machine|(?:new )?instance)`,
		`(?i)^(terminating) .*due to (?:registration ttl|timeout)`,
	)
	// claimSuffix captures the pool in the name of a claim, such as "default-x7k2p".
	claimSuffix = regexp.MustCompile(`^(.+)-[a-z0-9]{5}$`)
	// poolInText captures the pool in a message such as "resolving instance types for default".
	poolInText = regexp.MustCompile(`instance types for ([\w.-]+)`)
)

// launchStep returns the step of a claim that an entry reports: launched, registered, initialized or terminating.
// It returns "" for any other entry.
func launchStep(e entry) string {
	if e.level == "ERROR" {
		return ""
	}
	const longestStepMessage = 80
	return strings.ToLower(firstCapture(stepMessage, firstBytes(e.message, longestStepMessage)))
}

func claimOf(e entry) string { return e.field("NodeClaim", "nodeclaim", "Machine", "machine") }

// poolOf returns the name of the pool that an entry is about, or "".
func poolOf(e entry) string {
	inField := e.field("NodePool", "nodepool", "provisioner")
	return unlessHidden(cmp.Or(inField, firstCapture(claimSuffix, claimOf(e)), firstCapture(poolInText, e.message)))
}

// selectorErrors lists the errors about a class whose selector matches nothing. Each has the words of Karpenter's
// versions, and the condition that today's version sets.
var selectorErrors = []struct {
	condition, reason string
	words             []string
}{
	{
		condition: "SubnetsReady",
		reason:    "SubnetsNotFound",
		words:     []string{"no subnets ", "failed to resolve subnets", "subnetselector did not"},
	},
	{
		condition: "SecurityGroupsReady",
		reason:    "SecurityGroupsNotFound",
		words: []string{
			"no security groups ", "failed to resolve security groups", "securitygroupselector did not",
		},
	},
	{
		condition: "AMIsReady",
		reason:    "AMINotFound",
		words:     []string{"no amis ", "failed to resolve amis", "discover any amis", "amiselector did not"},
	},
}

// failureIn turns an error into the condition that Karpenter would set on its object. The Type is empty for an
// error that stops no launch, such as one about prices, interruptions, or a pod that fits no pool.
func failureIn(e entry) evidence.Condition {
	if e.level != "ERROR" {
		return evidence.Condition{}
	}
	text := singleSpaced(strings.Trim(strings.TrimPrefix(e.message, "Reconciler error")+", "+e.field("error"), ", "))
	lower := strings.ToLower(text)
	condition := evidence.Condition{Status: "False", Message: text, Since: e.at, From: e.place}
	className := e.field("EC2NodeClass", "ec2nodeclass", "AWSNodeTemplate")
	condition.Object = strings.TrimSuffix("EC2NodeClass/"+className, "/")
	for _, selector := range selectorErrors {
		if lex.Contains(lower, selector.words...) {
			condition.Type = selector.condition
			condition.Reason = selector.reason
			return condition
		}
	}
	isOfClass := lex.HasPrefix(e.field("controller"), "nodeclass", "awsnodetemplate")
	switch {
	// Two writes have clashed, or the controller is shutting down. Neither lasts.
	case lex.Contains(lower, "has been modified", "context canceled"):
		return evidence.Condition{}
	// The class is being deleted.
	case isOfClass && lex.Contains(lower, "deleting ", "terminating ", `" not found`):
		return evidence.Condition{}
	case isOfClass, lex.Contains(lower, "resolving ec2nodeclass", "resolving node class", "getting launch template"):
		condition.Type = "Reconciled"
		condition.Reason = "ReconcilerError"
	case lex.Contains(lower, "launching ", "could not launch", "fleet error", "creating instance"):
		condition.Object = "NodeClaim/" + claimOf(e)
		condition.Type = "Launched"
		condition.Reason = "LaunchFailed"
		if strings.Contains(lower, "insufficient capacity") {
			condition.Reason = insufficientCapacity
		}
	case strings.Contains(lower, "ignoring nodepool, not ready"):
		condition.Object = "NodePool/" + poolOf(e)
		condition.Type = "Ready"
		condition.Reason = "NotReady"
	}
	return condition
}

const insufficientCapacity = "InsufficientCapacityError"

// addFailure records an error, in place of an earlier one of the same type.
func (p *pool) addFailure(failure evidence.Condition) {
	at := slices.IndexFunc(p.failures, func(earlier evidence.Condition) bool { return earlier.Type == failure.Type })
	// Karpenter prints this after an error about capacity, which says more.
	repeatsEarlier := strings.Contains(failure.Message, "instance types were unavailable")
	if at < 0 {
		p.failures = append(p.failures, failure)
	} else if !repeatsEarlier {
		p.failures[at] = failure
	}
}

// addStep records that one of the pool's claims has taken a step, which [launchStep] found in the entry.
func (p *pool) addStep(e entry, step string) {
	withInstanceID := cmp.Or(e.field("provider-id", "id", "launched-instance"), e.message)
	instance := awsname.PostedInstanceID.FindString(withInstanceID)
	name := cmp.Or(claimOf(e), instance)
	found := p.claims[name]
	if found == nil {
		found = &claim{name: name, waitsFor: "Registered"}
		p.claims[name] = found
		p.claimsInOrder = append(p.claimsInOrder, found)
	}
	found.instance = cmp.Or(found.instance, instance)
	found.node = cmp.Or(found.node, e.field("Node", "node"))
	found.last = e
	switch step {
	case "launched":
		p.failures = nil
	case "registered":
		found.waitsFor = "Initialized"
	case "initialized":
		found.waitsFor = ""
	case "terminating":
		found.timedOut = true
	}
}

// group returns the pool as a node group, with its errors and the claims that are stuck.
func (p *pool) group() *evidence.Group {
	group := &evidence.Group{Name: p.name}
	for _, failure := range p.failures {
		if failure.Reason == insufficientCapacity {
			group.CapacityErrors = []evidence.Event{
				{Object: failure.Object, At: failure.Since, Message: failure.Message, From: failure.From},
			}
		} else {
			group.Conditions = append(group.Conditions, failure)
		}
	}
	// The claims are read newest first, so ready holds only those that came later.
	var ready []evidence.Instance
	for _, claim := range slices.Backward(p.claimsInOrder) {
		// A claim that timed out before it had an instance is a failed launch, which a later one clears.
		isCleared := claim.timedOut && claim.last.field("reason") == "launch_timeout" && len(ready) > 0
		switch {
		case claim.waitsFor == "" && len(ready) < maxPerGroup:
			node := &evidence.Node{Name: claim.node}
			node.Ready = evidence.Condition{Type: "Ready", Status: "True", From: claim.last.place}
			ready = append(ready, evidence.Instance{ID: cmp.Or(claim.instance, claim.name), Node: evidence.Known(node)})
		case claim.waitsFor != "" && !isCleared && len(group.Conditions) < maxPerGroup:
			group.Conditions = append(group.Conditions, claim.condition())
		}
	}
	// Karpenter initializes only a Ready node. Such nodes are added only if nothing has failed, because they would
	// otherwise make the pool look healthy.
	if len(group.Conditions)+len(group.CapacityErrors) == 0 {
		group.Instances = evidence.Known(ready)
	}
	return group
}

// condition returns the condition that the claim is still waiting for.
func (c *claim) condition() evidence.Condition {
	condition := evidence.Condition{
		Object:   "NodeClaim/" + c.name,
		Instance: c.instance,
		Type:     c.waitsFor,
		Status:   "Unknown",
		Reason:   "NodeNotFound",
		Message:  c.last.message,
		Since:    c.last.at,
		From:     c.last.place,
	}
	if c.waitsFor == "Initialized" {
		condition.Reason = "AwaitingReconciliation"
	}
	if c.timedOut {
		condition.Status = "False"
	}
	return condition
}
