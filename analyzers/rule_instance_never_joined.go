package analyzers

import (
	"cmp"

	"eksjoin-doctor/internal/evidence"
)

var neverJoined = register(rule{
	id:       "instance-never-joined",
	fallback: yieldsToAnyBlocker,
	stage:    stageRegister,
	title:    "An audit found an instance that launched and has no Node",
	explain: "An audit reads no logs, so it can tell that an instance is missing from the cluster and not always " +
		"why. The instance is billed all the same, and its group counts it as capacity.",
	fix:   "Run eksjoin-doctor diagnose on the instance. That reads its logs.",
	links: []string{userGuide("troubleshooting")},
})

// flagNeverJoined reports an instance with no Node in an audit. It is no ordinary check, because it needs the
// instance's state, which is decided only after all rules have run.
func flagNeverJoined(p *pass) {
	if p.snapshot.Purpose != evidence.Audit || p.state != notJoined || p.instance.Gone() {
		return
	}
	diagnose := shellCommand("eksjoin-doctor", "diagnose", "--region", cmp.Or(p.cluster.Region, "REGION"),
		"--cluster", p.cluster.Name, "--instance", p.instance.ID)
	launched := citeTime(p.launch.source, "LaunchTime", p.instance.LaunchedAt)
	p.rule = neverJoined
	p.report(fault{
		severity:   Warning,
		confidence: confirmed,
		summary:    "An instance was launched, but never joined the cluster.",
		evidence:   []Evidence{launched.withNote("it has no Node")},
		commands:   []string{diagnose},
		recovery:   needsReplacing,
	})
}
