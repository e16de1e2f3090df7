package sim

import (
	"net/url"
	"strings"

	"eksjoin-doctor/internal/lists"
)

// Each role has one managed and one inline policy, both named after it. They hold only the
// statements with a condition: the managed one those about the denied action, and the inline one the others.

type wireStatement struct {
	Effect, Action, Resource string
	Condition                map[string]map[string]string
}

func (role *Role) policy(unrelated bool) string {
	statements := []wireStatement{}
	for _, action := range lists.SortedKeys(role.Verdicts) {
		verdict := role.Verdicts[action]
		if verdict.MissingContext == "" || verdict.OfOtherAction != unrelated {
			continue
		}
		if unrelated {
			action = "ec2:DeleteNetworkInterface"
		}
		when := one("StringEquals", one(verdict.MissingContext, "x"))
		statements = append(statements, wireStatement{"Allow", action, "*", when})
	}
	return url.PathEscape(string(asJSON(one("Statement", statements))))
}

// withRole finds the role by its name, or by its managed policy's ARN.
func withRole(answer func(*request, *Role) ([]byte, *failure)) handler {
	return func(r *request) ([]byte, *failure) {
		name := r.form.Get("RoleName") + r.form.Get("PolicyArn")
		if role := r.roles[name[strings.LastIndex(name, "/")+1:]]; role != nil {
			return answer(r, role)
		}
		return nil, noSuchEntity(name)
	}
}

func listAttachedRolePolicies(r *request, role *Role) ([]byte, *failure) {
	return queryPage(r, "AttachedPolicies", holding("PolicyArn", "arn:aws:iam::"+r.account+":policy/"+role.Name))
}

func getPolicy(r *request, _ *Role) ([]byte, *failure) {
	return reply(r, struct {
		Version string `xml:"Policy>DefaultVersionId"`
	}{"v1"})
}

func getPolicyVersion(r *request, role *Role) ([]byte, *failure) {
	return reply(r, struct {
		Document string `xml:"PolicyVersion>Document"`
	}{role.policy(false)})
}

func listRolePolicies(r *request, role *Role) ([]byte, *failure) {
	return queryPage(r, "PolicyNames", []string{role.Name})
}

func getRolePolicy(r *request, role *Role) ([]byte, *failure) {
	return reply(r, struct{ PolicyDocument string }{role.policy(true)})
}
