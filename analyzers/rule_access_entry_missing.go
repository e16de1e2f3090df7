package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

var _ = register(rule{
	id:    "access-entry-missing",
	stage: stageAuth,
	title: "Neither an access entry nor aws-auth maps the node's role",
	explain: "The API server admits a node by its IAM role. EKS maps a managed group's role itself; every other " +
		"role is yours to map. Authentication mode API reads access entries alone, CONFIG_MAP reads aws-auth alone, " +
		"and API_AND_CONFIG_MAP reads both.",
	fix:      "Create an access entry of type EC2_LINUX or EC2_WINDOWS for the role, or add a row for it to aws-auth.",
	blames:   blameMissingEntry,
	links:    []string{userGuide("access-entries"), userGuide("auth-configmap")},
	symptoms: authSymptoms,
	check:    checkRoleIsMapped,
})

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
	f := fault{summary: "The cluster does not know the role " + name + ", so it refuses the nodes as Unauthorized."}
	if mapping.viaConfigMap && configMap.MapsAccount {
		f.summary = "Only mapAccounts admits the role " + name + ", with no groups, " +
			"so it is not allowed to register a Node."
	}
	if isKnown {
		cited := citeField("cluster "+p.cluster.Name, "authenticationMode", string(p.cluster.AuthMode))
		f.evidence = []Evidence{cited.withNote("nothing maps " + role)}
	}
	if planned := p.cluster.Planned; planned != nil && planned.MayMapElsewhere && len(planned.Deletes[role]) == 0 {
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
			f.detail = "aws-auth has a row for it, which mode API ignores"
		}
	}
	if looksForeign(p) {
		f.fix = "First check that the instance profile " + p.launch.profile.Value + " is meant to hold this role, " +
			"which has none of a node's permissions. If it is not, put the node role back instead. " + f.fix
	}
	return f
}

func blameMissingEntry(p *pass) evidence.Lookup {
	if looksForeign(p) {
		return blameProfileRole(p)
	}
	return byAction(awsname.LastPart(p.launch.role), "eks:DeleteAccessEntry")
}
