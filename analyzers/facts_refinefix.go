package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

// This file replaces the general fix for an error in a log with one that fits what was read of the account. The
// log says only that a call failed. The account shows where, and what is in order already.

// refineFix refines the fix of a fault that comes from a log, by the first of its lines.
func refineFix(p *pass, f *fault) {
	if len(f.logLines) > 0 {
		refineFixForLine(p, f, f.logLines[0])
	}
}

func refineFixForLine(p *pass, f *fault, line *logs.Entry) {
	switch cause := line.Cause; {
	case cause.Kind&(errkind.NoConnection|errkind.NoSuchHost) != 0:
		refineNetworkFix(p, f, destinationOf(cause), cause.Kind)
	case cause.Kind == errkind.Denied:
		refineDenialFix(p, f, line, cause.Action)
	case isRefusedPull(cause):
		refinePullFix(p, f, line)
	case p.rule.id == "aws-api-unreachable":
		refineNetworkFix(p, f, "ec2", errkind.TimedOut) // its lines that name no error are all about EC2
	case p.rule.id == "node-role-permissions":
		refineDenialFix(p, f, line, namedAction.FindString(line.Message))
	}
}

// namedAction matches an IAM action in a message, such as ec2:DescribeInstances.
var namedAction = regexp.MustCompile(`\b(?:ec2|ecr|eks):[A-Z]\w+`)

// destinationOf names the host of an error as network paths name it. It is empty if no path leads there.
func destinationOf(cause errkind.Cause) string {
	switch {
	case cause.Peer == errkind.APIServer:
		return netpath.APIServer
	case cause.Service == "ECR" && cause.Peer == errkind.Registry:
		return "ecr.dkr"
	case cause.Service == "ECR":
		return "ecr.api"
	}
	return strings.ToLower(cause.Service)
}

// pathTo returns an instance's path to a destination.
func pathTo(p *pass, destination string) (netpath.Path, bool) {
	for _, from := range tracePaths(p) {
		for _, path := range from.paths {
			if path.To == destination {
				return path, true
			}
		}
	}
	return netpath.Path{}, false
}

// refineNetworkFix names the hop that blocks the path to a destination, or the first hop that cannot be read. For
// a name that does not resolve, only the hops that take part in DNS count.
func refineNetworkFix(p *pass, f *fault, destination string, kind errkind.Kind) {
	path, traced := pathTo(p, destination)
	if !traced {
		return
	}
	if kind == errkind.NoSuchHost {
		path.Hops = slices.DeleteFunc(slices.Clone(path.Hops), func(hop netpath.Hop) bool { return !hop.Resolves })
	}
	block, blocked := path.Block()
	unread, hasUnread := path.FirstOpaqueHop()
	switch {
	case blocked:
		f.fix = block.Problem + " Fix that first."
	case hasUnread:
		f.fix = checkHopByHand(unread)
		f.evidence = append(slices.Clone(f.evidence), Evidence{Source: unread.Name, Text: unread.Note})
	case path.Status() == netpath.Open && kind != errkind.NoSuchHost:
		f.fix = "The routes, security groups and network ACLs now let this traffic through. Look for a firewall or a " +
			"proxy setting on the node, or for a change to the network since the error was logged."
	}
}

// checkHopByHand is the fix for a hop whose configuration cannot be read from this account.
func checkHopByHand(hop netpath.Hop) string {
	who := "Check " + hopInWords(hop)
	if hop.Owner != "" {
		who = "Ask the owner of the account " + hop.Owner + " to check " + hopInWords(hop)
	}
	if hop.Resolves {
		return who + ": the name must resolve to an address that answers the nodes on TCP 443."
	}
	return who + ", where the path can no longer be followed. It must carry TCP 443 from the nodes, " +
		"and the replies back. Reachability Analyzer can trace it."
}

// allowInEndpoint is the fix for a VPC endpoint whose policy denies some of the node's calls.
func allowInEndpoint(p *pass, endpoint netpath.Hop, service string) string {
	calls := joinWords(endpoint.Actions)
	if service == "s3" {
		// ECR signs the request for a layer itself, so a condition on the caller's account fails.
		calls += " on " + arnIn(p.cluster, "s3:::"+awsname.LayerBucket(p.cluster.Region)+"/*") + ", for any principal,"
	}
	if service == "ecr.dkr" {
		calls += " on the repositories of the system images (EKS's own are in one of AWS's accounts)"
	}
	return "Allow " + calls + " in the policy of the VPC endpoint " + endpoint.Resource +
		". The role's own policies cannot override it."
}

// endpointOf returns the VPC endpoint on the way to a service, and whether its policy denies a call of
// the node's, or may.
func endpointOf(p *pass, service string) (endpoint netpath.Hop, limits bool) {
	path, _ := pathTo(p, service)
	for _, hop := range path.Hops {
		if strings.HasPrefix(hop.Resource, "vpce-") {
			return hop, len(hop.Actions) > 0
		}
	}
	return netpath.Hop{}, false
}

// blameEndpoint makes a VPC endpoint's policy the fault's fix. The fix starts with lead.
// The service may be empty, and adds advice only for S3 and ECR.
func blameEndpoint(p *pass, f *fault, lead string, endpoint netpath.Hop, service string) {
	f.fix = lead + allowInEndpoint(p, endpoint, service)
	f.cloudTrail = bySetting(endpoint.Resource, "ec2:ModifyVpcEndpoint", "PolicyDocument")
}

// serviceOfAction names the VPC endpoint through which an IAM action is called.
func serviceOfAction(action string) string {
	service, _, _ := strings.Cut(action, ":")
	switch {
	case action == "ecr:GetAuthorizationToken":
		return "ecr.api"
	case service == "ecr":
		return "ecr.dkr"
	}
	return service
}

// refineDenialFix says which policy denies a call, if the error does not say so itself.
func refineDenialFix(p *pass, f *fault, line *logs.Entry, action string) {
	namedPolicy := line.Cause.Policy
	endpoint, endpointMayDeny := endpointOf(p, serviceOfAction(action))
	errorNamesEndpoint := namedPolicy.Kind == errkind.EndpointPolicy && endpoint.Resource != ""
	endpointDenies := endpoint.Status == netpath.Blocked && slices.Contains(endpoint.Actions, action)
	endpoint.Actions = []string{action}
	if errorNamesEndpoint || endpointDenies {
		blameEndpoint(p, f, "", endpoint, "")
		return
	}
	if untrusted := missingTrust(p); action == "sts:AssumeRoleWithWebIdentity" && len(untrusted) > 0 {
		f.fix = untrusted[0].fix
		f.cloudTrail = untrusted[0].cloudTrail
		f.evidence = slices.Concat(f.evidence, untrusted[0].evidence)
		return
	}
	caller := callerOf(p, line)
	errorNamesOtherPolicy := namedPolicy.Kind != "" && namedPolicy.Kind != errkind.IdentityPolicy
	if caller == "" || errorNamesOtherPolicy {
		return
	}
	role := awsname.LastPart(caller)
	// The decision is what IAM's policy simulator says of the call now.
	switch decision := p.cluster.Roles[caller].Decisions[action]; {
	case decision == evidence.BoundaryDeny, decision == evidence.ExplicitDeny:
		f.fix = liftDenial(p.cluster, caller, []string{action})
	case namedPolicy.Explicit:
		f.fix = "Remove the Deny statement for " + action + " from the policies of the role " + role + "."
	case decision == evidence.Allowed && namedPolicy.Kind == errkind.IdentityPolicy:
		f.fix = "Add no permission. The role " + role + " allows " + action +
			" now, but did not when this error was logged."
	case decision == evidence.Allowed && endpointMayDeny:
		blameEndpoint(p, f, "The role "+role+" allows this already. ", endpoint, "")
	case decision == evidence.Allowed:
		f.fix = "The role " + role + " allows " + action + " already. Find the denied call in CloudTrail. " +
			"Its error says which policy denied it, such as a service control policy with a condition."
	case decision == evidence.OrganizationDeny:
		f.fix = "Ask the owner of your AWS Organization to allow " + action + " in the service control policy. " +
			"The role's own policies cannot override it."
	case decision == evidence.ImplicitDeny && caller != p.launch.role:
		f.fix += " That role is " + role + "."
	}
	if len(f.cloudTrail.Resources) == 0 && caller != p.launch.role {
		f.cloudTrail = blameRole(p, caller)
	}
}

// callerOf returns the ARN of the role that made a call: the node's or aws-node's own. It is empty for any other.
func callerOf(p *pass, line *logs.Entry) string {
	kubernetes := &p.cluster.Kubernetes
	if _, caller, isNamed := strings.Cut(line.Message, ":assumed-role/"); isNamed {
		for _, arn := range []string{p.launch.role, kubernetes.CNIRole} {
			if strings.HasPrefix(caller, awsname.LastPart(arn)+"/") {
				return arn
			}
		}
		return ""
	}
	hasOwnRole, isKnown := kubernetes.CNIOwnRole.Get()
	if line.Speaker == logs.Plugin && (hasOwnRole || !isKnown) {
		return kubernetes.CNIRole
	}
	return p.launch.role
}

func isRefusedPull(cause errkind.Cause) bool {
	return cause.Kind == errkind.NoCredentials && strings.HasPrefix(cause.Words, "403")
}

// refinePullFix handles a refused image pull by a role that is allowed to pull. The policy of a VPC endpoint
// or of the repository must then be at fault.
func refinePullFix(p *pass, f *fault, line *logs.Entry) {
	mayNot := func(action string) bool { return p.cluster.Roles[p.launch.role].Decisions[action] != evidence.Allowed }
	if slices.ContainsFunc(evidence.PullActions, mayNot) {
		return
	}
	services := []string{"ecr.dkr", "ecr.api"}
	if line.Cause.Service == "S3" || strings.Contains(line.Message, "/blobs/") {
		services = []string{"s3", "ecr.dkr"}
	}
	lead := "The role " + awsname.LastPart(p.launch.role) + " is allowed to pull images already. "
	for _, service := range services {
		if endpoint, limited := endpointOf(p, service); limited {
			blameEndpoint(p, f, lead, endpoint, service)
			return
		}
	}
	f.fix = lead + "Check the repository's policy, and that the registry is the one for this region."
}

// opaqueHopKinds says what a hop that cannot be read is, by the start of its ID. A longer start comes first.
var opaqueHopKinds = []struct{ prefix, kind string }{
	{"rslvr-rr-", "Resolver rule"},
	{"tgw-attach-", "transit gateway attachment"},
	{"tgw-rtb-", "transit gateway route table"},
	{"tgw-", "transit gateway"},
	{"pcx-", "VPC peering connection"},
	{"vgw-", "virtual private gateway"},
	{"vpce-", "VPC endpoint"},
	{"eni-", "network interface"},
	{"nat-", "NAT gateway"},
}

// hopInWords puts the kind of resource before a hop's ID, as in "the transit gateway tgw-0a1b".
func hopInWords(hop netpath.Hop) string {
	for _, known := range opaqueHopKinds {
		if strings.HasPrefix(hop.Name, known.prefix) {
			return "the " + known.kind + " " + hop.Name
		}
	}
	return hop.Name
}
