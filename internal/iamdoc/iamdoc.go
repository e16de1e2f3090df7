// Package iamdoc reads IAM's policy documents and ARNs.
package iamdoc

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// oneOrMany is a policy's list, which may also be written as its single item.
type oneOrMany[T any] []T

func (l *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[]T)(l))
	}
	*l = make([]T, 1)
	return json.Unmarshal(data, &(*l)[0])
}

// principals is by kind, such as AWS or Service. A bare "*" is read as AWS: "*".
type principals map[string]oneOrMany[string]

func (p *principals) UnmarshalJSON(data []byte) error {
	if string(data) == `"*"` {
		*p = principals{"AWS": {"*"}}
		return nil
	}
	return json.Unmarshal(data, (*map[string]oneOrMany[string])(p))
}

// Statement is a statement of any policy.
type Statement struct {
	Effect                           string
	Principal                        principals
	Action, NotAction                oneOrMany[string]
	Resource, NotResource, Condition json.RawMessage
}

// Statements returns all of the policy's.
func Statements(policy string) ([]Statement, error) {
	var document struct{ Statement oneOrMany[Statement] }
	err := json.Unmarshal([]byte(policy), &document)
	return document.Statement, err
}

// Allowances returns the policy's Allow statements.
func Allowances(policy string) ([]Statement, error) {
	statements, err := Statements(policy)
	return slices.DeleteFunc(statements, func(s Statement) bool { return !s.Allows() }), err
}

// Allows tells an Allow statement from a Deny.
func (s Statement) Allows() bool { return s.Effect == "Allow" }

// IsOutright says whether the statement holds for every resource, and under no condition.
func (s Statement) IsOutright() bool {
	var resources oneOrMany[string]
	return json.Unmarshal(s.Resource, &resources) == nil && slices.Contains(resources, "*") && len(s.Condition) == 0
}

// Uses says whether the statement names a context key, in a condition or as a variable in a resource.
func (s Statement) Uses(key string) bool {
	text := string(slices.Concat(s.Resource, s.NotResource, s.Condition))
	text = strings.ReplaceAll(text, `\/`, "/") // JSON may escape the slash before a tag's name
	return strings.Contains(strings.ToLower(text), strings.ToLower(key))
}

// Covers says whether the statement is about an action.
func (s Statement) Covers(action string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(action))
		return matched
	}
	if len(s.NotAction) > 0 {
		return !slices.ContainsFunc(s.NotAction, matches)
	}
	return slices.ContainsFunc(s.Action, matches)
}

// TrustedServices lists the services that may assume a role, with "*" if anyone may.
func TrustedServices(trustPolicy string) evidence.Fact[[]string] {
	statements, err := Allowances(trustPolicy)
	if err != nil {
		return evidence.Fact[[]string]{}
	}
	var services []string
	for _, statement := range statements {
		if !statement.Covers("sts:AssumeRole") {
			continue
		}
		if services = append(services, statement.Principal["Service"]...); slices.Contains(statement.Principal["AWS"], "*") {
			services = append(services, "*")
		}
	}
	slices.Sort(services)
	return evidence.Known(slices.Compact(services))
}

// TrustedIssuers lists the OIDC providers through which a role may be assumed, without their scheme.
func TrustedIssuers(trustPolicy string) evidence.Fact[[]string] {
	statements, err := Allowances(trustPolicy)
	var issuers []string
	for _, statement := range statements {
		for _, provider := range statement.Principal["Federated"] {
			if _, issuer, isOIDC := strings.Cut(provider, ":oidc-provider/"); isOIDC {
				issuers = append(issuers, issuer)
			}
		}
	}
	return evidence.Fact[[]string]{Value: issuers, Known: err == nil}
}

// WithoutPath is a role's ARN as STS and aws-auth spell it. Any other ARN stays as it is.
func WithoutPath(arn string) string {
	account, name, isRole := strings.Cut(arn, ":role/")
	if !isRole {
		return arn
	}
	return account + ":role/" + path.Base(name)
}

// ScalingRoleName is the name of Auto Scaling's default service-linked role. The others add a suffix to it.
const ScalingRoleName = "AWSServiceRoleForAutoScaling"

// DefaultScalingRole is the ARN of the role that launches the instances of a group that names no other.
func DefaultScalingRole(partition, account string) string {
	const directory = "aws-service-role/autoscaling.amazonaws.com/"
	return "arn:" + cmp.Or(partition, "aws") + ":iam::" + account + ":role/" + directory + ScalingRoleName
}

// KeyAdmits says whether a KMS key policy's Allow statements let Auto Scaling's role make encrypted
// volumes. It says no only where none of them could mean the role.
func KeyAdmits(allowances []Statement, namesRole func(principals []string) bool) evidence.Fact[bool] {
	outright := lists.Keep(allowances, func(s Statement) bool { return namesRole(s.Principal["AWS"]) })
	allows := func(action string) bool {
		return slices.ContainsFunc(outright, func(s Statement) bool { return s.Covers(action) })
	}
	if allows("kms:CreateGrant") && allows("kms:GenerateDataKeyWithoutPlaintext") {
		return evidence.Known(true)
	}
	mayMeanRole := func(s Statement) bool {
		return slices.Contains(s.Principal["AWS"], "*") || strings.Contains(string(s.Condition), ScalingRoleName)
	}
	return evidence.Fact[bool]{Known: len(outright) == 0 && !slices.ContainsFunc(allowances, mayMeanRole)}
}
