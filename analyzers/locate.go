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
	if len(f.logLines) == 0 {
		return
	}
	line := f.logLines[0]
	switch cause := line.Cause; {
	case cause.Kind&(errkind.NoConnection|errkind.NoSuchHost) != 0:
		locateOnPath(p, f, destinationOf(cause), cause.Kind)
	case cause.Kind == errkind.Denied:
		locateDenial(p, f, line, cause.Action)
	case isRefusedPull(cause):
		locateRefusedPull(p, f, line)
	case f.rule.id == "aws-api-unreachable":
		locateOnPath(p, f, "ec2", errkind.TimedOut) // its lines that name no error are all about EC2
	case f.rule.id == "node-role-permissions":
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
	return "Allow " + calls + " in the policy of the VPC endpoint " + endpoint.Resource +
		". The role's own policies cannot override it."
}

// limitingEndpoint returns the endpoint on the way to a service whose policy denies a call of the node's, or may.
func limitingEndpoint(p *pass, service string) (netpath.Hop, bool) {
	path, _ := pathTo(p, service)
	at := slices.IndexFunc(path.Hops, func(hop netpath.Hop) bool { return len(hop.Actions) > 0 })
	if at < 0 {
		return netpath.Hop{}, false
	}
	return path.Hops[at], true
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
	endpoint, limited := limitingEndpoint(p, serviceOfAction(action))
	if stated.Kind == errkind.EndpointPolicy && limited {
		endpoint.Actions = []string{action}
		f.fix = allowInEndpoint(p, endpoint, "")
	}
	namesOtherPolicy := stated.Explicit || (stated.Kind != "" && stated.Kind != errkind.IdentityPolicy)
	if namesOtherPolicy || !isNodeRolesCall(p, line) {
		return
	}
	role := nameOf(p.launch.role)
	switch decision := p.cluster.Roles[p.launch.role].Decisions[action]; {
	case decision == evidence.Allowed && stated.Kind == errkind.IdentityPolicy:
		f.fix = "Grant nothing: the role " + role + " allows " + action + " now, and did not when this was logged."
	case decision == evidence.Allowed && limited:
		endpoint.Actions = []string{action}
		f.fix = "The role " + role + " allows this already. " + allowInEndpoint(p, endpoint, "")
	case decision == evidence.Allowed:
		f.fix = "The role " + role + " allows " + action + " already. Find the denied call in CloudTrail: its error " +
			"names the policy, such as a service control policy with a condition."
	case decision == evidence.OrganizationDeny:
		f.fix = "Ask the owner of your AWS Organization to allow " + action + " in the service control policy. " +
			"The role's own policies cannot override it."
	case decision == evidence.BoundaryDeny, decision == evidence.ExplicitDeny:
		f.fix = liftDenial(p, action)
	}
}

// isNodeRolesCall is false for aws-node with a role of its own, and for a call that names another role.
func isNodeRolesCall(p *pass, line *logs.Entry) bool {
	if _, caller, named := strings.Cut(line.Message, ":assumed-role/"); named {
		return strings.HasPrefix(caller, nameOf(p.launch.role)+"/")
	}
	own, known := p.cluster.Kubernetes.CNIOwnRole.Get()
	return line.Speaker != logs.Plugin || (known && !own)
}

// liftDenial is the fix for an action that a Deny statement or a permissions boundary keeps from the node role.
func liftDenial(p *pass, action string, more ...string) string {
	role := p.cluster.Roles[p.launch.role]
	actions := list(append([]string{action}, more...))
	if role.Decisions[action] == evidence.BoundaryDeny {
		boundary := cmp.Or(nameOf(role.Boundary), "the policy")
		return "Allow " + actions + " in " + boundary + ", the permissions boundary of " + nameOf(p.launch.role) +
			". The role's own policies cannot override it."
	}
	policy := "the policy"
	if name := role.DeniedBy[action]; name != "" {
		policy += " " + name
	}
	return "Remove the Deny statement for " + actions + " from " + policy + " of the role " + nameOf(p.launch.role) + "."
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
	f.fix = "The role " + nameOf(p.launch.role) + " may pull images already. "
	for _, service := range services {
		if endpoint, limited := limitingEndpoint(p, service); limited {
			f.fix += allowInEndpoint(p, endpoint, service)
			return
		}
	}
	f.fix += "Check the repository's policy, and that the registry is the one for this region."
}
