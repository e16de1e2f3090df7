package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

const (
	nodeUser          = "system:node:{{EC2PrivateDNSName}}"
	sessionUser       = "system:node:{{SessionName}}"
	windowsProxyGroup = "eks:kube-proxy-windows"
	awsAuthSource     = "ConfigMap kube-system/aws-auth"
)

// admission is how the cluster maps a node's role. With neither an entry nor a row, it does not.
type admission struct {
	entry *evidence.AccessEntry
	row   *evidence.AuthRow
	// viaConfigMap says that aws-auth decides: the mode reads it, and no entry hides it.
	viaConfigMap bool
}

// admission looks the node's role up. Where it cannot, it skips the rule.
func (p *pass) admission() (admission, bool) {
	found, lacked := p.lookUpRole()
	if lacked != "" {
		p.skip(lacked)
	}
	return found, lacked == ""
}

// lookUpRole does as the authenticator does, or names the fact that it lacks.
func (p *pass) lookUpRole() (found admission, lacked string) { return lookUp(p, p.launch.role) }

// lookUp is lookUpRole for any role.
func lookUp(p *pass, role string) (found admission, lacked string) {
	mode := p.cluster.AuthMode
	// EKS removes a managed group's mapping along with the group.
	if role == "" || p.group.Status == evidence.StatusDeleted || p.group.Status == "DELETING" || p.cluster.Roles[role].Gone {
		return found, "the node's role"
	}
	entry, read := p.cluster.Entries[role]
	switch {
	case entry != nil:
		return admission{entry: entry}, ""
	case mode == "":
		return found, "the cluster's authentication mode"
	case mode != evidence.AuthConfigMap && !read:
		return found, "the role's access entry"
	case mode == evidence.AuthAPI:
		return found, ""
	}
	configMap, read := p.cluster.Kubernetes.AWSAuth.Get()
	if !read {
		return found, "aws-auth"
	}
	found.viaConfigMap = true
	for i, row := range configMap.Rows {
		if configMap.Error == "" && strings.EqualFold(row.RoleARN, iamdoc.WithoutPath(role)) {
			found.row = &configMap.Rows[i] // the last one wins
		}
	}
	if configMap.Partial && found.row == nil {
		return admission{}, "the whole of aws-auth"
	}
	return found, ""
}

// isSessionUser says whether a row's user name comes out as the instance's ID.
func isSessionUser(name string) bool {
	return name == sessionUser || name == "system:node:{{SessionNameRaw}}"
}

// nameOf is the last part of an ARN.
func nameOf(arn string) string { return arn[strings.LastIndex(arn, "/")+1:] }

// namedByID says whether the node goes by its instance ID, which is its session's name.
func (p *pass) namedByID() bool {
	return p.group.Kind == evidence.AutoMode || (p.plan != nil && p.plan.InstanceIDName)
}

// nameUnseen says whether the node may go by another name than its OS gives it.
func (p *pass) nameUnseen() bool {
	return p.plan == nil || p.plan.Opaque || slices.ContainsFunc(p.plan.Nodes, func(node *boot.Node) bool {
		_, overridden := node.Flag("hostname-override")
		return overridden
	})
}

// entryType is the type of access entry that the node needs.
func (p *pass) entryType() string {
	switch {
	case p.group.Kind == evidence.Hybrid || (p.plan != nil && p.plan.Hybrid):
		return "HYBRID_LINUX"
	case p.namedByID():
		return "EC2"
	case p.os == evidence.Windows:
		return "EC2_WINDOWS"
	}
	return "EC2_LINUX"
}

// onEntry is a command of the AWS CLI on the role's access entry.
func (p *pass) onEntry(verb string, flags ...string) string {
	return p.aws(append([]string{"eks", verb, "--cluster-name", cmp.Or(p.cluster.Name, "CLUSTER"), "--principal-arn", p.launch.role}, flags...)...)
}

// createEntry makes the role's entry. An Auto Mode node gets its rights from a policy as well.
func (p *pass) createEntry(kind string) []string {
	commands := []string{p.onEntry("create-access-entry", "--type", kind)}
	if p.group.Kind == evidence.AutoMode {
		policy := p.arn("eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy")
		commands = append(commands, p.onEntry("associate-access-policy", "--policy-arn", policy, "--access-scope", "type=cluster"))
	}
	return commands
}

// recreateEntry fills in the fix for an entry that must be made anew, as none can be changed.
func (p *pass) recreateEntry(f fault, kind string) fault {
	var sharing []string
	for _, group := range p.cluster.Groups {
		if group.Role == p.launch.role && group.Name != p.group.Name {
			sharing = append(sharing, group.Name)
		}
	}
	others := "any other group that uses it"
	if len(sharing) > 0 {
		others = list(sharing)
	}
	f.fix = "Delete the entry and create it again as " + kind + ". In between, every node with this role is refused: those of " + p.group.Name + " and of " + others + "."
	if p.cluster.Entries[p.launch.role].ByEKS {
		f.fix = "Add an aws_eks_access_entry of type " + kind + " for the role, and create it before the group. " +
			"Otherwise EKS makes the entry, and takes a custom AMI for Linux."
		return f
	}
	if address := p.cluster.Entries[p.launch.role].Address; address != "" {
		f.fix = "Set type = \"" + kind + "\" on " + address + ". That replaces the entry, and in between every node with this role is refused."
		return f
	}
	f.commands = append([]string{p.onEntry("delete-access-entry")}, p.createEntry(kind)...)
	return f
}

// denial returns the authenticator's last word on the node's role, if that is a refusal.
func (p *pass) denial() (evidence.AuthVerdict, bool) {
	last := p.lastAuthVerdict()
	return last, last.Role != "" && !last.Granted
}

// lastAuthVerdict is empty where the authenticator's log says nothing of the node's role.
func (p *pass) lastAuthVerdict() evidence.AuthVerdict {
	var last evidence.AuthVerdict
	for _, verdict := range p.cluster.Authenticator.Value {
		if p.launch.role != "" && strings.EqualFold(iamdoc.WithoutPath(verdict.Role), iamdoc.WithoutPath(p.launch.role)) && !verdict.At.Before(last.At) {
			last = verdict
		}
	}
	return last
}

// confirmedByDenial adds the authenticator's refusal, where its error is one of these.
func (p *pass) confirmedByDenial(f fault, errors ...string) (fault, bool) {
	denied, ok := p.denial()
	at := slices.IndexFunc(errors, func(text string) bool { return strings.Contains(denied.Error, text) })
	if !ok || at < 0 {
		return f, false
	}
	f.confidence = confirmed
	f.evidence = append(f.evidence, Evidence{Source: "authenticator log of " + p.cluster.Name, Text: denied.Text}.from(denied.From).marking(errors[at]))
	return f, true
}

// refusal returns the API server's last refusal to create this instance's Node, if it holds the text.
func (p *pass) refusal(text string) (Evidence, bool) {
	if p.isNext() {
		return Evidence{}, false
	}
	var last evidence.Refusal
	for _, refused := range p.cluster.Refusals.Value {
		byID := refused.Instance != "" && refused.Instance == p.instance.ID
		byName := refused.Node != "" && refused.Node == p.instance.PrivateDNSName
		if (byID || byName) && !refused.At.Before(last.At) {
			last = refused
		}
	}
	cited := Evidence{Source: "audit log of " + p.cluster.Name, Text: last.Message}
	return cited.marking(text), strings.Contains(last.Message, text)
}

// reportRefusal reports the fault if the audit log's refusal holds the text. From 1.32 only that log shows it.
func reportRefusal(p *pass, text string, f fault) {
	if cited, refused := p.refusal(text); refused {
		f.confidence = confirmed
		f.evidence = []Evidence{cited}
		p.report(f)
	}
}
