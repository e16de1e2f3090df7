package collectors

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file asks IAM's policy simulator whether a role is allowed the actions that a node needs. The decision
// Undecided stands for a denial that cannot be trusted, because the simulator did not have all that it needs.

// mainRegistry is the AWS account whose ECR registry serves EKS's images in the mainRegistryRegions.
const mainRegistry = "602401143452"

// mainRegistryRegions are the commercial regions that are enabled by default. Each other region has a registry
// in an account of its own.
var mainRegistryRegions = []string{
	"ap-northeast-1", "ap-northeast-2", "ap-northeast-3", "ap-south-1", "ap-southeast-1", "ap-southeast-2",
	"ca-central-1", "eu-central-1", "eu-north-1", "eu-west-1", "eu-west-2", "eu-west-3",
	"sa-east-1", "us-east-1", "us-east-2", "us-west-1", "us-west-2",
}

func usesMainRegistry(region string) bool { return slices.Contains(mainRegistryRegions, region) }

// roleSimulator simulates the policies of one role.
type roleSimulator struct {
	reader  *regionReader
	cluster *evidence.Cluster
	notRead *gapList
	roleARN string
}

// allResources, as the resource of a simulation, stands for "*".
const allResources = ""

// decide returns a decision for each action. It first simulates the actions on all resources. A
// least-privilege policy fails that test, so it tries each denied action again on the resource that a node
// really uses.
func (s roleSimulator) decide(ctx context.Context, actions []string) (map[string]evidence.Decision, error) {
	decisions := map[string]evidence.Decision{}
	results, err := s.simulate(ctx, actions, allResources)
	deniedByResource := map[string][]string{}
	for _, result := range results {
		action := aws.ToString(result.EvalActionName)
		decisions[action] = s.decisionOf(ctx, result)
		resource := resourceUsedFor(action, s.cluster)
		if decisions[action] != evidence.Allowed && resource != "" {
			deniedByResource[resource] = append(deniedByResource[resource], action)
		}
	}
	for _, resource := range lists.SortedKeys(deniedByResource) {
		if retryErr := s.retryOnResource(ctx, deniedByResource[resource], resource, decisions); retryErr != nil {
			err = retryErr
		}
	}
	// In other regions we do not know the registry's account, and a policy may allow pulls from only that account.
	if !usesMainRegistry(s.cluster.Region) && decisions["ecr:GetAuthorizationToken"] == evidence.Allowed {
		for _, action := range evidence.PullActions {
			if decisions[action] == evidence.ImplicitDeny {
				decisions[action] = evidence.Undecided
			}
		}
	}
	return decisions, err
}

// retryOnResource simulates denied actions on one resource, and updates their decisions. If the simulation
// fails, it deletes them, because they are then unknown.
func (s roleSimulator) retryOnResource(
	ctx context.Context, actions []string, resource string, decisions map[string]evidence.Decision,
) error {
	results, err := s.simulate(ctx, actions, resource)
	if err != nil {
		for _, action := range actions {
			delete(decisions, action)
		}
		return err
	}
	for _, result := range results {
		action := aws.ToString(result.EvalActionName)
		decision := s.decisionOf(ctx, result)
		mayBeAllowed := decision == evidence.Allowed || decision == evidence.Undecided
		// For a service control policy, only the result on the real resource counts, whether it allows or denies.
		involvesOrganization := decision == evidence.OrganizationDeny || decisions[action] == evidence.OrganizationDeny
		if mayBeAllowed || involvesOrganization {
			decisions[action] = decision
		}
	}
	return nil
}

// denyingPolicies maps each action that is explicitly denied to the policy that denies it. After decide, the
// cache has the answer.
func (s roleSimulator) denyingPolicies(ctx context.Context, actions []string) map[string]string {
	results, _ := s.simulate(ctx, actions, allResources)
	policies := map[string]string{}
	for _, result := range results {
		isExplicit := result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeExplicitDeny
		if isExplicit && len(result.MatchedStatements) > 0 {
			policies[aws.ToString(result.EvalActionName)] = aws.ToString(result.MatchedStatements[0].SourcePolicyId)
		}
	}
	return policies
}

// resourceUsedFor returns the ARN of a resource on which a node uses the action, or "" if the action takes none.
func resourceUsedFor(action string, cluster *evidence.Cluster) string {
	arnOf := func(service, account, resource string) string {
		return fmt.Sprintf("arn:%s:%s:%s:%s:%s", cluster.Partition, service, cluster.Region, account, resource)
	}
	switch {
	case action == "eks:DescribeCluster":
		return arnOf("eks", cluster.Account, "cluster/"+cluster.Name)
	case action == "ecr:BatchGetImage", action == "ecr:GetDownloadUrlForLayer":
		return arnOf("ecr", mainRegistry, "repository/amazon-k8s-cni")
	case strings.HasPrefix(action, "ec2:") && !strings.HasPrefix(action, "ec2:Describe"):
		// The VPC CNI uses these actions on network interfaces. The ID is made up.
		return arnOf("ec2", cluster.Account, "network-interface/eni-00000000000000000")
	}
	return ""
}

// simulate asks about all the actions in one request. IAM refuses a list whose actions "require different
// authorization information", and does not document which those are, so it then asks about each action alone.
func (s roleSimulator) simulate(
	ctx context.Context, actions []string, resource string,
) ([]iamtypes.EvaluationResult, error) {
	results, err := s.request(ctx, actions, resource)
	if !hasCode(err, "InvalidInput") || len(actions) == 1 {
		return results, err
	}
	for _, action := range actions {
		result, err := s.request(ctx, []string{action}, resource)
		if err != nil {
			return nil, err
		}
		results = append(results, result...)
	}
	return results, nil
}

func (s roleSimulator) request(
	ctx context.Context, actions []string, resource string,
) ([]iamtypes.EvaluationResult, error) {
	key := fmt.Sprint(s.roleARN, actions, resource)
	return s.reader.regionCache.simulations.get(key, func() ([]iamtypes.EvaluationResult, error) {
		in := &iam.SimulatePrincipalPolicyInput{
			PolicySourceArn: &s.roleARN,
			ActionNames:     actions,
			ContextEntries: []iamtypes.ContextEntry{
				contextEntry("aws:RequestedRegion", s.reader.region),
				contextEntry("aws:PrincipalAccount", accountOf(s.roleARN)),
				contextEntry("aws:ResourceAccount", cmp.Or(accountOf(resource), accountOf(s.roleARN))),
			},
		}
		if resource != allResources {
			in.ResourceArns = []string{resource}
		}
		return allPages(ctx, iam.NewSimulatePrincipalPolicyPaginator(s.reader.iam, in),
			func(page *iam.SimulatePrincipalPolicyOutput) []iamtypes.EvaluationResult {
				return page.EvaluationResults
			})
	})
}

func contextEntry(key, value string) iamtypes.ContextEntry {
	return iamtypes.ContextEntry{
		ContextKeyName:   &key,
		ContextKeyType:   iamtypes.ContextKeyTypeEnumString,
		ContextKeyValues: []string{value},
	}
}

// accountOf returns the account ID in an ARN, or "" if the text is not an ARN.
func accountOf(resource string) string {
	parsed, _ := arn.Parse(resource)
	return parsed.AccountID
}

// decisionOf says whether the action is allowed, and if not, which kind of policy denies it.
func (s roleSimulator) decisionOf(ctx context.Context, result iamtypes.EvaluationResult) evidence.Decision {
	const allowed = iamtypes.PolicyEvaluationDecisionTypeAllowed
	organization := result.OrganizationsDecisionDetail
	boundary := result.PermissionsBoundaryDecisionDetail
	somePolicyAllows := slices.Contains(slices.Collect(maps.Values(result.EvalDecisionDetails)), allowed)
	switch {
	case result.EvalDecision == allowed:
		return evidence.Allowed
	case organization != nil && !organization.AllowedByOrganizations:
		return evidence.OrganizationDeny
	case s.mayDependOnMissingKey(ctx, result):
		return evidence.Undecided
	case boundary != nil && !boundary.AllowedByPermissionsBoundary:
		return evidence.BoundaryDeny
	case result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeExplicitDeny:
		return evidence.ExplicitDeny
	case somePolicyAllows:
		// A resource in another account must allow the action too, and the simulator does not have its policy.
		return evidence.Undecided
	}
	return evidence.ImplicitDeny
}

// mayDependOnMissingKey reports whether a denial may only be due to a condition key that the simulator had no
// value for. IAM lists the missing keys of all the role's statements, so the policies must be read to see
// which keys apply to this action.
func (s roleSimulator) mayDependOnMissingKey(ctx context.Context, result iamtypes.EvaluationResult) bool {
	action := aws.ToString(result.EvalActionName)
	missing := slices.Clone(result.MissingContextValues)
	for _, specific := range result.ResourceSpecificResults {
		missing = append(missing, specific.MissingContextValues...)
	}
	missing = lists.Keep(missing, func(key string) bool { return mayBeInRequest(key, action) })
	if len(missing) == 0 {
		return false
	}
	roleName := awsname.LastPart(s.roleARN)
	policies, err := s.reader.policiesOf(ctx, roleName)
	if err != nil {
		s.notRead.record("policies of role "+roleName, err)
		return true
	}
	return policies.mayDependOnKeys(action, missing)
}

// mayBeInRequest reports whether an instance's request for the action can carry the condition key. A key of
// another service is normally not there.
func mayBeInRequest(key, action string) bool {
	key = strings.ToLower(key)
	keyService, _, _ := strings.Cut(key, ":")
	actionService, _, _ := strings.Cut(action, ":")
	// These two keys describe the instance's credentials, so they come with a request to any service.
	describesSession := key == "ec2:sourceinstancearn" || key == "ec2:roledelivery"
	return keyService == "aws" || keyService == actionService || describesSession
}
