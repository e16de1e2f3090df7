package analyzers

import (
	"cmp"
	"regexp"
	"slices"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// proxyForbidden matches the API server's refusal to let kube-proxy, as a node, list endpoints.
var proxyForbidden = regexp.MustCompile(`User "system:node:[^"]*" cannot list resource "(endpoints|endpointslices)"`)

// ownObjectsForbidden matches the API server's refusal of what every kubelet may do. From 1.32, kubelet
// drops the refusal to create its Node, and logs only those of reading the Node, its lease and its CSINode.
const ownObjectsForbidden = `cannot (?:create|get) resource "(?:nodes|leases|csinodes)"`

var _ = register(rule{
	id:    "access-entry-wrong-type",
	stage: stageAuth,
	title: "The role's access entry is not of the type that the node needs",
	explain: "An entry's type sets the user name and groups that a node gets. STANDARD is for people, and cannot " +
		"register a Node. Under EC2_LINUX a Windows node registers, but its kube-proxy is forbidden, so its pods " +
		"cannot reach Services. EKS gives that type to a managed group with a custom Windows AMI. " +
		"A type cannot be changed. If a role has an entry, its row in aws-auth is ignored.",
	fix:        "Delete the role's access entry, and create it again with the type for the node's OS.",
	cloudTrail: onNodeRole("eks:CreateAccessEntry"),
	links:      []string{userGuide("creating-access-entries"), userGuide("windows-support")},
	symptoms:   []string{"node-unauthorized", "node-name-mismatch", "cni-not-ready", "aws-auth-invalid"},
	check:      checkEntryType,
	signatures: []signature{
		proxyMayNotList(mayHaveEntry,
			"Give the role of the Windows nodes an access entry of type EC2_WINDOWS. "+
				"If it is mapped in aws-auth instead, add the group "+windowsProxyGroup+" to its row."),
		{
			loggedBy: logs.Kubelet,
			contains: "cannot ",
			match:    regexp.MustCompile(`User "(arn:[^"]+)" ` + ownObjectsForbidden),
			retried:  true,
			when:     mayHaveEntry,
			example: `"Unable to register node with API server, error getting existing node" err="nodes "a" is ` +
				`forbidden: User "arn:aws:sts::111122223333:assumed-role/a/i-1" cannot get resource "nodes" in API ` +
				`group "" at the cluster scope"`,
			checkedIn: fromForbidden,
			fault: fault{
				summary: "The cluster knows the node as ${1}, which is not a node's name. " +
					"Its role is mapped as a user, and not as a node.",
			},
		},
	},
})

// mayHaveEntry says whether the node role has an access entry, or may have one that was not read.
func mayHaveEntry(p *pass) bool {
	entry, read := p.cluster.Entries[p.launch.role]
	return p.cluster.AuthMode != evidence.AuthConfigMap && (entry != nil || !read)
}

// checkEntryType compares the type of the node role's access entry with the type that the node needs.
func checkEntryType(p *pass) {
	mapping, _ := mappingOrSkip(p)
	if mapping.entry == nil {
		return
	}
	if f, wrong := wrongType(p, mapping.entry); wrong {
		p.report(ifHybridRole(p, withRecreatedEntry(p, f, neededEntryType(p)), mapping.entry))
	} else if namesBySession(mapping.entry) && mapping.entry.Type != neededEntryType(p) && mayHaveOtherName(p) {
		p.skipWithout("the name that the node goes by")
	}
}

// ifHybridRole lowers a fault to "possible" if the role is only guessed to be that of hybrid nodes, from its trust
// policy. Automation and pipelines have such roles too, with STANDARD entries.
func ifHybridRole(p *pass, f fault, entry *evidence.AccessEntry) fault {
	if p.group.RoleGuessed && entry.Type == "STANDARD" {
		f.confidence = possible
		f.fix = "Check that " + awsname.LastPart(p.launch.role) + " is the hybrid nodes' role, " +
			"and go on only if it is. " + f.fix
	}
	return f
}

// namesBySession says whether an entry's user name ends in the session's name: on EC2, the instance's ID.
func namesBySession(entry *evidence.AccessEntry) bool {
	return entry.Type == "EC2" || entry.Type == "HYBRID_LINUX" || entry.Type == "FARGATE_LINUX"
}

// wrongType returns the fault that the entry's type causes for these nodes. It is false if none is known.
func wrongType(p *pass, entry *evidence.AccessEntry) (fault, bool) {
	have := entry.Type
	want := neededEntryType(p)
	// A Windows entry gives a Linux node all that it needs.
	if have == "" || have == want || (have == "EC2_WINDOWS" && want == "EC2_LINUX") {
		return fault{}, false
	}
	role := awsname.LastPart(p.launch.role)
	cited := citeField(cmp.Or(entry.Address, "access entry of "+role), "type", have)
	f := fault{evidence: []Evidence{cited.highlighting(have).withNote("the nodes need " + want)}}
	hasReadyPeer := slices.ContainsFunc(p.healthyPeers, func(peer *pass) bool { return peer.node() != nil })
	mayFitNodeName := want == "EC2" || mayHaveOtherName(p) || len(p.healthyPeers) > 0
	switch {
	case have == "EC2_LINUX" && want == "EC2_WINDOWS":
		f.effect = degrades
		f.outcome = "pods cannot reach Services"
		f.summary = "The role " + role + " of the Windows nodes has an access entry of type EC2_LINUX. " +
			"That does not give kube-proxy its permissions, so pods cannot reach Services."
	case have == "STANDARD" && hasReadyPeer:
		// A Node stays Ready only while its requests are allowed, so the role has other rights, such as
		// an administrator's.
		f.confidence = possible
		f.summary = "The role " + role + " has an access entry of type STANDARD, " +
			"so its nodes work only while it has permissions that are meant for people."
	case have == "STANDARD":
		f.summary = "The role " + role + " has an access entry of type STANDARD, " +
			"which is not allowed to register a Node."
	case namesBySession(entry) && mayFitNodeName:
		return fault{}, false
	default:
		f.summary = "The role " + role + " has an access entry of type " + have +
			", which does not allow these nodes to register under their own names."
	}
	return f, true
}

// proxyMayNotList is the signature of a kube-proxy that is refused. A wrong type of access entry and a missing
// group in aws-auth both give this line. The test tells them apart.
func proxyMayNotList(when func(*pass) bool, fix string) signature {
	return signature{
		loggedBy:  logs.KubeProxy,
		contains:  "cannot list resource",
		match:     proxyForbidden,
		retried:   true,
		clearedBy: logs.ProxySynced,
		when:      when,
		example: "failed to list *v1.EndpointSlice: endpointslices.discovery.k8s.io is forbidden: User " +
			`"system:node:a" cannot list resource "endpointslices" in API group "discovery.k8s.io" at the ` +
			"cluster scope",
		checkedIn: fromForbidden,
		fault: fault{
			effect: degrades,
			summary: "kube-proxy is not allowed to list ${1}, so pods on the node cannot reach any Service, " +
				"not even DNS.",
			fix: fix,
		},
	}
}
