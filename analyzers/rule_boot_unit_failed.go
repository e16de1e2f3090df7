package analyzers

import "eksjoin-doctor/internal/logs"

var _ = register(rule{
	id:    "boot-unit-failed",
	stage: stageBoot,
	title: "A unit that the boot needs failed: the network, a data volume or a driver",
	explain: "systemd starts no unit whose dependency has failed, so one missing device or failed mount keeps " +
		"containerd and kubelet from starting. A unit counts if a needed one waits for it, or if it is the network, " +
		"a data volume or a GPU driver. metricdog, update-motd and bootstrap containers that are not essential do " +
		"not count.",
	fix:   "Launch the last AMI and launch template version that worked, and compare this unit's log on the two.",
	links: []string{"https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/TroubleshootingInstances.html"},
	symptoms: []string{
		"userdata-aborted", "bootstrap-failed", "bootstrap-missing", "runtime-failed", "kubelet-start-failed",
		"image-pull-failed", "cni-not-ready",
	},
	fallback: yieldsToRelated,
	check:    bootUnits.run,
})

var bootUnits = unitCheck{
	role:        logs.RoleMachine,
	consequence: "the boot stops before kubelet starts",
}
