package collectors

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"eksjoin-doctor/internal/iamdoc"
)

// This file reads the policy documents of an IAM role. They are needed only if IAM's policy simulator could
// not evaluate a condition.

// rolePolicies holds the statements of a role's policies.
type rolePolicies struct {
	// granted holds those of the attached and inline policies.
	granted []iamdoc.Statement
	// boundary holds those of the permissions boundary.
	boundary []iamdoc.Statement
}

// mayDependOnKeys reports whether the action could be allowed for some value of one of the condition keys.
func (p rolePolicies) mayDependOnKeys(action string, keys []string) bool {
	allows := func(s iamdoc.Statement) bool { return s.Allows() && s.Covers(action) }
	usesKey := func(s iamdoc.Statement) bool { return s.Covers(action) && slices.ContainsFunc(keys, s.Uses) }
	statements := slices.Concat(p.granted, p.boundary)
	return slices.ContainsFunc(p.granted, allows) && slices.ContainsFunc(statements, usesKey)
}

// policiesOf reads every policy of the named role. It fails if any of them cannot be read, because some of
// them would be mistaken for all.
func (r *regionReader) policiesOf(ctx context.Context, name string) (rolePolicies, error) {
	return r.iamCache.rolePolicies.get(name, func() (policies rolePolicies, err error) {
		attached, err := r.attachedStatements(ctx, name)
		if err != nil {
			return policies, err
		}
		inline, err := r.inlineStatements(ctx, name)
		if err != nil {
			return policies, err
		}
		policies.granted = slices.Concat(attached, inline)
		role, err := r.role(ctx, name)
		if role != nil && role.PermissionsBoundary != nil {
			policies.boundary, err = r.managedPolicy(ctx, aws.ToString(role.PermissionsBoundary.PermissionsBoundaryArn))
		}
		return policies, err
	})
}

func (r *regionReader) attachedStatements(ctx context.Context, role string) (found []iamdoc.Statement, err error) {
	pages := iam.NewListAttachedRolePoliciesPaginator(r.iam, &iam.ListAttachedRolePoliciesInput{RoleName: &role})
	attached, err := allPages(ctx, pages, func(page *iam.ListAttachedRolePoliciesOutput) []iamtypes.AttachedPolicy {
		return page.AttachedPolicies
	})
	for _, policy := range attached {
		statements, err := r.managedPolicy(ctx, aws.ToString(policy.PolicyArn))
		if err != nil {
			return nil, err
		}
		found = append(found, statements...)
	}
	return found, err
}

func (r *regionReader) inlineStatements(ctx context.Context, role string) (found []iamdoc.Statement, err error) {
	pages := iam.NewListRolePoliciesPaginator(r.iam, &iam.ListRolePoliciesInput{RoleName: &role})
	names, err := allPages(ctx, pages, func(page *iam.ListRolePoliciesOutput) []string { return page.PolicyNames })
	for _, name := range names {
		out, err := r.iam.GetRolePolicy(ctx, &iam.GetRolePolicyInput{RoleName: &role, PolicyName: &name})
		if err != nil {
			return nil, err
		}
		statements, err := decodePolicy(out.PolicyDocument)
		if err != nil {
			return nil, err
		}
		found = append(found, statements...)
	}
	return found, err
}

func (r *regionReader) managedPolicy(ctx context.Context, arn string) ([]iamdoc.Statement, error) {
	return r.iamCache.managedPolicies.get(arn, func() ([]iamdoc.Statement, error) {
		described, err := r.iam.GetPolicy(ctx, &iam.GetPolicyInput{PolicyArn: &arn})
		if err != nil {
			return nil, err
		}
		if described.Policy == nil {
			return nil, errEmptyAnswer
		}
		in := &iam.GetPolicyVersionInput{PolicyArn: &arn, VersionId: described.Policy.DefaultVersionId}
		out, err := r.iam.GetPolicyVersion(ctx, in)
		if err != nil {
			return nil, err
		}
		if out.PolicyVersion == nil {
			return nil, errEmptyAnswer
		}
		return decodePolicy(out.PolicyVersion.Document)
	})
}

var errNoPolicy = errors.New("IAM returned a policy that could not be parsed")

// decodePolicy reads a policy as IAM returns it, URL-encoded.
func decodePolicy(encoded *string) ([]iamdoc.Statement, error) {
	policy, err := url.PathUnescape(aws.ToString(encoded))
	if err != nil {
		return nil, errNoPolicy
	}
	statements, err := iamdoc.Statements(policy)
	if err != nil {
		return nil, errNoPolicy
	}
	return statements, nil
}
