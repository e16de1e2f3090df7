package toollog

// This file turns the errors of Terraform, eksctl and CloudFormation into the status of node groups.

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
)

// toolWords has a word from every output of these tools. A text with none of them is not parsed.
var toolWords = keywords.New(append([]string{
	"│", "[ℹ", "[✖", "[✔", "[▶", "[!]", "[?]", "[x]", ".tf line ", "elapsed]", " complete after ", "AWS::",
	"Resource handler", "+ provider", "Node Group (", "Nodegroup ", "Scaling Group", "Launch Template", " at least ",
	"kubernetes cluster",
}, healthCodes...))

// IsProvisioning reports whether a text is the output of Terraform, eksctl, CloudFormation or the CDK, or a
// health issue from the EKS console.
func IsProvisioning(t Text) bool {
	isLikely := false
	toolWords.Each(t.Body, func(_, _ int) { isLikely = true })
	if !isLikely || t.hasOtherContent() {
		return false
	}
	isBoxed := strings.Contains(t.Body, "│")
	return slices.ContainsFunc(t.messages(), func(msg message) bool {
		// Any program may print "Error:".
		return msg.kind != errorLine || isBoxed || subjectOf(msg).resource != otherResource || len(issuesIn(msg)) > 0
	})
}

// provisioningReader reads the messages of one run of a tool, or of several runs in a row.
type provisioningReader struct {
	cluster string
	groups  []*evidence.Group
	// current is the group of the last error, which the lines below that error are about.
	current *evidence.Group
	// stackGroup is the node group of the last stack that eksctl mentioned.
	stackGroup string
	// lastWasUnrelated is true if the last error was not about nodes.
	lastWasUnrelated bool
}

// ReadProvisioning adds the failures that still stand at the end of the text.
func ReadProvisioning(builder *evidence.Builder, t Text) {
	var p provisioningReader
	for _, msg := range t.messages() {
		p.read(msg)
	}
	builder.Cluster.Name = cmp.Or(builder.Cluster.Name, p.cluster)
	t.setRegion(&builder.Cluster)
	addGroups(builder, p.groups)
}

// addGroups merges what a text says of its groups into what is known of them.
func addGroups(builder *evidence.Builder, groups []*evidence.Group) {
	// The group without a name goes last. The builder would otherwise give it the name of the next one.
	slices.SortStableFunc(groups, func(x, y *evidence.Group) int { return cmp.Compare(y.Name, x.Name) })
	for _, found := range groups {
		group := builder.Group(found.Name)
		group.Status = cmp.Or(group.Status, found.Status)
		group.Address = cmp.Or(group.Address, found.Address)
		group.ScalingGroup = cmp.Or(group.ScalingGroup, found.ScalingGroup)
		group.Conditions = append(group.Conditions, found.Conditions...)
		group.CapacityErrors = append(group.CapacityErrors, found.CapacityErrors...)
		addKnown(&group.Issues, found.Issues.Value)
		addKnown(&group.Activities, found.Activities.Value)
		addKnown(&group.Instances, found.Instances.Value)
	}
}

// addKnown appends to a list that may be unknown, and marks it as known. With nothing to append, it stays unknown.
func addKnown[T any](fact *evidence.Fact[[]T], more []T) {
	if len(more) > 0 {
		*fact = evidence.Known(append(fact.Value, more...))
	}
}

var (
	// eksctlStack captures the cluster and the node group in: stack "eksctl-prod-nodegroup-workers".
	eksctlStack = regexp.MustCompile(`stack \\?"eksctl-([\w-]+?)-nodegroup-([\w-]+)`)
	// eksctlCluster captures the cluster in: creating EKS cluster "prod".
	eksctlCluster = regexp.MustCompile(`(?:EKS cluster|for cluster|in cluster) "([^"]+)"|--cluster[= ]([\w-]+)`)
	// eksctlSuccess captures the node group in: nodegroup "workers" has 2 node(s).
	eksctlSuccess = regexp.MustCompile(`nodegroup "([^"]+)" has [1-9]\d* node`)
	// completed captures the address and the name in: aws_eks_node_group.a: Creation complete after 2m [id=prod:a].
	completed = regexp.MustCompile(
		`(\S+): (?:Creation|Modifications) complete after \S+ \[id=(?:[^:\]]*:)?([^\]]*)`)
	// withAddress captures the address in the line under Terraform's error: "with aws_eks_node_group.a,".
	withAddress = regexp.MustCompile(`^with (\S+\.\S+),$`)
	// stackFailure matches "CREATE_FAILED".
	stackFailure = regexp.MustCompile(`(?:CREATE|UPDATE|DELETE)_FAILED`)
	// groupState captures a node group's status in: unexpected state 'CREATE_FAILED'.
	groupState = lex.AnyOf(
		`(?:unexpected state|last state:) '(CREATE_FAILED|DELETE_FAILED|DEGRADED|CREATING)'`,
		`information about (CREATE_FAILED)`,
	)
	// apiError captures the code and the message in: InvalidParameterException: Subnets are required.
	apiError = regexp.MustCompile(`\b(Invalid(?:Parameter|Request)Exception|AccessDeniedException|` +
		`ResourceLimitExceededException): (.*?)(?: \{ ?RespMetadata.*| status code: .*)?$`)
	// handlerMessage captures the reason in: Resource handler returned message: "Subnets are required (Service: Eks.
	handlerMessage = regexp.MustCompile(
		`Resource handler returned message: \\?"(.*?)(?: \(Service: |\\?" \(RequestToken|$)`)
	// stackReason captures the reason in: CREATE_FAILED | AWS::EKS::Nodegroup | Workers Subnets are required.
	stackReason = regexp.MustCompile(`_FAILED[\s|–-]*(?:AWS::\S+[\s|]+\S+(?: \(\w+\))?)?[\s"]*(.*?)"?$`)
	// oldActivity captures the reason in a scaling activity, as older Terraform prints it: StatusMessage: "Failed".
	oldActivity = regexp.MustCompile(`StatusMessage: "([^"]*)`)
)

// read takes in the next message. If it reports a failure of nodes, it finds their group and records the failure there.
func (p *provisioningReader) read(msg message) {
	if msg.kind == terraformProgress {
		p.readProgress(msg)
		return
	}
	p.readNames(msg)
	about := subjectOf(msg)
	isEvent := msg.kind == stackEventLine || msg.kind == eksctlLine
	hasType := strings.Contains(msg.text, "AWS::")
	isHarmlessEvent := isEvent && hasType && !stackFailure.MatchString(msg.text)
	if isHarmlessEvent || strings.Contains(msg.text, "Resource creation cancelled") {
		return
	}
	p.cluster = cmp.Or(p.cluster, about.cluster)
	issues := issuesIn(msg)
	if about.resource == otherResource && msg.kind != healthIssue {
		// Add-ons and clusters have health issues too, with some of the same codes.
		isUnrelated := hasType || lex.Contains(msg.text, "EKS Add-On", "EKS Cluster (", "EKS Fargate")
		issues = slices.DeleteFunc(issues, func(i evidence.Issue) bool {
			return isUnrelated || slices.Contains(commonCodes, i.Code)
		})
		if len(issues) == 0 {
			p.readOther(msg, isUnrelated)
			return
		}
	}
	// A health issue on a line of its own belongs to the error above it, which may be about an add-on.
	if msg.kind == healthIssue && p.lastWasUnrelated && issues[0].Code != joinFailure {
		return
	}
	if msg.kind != healthIssue || p.current == nil {
		p.current = p.group(cmp.Or(about.group, p.stackGroup))
	}
	p.lastWasUnrelated = false
	// Only an EKS node group has health issues. In these messages, such a code belongs to another service.
	if about.resource == scalingGroup || about.resource == launchTemplate || about.resource == awaitedNodes {
		issues = nil
	}
	p.readFailure(msg, about, issues)
}

// readOther reads an error that mentions no node group. If EKS gave it and it is about nodes, it belongs to the
// node group of the last stack.
func (p *provisioningReader) readOther(msg message, isUnrelated bool) {
	reason := firstCapture(handlerMessage, msg.text)
	if !isUnrelated && strings.Contains(msg.text, "(Service: Eks") && aboutNodes.MatchString(reason) {
		p.current = p.group(p.stackGroup)
		p.readFailure(msg, subject{resource: nodeGroup}, nil)
	} else if msg.kind == errorLine {
		p.current = nil
		p.lastWasUnrelated = true
	}
}

// readNames takes the names of the cluster and the node group from eksctl's lines.
func (p *provisioningReader) readNames(msg message) {
	if msg.kind != eksctlLine && msg.kind != errorLine {
		return
	}
	if match := eksctlStack.FindStringSubmatch(msg.text); match != nil {
		p.cluster = cmp.Or(p.cluster, unlessHidden(match[1]))
		p.stackGroup = unlessHidden(match[2])
	}
	p.cluster = cmp.Or(p.cluster, unlessHidden(firstCapture(eksctlCluster, msg.text)))
	if name := firstCapture(eksctlSuccess, msg.text); name != "" {
		p.forget(func(g *evidence.Group) bool { return g.Name == name })
	}
}

// readProgress takes the address of a failed resource from Terraform, and notes a resource that it has now
// created.
func (p *provisioningReader) readProgress(msg message) {
	if failed := firstCapture(withAddress, msg.text); failed != "" && p.current != nil {
		p.current.Address = cmp.Or(p.current.Address, failed)
	}
	const address, name = 1, 2
	done := completed.FindStringSubmatch(msg.text)
	if done != nil && lex.Contains(done[address], "aws_eks_node_group.", "aws_autoscaling_group.") {
		p.forget(func(g *evidence.Group) bool { return g.Address == done[address] || g.Name == done[name] })
	}
}

// forget drops the failures of the node groups that a later run has created.
func (p *provisioningReader) forget(isMade func(*evidence.Group) bool) {
	p.groups = slices.DeleteFunc(p.groups, isMade)
	p.current = nil
}

// group returns the node group with this name, and adds it on first use. Past maxGroups, it returns a group that is not
// kept.
func (p *provisioningReader) group(name string) *evidence.Group {
	// No name means the first group, because the CDK repeats an error in its summary without the group's name.
	at := slices.IndexFunc(p.groups, func(g *evidence.Group) bool { return g.Name == name || name == "" })
	if at >= 0 {
		return p.groups[at]
	}
	group := &evidence.Group{Name: name}
	if len(p.groups) < maxGroups {
		p.groups = append(p.groups, group)
	}
	return group
}

// readFailure records an error in the current node group.
func (p *provisioningReader) readFailure(msg message, about subject, issues []evidence.Issue) {
	group := p.current
	reason := reasonOf(msg, about)
	place := msg.placeAt(about.reasonStart)
	switch {
	// eksctl has waited in vain for nodes, or CloudFormation for their signals.
	case about.resource == awaitedNodes, lex.Contains(reason, "SUCCESS signal(s)", "FAILURE signal"):
		waited := evidence.Condition{
			Object:  "nodegroup/" + group.Name,
			Type:    "Ready",
			Status:  "False",
			Reason:  "NodesNotReady",
			Message: reason,
			From:    place,
		}
		group.Conditions = []evidence.Condition{waited}
	case about.resource == scalingGroup, about.resource == launchTemplate:
		if about.resource == scalingGroup {
			group.ScalingGroup = cmp.Or(group.ScalingGroup, about.group)
		}
		if !isUnrelatedToNodes(reason) {
			group.Activities = evidence.Known([]evidence.Activity{{Status: "Failed", Message: reason, From: place}})
		}
	default:
		group.Status = cmp.Or(firstCapture(groupState, msg.text), stackFailure.FindString(msg.text), group.Status)
		if len(issues) == 0 {
			issues = refusalIn(msg, reason, place)
		}
	}
	for _, issue := range issues {
		isRepeat := func(have evidence.Issue) bool { return have.Code == issue.Code && have.Message == issue.Message }
		if len(group.Issues.Value) < maxPerGroup && !slices.ContainsFunc(group.Issues.Value, isRepeat) {
			group.Issues = evidence.Known(append(group.Issues.Value, issue))
		}
	}
}

// reasonOf returns AWS's reason in a message, without the tool's words around it.
func reasonOf(msg message, about subject) string {
	if about.resource == awaitedNodes {
		return singleSpaced(msg.text[max(0, strings.Index(msg.text, "timed out")):])
	}
	return singleSpaced(cmp.Or(firstCapture(handlerMessage, msg.text), firstCapture(oldActivity, msg.text),
		firstCapture(stackReason, msg.text), msg.text[about.reasonStart:]))
}

// isUnrelatedToNodes reports whether an error says nothing about nodes: a name is already taken, or the tool could
// not reach AWS.
func isUnrelatedToNodes(reason string) bool {
	unreached := errkind.NoConnection | errkind.NoSuchHost | errkind.NoCredentials
	return reason == "" || errkind.Of(reason).Kind&unreached != 0 ||
		lex.Contains(reason, "AlreadyExists", "already exists", "ExpiredToken", "context canceled")
}

// refusalIn returns EKS's refusal to create or update a node group as an issue. It has no health code, so the
// API's error code is used.
func refusalIn(msg message, reason string, place evidence.Place) []evidence.Issue {
	if isUnrelatedToNodes(reason) {
		return nil
	}
	if match := apiError.FindStringSubmatch(singleSpaced(msg.text)); match != nil {
		return []evidence.Issue{{Code: match[1], Message: match[2], From: place}}
	}
	if lex.Contains(msg.text, "(Service: Eks", "(Service: AmazonEKS") {
		return []evidence.Issue{{Code: "InvalidRequestException", Message: reason, From: place}}
	}
	return nil
}
