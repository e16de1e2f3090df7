package iamdoc

import (
	"encoding/json"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// This file decides what a VPC endpoint's policy does to the calls that a node makes.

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

// match says how certainly a statement applies to a call. A greater value is more certain.
type match int

const (
	never match = iota
	maybe
	always
)

// negated swaps never and always.
func (m match) negated() match { return always - m }

// EndpointDecisions returns a decision for each of a node's calls that the policy does not certainly allow. A
// call is Undecided if it depends on a condition, on the principal or on a resource that is not known.
func EndpointDecisions(policy, service, region string) map[string]evidence.Decision {
	statements, err := Statements(policy)
	if err != nil {
		return nil // an endpoint with no policy allows everything
	}
	var decisions map[string]evidence.Decision
	for _, action := range endpointActions[service] {
		var resource string
		if service == "s3" {
			// The object's name is made up. It stands for any image layer in ECR's bucket.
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
	for _, statement := range statements {
		if statement.Allows() {
			allowed = max(allowed, statement.appliesTo(action, resource))
		} else {
			denied = max(denied, statement.appliesTo(action, resource))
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

// appliesTo says whether the statement applies to a call. An empty resource is one that is not known.
func (s Statement) appliesTo(action, resource string) match {
	if !s.Covers(action) {
		return never
	}
	applies := matchResource(s.Resource, resource)
	if len(s.NotResource) > 0 {
		applies = matchResource(s.NotResource, resource).negated()
	}
	hasCondition := len(s.Condition) > len("{}")
	if hasCondition || !s.isForAnyone() {
		return min(applies, maybe)
	}
	return applies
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
		case resource == "", strings.Contains(pattern, "${"): // We do not know the value of a policy variable.
			best = maybe
		case wildcardPattern(pattern).MatchString(resource):
			return always
		}
	}
	return best
}

var wildcards = strings.NewReplacer(`\*`, ".*", `\?`, ".")

// wildcardPattern compiles an IAM resource pattern, in which a star also matches slashes.
func wildcardPattern(pattern string) *regexp.Regexp {
	return regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(pattern)) + "$")
}
