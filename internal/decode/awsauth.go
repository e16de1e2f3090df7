package decode

// This file reads the aws-auth ConfigMap in the same way as the authenticator does.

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

// AWSAuth converts the ConfigMap's data, and keeps the rows that could be meant for nodes. The names are those of the
// node roles and their instance profiles. account is the cluster's account ID, or "" if that is unknown.
func AWSAuth(data map[string]string, names []string, account string) evidence.AWSAuth {
	var auth evidence.AWSAuth
	// The authenticator skips a value of the wrong type and still uses the rest, so we do too.
	rows, err := parseRows[roleRow](data["mapRoles"])
	if err != nil && len(rows) == 0 {
		auth.Error = err.Error()
	}
	allRows := append(rolesAmongUsers(data["mapUsers"]), lists.Convert(rows, roleRow.evidence)...)
	auth.Rows = RowsForNodes(allRows, names)
	// The authenticator reads mapAccounts straight into strings, so an ID keeps its leading zeros.
	var accounts []string
	_ = yaml.Unmarshal([]byte(data["mapAccounts"]), &accounts)
	auth.MapsAccount = account != "" && slices.Contains(accounts, account)
	return auth
}

// RowsForNodes keeps the rows that could be meant for nodes, and so drops those for people.
func RowsForNodes(rows []evidence.AuthRow, names []string) []evidence.AuthRow {
	return lists.Keep(rows, func(row evidence.AuthRow) bool {
		isNamed := func(name string) bool {
			return strings.EqualFold(name, strings.TrimSpace(awsname.LastPart(row.RoleARN)))
		}
		isProfile := strings.Contains(row.RoleARN, ":instance-profile/") // A common mistake in a row for nodes.
		return row.MapsNode() || isProfile || slices.ContainsFunc(names, isNamed)
	})
}

type roleRow struct {
	RoleARN, Username string
	Groups            []string
}

func (r roleRow) evidence() evidence.AuthRow {
	return evidence.AuthRow{RoleARN: r.RoleARN, Username: r.Username, Groups: r.Groups}
}

// rolesAmongUsers returns the rows of mapUsers that hold a role's ARN. The authenticator looks there if
// mapRoles has no row for a role.
func rolesAmongUsers(mapUsers string) []evidence.AuthRow {
	type userRow struct {
		UserARN, Username string
		Groups            []string
	}
	users, _ := parseRows[userRow](mapUsers)
	roles := lists.Keep(users, func(user userRow) bool { return strings.Contains(user.UserARN, ":role/") })
	return lists.Convert(roles, func(user userRow) evidence.AuthRow {
		return evidence.AuthRow{RoleARN: user.UserARN, Username: user.Username, Groups: user.Groups}
	})
}

// parseRows converts the YAML to JSON and parses that, as the authenticator does. So the case of a key does
// not matter, and unknown keys are ignored.
func parseRows[T any](text string) (items []T, err error) {
	data, err := kubeyaml.ToJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &items)
	return items, err
}
