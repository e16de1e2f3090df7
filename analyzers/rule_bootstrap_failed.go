package analyzers

import (
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "bootstrap-failed",
	stage: stageBootstrap,
	title: "nodeadm or a bootstrap script stops, for a reason that no other rule covers",
	explain: "nodeadm, bootstrap.sh and Bottlerocket's settings services write kubelet's configuration. Each runs " +
		"once, so a node on which one of them fails never joins. The finding quotes the last error of the run that " +
		"failed.",
	fix: "Launch the last AMI and user data that worked, and change one of the two at a time. " +
		"To find the line at fault, pass the user data to eksjoin-doctor analyze too.",
	links:    []string{userGuide("troubleshooting")},
	symptoms: append([]string{"userdata-aborted"}, kubeletSymptoms...),
	fallback: yieldsToRelated,
	check:    checkBootstrapUnits,
})

// checkBootstrapUnits reports a failed run of nodeadm, bootstrap.sh or Bottlerocket's settings services.
func checkBootstrapUnits(p *pass) {
	// Where a script runs nodeadm init, the service is meant to fail.
	if hasNoManualInit(p) || p.os != evidence.AL2023 || hasFailedScript(p) {
		bootstrapUnits.run(p)
	}
}

var bootstrapUnits = unitCheck{
	role:        logs.RoleBootstrap,
	services:    []string{"nodeadm-config", "nodeadm-run"},
	consequence: "kubelet was never set up",
	fix: func(run *logs.Run) string {
		if strings.Contains(run.LastError.Message, "InstanceCondition waiter") {
			return "Turn on DNS host names in the VPC, so that EC2 gives the instance the private DNS name that " +
				"nodeadm waits for. If nodeadm's lines above this one show retries or denials, " +
				"the network or the role is at fault."
		}
		return ""
	},
}
