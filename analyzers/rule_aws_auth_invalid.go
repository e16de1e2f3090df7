package analyzers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/logs"
)

const editAWSAuth = "kubectl edit configmap aws-auth --namespace kube-system"

var _ = register(rule{
	id:    "aws-auth-invalid",
	stage: stageAuth,
	title: "The role's row in aws-auth is broken, or the whole ConfigMap is",
	explain: "The authenticator matches a row's rolearn against the role's ARN without its path. An instance " +
		"profile's ARN never matches. The last row for a role wins, and one YAML error drops every row. " +
		"A node needs the user name " + nodeUser + " and the group system:nodes; on Windows, " + windowsProxyGroup +
		" too.",
	fix:      "Correct the role's row in mapRoles of kube-system/aws-auth.",
	links:    []string{userGuide("auth-configmap"), userGuide("windows-support")},
	symptoms: []string{"node-unauthorized", "node-name-mismatch", "cni-not-ready"},
	check:    checkAWSAuth,
	signatures: []signature{
		proxyMayNotList(func(p *pass) bool { return !mayHaveEntry(p) },
			"Add the group "+windowsProxyGroup+" to the role's row in aws-auth."),
		{
			loggedBy: logs.Kubelet,
			contains: "cannot ",
			// A refused read must be seen to end with no reason: under a wrong name it starts with the same words.
			match: regexp.MustCompile(`User "([^"]+)" (?:cannot create resource "nodes"|` + ownObjectsForbidden +
				`.*(?:cluster scope|"kube-node-lease")(?:[^:]|$))`),
			unless:  regexp.MustCompile(`User "(?:arn:|system:anonymous|system:node:")`),
			retried: true,
			example: `"Unable to register node with API server" err="nodes is forbidden: ` +
				`User "worker" cannot create resource "nodes" in API group "" at the cluster scope"`,
			checkedIn: fromForbidden,
			fault: fault{
				summary: "The cluster knows the node as ${1}, and does not let it register. " +
					"Its role is mapped without a node's user name or groups.",
				fix: "Give the role's row in aws-auth the user name " + nodeUser + " and the groups " +
					"system:bootstrappers and system:nodes. If the role has an access entry, the row is ignored, " +
					"so create the entry again with a node's type instead.",
			},
		},
		{
			loggedBy: logs.Kubelet,
			contains: "cannot ",
			match:    regexp.MustCompile(`User "(arn:[^"]+)" ` + ownObjectsForbidden),
			retried:  true,
			when:     func(p *pass) bool { return !mayHaveEntry(p) },
			example: `nodes "a" is forbidden: User "arn:aws:iam::111122223333:role/a" cannot get resource "nodes" ` +
				`in API group "" at the cluster scope`,
			checkedIn: fromForbidden,
			fault: fault{
				summary: "The cluster knows the node as ${1}, which is not a node's name. " +
					"aws-auth does not give its role a node's user name.",
				fix: "Give the role a row in aws-auth with the user name " + nodeUser +
					" and the groups system:bootstrappers and system:nodes.",
			},
		},
	},
})

// wantedRow spells out the row that the node role needs.
func wantedRow(p *pass) string {
	user := nodeUser
	groups := "system:bootstrappers, system:nodes"
	if isNamedByInstanceID(p) || p.group.Kind == evidence.Hybrid {
		user = sessionUser
	}
	if p.os == evidence.Windows {
		groups += ", " + windowsProxyGroup
	}
	return "rolearn: " + iamdoc.WithoutPath(p.launch.role) + ", username: " + user + ", groups: [" + groups + "]"
}

// nearMiss returns a row of aws-auth that was meant for the node role and does not match it, or nil.
func nearMiss(p *pass) *evidence.AuthRow {
	roleName := awsname.LastPart(p.launch.role)
	rows := p.cluster.Kubernetes.AWSAuth.Value.Rows
	at := slices.IndexFunc(rows, func(row evidence.AuthRow) bool {
		arn := strings.TrimSpace(row.RoleARN)
		if isProfileARN(arn) {
			name := awsname.LastPart(arn)
			return strings.EqualFold(name, p.launch.profile.Value) || strings.EqualFold(name, roleName)
		}
		return isSameRole(arn, p.launch.role) || strings.EqualFold(arn, roleName)
	})
	if at < 0 {
		return nil
	}
	return &rows[at]
}

func isProfileARN(arn string) bool { return strings.Contains(arn, ":instance-profile/") }

// checkAWSAuth judges the node role's row in aws-auth, if the cluster goes by that ConfigMap.
func checkAWSAuth(p *pass) {
	mapping, isKnown := mappingOrSkip(p)
	switch {
	case mapping.viaConfigMap:
		checkMapping(p, mapping.row)
	case !isKnown && p.isFromFiles() && p.isNextLaunch() && p.cluster.AuthMode != evidence.AuthAPI:
		checkRowsAlone(p)
	}
}

// checkRowsAlone judges each row that is meant for nodes, if the files do not show how the node role is
// mapped. It takes the role of each such row for the node's, in turn.
func checkRowsAlone(p *pass) {
	configMap := p.cluster.Kubernetes.AWSAuth.Value
	if configMap.Error != "" {
		checkMapping(p, nil)
		return
	}
	knownRole := p.launch.role
	defer func() { p.launch.role = knownRole }()

	rowByARN := map[string]*evidence.AuthRow{}
	hasNodeRole := false
	for i, row := range configMap.Rows {
		rowByARN[strings.ToLower(row.RoleARN)] = &configMap.Rows[i] // the last one wins
		if row.MapsNode() && strings.Contains(row.RoleARN, ":role/") {
			hasNodeRole = true
		}
	}
	for _, row := range configMap.Rows {
		role := strings.Replace(strings.TrimSpace(row.RoleARN), ":instance-profile/", ":role/", 1)
		isForOtherRole := knownRole != "" && !strings.EqualFold(awsname.LastPart(role), awsname.LastPart(knownRole))
		// A row with a wrong ARN does no harm if a right one stands beside it.
		isSpare := role != row.RoleARN && hasNodeRole && knownRole == ""
		if !row.MapsNode() || isForOtherRole || isSpare || !strings.Contains(role, ":role/") {
			continue
		}
		p.launch.role = role
		checkMapping(p, rowByARN[strings.ToLower(iamdoc.WithoutPath(role))])
	}
}

// checkMapping judges the row that the authenticator finds for the node role. If it finds none, row is nil.
func checkMapping(p *pass, row *evidence.AuthRow) {
	miss := nearMiss(p)
	role := awsname.LastPart(p.launch.role)
	var f fault
	switch yamlError := p.cluster.Kubernetes.AWSAuth.Value.Error; {
	case yamlError != "":
		f.summary = "mapRoles in aws-auth is not valid YAML, so the cluster admits none of its roles."
		f.evidence = []Evidence{citeRow(cmp.Or(row, miss, &evidence.AuthRow{}), "mapRoles", yamlError)}
		f.fix = "Fix the YAML of mapRoles. It must be a list of rows, each with rolearn, username and groups."
	case row != nil:
		f = rowFault(row, role, p.os)
	case miss != nil:
		f = nearMissFault(miss, role)
	}
	if f.summary == "" {
		return
	}
	f.fix = cmp.Or(f.fix, "Change the row to: "+wantedRow(p)+".")
	f.commands = []string{editAWSAuth}
	f, _ = confirmedByDenial(p, f, "is not mapped")
	p.report(f)
}

func citeRow(row *evidence.AuthRow, key, value string) Evidence {
	return citeField(awsAuthSource, key, value).inFile(row.From).highlighting(value)
}

// nearMissFault says why a row's ARN does not match the role.
func nearMissFault(row *evidence.AuthRow, role string) fault {
	cited := citeRow(row, "rolearn", row.RoleARN)
	fix := ""
	summary := "The ARN of the role " + role + " is written wrongly in aws-auth, so the cluster refuses the nodes."
	if isProfileARN(row.RoleARN) {
		summary = "aws-auth has the ARN of the instance profile and not that of the role " + role +
			", so the cluster refuses the nodes."
		cited.Note = "not a role's ARN"
	} else if iamdoc.WithoutPath(row.RoleARN) != row.RoleARN {
		summary = "The ARN of the role " + role + " in aws-auth has a path, which the authenticator does not match, " +
			"so the cluster refuses the nodes."
		fix = "Remove " + rolePath(row.RoleARN) + " from the role ARN in aws-auth, so that it is " +
			iamdoc.WithoutPath(row.RoleARN) + "."
		cited.Note = "remove the path"
	}
	return fault{summary: summary, evidence: []Evidence{cited}, fix: fix}
}

// rolePath is the path of a role's ARN, such as /platform/eks/.
func rolePath(arn string) string { return arn[strings.Index(arn, "/") : strings.LastIndex(arn, "/")+1] }

// rowFault says what is wrong with the user name or groups in the role's row. It is empty if nothing is.
func rowFault(row *evidence.AuthRow, role string, os evidence.OS) fault {
	username := []Evidence{citeRow(row, "username", row.Username)}
	groups := []Evidence{citeRow(row, "groups", "["+strings.Join(row.Groups, ", ")+"]")}
	switch {
	case slices.Contains(row.Groups, "system:masters"):
		return fault{} // this is unwise, but it lets a node do anything
	case !strings.HasPrefix(row.Username, "system:node:{{"):
		return fault{
			summary: "aws-auth gives the role " + role + " a user name that is not a node's, " +
				"so it is not allowed to register a Node.",
			evidence: username,
		}
	case !slices.Contains(row.Groups, "system:nodes"):
		return fault{
			summary: "aws-auth leaves the role " + role + " out of system:nodes, " +
				"so it is not allowed to register a Node.",
			evidence: groups,
		}
	case os == evidence.Windows && !slices.Contains(row.Groups, windowsProxyGroup):
		return fault{
			effect: degrades,
			summary: "aws-auth leaves the Windows role " + role + " out of " + windowsProxyGroup +
				", so its pods cannot reach Services.",
			evidence: groups,
		}
	case row.Username != nodeUser && !isSessionUser(row.Username):
		return fault{
			summary:  "aws-auth gives the role " + role + " a user name that does not match the node's name.",
			evidence: username,
		}
	}
	return fault{}
}
