package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

var _ = register(rule{
	id:    "access-entry-missing",
	stage: stageAuth,
	title: "No access entry and no row of aws-auth maps the node role",
	explain: "The API server admits a node by its IAM role. EKS maps the role of a managed node group itself. You " +
		"must map every other node role. The authentication mode API reads only access entries, " +
		"CONFIG_MAP reads only aws-auth, and API_AND_CONFIG_MAP reads both.",
	fix: "Create an access entry of type EC2_LINUX or EC2_WINDOWS for the role, " +
		"or add a row for it to aws-auth.",
	cloudTrail: blameMissingEntry,
	links:      []string{userGuide("access-entries"), userGuide("auth-configmap")},
	symptoms:   authSymptoms,
	check:      checkRoleIsMapped,
})

// checkRoleIsMapped reports a node role that the cluster's configuration does not map, or that the authenticator's
// log refuses as not mapped.
func checkRoleIsMapped(p *pass) {
	mapping, isKnown := mappingOrSkip(p)
	configMap := p.cluster.Kubernetes.AWSAuth.Value
	// The rule aws-auth-invalid reports a row that is there and does not work.
	hasBrokenRow := mapping.viaConfigMap && (configMap.Error != "" || nearMiss(p) != nil)
	if mapping.exists() || hasBrokenRow {
		return
	}
	role := p.launch.role
	name := awsname.LastPart(role)
	f := fault{
		summary: "The node role " + name + " is not mapped in the cluster, " +
			"so the API server refuses the nodes as Unauthorized.",
	}
	if mapping.viaConfigMap && configMap.MapsAccount {
		f.summary = "Only mapAccounts in aws-auth admits the node role " + name + ". That gives it no groups, " +
			"so it is not allowed to register a Node."
	}
	if isKnown {
		cited := citeField("cluster "+p.cluster.Name, "authenticationMode", string(p.cluster.AuthMode))
		f.evidence = []Evidence{cited.withNote("nothing maps " + role)}
	}
	planned := p.cluster.TerraformPlan
	if planned != nil && planned.MayMapElsewhere && len(planned.Deletes[role]) == 0 {
		f.confidence = possible
		f.detail = "unless another configuration or a later step maps it"
	}
	f, isDenied := confirmedByDenial(p, withMappingFix(p, f), "is not mapped")
	if isKnown || isDenied {
		p.report(f)
	}
}

// withMappingFix gives a fault the fix that maps the node role, in the way that the cluster reads.
func withMappingFix(p *pass, f fault) fault {
	role := p.launch.role
	entryType := neededEntryType(p)
	switch {
	case p.cluster.AuthMode == evidence.AuthConfigMap:
		f.fix = "Add a row to mapRoles in aws-auth: " + wantedRow(p) + "."
		f.commands = []string{editAWSAuth}
	case p.snapshot.Purpose == evidence.Preflight:
		f.fix = `Add an aws_eks_access_entry for ` + role + `, with type = "` + entryType + `".`
	default:
		f.fix = "Create an access entry of type " + entryType + " for the role."
		f.commands = createEntryCommands(p, entryType)
		rows := p.cluster.Kubernetes.AWSAuth.Value.Rows
		hasRow := slices.ContainsFunc(rows, func(row evidence.AuthRow) bool { return isRowFor(row, role) })
		if hasRow && p.cluster.AuthMode == evidence.AuthAPI {
			f.detail = "aws-auth has a row for it, but the authentication mode API ignores aws-auth"
		}
	}
	if looksForeign(p) {
		f.fix = "First check that the instance profile " + p.launch.profile.Value + " is meant to hold this role, " +
			"which has none of a node's permissions. If it is not, put the node role back instead. " + f.fix
	}
	return f
}

// blameMissingEntry searches CloudTrail for a deleted access entry. If the role is no node's role at all, it
// searches for who put it into the instance profile.
func blameMissingEntry(p *pass) evidence.Lookup {
	if looksForeign(p) {
		return blameProfileRole(p)
	}
	return byAction(awsname.LastPart(p.launch.role), "eks:DeleteAccessEntry")
}
