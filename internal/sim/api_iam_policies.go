package sim

import (
	"net/url"
	"strings"

	"eksjoin-doctor/internal/lists"
)

// This file answers IAM's calls about policies. Each role has one managed and one inline policy, both named
// after it. They hold only the statements that have a condition.

type wireStatement struct {
	Effect    string
	Action    string
	Resource  string
	Condition map[string]map[string]string
}

// withRole makes a handler that first finds the role, by its name or by its managed policy's ARN.
func withRole(answer func(*request, *Role) ([]byte, *awsError)) handler {
	return func(req *request) ([]byte, *awsError) {
		name := req.form.Get("RoleName") + req.form.Get("PolicyArn")
		if role := req.roles[name[strings.LastIndex(name, "/")+1:]]; role != nil {
			return answer(req, role)
		}
		return nil, noSuchEntity(name)
	}
}

// policies returns the role's two policies, URL-encoded. The managed one has the conditions on the denied
// actions, and the inline one those on another action.
func (role *Role) policies() (managed, inline string) {
	managedStatements := []wireStatement{}
	inlineStatements := []wireStatement{}
	for _, action := range lists.SortedKeys(role.Verdicts) {
		verdict := role.Verdicts[action]
		if verdict.MissingContext == "" {
			continue
		}
		condition := object("StringEquals", object(verdict.MissingContext, "x"))
		statement := wireStatement{Effect: "Allow", Action: action, Resource: "*", Condition: condition}
		if verdict.OfOtherAction {
			statement.Action = "ec2:DeleteNetworkInterface"
			inlineStatements = append(inlineStatements, statement)
		} else {
			managedStatements = append(managedStatements, statement)
		}
	}
	return encodePolicy(managedStatements), encodePolicy(inlineStatements)
}

func encodePolicy(statements []wireStatement) string {
	return url.PathEscape(string(asJSON(object("Statement", statements))))
}

func listAttachedRolePolicies(r *request, role *Role) ([]byte, *awsError) {
	return queryPage(r, "AttachedPolicies", xmlItemsWith("PolicyArn", "arn:aws:iam::"+r.account+":policy/"+role.Name))
}

func getPolicy(req *request, _ *Role) ([]byte, *awsError) {
	return reply(req, struct {
		Version string `xml:"Policy>DefaultVersionId"`
	}{"v1"})
}

func getPolicyVersion(req *request, role *Role) ([]byte, *awsError) {
	managed, _ := role.policies()
	return reply(req, struct {
		Document string `xml:"PolicyVersion>Document"`
	}{managed})
}

func listRolePolicies(r *request, role *Role) ([]byte, *awsError) {
	return queryPage(r, "PolicyNames", []string{role.Name})
}

func getRolePolicy(req *request, role *Role) ([]byte, *awsError) {
	_, inline := role.policies()
	return reply(req, struct{ PolicyDocument string }{inline})
}
