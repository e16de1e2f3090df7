package iamdoc

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// endpointActions holds, by service, the calls that a node makes through its VPC endpoint.
var endpointActions = map[string][]string{
	"ec2":      {"ec2:DescribeInstances"},
	"ecr.api":  {"ecr:GetAuthorizationToken"},
	"ecr.dkr":  {"ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"},
	"eks":      {"eks:DescribeCluster"},
	"eks-auth": {"eks-auth:AssumeRoleForPodIdentity"},
	"s3":       {"s3:GetObject"},
	"sts":      {"sts:AssumeRoleWithWebIdentity"},
}

// match says how surely a statement holds for a call.
type match int

const (
	never match = iota
	maybe
	always
)

// EndpointDecisions returns what a VPC endpoint's policy does to the calls of a node that it does not
// allow outright. A call is Undecided where a condition, a principal or an unknown resource decides.
func EndpointDecisions(policy, service, region string) map[string]evidence.Decision {
	statements, err := Statements(policy)
	if err != nil {
		return nil // an endpoint with no policy allows everything
	}
	var decisions map[string]evidence.Decision
	for _, action := range endpointActions[service] {
		var resource string
		if service == "s3" {
			resource = "arn:" + awsname.PartitionOf(region).ID + ":s3:::" + awsname.LayerBucket(region) + "/layer"
		}
		if decision := decide(statements, action, resource); decision != evidence.Allowed {
			if decisions == nil {
				decisions = map[string]evidence.Decision{}
			}
			decisions[action] = decision
		}
	}
	return decisions
}

func decide(statements []Statement, action, resource string) evidence.Decision {
	var allowed, denied match
	for _, s := range statements {
		if s.Allows() {
			allowed = max(allowed, s.holdsFor(action, resource))
		} else {
			denied = max(denied, s.holdsFor(action, resource))
		}
	}
	switch {
	case denied == always:
		return evidence.ExplicitDeny
	case allowed == never:
		return evidence.ImplicitDeny
	case allowed == always && denied == never:
		return evidence.Allowed
	}
	return evidence.Undecided
}

// holdsFor takes an empty resource for one that is not known.
func (s Statement) holdsFor(action, resource string) match {
	if !s.Covers(action) {
		return never
	}
	holds := matchResource(s.Resource, resource)
	if len(s.NotResource) > 0 {
		holds = always - matchResource(s.NotResource, resource)
	}
	if len(s.Condition) > len("{}") || !slices.Contains(s.Principal["AWS"], "*") {
		return min(holds, maybe)
	}
	return holds
}

func matchResource(listed json.RawMessage, resource string) match {
	var patterns oneOrMany[string]
	if len(listed) == 0 || json.Unmarshal(listed, &patterns) != nil {
		return maybe
	}
	best := never
	for _, pattern := range patterns {
		switch {
		case pattern == "*":
			return always
		case resource == "", strings.Contains(pattern, "${"):
			best = maybe
		case wildcardPattern(pattern).MatchString(resource):
			return always
		}
	}
	return best
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

// wildcardPattern lets a star cross slashes, as IAM's does.
func wildcardPattern(pattern string) *regexp.Regexp {
	return regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(pattern)) + "$")
}
