package sim

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"eksjoin-doctor/internal/lists"

	"eksjoin-doctor/internal/awsname"
)

// This file answers IAM's calls about roles, instance profiles and OIDC providers, and stands in for IAM's policy
// simulator. A type whose name starts with "wire" is a part of the XML that AWS sends.

var iamHandlers = map[string]handler{
	"GetRole":                  getRole,
	"GetInstanceProfile":       getInstanceProfile,
	"SimulatePrincipalPolicy":  simulate,
	"ListAttachedRolePolicies": withRole(listAttachedRolePolicies),
	"GetPolicy":                withRole(getPolicy),
	"GetPolicyVersion":         withRole(getPolicyVersion),
	"ListRolePolicies":         withRole(listRolePolicies),
	"GetRolePolicy":            withRole(getRolePolicy),
	"GetOpenIDConnectProvider": getOIDCProvider,
}

func noSuchEntity(name string) *awsError {
	return &awsError{status: http.StatusNotFound, code: "NoSuchEntity", message: name + " cannot be found."}
}

type wireRole struct {
	RoleName, Arn            string
	CreateDate               time.Time
	AssumeRolePolicyDocument string
}

func (role *Role) describe() wireRole {
	services := asJSON(strings.Split(role.Service, " "))
	trust := fmt.Sprintf(`{"Statement":[{"Effect":"Allow","Principal":{"Service":%s},"Action":"sts:AssumeRole"}]}`,
		services)
	return wireRole{
		RoleName:                 role.Name,
		Arn:                      role.ARN,
		CreateDate:               role.CreatedAt,
		AssumeRolePolicyDocument: url.PathEscape(trust),
	}
}

func getRole(req *request) ([]byte, *awsError) {
	role := req.roles[req.form.Get("RoleName")]
	if role == nil {
		return nil, noSuchEntity(req.form.Get("RoleName"))
	}
	return reply(req, struct{ Role wireRole }{role.describe()})
}

func getInstanceProfile(req *request) ([]byte, *awsError) {
	name := req.form.Get("InstanceProfileName")
	role := req.profiles[name]
	if role == nil {
		return nil, noSuchEntity(name)
	}
	return reply(req, struct {
		Role wireRole `xml:"InstanceProfile>Roles>member"`
	}{role.describe()})
}

type wireEvaluation struct {
	EvalActionName, EvalDecision string
	MissingContext               []string `xml:"MissingContextValues>member"`
	ByOrganizations              *bool    `xml:"OrganizationsDecisionDetail>AllowedByOrganizations"`
	ByBoundary                   *bool    `xml:"PermissionsBoundaryDecisionDetail>AllowedByPermissionsBoundary"`
	Detail                       *wireTag `xml:"EvalDecisionDetails>entry"`
}

func simulate(req *request) ([]byte, *awsError) {
	roleARN := req.form.Get("PolicySourceArn")
	resource := req.form.Get("ResourceArns.member.1")
	role := req.roles[awsname.LastPart(roleARN)]
	if role == nil {
		return nil, noSuchEntity(roleARN)
	}
	actions := req.numberedValues("ActionNames.member")
	// IAM does not document which actions may share a resource, so this assumes the worst.
	if len(actions) > 1 && strings.Contains(resource, ":network-interface/") {
		const message = "Invalid Input Actions: %v and %v require different authorization information."
		return nil, badRequest("InvalidInput", message, actions[:1], actions[1:])
	}
	evaluate := func(action string) wireEvaluation { return role.evaluate(action, resource, req.account) }
	return queryPage(req, "EvaluationResults", lists.Convert(actions, evaluate))
}

// evaluate is the simulator's result for one action. The account is the role's own.
func (role *Role) evaluate(action, resource, account string) wireEvaluation {
	verdict, isDenied := role.Verdicts[action] // Verdicts holds only the denied actions, each with its reason.
	isException := verdict.AllowedOn != "" && strings.HasSuffix(resource, verdict.AllowedOn)
	roleAllows := !isDenied || isException
	isOwnResource := resource == "" || strings.Contains(resource, ":"+account+":")
	if roleAllows && isOwnResource {
		return wireEvaluation{EvalActionName: action, EvalDecision: "allowed"}
	}
	result := wireEvaluation{
		EvalActionName:  action,
		EvalDecision:    choose(verdict.Explicit, "explicitDeny", "implicitDeny"),
		MissingContext:  strings.Fields(verdict.MissingContext),
		ByOrganizations: new(!verdict.ByOrganization),
		ByBoundary:      new(!verdict.ByBoundary),
	}
	if roleAllows {
		// The resource is another account's, and the simulator does not have its policy.
		result.Detail = &wireTag{Key: "IAM Policy", Value: "allowed"}
	}
	return result
}

func (c *Cluster) issuer() string {
	return "https://oidc.eks." + c.Region + ".amazonaws.com/id/" + c.Name
}

func getOIDCProvider(req *request) ([]byte, *awsError) {
	for _, cluster := range req.clusters {
		host := strings.TrimPrefix(cluster.issuer(), "https://")
		if strings.HasSuffix(req.form.Get("OpenIDConnectProviderArn"), "/"+host) && !cluster.NoOIDCProvider {
			return reply(req, struct {
				Host   string `xml:"Url"`
				Client string `xml:"ClientIDList>member"`
			}{Host: host, Client: "sts.amazonaws.com"})
		}
	}
	return nil, badRequest("NoSuchEntity", "OpenIDConnect Provider not found")
}
