package analyzers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/logs"
)

const editAWSAuth = "kubectl edit configmap aws-auth --namespace kube-system"

var _ = register(rule{
	id:    "aws-auth-invalid",
	stage: stageAuth,
	title: "The role's row in aws-auth is broken, or the whole ConfigMap is",
	explain: "The authenticator matches a row's rolearn against the role's ARN without its path. An instance profile's ARN never " +
		"matches. The last row for a role wins, and one YAML error drops every row. A node needs the user name " + nodeUser +
		" and the group system:nodes; on Windows, " + windowsProxyGroup + " too.",
	fix:      "Correct the role's row in mapRoles of kube-system/aws-auth.",
	links:    []string{userGuide("auth-configmap"), userGuide("windows-support")},
	symptoms: []string{"node-unauthorized", "node-name-mismatch", "cni-not-ready"},
	check:    checkAWSAuth,
	signatures: []signature{
		proxyMayNotList(func(p *pass) bool { return !mayHaveEntry(p) },
			"Add the group "+windowsProxyGroup+" to the role's row in aws-auth."),
		{
			speaker:  logs.Kubelet,
			contains: "cannot ",
			// A refused read must be seen to end with no reason: under a wrong name it starts with the same words.
			match: regexp.MustCompile(`User "([^"]+)" (?:cannot create resource "nodes"|` +
				ownObjectsForbidden + `.*(?:cluster scope|"kube-node-lease")(?:[^:]|$))`),
			unless:  regexp.MustCompile(`User "(?:arn:|system:anonymous|system:node:")`),
			retried: true,
			example: `"Unable to register node with API server" err="nodes is forbidden: User "worker" ` +
				`cannot create resource "nodes" in API group "" at the cluster scope"`,
			origin: fromForbidden,
			fault: fault{
				summary: "The cluster knows the node as ${1}, and does not let it register: its mapping lacks a node's user name or groups.",
				fix: "Give the role's row in aws-auth the user name " + nodeUser + " and the groups " +
					"system:bootstrappers and system:nodes. " +
					"If the role has an access entry, that hides the row: create the entry again with a node's type.",
			},
		},
		{
			speaker:  logs.Kubelet,
			contains: "cannot ",
			match:    regexp.MustCompile(`User "(arn:[^"]+)" ` + ownObjectsForbidden),
			retried:  true,
			when:     func(p *pass) bool { return !mayHaveEntry(p) },
			example: `nodes "a" is forbidden: User "arn:aws:iam::111122223333:role/a" cannot get resource ` +
				`"nodes" in API group "" at the cluster scope`,
			origin: fromForbidden,
			fault: fault{
				summary: "The cluster knows the node as ${1}, which is no node's name: " +
					"aws-auth gives its role no node's user name.",
				fix: "Give the role a row in aws-auth with the user name " + nodeUser + " and the groups " +
					"system:bootstrappers and system:nodes.",
			},
		},
	},
})

// wantedRow spells out the row that the node's role needs.
func wantedRow(p *pass) string {
	user := nodeUser
	groups := "system:bootstrappers, system:nodes"
	if p.namedByID() || p.group.Kind == evidence.Hybrid {
		user = sessionUser
	}
	if p.os == evidence.Windows {
		groups += ", " + windowsProxyGroup
	}
	return "rolearn: " + iamdoc.WithoutPath(p.launch.role) + ", username: " + user + ", groups: [" + groups + "]"
}

// nearMiss returns a row that was meant for the node's role, and does not match it.
func nearMiss(p *pass) *evidence.AuthRow {
	rows := p.cluster.Kubernetes.AWSAuth.Value.Rows
	at := slices.IndexFunc(rows, func(row evidence.AuthRow) bool {
		arn := strings.TrimSpace(row.RoleARN)
		if strings.Contains(arn, ":instance-profile/") {
			return strings.EqualFold(nameOf(arn), p.launch.profile.Value) || strings.EqualFold(nameOf(arn), nameOf(p.launch.role))
		}
		return strings.EqualFold(iamdoc.WithoutPath(arn), iamdoc.WithoutPath(p.launch.role)) || strings.EqualFold(arn, nameOf(p.launch.role))
	})
	if at < 0 {
		return nil
	}
	return &rows[at]
}

func checkAWSAuth(p *pass) {
	mapped, isKnown := p.admission()
	switch {
	case mapped.viaConfigMap:
		checkMapping(p, mapped.row)
	case !isKnown && p.offline() && p.isNext() && p.cluster.AuthMode != evidence.AuthAPI:
		checkRowsAlone(p)
	}
}

// checkRowsAlone judges each row that is meant for nodes, where files do not show which role the node has.
func checkRowsAlone(p *pass) {
	configMap := p.cluster.Kubernetes.AWSAuth.Value
	own := p.launch.role
	defer func() { p.launch.role = own }()
	if configMap.Error != "" {
		checkMapping(p, nil)
		return
	}
	matched := map[string]*evidence.AuthRow{}
	hasNodeRole := false
	for i, row := range configMap.Rows {
		matched[strings.ToLower(row.RoleARN)] = &configMap.Rows[i] // the last one wins
		hasNodeRole = hasNodeRole || row.MapsNode() && strings.Contains(row.RoleARN, ":role/")
	}
	for _, row := range configMap.Rows {
		role := strings.Replace(strings.TrimSpace(row.RoleARN), ":instance-profile/", ":role/", 1)
		isOthers := own != "" && !strings.EqualFold(nameOf(role), nameOf(own))
		isSpare := role != row.RoleARN && hasNodeRole && own == ""
		if !row.MapsNode() || isOthers || isSpare || !strings.Contains(role, ":role/") {
			continue
		}
		p.launch.role = role
		checkMapping(p, matched[strings.ToLower(iamdoc.WithoutPath(role))])
	}
}

// checkMapping judges the row that the authenticator finds for the node's role, or why it finds none.
func checkMapping(p *pass, row *evidence.AuthRow) {
	miss := nearMiss(p)
	role := nameOf(p.launch.role)
	f := fault{fix: "Make the row read: " + wantedRow(p) + ".", commands: []string{editAWSAuth}}
	found := func(summary, name, value, note string) {
		from := cmp.Or(row, miss, &evidence.AuthRow{}).From
		f.summary = summary
		f.evidence = []Evidence{field(awsAuthSource, name, value).from(from).marking(value).noted(note)}
	}
	switch broken := p.cluster.Kubernetes.AWSAuth.Value.Error; {
	case broken != "":
		found("mapRoles in aws-auth does not parse, so the cluster admits none of its roles.", "mapRoles", broken, "")
		f.fix = "Fix the YAML of mapRoles: a list of rows, each with rolearn, username and groups."
	case row == nil && miss == nil:
		return
	case row == nil && strings.Contains(miss.RoleARN, ":instance-profile/"):
		found("aws-auth names the instance profile, and the authenticator looks for the role "+role+".", "rolearn", miss.RoleARN, "not a role's ARN")
	case row == nil && iamdoc.WithoutPath(miss.RoleARN) != miss.RoleARN:
		found("aws-auth names the role "+role+" with its path, and the authenticator looks it up without one.", "rolearn", miss.RoleARN, "remove the path")
	case row == nil:
		found("aws-auth does not spell the ARN of the role "+role+" as the authenticator does.", "rolearn", miss.RoleARN, "")
	case slices.Contains(row.Groups, "system:masters"):
		return // unwise, and it lets a node do anything
	case !strings.HasPrefix(row.Username, "system:node:{{"):
		found("aws-auth gives the role "+role+" a user name that is no node's, so it is not allowed to register one.", "username", row.Username, "")
	case !slices.Contains(row.Groups, "system:nodes"):
		found("aws-auth leaves the role "+role+" out of system:nodes, so it is not allowed to register a Node.", "groups", "["+strings.Join(row.Groups, ", ")+"]", "")
	case p.os == evidence.Windows && !slices.Contains(row.Groups, windowsProxyGroup):
		found("aws-auth leaves the Windows role "+role+" out of "+windowsProxyGroup+", so its pods reach no Service.", "groups", "["+strings.Join(row.Groups, ", ")+"]", "")
		f.effect = degrades
	case row.Username != nodeUser && !isSessionUser(row.Username):
		found("aws-auth gives the role "+role+" a user name that does not come out as the node's name.", "username", row.Username, "")
	default:
		return
	}
	f, _ = p.confirmedByDenial(f, "is not mapped")
	p.report(f)
}
