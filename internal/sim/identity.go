package sim

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	iamHandlers = map[string]handler{
		"GetRole": getRole, "GetInstanceProfile": getInstanceProfile, "SimulatePrincipalPolicy": simulate,
		"ListAttachedRolePolicies": withRole(listAttachedRolePolicies), "GetPolicy": withRole(getPolicy),
		"GetPolicyVersion": withRole(getPolicyVersion), "ListRolePolicies": withRole(listRolePolicies),
		"GetRolePolicy": withRole(getRolePolicy), "GetOpenIDConnectProvider": getOIDCProvider,
	}
	stsHandlers           = map[string]handler{"GetCallerIdentity": getCallerIdentity, "AssumeRole": assumeRole}
	kmsHandlers           = map[string]handler{"DescribeKey": withKey(describeKey), "GetKeyPolicy": withKey(getKeyPolicy), "ListGrants": withKey(listGrants)}
	organizationsHandlers = map[string]handler{"ListAccounts": listAccounts}
)

func noSuchEntity(name string) *failure {
	return &failure{http.StatusNotFound, "NoSuchEntity", name + " cannot be found."}
}

type wireRole struct {
	RoleName, Arn            string
	CreateDate               time.Time
	AssumeRolePolicyDocument string
}

func (role *Role) describe() wireRole {
	trust := `{"Statement":[{"Effect":"Allow","Principal":{"Service":["` + strings.ReplaceAll(role.Service, " ", `","`) + `"]},"Action":"sts:AssumeRole"}]}`
	return wireRole{role.Name, role.ARN, role.CreatedAt, url.PathEscape(trust)}
}

func getRole(r *request) ([]byte, *failure) {
	role := r.roles[r.form.Get("RoleName")]
	if role == nil {
		return nil, noSuchEntity(r.form.Get("RoleName"))
	}
	return reply(r, struct{ Role wireRole }{role.describe()})
}

func getInstanceProfile(r *request) ([]byte, *failure) {
	name := r.form.Get("InstanceProfileName")
	role := r.profiles[name]
	if role == nil {
		return nil, noSuchEntity(name)
	}
	return reply(r, struct {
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

func simulate(r *request) ([]byte, *failure) {
	arn := r.form.Get("PolicySourceArn")
	resource := r.form.Get("ResourceArns.member.1")
	role := r.roles[arn[strings.LastIndex(arn, "/")+1:]]
	if role == nil {
		return nil, noSuchEntity(arn)
	}
	actions := r.list("ActionNames.member")
	// IAM does not publish which actions may share a resource, so this takes the worst case.
	if len(actions) > 1 && strings.Contains(resource, ":network-interface/") {
		return nil, fail("InvalidInput", "Invalid Input Actions: %v and %v require different authorization information.", actions[:1], actions[1:])
	}
	return queryPage(r, "EvaluationResults", each(actions, func(action string) wireEvaluation {
		verdict, denied := role.Verdicts[action]
		allowed := !denied || verdict.AllowedOn != "" && strings.HasSuffix(resource, verdict.AllowedOn)
		if allowed && (resource == "" || strings.Contains(resource, ":"+r.account+":")) {
			return wireEvaluation{EvalActionName: action, EvalDecision: "allowed"}
		}
		result := wireEvaluation{
			EvalActionName: action, EvalDecision: map[bool]string{true: "explicitDeny", false: "implicitDeny"}[verdict.Explicit],
			MissingContext: strings.Fields(verdict.MissingContext), ByOrganizations: new(!verdict.ByOrganization), ByBoundary: new(!verdict.ByBoundary),
		}
		if allowed { // by the role's own policy, but another account's resource has none here
			result.Detail = &wireTag{"IAM Policy", "allowed"}
		}
		return result
	}))
}

func caller(account string) string {
	return "arn:aws:sts::" + account + ":assumed-role/operator/jane.doe"
}

func getCallerIdentity(r *request) ([]byte, *failure) {
	return reply(r, struct{ Account, Arn string }{r.account, caller(r.account)})
}

func assumeRole(r *request) ([]byte, *failure) {
	parts := strings.Split(r.form.Get("RoleArn"), ":")
	if len(parts) < 6 || slices.Contains(r.ClosedAccounts, parts[4]) {
		return nil, r.denial()
	}
	type session struct {
		Key                           string `xml:"AccessKeyId"`
		SecretAccessKey, SessionToken string
		Expiration                    time.Time
	}
	seconds, _ := strconv.Atoi(r.form.Get("DurationSeconds"))
	ends := time.Now().UTC().Add(time.Duration(seconds) * time.Second)
	return reply(r, struct{ Credentials session }{session{"SIMULATED" + parts[4], "simulated", "simulated", ends}})
}

func listAccounts(r *request) ([]byte, *failure) {
	accounts := each(r.Organization, func(id string) map[string]string { return map[string]string{"Id": id, "State": "ACTIVE"} })
	return jsonPage(r, "Accounts", accounts, input[struct{ NextToken string }](r).NextToken, "NextToken", 20)
}

type keyInput struct{ KeyID, Marker string }

func withKey(answer func(*request, keyInput, *Key) ([]byte, *failure)) handler {
	return func(r *request) ([]byte, *failure) {
		in := input[keyInput](r)
		if key := r.Keys[in.KeyID]; key != nil {
			return answer(r, in, key)
		}
		return nil, fail("NotFoundException", "Key '%s' does not exist", in.KeyID)
	}
}

func describeKey(r *request, in keyInput, key *Key) ([]byte, *failure) {
	return reply(r, one("KeyMetadata", map[string]string{
		"AWSAccountId": cmp.Or(key.Owner, r.account), "KeyId": in.KeyID, "Arn": in.KeyID, "KeyState": "Enabled", "KeyManager": "CUSTOMER",
	}))
}

func getKeyPolicy(r *request, _ keyInput, key *Key) ([]byte, *failure) {
	if key.Owner != "" {
		return nil, r.denial()
	}
	return reply(r, struct{ Policy string }{key.Policy})
}

func listGrants(r *request, in keyInput, key *Key) ([]byte, *failure) {
	return jsonPage(r, "Grants", under("GranteePrincipal", key.Grantees...), in.Marker, "NextMarker", 100)
}

func (c *Cluster) issuer() string {
	return "https://oidc.eks." + c.Region + ".amazonaws.com/id/" + c.Name
}

func getOIDCProvider(r *request) ([]byte, *failure) {
	for _, c := range r.clusters {
		host := strings.TrimPrefix(c.issuer(), "https://")
		if strings.HasSuffix(r.form.Get("OpenIDConnectProviderArn"), "/"+host) && !c.NoOIDCProvider {
			return reply(r, struct {
				Host   string `xml:"Url"`
				Client string `xml:"ClientIDList>member"`
			}{host, "sts.amazonaws.com"})
		}
	}
	return nil, fail("NoSuchEntity", "OpenIDConnect Provider not found")
}
