package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

// This file works out whether the cluster admits a node's IAM role, and makes the commands that fix its
// access entry.

const (
	// nodeUser is the Kubernetes user name that a node normally needs.
	nodeUser = "system:node:{{EC2PrivateDNSName}}"
	// sessionUser is the one for a node that is named after its instance ID.
	sessionUser       = "system:node:{{SessionName}}"
	windowsProxyGroup = "eks:kube-proxy-windows"
	awsAuthSource     = "ConfigMap kube-system/aws-auth"
)

// roleMapping is how a cluster maps an IAM role to a Kubernetes user: with an access entry, or with a
// row of aws-auth. If both are nil, the cluster does not admit the role.
type roleMapping struct {
	entry *evidence.AccessEntry
	row   *evidence.AuthRow
	// viaConfigMap says that aws-auth decides, because the cluster reads it and the role has no access entry.
	viaConfigMap bool
}

func (m roleMapping) exists() bool { return m.entry != nil || m.row != nil }

// mappingOrSkip finds the mapping of the node role. If a fact is missing, it skips the running rule.
func mappingOrSkip(p *pass) (mapping roleMapping, isKnown bool) {
	mapping, missing := findMapping(p, p.launch.role)
	if missing != "" {
		p.skipWithout(missing)
	}
	return mapping, missing == ""
}

// findMapping looks a role up as the cluster's authenticator does. If it cannot, it names the missing fact.
func findMapping(p *pass, role string) (mapping roleMapping, missing string) {
	// EKS removes a managed group's mapping along with the group.
	if role == "" || isBeingDeleted(p.group) || p.cluster.Roles[role].Gone {
		return roleMapping{}, "the node role"
	}
	mode := p.cluster.AuthMode
	entry, entryWasRead := p.cluster.Entries[role]
	switch {
	case entry != nil:
		return roleMapping{entry: entry}, ""
	case mode == "":
		return roleMapping{}, "the cluster's authentication mode"
	case mode != evidence.AuthConfigMap && !entryWasRead:
		return roleMapping{}, "the role's access entry"
	case mode == evidence.AuthAPI:
		return roleMapping{}, ""
	}
	configMap, wasRead := p.cluster.Kubernetes.AWSAuth.Get()
	if !wasRead {
		return roleMapping{}, "aws-auth"
	}
	mapping.viaConfigMap = true
	for i, row := range configMap.Rows {
		// One YAML error drops every row. Otherwise the last row for a role wins.
		if configMap.Error == "" && isRowFor(row, role) {
			mapping.row = &configMap.Rows[i]
		}
	}
	if configMap.Partial && mapping.row == nil {
		return roleMapping{}, "the whole of aws-auth"
	}
	return mapping, ""
}

// isRowFor says whether the authenticator matches a row of aws-auth to a role. It drops the role's path first.
func isRowFor(row evidence.AuthRow, role string) bool {
	return strings.EqualFold(row.RoleARN, iamdoc.WithoutPath(role))
}

// isSameRole compares two role ARNs without their paths and letter case.
func isSameRole(a, b string) bool {
	return strings.EqualFold(iamdoc.WithoutPath(a), iamdoc.WithoutPath(b))
}

// isSessionUser says whether a row's user name comes out as the instance's ID.
func isSessionUser(name string) bool {
	return name == sessionUser || name == "system:node:{{SessionNameRaw}}"
}

// isNamedByInstanceID says whether the Node's name is its instance ID, and not its private DNS name.
func isNamedByInstanceID(p *pass) bool {
	return p.group.Kind == evidence.AutoMode || (p.bootPlan != nil && p.bootPlan.InstanceIDName)
}

// mayHaveOtherName says whether the user data may give the Node a name that cannot be seen from here.
func mayHaveOtherName(p *pass) bool {
	if p.bootPlan == nil || p.bootPlan.RunsUnreadableCode {
		return true
	}
	return slices.ContainsFunc(p.bootPlan.Bootstraps, func(bootstrap *boot.Bootstrap) bool {
		_, overridden := bootstrap.Flag("hostname-override")
		return overridden
	})
}

// neededEntryType is the type of access entry that the node needs.
func neededEntryType(p *pass) string {
	switch {
	case p.group.Kind == evidence.Hybrid || (p.bootPlan != nil && p.bootPlan.Hybrid):
		return "HYBRID_LINUX"
	case isNamedByInstanceID(p):
		return "EC2"
	case p.os == evidence.Windows:
		return "EC2_WINDOWS"
	}
	return "EC2_LINUX"
}

// entryCommand is an AWS CLI command on the node role's access entry.
func entryCommand(p *pass, verb string, flags ...string) string {
	cluster := cmp.Or(p.cluster.Name, "CLUSTER")
	words := []string{"eks", verb, "--cluster-name", cluster, "--principal-arn", p.launch.role}
	return awsCommand(p, append(words, flags...)...)
}

// createEntryCommands creates the node role's access entry. An Auto Mode node needs an access policy too.
func createEntryCommands(p *pass, entryType string) []string {
	commands := []string{entryCommand(p, "create-access-entry", "--type", entryType)}
	if p.group.Kind == evidence.AutoMode {
		policy := arnIn(p.cluster, "eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy")
		associate := entryCommand(p, "associate-access-policy", "--policy-arn", policy, "--access-scope",
			"type=cluster")
		commands = append(commands, associate)
	}
	return commands
}

// withRecreatedEntry gives a fault the fix of deleting the node role's access entry and creating it
// again. EKS cannot change the type or the role of an entry.
func withRecreatedEntry(p *pass, f fault, entryType string) fault {
	switch entry := p.cluster.Entries[p.launch.role]; {
	case entry.ByEKS: // a Terraform plan in which EKS will create the entry
		f.fix = "Add an aws_eks_access_entry of type " + entryType + " for the role, and create it before the group. " +
			"Otherwise EKS creates the entry itself, and assumes that a custom AMI runs Linux."
	case entry.Address != "": // a resource in a Terraform plan
		f.fix = `Set type = "` + entryType + `" on ` + entry.Address +
			". That deletes the entry and creates it again. In between, the cluster refuses every node with this role."
	default:
		others := cmp.Or(joinWords(otherGroupsWithRole(p)), "any other group with this role")
		f.fix = "Delete the access entry, and create it again with the type " + entryType + ". In between, " +
			"the cluster refuses the nodes of " + p.group.Name + " and of " + others + "."
		f.commands = append([]string{entryCommand(p, "delete-access-entry")}, createEntryCommands(p, entryType)...)
	}
	return f
}

func otherGroupsWithRole(p *pass) []string {
	var names []string
	for _, group := range p.cluster.Groups {
		if group.Role == p.launch.role && group.Name != p.group.Name {
			names = append(names, group.Name)
		}
	}
	return names
}
