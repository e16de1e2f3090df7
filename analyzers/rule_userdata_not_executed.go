package analyzers

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "userdata-not-executed",
	stage: stageUserData,
	title: "The node never runs the user data, or a part of it",
	explain: "cloud-init runs a text only if it starts with #! or #cloud-config, or is a MIME part of a type that " +
		"it knows. Amazon Linux 2 runs a shell part that has no #! line; Amazon Linux 2023 and Ubuntu do not. " +
		"EC2Launch runs exactly one <powershell> block. An AMI captured from an instance that had booted may believe " +
		"that it has read its user data already.",
	fix:        "Start the script with #!/bin/bash, or put it in one pair of <powershell> tags.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("launch-templates")},
	symptoms:   append([]string{"cluster-identity-mismatch", "bottlerocket-settings-invalid"}, userDataSymptoms...),
	signatures: append([]signature{
		{
			loggedBy: logs.Script,
			contains: "Unhandled non-multipart",
			// A NodeConfig, a comment and an empty text are not meant for cloud-init.
			unless:    regexp.MustCompile(`userdata: '(?:b')?(?:---|apiVersion|kind|\{|#(?: |')|'|\.\.\.)`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			when:      func(p *pass) bool { return !joinsDespiteScripts(p) },
			example:   "Unhandled non-multipart (text/x-not-multipart) userdata: 'set -ex...'",
			checkedIn: fromPartHandlers,
			fault:     fault{summary: "cloud-init did not recognise the user data, and ran none of it."},
		},
		{
			loggedBy:  logs.Script,
			contains:  "user_data.py[WARNING]",
			match:     regexp.MustCompile(`for url: (\S*[^\s.])`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "user_data.py[WARNING]: 404 Client Error: Not Found for url: https://example.com/join.txt",
			checkedIn: fromIncludes,
			fault: fault{
				summary: "cloud-init could not read ${1}, which the user data includes, so it never ran.",
				fix:     "Make ${1} readable at boot.",
			},
		},
		{
			loggedBy:  logs.Systemd,
			contains:  "early-boot-config.ran",
			match:     regexp.MustCompile(`skipped|[Cc]ondition`),
			clearedBy: logs.KubeletStarted,
			when:      lacksClusterCA,
			example: "Bottlerocket userdata configuration system was skipped because of an unmet condition check " +
				"(ConditionPathExists=!/var/lib/bottlerocket/early-boot-config.ran).",
			checkedIn: fromSystemd,
			fault: fault{
				summary: "Bottlerocket skipped the user data, because its image says that it has been read, " +
					"so kubelet has no cluster certificate.",
				fixChanges: imageSetting,
				fix: "Launch from an image that has never booted. To bake container images in, " +
					"snapshot only the data volume, /dev/xvdb.",
			},
		},
		{
			loggedBy:   logs.Script,
			contains:   "Zero or more than one <powershell> tag",
			runsOnce:   true,
			restartsAt: launchRan,
			clearedBy:  logs.Bootstrapped,
			when:       mayHaveUserData,
			example:    "Zero or more than one <powershell> tag was not provided",
			checkedIn:  fromEC2Launch1,
			fault:      fault{summary: "EC2Launch found no <powershell> block, or several, and ran nothing."},
		},
		{
			loggedBy:   logs.Script,
			contains:   launchFormat + "unrecognized",
			runsOnce:   true,
			restartsAt: launchFormat,
			clearedBy:  logs.Bootstrapped,
			example:    "Console: User data format: unrecognized",
			checkedIn:  closedEC2Launch2.seenIn("github-aws-runners/terraform-aws-github-runner#3736"),
			fault: fault{
				summary: "EC2Launch found no script tags and no YAML in the user data, so it ran none of it.",
				fix:     "Put the script between <powershell> and </powershell>. Encode it once, and do not gzip it.",
			},
		},
		{
			loggedBy:   logs.Script,
			contains:   "Unable to execute userdata: ",
			match:      regexp.MustCompile(`Unable to execute userdata: (.*[^.\s])`),
			runsOnce:   true,
			restartsAt: launchBegins,
			clearedBy:  logs.Bootstrapped,
			when:       func(p *pass) bool { return p.logs.Find(logs.Script, launchRan) == nil },
			example:    "Unable to execute userdata: Access is denied.",
			checkedIn:  fromEC2Launch1,
			fault: fault{
				summary:    "EC2Launch failed before it ran the user data: ${1}.",
				fixChanges: imageSetting,
				fix: "Use an AMI with a current EC2Launch. An old one fails where instance metadata requires " +
					"IMDSv2.",
			},
		},
	}, scriptSignatures(signature{
		loggedBy:  logs.Script,
		contains:  "Missing #! in script",
		example:   "Exec format error. Missing #! in script?",
		checkedIn: fromSubprocess,
		fault: fault{
			summary: "cloud-init could not start a script, because it does not begin with #!.",
			fix:     "Make #!/bin/bash the script's first line, with nothing before it.",
		},
	}, signature{
		loggedBy:  logs.Script,
		contains:  "Exec format error",
		match:     regexp.MustCompile(`Errno 8\] Exec format error`),
		example:   "Reason: [Errno 8] Exec format error",
		checkedIn: fromSubprocess,
		fault:     fault{summary: "cloud-init could not start a script, because it does not begin with #!."},
	}, signature{
		loggedBy:  logs.Script,
		contains:  "Unhandled unknown content-type",
		match:     regexp.MustCompile(`content-type \(([^)]+)\) userdata: '(?:b')?#!`),
		example:   "Unhandled unknown content-type (text/x-sh) userdata: '#!/bin/bash...'",
		checkedIn: fromPartHandlers,
		fault: fault{
			summary: "cloud-init ignored a script in a part of the type ${1}.",
			fix:     "Give the part the type text/x-shellscript.",
		},
	})...),
})

// lacksClusterCA tells a node that never read its settings from one that has merely rebooted.
func lacksClusterCA(p *pass) bool {
	return p.logs.Find(logs.Kubelet, "unable to load client CA file") != nil
}

// What EC2Launch logs: v1 as it starts and as it runs a block of either kind, and v2 once it has parsed.
const (
	launchBegins = "Userdata execution begins"
	launchRan    = "tag was provided.. running"
	launchFormat = "User data format: "
)

// mayHaveUserData is false if the instance is known to have no user data.
func mayHaveUserData(p *pass) bool {
	return p.userData == nil || strings.TrimSpace(p.userData.Text) != ""
}
