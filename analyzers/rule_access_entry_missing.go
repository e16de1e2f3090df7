package analyzers

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

var _ = register(rule{
	id:    "access-entry-missing",
	stage: stageAuth,
	title: "Neither an access entry nor aws-auth maps the node's role",
	explain: "The API server admits a node by its IAM role. EKS maps a managed group's role itself; every other role is yours to map. " +
		"Authentication mode API reads access entries alone, CONFIG_MAP reads aws-auth alone, and API_AND_CONFIG_MAP reads both.",
	fix:      "Create an access entry of type EC2_LINUX or EC2_WINDOWS for the role, or add a row for it to aws-auth.",
	blames:   blameMissingEntry,
	links:    []string{userGuide("access-entries"), userGuide("auth-configmap")},
	symptoms: authSymptoms,
	check:    checkRoleIsMapped,
})

func checkRoleIsMapped(p *pass) {
	mapped, known := p.admission()
	configMap := p.cluster.Kubernetes.AWSAuth.Value
	if mapped.entry != nil || mapped.row != nil || (mapped.viaConfigMap && (configMap.Error != "" || nearMiss(p) != nil)) {
		return
	}
	role := p.launch.role
	mode := p.cluster.AuthMode
	f := fault{
		summary:  "The cluster does not know the role " + nameOf(role) + ", so it refuses the nodes as Unauthorized.",
		fix:      "Create an access entry of type " + p.entryType() + " for the role.",
		commands: p.createEntry(p.entryType()),
	}
	if known {
		f.evidence = []Evidence{field("cluster "+p.cluster.Name, "authenticationMode", string(mode)).noted("nothing maps " + role)}
	}
	if mapped.viaConfigMap && configMap.MapsAccount {
		f.summary = "Only mapAccounts admits the role " + nameOf(role) + ", with no groups, so it is not allowed to register a Node."
	}
	if planned := p.cluster.Planned; planned != nil && planned.MayMapElsewhere && len(planned.Deletes[role]) == 0 {
		f.confidence = possible
		f.detail = "unless another configuration or a later step maps it"
	}
	switch {
	case mode == evidence.AuthConfigMap:
		f.fix = "Add a row to mapRoles in aws-auth: " + wantedRow(p) + "."
		f.commands = []string{editAWSAuth}
	case p.snapshot.Purpose == evidence.Preflight:
		f.fix = `Add an aws_eks_access_entry for ` + role + `, with type = "` + p.entryType() + `".`
		f.commands = nil
	case mode == evidence.AuthAPI && slices.ContainsFunc(configMap.Rows, func(row evidence.AuthRow) bool { return strings.EqualFold(row.RoleARN, iamdoc.WithoutPath(role)) }):
		f.detail = "aws-auth has a row for it, which mode API ignores"
	}
	if looksForeign(p) {
		f.fix = "First check that the instance profile " + p.launch.profile.Value + " is meant to hold this role, " +
			"which has none of a node's permissions. If it is not, put the node role back instead. " + f.fix
	}
	if f, denied := p.confirmedByDenial(f, "is not mapped"); known || denied {
		p.report(f)
	}
}

func blameMissingEntry(p *pass) evidence.Lookup {
	if looksForeign(p) {
		return blameProfileRole(p)
	}
	return byAction(nameOf(p.launch.role), "eks:DeleteAccessEntry")
}
