package preflight

import (
	"cmp"
	"regexp"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
)

// addRole returns the role's key: its ARN, or its address until it has one.
func (b *builder) addRole(c *cluster, role *instance, arn string) string {
	if gone := b.deletion("aws_iam_role", arn); gone != nil {
		arn = roleKey(gone)
		c.Cluster.Roles[arn] = evidence.Role{Gone: true}
		c.noteDeletion(arn, gone.address)
		return arn
	}
	if role == nil {
		return arn
	}
	key := roleKey(role)
	c.Cluster.Roles[key] = evidence.Role{TrustedServices: iamdoc.TrustedServices(role.at("assume_role_policy").text)}
	return key
}

func (b *builder) addNodeRole(c *cluster, role *instance, arn string) string {
	if role == nil {
		role = b.newRoleAt(arn)
	}
	key := b.addRole(c, role, arn)
	if role != nil {
		c.roles[key] = role
	}
	return key
}

// newRoleAt finds the role that the plan has yet to create under an ARN that is spelled out.
func (p *plan) newRoleAt(arn string) *instance {
	if role := p.named("aws_iam_role", awsname.LastPart(arn)); strings.Contains(arn, ":role/") && role.isNew() {
		return role
	}
	return nil
}

func roleKey(role *instance) string { return cmp.Or(role.at("arn").text, role.address) }

// addProfile follows a self-managed group's template to its instance profile and role.
func (b *builder) addProfile(c *cluster, g *launcher) {
	const kind, block = "aws_iam_instance_profile", "iam_instance_profile"
	given := g.template.at(block)
	name := awsname.LastPart(cmp.Or(given.text, given.at("name").text, given.at("arn").text))
	if name == "" && given.known() {
		g.Own.Profile = evidence.Known("")
		return
	}
	profile := b.named(kind, name)
	for _, path := range [][]string{{block, "name"}, {block, "arn"}, {block}} {
		if profile == nil && name == "" && g.template.at(path...).set() {
			profile = b.link(g.template, kind, path...)
		}
	}
	if profile != nil {
		name = cmp.Or(profile.at("name").text, profile.address)
	}
	if name == "" {
		return
	}
	g.Own.Profile = evidence.Known(name)
	switch {
	case b.deletion(kind, name) != nil:
		c.Cluster.Profiles[name] = evidence.Profile{Gone: true}
		return
	case profile == nil:
		return
	case !profile.isManaged():
		arn := profile.at("role_arn").text
		g.Role = b.addNodeRole(c, b.named("aws_iam_role", arn), arn)
	case !profile.at("role").set():
		c.Cluster.Profiles[name] = evidence.Profile{}
	case b.deletion("aws_iam_role", profile.at("role").text) != nil:
		g.Role = b.addRole(c, nil, profile.at("role").text)
	default:
		// A profile names its role by name, which is no key. So the role counts only if the plan has it.
		g.Role = b.addNodeRole(c, b.link(profile, "aws_iam_role", "role"), "")
	}
	if g.Role != "" {
		c.Cluster.Profiles[name] = evidence.Profile{Role: g.Role}
	}
}

// hiddenActors is what in the plan may do things that the plan does not show.
type hiddenActors struct {
	// scripts may do anything.
	scripts bool
	// kubernetes says that it puts objects into some cluster, and plugin that one may be or change a network plugin.
	kubernetes, plugin bool
	// strayEntry says that an access entry could not be traced to its cluster and role.
	strayEntry bool
}

var (
	scriptKinds = lex.Set("shell_script aws_cloudformation_stack aws_cloudcontrolapi_resource " +
		"awscc_eks_access_entry aws_lambda_invocation")
	pluginWord = regexp.MustCompile(`aws-node\b(?:$|[^-])|\bcni\b|cilium|calico|tigera|flannel|antrea|weave|kube-ovn`)
)

func findHiddenActors(p *plan) (found hiddenActors) {
	for _, i := range p.instances {
		mayProvision := i.config == nil && (i.kind == "null_resource" || i.kind == "terraform_data")
		provisions := i.config != nil && len(i.config.Provisioners) > 0
		found.scripts = found.scripts || scriptKinds[i.kind] || mayProvision || provisions
		if lex.HasPrefix(i.kind, "kubernetes_", "kubectl_", "helm_", "kustomization_", "flux_", "cilium") {
			found.kubernetes = true
			found.plugin = found.plugin || pluginWord.MatchString(i.address) || i.holds(pluginWord.MatchString)
		}
	}
	return found
}

// placeEntries gives each access entry to its cluster.
func (b *builder) placeEntries() {
	for _, r := range b.byKind["aws_eks_access_entry"] {
		key := b.clusterNamedBy(r)
		if c := b.byKey[key]; c != nil {
			c.entries = append(c.entries, r)
		}
		isTraced := key != clusterKey{} && b.principalOf(r) != "" && r.at("type").known()
		// An entry for people cannot be a node's, whichever role it is for.
		b.hidden.strayEntry = b.hidden.strayEntry || (!isTraced && r.at("type").text != "STANDARD")
	}
}

func (b *builder) principalOf(entry *instance) string {
	arn := entry.at("principal_arn").text
	if role := cmp.Or(b.link(entry, "aws_iam_role", "principal_arn"), b.newRoleAt(arn)); role != nil {
		return roleKey(role)
	}
	return arn
}

// addEntries records the access entries of the cluster's node roles: the plan's, those that EKS
// makes, and those that cannot exist.
func (b *builder) addEntries(c *cluster) {
	made := &c.Cluster
	planned := map[string]*evidence.AccessEntry{}
	for _, r := range c.entries {
		entry := decode.AccessEntry(&ekstypes.AccessEntry{
			Type: new(r.at("type").text), Username: new(r.at("user_name").text),
			KubernetesGroups: r.at("kubernetes_groups").texts(),
		})
		if entry.Address = r.address; r.at("type").known() {
			entry.Type = cmp.Or(entry.Type, "STANDARD")
		}
		planned[b.principalOf(r)] = entry
	}
	deleted := map[string]string{}
	for _, r := range b.former["aws_eks_access_entry"] {
		if r.deleted && r.at("cluster_name").text == made.Name {
			deleted[r.at("principal_arn").text] = r.address
		}
	}
	byEKS := b.entriesByEKS(c, deleted)
	mayBeMade := b.hidden.scripts || b.hidden.strayEntry
	for _, group := range made.Groups {
		role := group.Role
		switch entry := cmp.Or(planned[role], byEKS[role]); {
		case role == "" || made.AuthMode == evidence.AuthConfigMap:
		case entry != nil:
			made.Entries[role] = entry
		case mayBeMade:
		case deleted[role] != "":
			made.Entries[role] = nil
			made.Planned.Deletes[role] = []string{deleted[role]}
		case c.roles[role].isNew() && byEKS[""] == nil && !b.isAutoModeRole(c, role):
			made.Entries[role] = nil
		}
	}
	made.Planned.MayMapElsewhere = !c.resource.isManaged() || made.AuthMode != evidence.AuthAPI
	b.addAWSAuth(c)
}

// entriesByEKS returns the entries that EKS makes, or has made, for managed groups. An entry's type is
// known only for a new role, which can have no earlier one. The empty key stands for roles that are not known.
func (b *builder) entriesByEKS(c *cluster, deleted map[string]string) map[string]*evidence.AccessEntry {
	entries := map[string]*evidence.AccessEntry{}
	for i, group := range c.Cluster.Groups {
		isUndone := deleted[group.Role] != "" && !c.members[i].created
		if !group.Kind.IsManaged() || c.Cluster.AuthMode == "" || isUndone {
			continue
		}
		entry := &evidence.AccessEntry{Type: "EC2_LINUX", ByEKS: true}
		if group.Kind == evidence.Managed && group.OS == evidence.Windows {
			entry.Type = "EC2_WINDOWS"
		}
		earlier := entries[group.Role]
		isContested := (earlier != nil && earlier.Type != entry.Type) || b.hidden.scripts || b.hidden.strayEntry
		if isContested || !c.roles[group.Role].isNew() {
			entry.Type = ""
		}
		entries[group.Role] = entry
	}
	return entries
}

// isAutoModeRole says whether EKS may map the role for Auto Mode's nodes.
func (b *builder) isAutoModeRole(c *cluster, key string) bool {
	if c.resource == nil || len(c.resource.at("compute_config").items) == 0 {
		return false
	}
	role := b.link(c.resource, "aws_iam_role", "compute_config", "node_role_arn")
	return !c.resource.at("compute_config", "node_role_arn").known() && (role == nil || roleKey(role) == key)
}

// addAWSAuth reads the ConfigMap where the plan holds it. A new role can be in no other.
func (b *builder) addAWSAuth(c *cluster) {
	made := &c.Cluster
	configMaps := lists.Keep(b.all("kubernetes_config_map", "kubernetes_config_map_v1", "kubernetes_config_map_v1_data"),
		func(r *instance) bool { return r.at("metadata", "name").text == "aws-auth" })
	if len(configMaps) == 0 && !b.hidden.kubernetes && made.AuthMode == evidence.AuthBoth {
		isAllNew := true
		for role, entry := range made.Entries {
			isAllNew = isAllNew && (entry != nil || c.roles[role].isNew())
		}
		made.Kubernetes.AWSAuth.Known = isAllNew
		return
	}
	// A plan does not show which cluster a provider talks to.
	configMap := only(configMaps)
	if configMap == nil || len(b.clusters) > 1 || !configMap.at("data").known() || made.AuthMode == evidence.AuthAPI {
		return
	}
	var names []string
	partial := false
	for i, group := range made.Groups {
		names = append(names, awsname.LastPart(group.Role))
		// EKS adds the row of a new managed group, and a new role has no ARN to look for.
		partial = partial || c.roles[group.Role].isNew() || (group.Kind.IsManaged() && c.members[i].created)
	}
	auth := decode.AWSAuth(configMap.at("data").textMap(), names, made.Account)
	auth.Partial = partial
	made.Kubernetes.AWSAuth = evidence.Known(auth)
	made.Planned.MayMapElsewhere = !c.resource.isManaged()
}
