package analyzers

import (
	"fmt"
	"regexp"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "instance-type-unknown",
	stage: stageBootstrap,
	title: "The AMI is too old to know the instance type",
	explain: "Before release v20220317, bootstrap.sh stopped if its table of pod limits did not have the instance " +
		"type. Later releases ask EC2 for the limit instead.",
	fix:        "Use a current AMI.",
	fixChanges: imageSetting,
	links:      []string{userGuide("troubleshooting")},
	symptoms:   userDataSymptoms,
	check:      checkInstanceTypeKnown,
	signatures: []signature{
		{
			loggedBy:  logs.Script,
			contains:  "No entry for ",
			match:     regexp.MustCompile(`No entry for (?:type )?'?([\w.-]+)'? in /etc/eks/eni-max-pods`),
			unless:    regexp.MustCompile(`auto-discover|Not setting max pods`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "No entry for type 'm7i.large' in /etc/eks/eni-max-pods.txt",
			checkedIn: fromBootstrapScript.withVersions("v20201211 to v20220309"),
			fault:     fault{summary: "bootstrap.sh stopped, because this AMI is older than the instance type ${1}."},
		},
		{
			// Later releases ask EC2, whose answer is for the region that the AWS CLI is set to.
			loggedBy:  logs.Script,
			contains:  "InvalidInstanceType",
			match:     regexp.MustCompile(`instance types do not exist: \[([\w.-]+)`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example: "An error occurred (InvalidInstanceType) when calling the DescribeInstanceTypes operation: " +
				"The following supplied instance types do not exist: [c7g.large]",
			checkedIn: closedAWS.seenIn("awslabs/amazon-eks-ami#903"),
			fault: fault{
				summary: "bootstrap.sh stopped, because the AMI does not list the instance type ${1} and could not " +
					"look it up.",
				fix: "Use a current AMI, or pass --use-max-pods false and set --max-pods yourself.",
			},
		},
	},
})

// discoversPodLimits is the first AL2 release that survives an instance type which it does not list.
const discoversPodLimits = "v20220317"

// laterFamily matches instance families that came out after that release.
var laterFamily = regexp.MustCompile(`^(?:[cmri][7-9]|[cmr]6i[dn]|r6a|inf2|trn\d|g6|p[56])`)

// checkInstanceTypeKnown finds an old AL2 AMI with an instance type that came out after it.
func checkInstanceTypeKnown(p *pass) {
	if p.os != evidence.AL2 || p.launch.release == "" || p.launch.release >= discoversPodLimits {
		return
	}
	for _, name := range p.launch.types {
		if laterFamily.MatchString(name) {
			p.report(fault{
				summary: fmt.Sprintf("The AMI release %s is older than the instance type %s, so bootstrap.sh stops.",
					p.launch.release, name),
				evidence: []Evidence{citeField(p.launch.source, "InstanceType", name).highlighting(name)},
			})
			return
		}
	}
}
