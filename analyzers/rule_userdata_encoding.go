package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// startsWithBase64 matches cloud-init's quote of user data that is still in base64. The alternatives are "#!/",
// "#cloud", "MIME-V", "Content-T" and gzip's first bytes, and "#!/" encoded twice.
var startsWithBase64 = regexp.MustCompile(`userdata: '(?:b')?(?:IyEv|I2Nsb3Vk|TUlNRS1W|Q29udGVudC1U|H4sI|SXlFdl)`)

var _ = register(rule{
	id:    "userdata-encoding",
	stage: stageUserData,
	title: "The user data is encoded twice, has a byte order mark or mixed line ends, or is too large",
	explain: "A node recognises user data by its first bytes, so a byte order mark, UTF-16 or a second layer of " +
		"base64 hides all of it. cloud-init undoes one extra layer from version 23.3, " +
		"and corrects CRLF only in a script whose first line has it. EC2 takes at most 16 KB.",
	fix:        "Save the user data as UTF-8 with LF line ends and no byte order mark, and encode it once.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("launch-templates")},
	symptoms: append([]string{
		"userdata-not-executed", "userdata-syntax", "userdata-mime-invalid", "bootstrap-command-split",
	}, argumentSymptoms...),
	check: checkUserDataSize,
	signatures: append([]signature{
		{
			loggedBy: logs.Script,
			contains: "Unhandled non-multipart",
			match:    startsWithBase64,
			// nodeadm reads the user data itself, and undoes the base64.
			when:      func(p *pass) bool { return p.os != evidence.AL2023 },
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "Unhandled non-multipart (text/x-not-multipart) userdata: 'IyEvYmluL2Jhc2gK...'",
			checkedIn: fromPartHandlers,
			fault: fault{
				summary: "The user data was encoded twice, so cloud-init got base64 and ran none of it.",
				fix:     "Encode the user data once.",
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  "Unhandled non-multipart",
			match:     regexp.MustCompile(`userdata: '(?:b')?\\+(?:xef\\+xbb|ufeff|xff\\+xfe)`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   `Unhandled non-multipart (text/x-not-multipart) userdata: 'b'\\ufeff#!/bin/bash'...'`,
			checkedIn: fromPartHandlers,
			fault:     fault{summary: "The user data starts with a byte order mark, so cloud-init ran none of it."},
		},
		{
			loggedBy:  logs.Script,
			contains:  "Unhandled non-multipart",
			match:     startsWithBase64,
			when:      func(p *pass) bool { return p.os == evidence.AL2023 && p.bootPlan == nil },
			runsOnce:  true,
			clearedBy: logs.Never,
			example:   "Unhandled non-multipart (text/x-not-multipart) userdata: 'b'TUlNRS1WZXJzaW9uOiAxLjAK'...'",
			checkedIn: fromPartHandlers,
			fault: fault{
				severity: Warning,
				effect:   degrades,
				summary: "The user data is encoded twice. nodeadm still finds a NodeConfig in it, " +
					"and cloud-init runs none of its scripts.",
				fix: "Encode the user data once.",
			},
		},
	}, scriptSignatures(signature{
		loggedBy:  logs.Script,
		contains:  `\r'`,
		match:     regexp.MustCompile(`\$'[^']*\\r'(?:: command not found|')`),
		when:      func(p *pass) bool { return !p.logs.Reached(logs.Bootstrapped) || hasFailedScript(p) },
		example:   `part-001: line 2: $'\r': command not found`,
		checkedIn: fromBashBinary,
		fault: fault{
			summary: "The user data has Windows line ends (CRLF), and bash read the carriage return as part of a word.",
		},
	}, signature{
		// bash 5.2 says only "required file not found", which does not show the cause.
		loggedBy:  logs.Script,
		contains:  "^M: bad interpreter",
		example:   "part-001: /bin/bash^M: bad interpreter: No such file or directory",
		checkedIn: fromBash.withVersions("4.2"),
		fault:     fault{summary: "A script has CRLF line ends, so the program in its #! line is not found."},
	})...),
})

// checkUserDataSize reports EC2's refusal of user data that is too large.
func checkUserDataSize(p *pass) {
	reportIssue(p, "User data is limited to", fault{
		summary: "EC2 rejects the user data, because it is larger than 16 KB.",
		fix:     "Move long files and scripts to S3 or into the AMI.",
	})
}
