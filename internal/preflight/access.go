package preflight

// This file works out whether each node role will have an access entry, or a row in aws-auth, once a Terraform plan is
// applied.
//
// A role's key is its ARN, or its Terraform address if it has no ARN yet. An entry is traced if the plan shows which
// cluster and role it is for. plan.before holds the resources that the plan changes or deletes, with their current
// values.

import (
	"cmp"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// assignEntries gives each access entry to its cluster.
func (b *builder) assignEntries() {
	for _, res := range b.byKind["aws_eks_access_entry"] {
		key := b.clusterNamedBy(res)
		if cluster := b.byKey[key]; cluster != nil {
			cluster.entries = append(cluster.entries, res)
		}
		isTraced := key != clusterKey{} && principalOf(b.plan, res) != "" && res.at("type").isKnown()
		// A STANDARD entry is for people. It cannot be a node's entry, so it does not matter whose it is.
		b.hidden.untracedEntry = b.hidden.untracedEntry || (!isTraced && res.at("type").text != "STANDARD")
	}
}

// principalOf returns the key of the role that an access entry is for, or "" if that is unknown.
func principalOf(p *plan, entry *resource) string {
	arn := entry.at("principal_arn").text
	if role := cmp.Or(p.linkedResource(entry, "aws_iam_role", "principal_arn"), p.newRoleAt(arn)); role != nil {
		return roleKey(role)
	}
	return arn
}

// accessReader works out how one cluster will map its node roles to Kubernetes.
type accessReader struct {
	plan    *plan
	cluster *plannedCluster
	hidden  hiddenChanges
}

// addEntries records the access entry of each node role: one in the plan, one that EKS creates, or nil if there
// will certainly be none. A role whose entry is unknown is left out.
func (a accessReader) addEntries() {
	described := &a.cluster.Cluster
	// Another configuration may map a role if it owns the cluster, or if the cluster may use aws-auth.
	described.TerraformPlan.MayMapElsewhere = !a.cluster.resource.isManaged() || described.AuthMode != evidence.AuthAPI
	if described.AuthMode == evidence.AuthConfigMap {
		return
	}
	planned := a.plannedEntries()
	deleted := map[string]string{} // from a role to the address of its entry
	for _, res := range a.plan.before["aws_eks_access_entry"] {
		if res.deleted && res.at("cluster_name").text == described.Name {
			deleted[res.at("principal_arn").text] = res.address
		}
	}
	byEKS := a.entriesByEKS(deleted)
	for _, group := range described.Groups {
		role := group.Role
		switch entry := cmp.Or(planned[role], byEKS[role]); {
		case role == "":
			continue
		case entry != nil:
			described.Entries[role] = entry
		case a.hidden.scripts || a.hidden.untracedEntry:
			continue // Something that the plan does not show may create the entry.
		case deleted[role] != "":
			described.Entries[role] = nil
			described.TerraformPlan.Deletes[role] = []string{deleted[role]}
		// A new role has no entry yet. But EKS may make one, if a managed node group has an unknown role.
		case a.cluster.nodeRoles[role].isNew() && byEKS[""] == nil && !a.isAutoModeRole(role):
			described.Entries[role] = nil
		}
	}
}

// plannedEntries returns the cluster's aws_eks_access_entry resources, by the keys of their roles.
func (a accessReader) plannedEntries() map[string]*evidence.AccessEntry {
	entries := map[string]*evidence.AccessEntry{}
	for _, res := range a.cluster.entries {
		entry := decode.AccessEntry(&ekstypes.AccessEntry{
			Type:             new(res.at("type").text),
			Username:         new(res.at("user_name").text),
			KubernetesGroups: res.at("kubernetes_groups").texts(),
		})
		entry.Address = res.address
		if res.at("type").isKnown() {
			entry.Type = cmp.Or(entry.Type, "STANDARD")
		}
		entries[principalOf(a.plan, res)] = entry
	}
	return entries
}

// entriesByEKS returns the entries that EKS creates, or has created, for managed node groups, by the keys of their
// roles. The empty key stands for roles that are unknown.
func (a accessReader) entriesByEKS(deleted map[string]string) map[string]*evidence.AccessEntry {
	entries := map[string]*evidence.AccessEntry{}
	for i, group := range a.cluster.Cluster.Groups {
		// EKS creates an entry only together with a node group, so one that the plan deletes does not come back.
		staysDeleted := deleted[group.Role] != "" && !a.cluster.groupResources[i].created
		if !group.Kind.IsManaged() || a.cluster.Cluster.AuthMode == "" || staysDeleted {
			continue
		}
		entry := &evidence.AccessEntry{Type: "EC2_LINUX", ByEKS: true}
		if group.Kind == evidence.Managed && group.OS == evidence.Windows {
			entry.Type = "EC2_WINDOWS"
		}
		// The type is known only for a new role, and only if nothing else may create its entry first.
		earlier := entries[group.Role]
		groupsDisagree := earlier != nil && earlier.Type != entry.Type
		mayExist := !a.cluster.nodeRoles[group.Role].isNew() || a.hidden.scripts || a.hidden.untracedEntry
		if groupsDisagree || mayExist {
			entry.Type = ""
		}
		entries[group.Role] = entry
	}
	return entries
}

// isAutoModeRole reports whether the role may be that of Auto Mode's nodes, for which EKS creates an entry.
func (a accessReader) isAutoModeRole(key string) bool {
	cluster := a.cluster.resource
	if cluster == nil || len(cluster.at("compute_config").items) == 0 {
		return false
	}
	role := a.plan.linkedResource(cluster, "aws_iam_role", "compute_config", "node_role_arn")
	return !cluster.at("compute_config", "node_role_arn").isKnown() && (role == nil || roleKey(role) == key)
}

// addAWSAuth records the aws-auth ConfigMap, if the plan shows it. clusterCount is the number of clusters in the plan.
func (a accessReader) addAWSAuth(clusterCount int) {
	described := &a.cluster.Cluster
	configMaps := a.plan.ofKinds("kubernetes_config_map", "kubernetes_config_map_v1", "kubernetes_config_map_v1_data")
	configMaps = lists.Keep(configMaps, func(res *resource) bool {
		return res.at("metadata", "name").text == "aws-auth"
	})
	if len(configMaps) == 0 && !a.hidden.kubernetes && described.AuthMode == evidence.AuthBoth {
		// A new role cannot be in a ConfigMap that the plan does not write, so for such roles it is as good as empty.
		allAreNew := true
		for role, entry := range described.Entries {
			allAreNew = allAreNew && (entry != nil || a.cluster.nodeRoles[role].isNew())
		}
		described.Kubernetes.AWSAuth.Known = allAreNew
		return
	}
	// A plan does not show which cluster a Kubernetes provider talks to, so there must be only one.
	configMap := only(configMaps)
	isThisClusters := configMap != nil && clusterCount == 1
	if !isThisClusters || !configMap.at("data").isKnown() || described.AuthMode == evidence.AuthAPI {
		return
	}
	var roleNames []string
	partial := false
	for i, group := range described.Groups {
		roleNames = append(roleNames, awsname.LastPart(group.Role))
		// EKS adds the row of a new managed node group itself, and a new role has no ARN to look for.
		isNewManaged := group.Kind.IsManaged() && a.cluster.groupResources[i].created
		partial = partial || isNewManaged || a.cluster.nodeRoles[group.Role].isNew()
	}
	auth := decode.AWSAuth(configMap.at("data").textMap(), roleNames, described.Account)
	auth.Partial = partial
	described.Kubernetes.AWSAuth = evidence.Known(auth)
	described.TerraformPlan.MayMapElsewhere = !a.cluster.resource.isManaged()
}
