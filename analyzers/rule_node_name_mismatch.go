package analyzers

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// notItsOwnNode matches the refusal of a Node whose name is not the one in the user name.
var notItsOwnNode = regexp.MustCompile(`node "([^"]*)" is not allowed to modify node "([^"]+)"`)

const nodeNameFix = "Let kubelet use EC2's PrivateDnsName as the node's name. Remove any --hostname-override, " +
	"and use a current AMI, which asks EC2 and ignores the DHCP domain."

var _ = register(rule{
	id:    "node-name-mismatch",
	stage: stageRegister,
	title: "The node's name is not the one that its identity allows",
	explain: "A node may register only the name in its user name: EC2's PrivateDnsName, or its instance ID under a " +
		"{{SessionName}} mapping. Older AMIs take the name from the host name, " +
		"which a DHCP domain of your own changes.",
	fix:      nodeNameFix,
	links:    []string{userGuide("troubleshooting")},
	symptoms: []string{"kubelet-flag-invalid", "cni-not-ready"},
	check:    checkNodeName,
	signatures: []signature{
		{
			loggedBy: logs.Kubelet,
			contains: `unknown node for user "system:node:"`,
			example: `nodes is forbidden: User "system:node:" cannot create resource "nodes" in API group "" at the ` +
				`cluster scope: unknown node for user "system:node:"`,
			checkedIn: fromNodeAuthorizer,
			fault: fault{
				summary: "The cluster knows the node by an empty name, because EC2 gave the authenticator no private " +
					"DNS name for it.",
				fix: "Turn on DNS host names in the VPC, and check that the cluster role is allowed to call " +
					"ec2:DescribeInstances.",
			},
		},
		{
			loggedBy: logs.Kubelet,
			contains: "is not allowed to modify node",
			match:    notItsOwnNode,
			example: `"Unable to register node with API server" err="nodes "a.example.com" is forbidden: ` +
				`node "a.ec2.internal" is not allowed to modify node "a.example.com""`,
			checkedIn: fromNodeRestriction,
			fault:     fault{summary: "kubelet calls the node ${2}, but its identity allows only \"${1}\"."},
		},
		{
			loggedBy: logs.Kubelet,
			contains: " command",
			match: regexp.MustCompile(`[Uu]nknown command"?(?: command=|:? )"?((?:[a-z][a-z0-9-]*\.)+[a-z]{2,})` +
				`(?:"|\s|$)`),
			clearedBy: logs.KubeletStarted,
			example:   `"command failed" err="unknown command example.com"`,
			checkedIn: fromKubeletCommand.withVersions("1.24 to 1.37"),
			fault: fault{
				summary: "kubelet takes ${1} for a command, because the host name has a space in it. " +
					"That happens if the DHCP options list several domains.",
				fix: "Leave one domain name in the VPC's DHCP options, and set the other search domains on the node.",
			},
		},
		{
			// From 1.32, kubelet logs only the refusals of its later requests.
			loggedBy: logs.Kubelet,
			contains: "system:node:",
			match: regexp.MustCompile(`(?:leases\.coordination\.k8s\.io|csinodes\.storage\.k8s\.io|nodes) "` +
				`([^"]+)" is forbidden: User "system:node:([^"]*)".*` +
				`(?:same name as the requesting node|only its own Node object)`),
			example: `nodes "a.example.com" is forbidden: User "system:node:a.ec2.internal" cannot get resource ` +
				`"nodes" in API group "" at the cluster scope: node 'a.ec2.internal' cannot read ` +
				"'a.example.com', only its own Node object",
			checkedIn: fromNodeAuthorizer.withVersions("1.31 to 1.37"),
			fault:     fault{summary: `kubelet calls the node ${1}, but its identity allows only "${2}".`},
		},
	},
})

// asksEC2ForItsName is the first AL2 release whose bootstrap.sh ignores the host name.
const asksEC2ForItsName = "v20230501"

// checkNodeName reports a name that the API server has refused, or that the AMI or aws-auth is sure to get wrong.
func checkNodeName(p *pass) {
	reportRefusal(p, "is not allowed to modify node", fault{
		summary: "kubelet asks for a node name that its identity does not allow.",
	})
	checkDHCPDomain(p)
	checkMappedName(p)
}

// checkDHCPDomain finds an old AL2 AMI that takes the node's name from a DHCP domain of the user's own.
func checkDHCPDomain(p *pass) {
	dhcp := p.cluster.VPC.DHCP.Value
	domain := strings.Join(dhcp.Domains, " ")
	isCustomDomain := domain != "" && domain != "ec2.internal" && !strings.HasSuffix(domain, ".compute.internal")
	isOldAMI := p.os == evidence.AL2 && p.launch.release != "" && p.launch.release < asksEC2ForItsName
	// An earlier kubelet asks EC2 for the name itself.
	if isCustomDomain && isOldAMI && minorOf(kubeletVersion(p)) >= externalProviderMinor {
		p.report(fault{
			summary: "This AMI names the node after the DHCP domain " + domain +
				", which its identity does not allow.",
			evidence: []Evidence{citeField(dhcp.ID, "domain-name", domain)},
		})
	}
}

// checkMappedName finds a row of aws-auth that expects another kind of node name than the user data sets up.
func checkMappedName(p *pass) {
	mapping, _ := mappingOrSkip(p)
	if mapping.row == nil || mayHaveOtherName(p) || p.group.Kind == evidence.Hybrid {
		return
	}
	user := mapping.row.Username
	disagrees := isSessionUser(user)
	if isNamedByInstanceID(p) {
		disagrees = user == nodeUser
	}
	if disagrees {
		p.report(fault{
			summary: "aws-auth and the user data disagree on whether the node's name is its instance ID or its " +
				"private DNS name.",
			evidence: []Evidence{citeField(awsAuthSource, "username", user).highlighting(user)},
			fix:      "Change the row to: " + wantedRow(p) + ".",
			commands: []string{editAWSAuth},
			recovery: recoversByItself,
		})
	}
}
