package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "userdata-mime-invalid",
	stage: stageUserData,
	title: "The user data is not MIME where it must be, or its boundaries or headers are broken",
	explain: "EKS adds its bootstrap to a managed group's user data as a MIME part, so that user data must be MIME " +
		"multipart. nodeadm reads MIME more strictly than cloud-init: " +
		"it needs a blank line after each part's headers, and the closing boundary.",
	fix: "Write the user data as MIME multipart, with a blank line after each part's headers and a closing " +
		"boundary.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("launch-templates")},
	symptoms: append([]string{
		"launch-template-invalid", "userdata-not-executed", "nodeconfig-invalid", "nodeclass-not-ready",
	}, userDataSymptoms...),
	check: checkMIMEIssue,
	signatures: []signature{
		{
			loggedBy:  logs.Nodeadm,
			contains:  "Command failed",
			match:     regexp.MustCompile(`malformed MIME header|multipart: (?:NextPart: EOF|[a-z ]+)|mime: [a-z ]+`),
			clearedBy: logs.Bootstrapped,
			example:   `fatal cli/main.go:35 Command failed {"error": "multipart: NextPart: EOF"}`,
			checkedIn: fromGoMultipart,
			fault:     fault{summary: "nodeadm could not read the user data as MIME, and stopped."},
		},
	},
})

// checkMIMEIssue reports user data that EKS or Karpenter has refused, because it is not MIME.
func checkMIMEIssue(p *pass) {
	reportIssue(p, "MIME multipart format", fault{
		summary: "EKS rejects the launch template, because its user data is not MIME multipart.",
	})
	reportIssue(p, "unreadable user data", fault{
		summary: "Karpenter cannot read the user data as MIME, so it launches no node.",
	})
}
