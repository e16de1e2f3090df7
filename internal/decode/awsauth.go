package decode

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// AWSAuth reads the ConfigMap's data, and keeps the rows that could be meant for nodes. names are those
// of the nodes' roles and instance profiles.
func AWSAuth(data map[string]string, names []string, account string) evidence.AWSAuth {
	var auth evidence.AWSAuth
	// A value of the wrong type spoils only its own field, for the authenticator as here.
	rows, err := asAuthenticator[roleRow](data["mapRoles"])
	if err != nil && len(rows) == 0 {
		auth.Error = err.Error()
	}
	auth.Rows = RowsForNodes(append(rolesAmongUsers(data["mapUsers"]), lists.Convert(rows, roleRow.evidence)...), names)
	// The authenticator reads this one straight into strings, so an ID keeps its leading zeros.
	var accounts []string
	_ = yaml.Unmarshal([]byte(data["mapAccounts"]), &accounts)
	auth.MapsAccount = account != "" && slices.Contains(accounts, account)
	return auth
}

// RowsForNodes drops the rows for people.
func RowsForNodes(rows []evidence.AuthRow, names []string) []evidence.AuthRow {
	return lists.Keep(rows, func(row evidence.AuthRow) bool {
		isNamed := func(name string) bool {
			return strings.EqualFold(name, strings.TrimSpace(awsname.LastPart(row.RoleARN)))
		}
		return row.MapsNode() || strings.Contains(row.RoleARN, ":instance-profile/") || slices.ContainsFunc(names, isNamed)
	})
}

type roleRow struct {
	RoleARN, Username string
	Groups            []string
}

func (r roleRow) evidence() evidence.AuthRow {
	return evidence.AuthRow{RoleARN: r.RoleARN, Username: r.Username, Groups: r.Groups}
}

// rolesAmongUsers returns the rows of mapUsers that name a role. The authenticator looks there
// when mapRoles has none for it.
func rolesAmongUsers(mapUsers string) []evidence.AuthRow {
	type userRow struct {
		UserARN, Username string
		Groups            []string
	}
	users, _ := asAuthenticator[userRow](mapUsers)
	roles := lists.Keep(users, func(user userRow) bool { return strings.Contains(user.UserARN, ":role/") })
	return lists.Convert(roles, func(user userRow) evidence.AuthRow {
		return evidence.AuthRow{RoleARN: user.UserARN, Username: user.Username, Groups: user.Groups}
	})
}

// asAuthenticator goes from YAML through JSON, so keys ignore case and unknown ones pass.
func asAuthenticator[T any](text string) (items []T, err error) {
	data, err := kubeyaml.ToJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &items)
	return items, err
}
