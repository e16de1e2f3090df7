package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "imds-unreachable",
	stage: stageBoot,
	title: "Instance metadata is off or blocked",
	explain: "A node gets its user data, identity and credentials from the instance metadata service. " +
		"Requiring IMDSv2 is fine, and so is a hop limit of 1, which affects only pods.",
	fix:   metadataFix,
	links: []string{"https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/configuring-instance-metadata-options.html"},
	symptoms: []string{
		"userdata-not-executed", "userdata-aborted", "bootstrap-failed", "bootstrap-missing", "nodeconfig-invalid",
		"bottlerocket-settings-invalid", "node-role-permissions", "node-unauthorized", "kubelet-start-failed",
	},
	check: checkMetadataOptions,
	signatures: []signature{
		{
			loggedBy:  logs.Script,
			contains:  "Giving up on md from",
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example: "DataSourceEc2.py[CRITICAL]: Giving up on md from ['http://169.254.169.254/latest/api/token'] " +
				"after 120 seconds",
			checkedIn: fromEC2DataSource,
			fault:     fault{summary: "cloud-init could not reach instance metadata, so it got no user data."},
		},
		{
			loggedBy:  logs.Script,
			contains:  "IMDS's HTTP endpoint is probably disabled",
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "DataSourceEc2.py[WARNING]: IMDS's HTTP endpoint is probably disabled",
			checkedIn: fromEC2DataSource.withVersions("22.2, 26.2"),
			fault:     fault{summary: "Instance metadata is turned off, so cloud-init got no user data."},
		},
		{
			loggedBy:  logs.Nodeadm | logs.Settings,
			contains:  "ec2imds",
			match:     regexp.MustCompile(`ec2imds: .*(?:access disabled|StatusCode: 403)`),
			unless:    regexp.MustCompile(`proxyconnect`),
			clearedBy: logs.Bootstrapped,
			example: "operation error ec2imds: GetUserData, http response error StatusCode: 403, " +
				"request to EC2 IMDS failed",
			checkedIn: fromSDKMetadata,
			fault:     fault{summary: "Instance metadata refused the node, so bootstrap stopped."},
		},
		{
			loggedBy:  logs.Bootstrap,
			kinds:     errkind.NoConnection,
			peers:     errkind.Metadata,
			unless:    regexp.MustCompile(`\.py\[|Calling `),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   `Get "http://169.254.169.254/latest/user-data": context deadline exceeded`,
			checkedIn: fromGoContext,
			fault:     fault{summary: "The node could not reach instance metadata, so bootstrap stopped."},
		},
		{
			// cloud-init asks before the network is up, and over IPv6 too.
			loggedBy:  logs.Script,
			kinds:     errkind.NoConnection,
			peers:     errkind.Metadata,
			contains:  "169.254.169.254",
			retried:   true,
			clearedBy: logs.Booted,
			example: "url_helper.py[WARNING]: Calling 'http://169.254.169.254/latest/api/token' failed [0/120s]: " +
				"request error [[Errno 101] Network is unreachable]",
			checkedIn: fromURLHelper,
			fault:     fault{summary: "cloud-init cannot reach instance metadata, so it gets no user data."},
		},
		{
			loggedBy:  logs.Kubelet,
			kinds:     errkind.NoConnection,
			peers:     errkind.Metadata,
			retried:   true,
			example:   `Get "http://169.254.169.254/latest/user-data": dial tcp 169.254.169.254:80: i/o timeout`,
			checkedIn: fromGoNetwork,
			fault:     fault{summary: "kubelet cannot reach instance metadata, so it has no credentials."},
		},
		{
			// This is the page with which instance metadata refuses a request that has no valid token.
			loggedBy:  logs.Script,
			contains:  "<title>401 - Unauthorized</title>",
			runsOnce:  true,
			retried:   true,
			clearedBy: logs.Bootstrapped,
			example:   "<title>401 - Unauthorized</title>",
			checkedIn: closedAWS.seenIn("the README of aws/amazon-ec2-metadata-mock"),
			fault: fault{
				summary: "Instance metadata refuses a script, because its request has no valid IMDSv2 token.",
				fix: "Fetch a token with PUT /latest/api/token, and send it with each request. " +
					"If the script is part of the AMI, use a current AMI.",
			},
		},
	},
})

// checkMetadataOptions reports an instance or a launch template that has instance metadata turned off.
func checkMetadataOptions(p *pass) {
	if p.launch.metadataOff {
		cited := citeField(p.launch.source, "MetadataOptions.HttpEndpoint", "disabled")
		p.report(fault{
			summary:    "Instance metadata is turned off, so the node cannot get its user data or its credentials.",
			evidence:   []Evidence{cited.highlighting("disabled")},
			fix:        "Set HttpEndpoint to enabled" + newVersionFix,
			fixChanges: metadataSetting,
		})
	} else if p.isFromFiles() && p.logs.Empty() {
		p.skipWithout("the instance's metadata options")
	}
}
