package collectors

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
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

// decideActions simulates actions on every resource. A least-privilege policy fails that test, so what
// is not allowed is tried again on the resource that a node really uses.
func decideActions(ctx context.Context, r *reading, role string, actions []string) (map[string]evidence.Decision, error) {
	decisions := map[string]evidence.Decision{}
	results, err := r.simulate(ctx, role, actions, "")
	narrower := map[string][]string{}
	for _, result := range results {
		action := aws.ToString(result.EvalActionName)
		decisions[action] = decisionOf(ctx, r, role, result)
		if resource := resourceOf(r, action); decisions[action] != evidence.Allowed && resource != "" {
			narrower[resource] = append(narrower[resource], action)
		}
	}
	for _, resource := range lists.SortedKeys(narrower) {
		results, failure := r.simulate(ctx, role, narrower[resource], resource)
		if failure != nil {
			err = failure
			for _, action := range narrower[resource] {
				delete(decisions, action)
			}
		}
		for _, result := range results {
			// Only the Organization's word on the real resource counts, whichever way it goes.
			action := aws.ToString(result.EvalActionName)
			decision := decisionOf(ctx, r, role, result)
			byOrganization := decision == evidence.OrganizationDeny || decisions[action] == evidence.OrganizationDeny
			if decision == evidence.Allowed || decision == evidence.Undecided || byOrganization {
				decisions[action] = decision
			}
		}
	}
	// Elsewhere the registry's account is not known here, and a policy may name it.
	if !mainRegistryRegion.MatchString(r.name) && decisions["ecr:GetAuthorizationToken"] == evidence.Allowed {
		for _, action := range evidence.PullActions {
			if decisions[action] == evidence.ImplicitDeny {
				decisions[action] = evidence.Undecided
			}
		}
	}
	return decisions, err
}

// denyingPolicies names, by action, the policy that denies it outright. It asks what decideActions has asked already.
func denyingPolicies(ctx context.Context, r *reading, role string, actions []string) map[string]string {
	results, _ := r.simulate(ctx, role, actions, "")
	policies := map[string]string{}
	for _, result := range results {
		if result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeExplicitDeny && len(result.MatchedStatements) > 0 {
			policies[aws.ToString(result.EvalActionName)] = aws.ToString(result.MatchedStatements[0].SourcePolicyId)
		}
	}
	return policies
}

// mainRegistry is the account that serves EKS's images in the regions that need no opting in.
const mainRegistry = "602401143452"

var mainRegistryRegion = regexp.MustCompile(`^(us-(east|west)-[12]|(ca|eu)-central-1|sa-east-1|eu-(west-[123]|north-1)|ap-(south-1|northeast-[123]|southeast-[12]))$`)

// resourceOf is empty for an action that takes no resource.
func resourceOf(r *reading, action string) string {
	of := func(service, account, resource string) string {
		return fmt.Sprintf("arn:%s:%s:%s:%s:%s", r.cluster.Partition, service, r.name, account, resource)
	}
	switch {
	case action == "eks:DescribeCluster":
		return of("eks", r.cluster.Account, "cluster/"+r.cluster.Name)
	case action == "ecr:BatchGetImage", action == "ecr:GetDownloadUrlForLayer":
		return of("ecr", mainRegistry, "repository/amazon-k8s-cni")
	case strings.HasPrefix(action, "ec2:") && !strings.HasPrefix(action, "ec2:Describe"):
		return of("ec2", r.cluster.Account, "network-interface/eni-00000000000000000")
	}
	return ""
}

// simulate asks about each action alone where IAM refuses the list, as it does when the actions
// "require different authorization information". It does not say beforehand which those are.
func (r *region) simulate(ctx context.Context, role string, actions []string, resource string) ([]iamtypes.EvaluationResult, error) {
	results, err := r.simulateTogether(ctx, role, actions, resource)
	if !hasCode(err, "InvalidInput") || len(actions) == 1 {
		return results, err
	}
	for _, action := range actions {
		alone, err := r.simulateTogether(ctx, role, []string{action}, resource)
		if err != nil {
			return nil, err
		}
		results = append(results, alone...)
	}
	return results, nil
}

func (r *region) simulateTogether(ctx context.Context, role string, actions []string, resource string) ([]iamtypes.EvaluationResult, error) {
	return r.simulations.one(fmt.Sprint(role, actions, resource), func() ([]iamtypes.EvaluationResult, error) {
		in := &iam.SimulatePrincipalPolicyInput{
			PolicySourceArn: &role, ActionNames: actions, ResourceArns: lists.Distinct([]string{resource}),
			ContextEntries: []iamtypes.ContextEntry{
				contextEntry("aws:RequestedRegion", r.name),
				contextEntry("aws:PrincipalAccount", accountOf(role)),
				contextEntry("aws:ResourceAccount", cmp.Or(accountOf(resource), accountOf(role))),
			},
		}
		return all(ctx, iam.NewSimulatePrincipalPolicyPaginator(r.iam, in),
			func(page *iam.SimulatePrincipalPolicyOutput) []iamtypes.EvaluationResult {
				return page.EvaluationResults
			})
	})
}

func contextEntry(key, value string) iamtypes.ContextEntry {
	return iamtypes.ContextEntry{
		ContextKeyName: &key, ContextKeyType: iamtypes.ContextKeyTypeEnumString, ContextKeyValues: []string{value},
	}
}

// accountOf is empty for text that is no ARN.
func accountOf(resource string) string {
	parsed, _ := arn.Parse(resource)
	return parsed.AccountID
}

// restsOnCondition says whether a denial could turn on a condition key that the simulator lacked. IAM
// lists the missing keys of all the role's statements, so only the policies show which are about the action.
func restsOnCondition(ctx context.Context, r *reading, role string, result iamtypes.EvaluationResult) bool {
	action := aws.ToString(result.EvalActionName)
	service, _, _ := strings.Cut(action, ":")
	missing := slices.Clone(result.MissingContextValues)
	for _, specific := range result.ResourceSpecificResults {
		missing = append(missing, specific.MissingContextValues...)
	}
	// A key of another service is never in this request.
	missing = lists.Keep(missing, func(key string) bool {
		owner, _, _ := strings.Cut(strings.ToLower(key), ":")
		describesSession := strings.EqualFold(key, "ec2:SourceInstanceARN") || strings.EqualFold(key, "ec2:RoleDelivery")
		return owner == "aws" || owner == service || describesSession
	})
	if len(missing) == 0 {
		return false
	}
	policies, err := r.policiesOf(ctx, awsname.LastPart(role))
	return !r.gaps.record("policies of role "+awsname.LastPart(role), err) || policies.mayRestOn(action, missing)
}

func decisionOf(ctx context.Context, r *reading, role string, result iamtypes.EvaluationResult) evidence.Decision {
	organization := result.OrganizationsDecisionDetail
	boundary := result.PermissionsBoundaryDecisionDetail
	switch {
	case result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeAllowed:
		return evidence.Allowed
	case organization != nil && !organization.AllowedByOrganizations:
		return evidence.OrganizationDeny
	case restsOnCondition(ctx, r, role, result):
		return evidence.Undecided
	case boundary != nil && !boundary.AllowedByPermissionsBoundary:
		return evidence.BoundaryDeny
	case result.EvalDecision == iamtypes.PolicyEvaluationDecisionTypeExplicitDeny:
		return evidence.ExplicitDeny
	case slices.Contains(slices.Collect(maps.Values(result.EvalDecisionDetails)), iamtypes.PolicyEvaluationDecisionTypeAllowed):
		// Another account's resource needs its own policy's consent too, which the simulator does not have.
		return evidence.Undecided
	}
	return evidence.ImplicitDeny
}
