package analyzers

import (
	"cmp"
	"time"

	"eksjoin-doctor/internal/evidence"
)

var neverJoined = register(rule{
	id:       "instance-never-joined",
	fallback: toAnyBlocker,
	stage:    stageRegister,
	title:    "An audit found an instance that launched and has no Node",
	explain: "An audit reads no logs, so it can tell that an instance is missing from the cluster and not always why. " +
		"The instance is billed all the same, and its group counts it as capacity.",
	fix:   "Run diagnose on the instance, which reads its logs.",
	links: []string{userGuide("troubleshooting")},
})

// flagNeverJoined runs after the other rules, as it needs the instance's settled state.
func flagNeverJoined(p *pass) {
	if p.snapshot.Purpose != evidence.Audit || p.state != notJoined || p.instance.Gone() {
		return
	}
	p.rule = neverJoined
	p.report(fault{
		severity: Warning, confidence: confirmed,
		summary:  "An instance launched and never joined the cluster.",
		evidence: []Evidence{field(p.launch.source, "LaunchTime", p.instance.LaunchedAt.UTC().Format(time.RFC3339)).noted("it has no Node")},
		commands: []string{command("eksjoin-doctor", "diagnose", "--region", cmp.Or(p.cluster.Region, "REGION"), "--cluster", p.cluster.Name, "--instance", p.instance.ID)},
		recovery: needsReplacing,
	})
}
