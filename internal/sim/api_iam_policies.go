package sim

import (
	"net/url"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/lists"
)

// This file answers IAM's calls about policy documents. The product reads those only when IAM's policy simulator
// says that it had no value for a condition key, to see which action the condition is on.
//
// So the documents are made from the role's Verdicts, which say why the simulator denies each action, and hold only
// the statements that have such a condition. Each role has one managed and one inline policy, both named after it.

// wireStatement is a policy statement as IAM sends it.
type wireStatement struct {
	Effect    string
	Action    string
	Resource  string
	Condition map[string]map[string]string
}

// withRole makes a handler that first finds the role, by its name or by its managed policy's ARN.
func withRole(answer func(*request, *Role) ([]byte, *awsError)) handler {
	return func(req *request) ([]byte, *awsError) {
		// A request has only one of the two. A policy's ARN ends in the name of its role.
		name := req.form.Get("RoleName") + req.form.Get("PolicyArn")
		if role := req.roles[awsname.LastPart(name)]; role != nil {
			return answer(req, role)
		}
		return nil, noSuchEntity(name)
	}
}

// policies returns the role's two policies, URL-encoded as IAM sends them. Each verdict with a missing condition
// key becomes one statement. It allows the denied action, on that condition, in the managed policy. If the verdict
// has OfOtherAction, it allows an unrelated action instead, in the inline policy.
func (role *Role) policies() (managed, inline string) {
	// The lists are not nil, so that JSON has [] and not null.
	managedStatements := []wireStatement{}
	inlineStatements := []wireStatement{}
	for _, action := range lists.SortedKeys(role.Verdicts) {
		verdict := role.Verdicts[action]
		if verdict.MissingContext == "" {
			continue
		}
		const anyValue = "x"
		condition := map[string]map[string]string{"StringEquals": {verdict.MissingContext: anyValue}}
		statement := wireStatement{Effect: "Allow", Action: action, Resource: "*", Condition: condition}
		if verdict.OfOtherAction {
			statement.Action = "ec2:DeleteNetworkInterface" // The simulator is never asked about this action.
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

// The handlers below each answer the IAM call of the same name. reply encodes a struct as the XML answer, and
// queryPage a list, under the given element name.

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
