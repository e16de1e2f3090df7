package analyzers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

// locate replaces the general fix for a logged error with one that fits what was read of the account.
// A log says that a call failed. The account says where, and what is in order already.
func locate(p *pass, f *fault) {
	if len(f.logLines) > 0 {
		locateLine(p, f, f.logLines[0])
	}
}

func locateLine(p *pass, f *fault, line *logs.Entry) {
	switch cause := line.Cause; {
	case cause.Kind&(errkind.NoConnection|errkind.NoSuchHost) != 0:
		locateOnPath(p, f, destinationOf(cause), cause.Kind)
	case cause.Kind == errkind.Denied:
		locateDenial(p, f, line, cause.Action)
	case isRefusedPull(cause):
		locateRefusedPull(p, f, line)
	case p.rule.id == "aws-api-unreachable":
		locateOnPath(p, f, "ec2", errkind.TimedOut) // its lines that name no error are all about EC2
	case p.rule.id == "node-role-permissions":
		locateDenial(p, f, line, namedAction.FindString(line.Message))
	}
}

var namedAction = regexp.MustCompile(`\b(?:ec2|ecr|eks):[A-Z]\w+`)

// destinationOf names a peer as its path does. It is empty for one whose path is not traced.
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
	for _, from := range p.trace() {
		for _, path := range from.paths {
			if path.To == destination {
				return path, true
			}
		}
	}
	return netpath.Path{}, false
}

func locateOnPath(p *pass, f *fault, destination string, kind errkind.Kind) {
	path, traced := pathTo(p, destination)
	if !traced {
		return
	}
	if kind == errkind.NoSuchHost {
		path.Hops = slices.DeleteFunc(slices.Clone(path.Hops), func(hop netpath.Hop) bool { return !hop.Resolves })
	}
	block, blocked := path.Block()
	unseen, hidden := path.Unseen()
	switch {
	case blocked:
		f.fix = "Open the way at " + block.Name + ", where " + block.Note + "."
	case hidden:
		f.fix = lookAt(unseen)
		f.evidence = append(slices.Clone(f.evidence), Evidence{Source: unseen.Name, Text: unseen.Note})
	case path.Status() == netpath.Open && kind != errkind.NoSuchHost:
		f.fix = "The routes, security groups and network ACLs now let this traffic through. Look for a firewall or " +
			"a proxy setting on the node, or for a change to the network since the error was logged."
	}
}

// lookAt says what to check at a hop that cannot be seen through.
func lookAt(hop netpath.Hop) string {
	who := "Check " + hop.Name
	if hop.Owner != "" {
		who = "Ask the owner of the account " + hop.Owner + " to check " + hop.Name
	}
	if hop.Resolves {
		return who + ": the name must resolve to an address that answers the nodes on TCP 443."
	}
	return who + ", where the path can no longer be followed. It must carry TCP 443 from the nodes, and the " +
		"replies back. Reachability Analyzer can trace it."
}

// allowInEndpoint is the fix for a VPC endpoint's policy.
func allowInEndpoint(p *pass, endpoint netpath.Hop, service string) string {
	calls := list(endpoint.Actions)
	if service == "s3" {
		// ECR signs the request for a layer itself, so a condition on the caller's account fails.
		calls += " on " + p.arn("s3:::"+awsname.LayerBucket(p.cluster.Region)+"/*") + ", for any principal,"
	}
	if service == "ecr.dkr" {
		calls += " on the repositories of the system images, which for EKS's own are in an account of AWS's,"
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

// blameEndpoint sends a fault's fix to a VPC endpoint's policy.
func blameEndpoint(p *pass, f *fault, lead string, endpoint netpath.Hop, service string) {
	f.fix = lead + allowInEndpoint(p, endpoint, service)
	f.blames = bySetting(endpoint.Resource, "ec2:ModifyVpcEndpoint", "PolicyDocument")
}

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

// locateDenial says which policy denies a call, where the error does not.
func locateDenial(p *pass, f *fault, line *logs.Entry, action string) {
	stated := line.Cause.Policy
	endpoint, limited := endpointOf(p, serviceOfAction(action))
	deniesIt := endpoint.Status == netpath.Blocked && slices.Contains(endpoint.Actions, action)
	endpoint.Actions = []string{action}
	if (stated.Kind == errkind.EndpointPolicy && endpoint.Resource != "") || deniesIt {
		blameEndpoint(p, f, "", endpoint, "")
		return
	}
	if untrusted := missingTrust(p); action == "sts:AssumeRoleWithWebIdentity" && len(untrusted) > 0 {
		f.fix = untrusted[0].fix
		f.blames = untrusted[0].blames
		f.evidence = slices.Concat(f.evidence, untrusted[0].evidence)
		return
	}
	arn := callerOf(p, line)
	if arn == "" || (stated.Kind != "" && stated.Kind != errkind.IdentityPolicy) {
		return
	}
	role := nameOf(arn)
	switch decision := p.cluster.Roles[arn].Decisions[action]; {
	case decision == evidence.BoundaryDeny, decision == evidence.ExplicitDeny:
		f.fix = liftDenial(p, arn, action)
	case stated.Explicit:
		f.fix = "Remove the Deny statement for " + action + " from the policies of the role " + role + "."
	case decision == evidence.Allowed && stated.Kind == errkind.IdentityPolicy:
		f.fix = "Grant nothing: the role " + role + " allows " + action + " now, and did not when this was logged."
	case decision == evidence.Allowed && limited:
		blameEndpoint(p, f, "The role "+role+" allows this already. ", endpoint, "")
	case decision == evidence.Allowed:
		f.fix = "The role " + role + " allows " + action + " already. Find the denied call in CloudTrail: its error " +
			"names the policy, such as a service control policy with a condition."
	case decision == evidence.OrganizationDeny:
		f.fix = "Ask the owner of your AWS Organization to allow " + action + " in the service control policy. " +
			"The role's own policies cannot override it."
	case decision == evidence.ImplicitDeny && arn != p.launch.role:
		f.fix += " That role is " + role + "."
	}
	if len(f.blames.Resources) == 0 && arn != p.launch.role {
		f.blames = blameRole(p, arn)
	}
}

// callerOf returns the ARN of the role that made a call: the node's or aws-node's own. It is empty for any other.
func callerOf(p *pass, line *logs.Entry) string {
	shown := &p.cluster.Kubernetes
	if _, caller, named := strings.Cut(line.Message, ":assumed-role/"); named {
		for _, arn := range []string{p.launch.role, shown.CNIRole} {
			if strings.HasPrefix(caller, nameOf(arn)+"/") {
				return arn
			}
		}
		return ""
	}
	if own, known := shown.CNIOwnRole.Get(); line.Speaker == logs.Plugin && (own || !known) {
		return shown.CNIRole
	}
	return p.launch.role
}

// liftDenial is the fix for actions that a Deny statement or a permissions boundary keeps from a role.
func liftDenial(p *pass, arn, action string, more ...string) string {
	role := p.cluster.Roles[arn]
	actions := list(append([]string{action}, more...))
	if role.Decisions[action] == evidence.BoundaryDeny {
		boundary := cmp.Or(nameOf(role.Boundary), "the policy")
		return "Allow " + actions + " in " + boundary + ", the permissions boundary of " + nameOf(arn) +
			". The role's own policies cannot override it."
	}
	policy := "the policy"
	if name := role.DeniedBy[action]; name != "" {
		policy += " " + name
	}
	return "Remove the Deny statement for " + actions + " from " + policy + " of the role " + nameOf(arn) + "."
}

func isRefusedPull(cause errkind.Cause) bool {
	return cause.Kind == errkind.NoCredentials && strings.HasPrefix(cause.Words, "403")
}

// locateRefusedPull looks past a role that may pull, to the policies of the endpoints and the repository.
func locateRefusedPull(p *pass, f *fault, line *logs.Entry) {
	mayNot := func(action string) bool { return p.cluster.Roles[p.launch.role].Decisions[action] != evidence.Allowed }
	if slices.ContainsFunc(evidence.PullActions, mayNot) {
		return
	}
	services := []string{"ecr.dkr", "ecr.api"}
	if line.Cause.Service == "S3" || strings.Contains(line.Message, "/blobs/") {
		services = []string{"s3", "ecr.dkr"}
	}
	lead := "The role " + nameOf(p.launch.role) + " may pull images already. "
	for _, service := range services {
		if endpoint, limited := endpointOf(p, service); limited {
			blameEndpoint(p, f, lead, endpoint, service)
			return
		}
	}
	f.fix = lead + "Check the repository's policy, and that the registry is the one for this region."
}
