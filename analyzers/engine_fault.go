package analyzers

import (
	"cmp"
	"slices"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// This file defines a fault, which is what a rule reports. The engine later merges faults into the report's
// findings.

// confidence says how a fault is known. The zero value is predicted.
type confidence int

const (
	possible  confidence = iota - 1 // never an error
	predicted                       // follows from the configuration
	confirmed                       // seen in a log or an API's status
)

func (c confidence) String() string {
	switch c {
	case possible:
		return "possible"
	case confirmed:
		return "confirmed"
	}
	return "predicted"
}

// effect is what a fault does to a node, and so what refutes it.
type effect int

const (
	blocksJoin  effect = iota // the node cannot register; a joined node refutes it
	blocksReady               // it registers, and stays NotReady; a Ready node refutes it
	degrades                  // it may be Ready, and is broken all the same; nothing refutes it
)

// recovery is what running instances need once the fix is made.
type recovery string

const (
	recoversByItself recovery = "self"
	needsReplacing   recovery = "replace"
)

// fault is what a rule reports on one instance, or on the next launch. The zero values make a
// predicted error that blocks the join. All of a rule's faults in a group merge into one finding.
type fault struct {
	// What is wrong. A rule sets these.

	severity   Severity
	confidence confidence
	effect     effect
	// key sets apart a second, different fault of one rule. It is part of the fingerprint, so it
	// holds no instance, line number or version. Most rules leave it empty.
	key string
	// summary is one sentence: what happened, and what it broke.
	summary string
	// detail is a few words to show beside the confidence, such as "3 starts in a row failed".
	detail string
	// outcome is a few words for the report's first line, such as "pods cannot reach Services".
	outcome  string
	evidence []Evidence
	// subnet is where a blocked network path starts. The finding lists all such subnets.
	subnet string
	// resource is the ID of the AWS resource at fault. A Terraform plan is searched for changes to it.
	resource string
	// dependsOnAccount marks a fault in the account and not in the launch template. The account can
	// change under running nodes, so nodes that are Ready do not refute it.
	dependsOnAccount bool
	// cloudTrail says which CloudTrail events could have caused the fault. If empty, the rule's is used.
	cloudTrail evidence.Lookup
	// fallback marks a fault that does not know its cause. If empty, the rule's is used.
	fallback fallback

	// How to fix it. A rule sets these too.

	// fix starts with a verb. Any lines after the first are a snippet. If empty, the rule's is used.
	fix string
	// fixByCause, in a signature, prefers the fix for the innermost error of the log line.
	fixByCause bool
	commands   []string
	// manualSteps holds the parts of the fix that the commands do not carry out.
	manualSteps []string
	// recovery, if empty, follows from the rule's stage.
	recovery recovery
	// patch is a diff of the user data.
	patch string
	// fixChanges is the launch template setting that the fix changes. If nil, the rule's is used.
	fixChanges *setting
	// classPatch is the fix for a Karpenter pool, as one operation of a JSON patch of its node class.
	classPatch string

	// Where it was found. The engine sets these.

	rule *rule
	pass *pass
	// fromLog says that the node's logs or files show the fault.
	fromLog  bool
	logLines []*logs.Entry
	// run is the failed run of a program that the fault reports, or nil.
	run *logs.Run
	// logTooShort marks an error that healthy nodes log for a while too. A longer log would decide.
	logTooShort bool
	// stoppedRepeating says that such an error had stopped before the log ended.
	stoppedRepeating bool
	// seenAt is the time of the log line, if that has a date.
	seenAt time.Time
}

// blocks says whether the fault keeps a node from joining, or from turning Ready.
func (f *fault) blocks() bool { return f.severity == Error && f.effect != degrades }

// withDefaults fills in what a rule left out of its fault, and fits the fix to the account.
func withDefaults(p *pass, f fault) *fault {
	f.rule = p.rule
	f.pass = p
	f.severity = cmp.Or(f.severity, Error)
	if f.confidence == possible && f.severity == Error {
		f.severity = Warning
	}
	f.fallback = cmp.Or(f.fallback, p.rule.fallback)
	f.fix = cmp.Or(f.fix, p.rule.fix)
	adaptToTerraformPlan(p, &f)
	refineFix(p, &f)
	f.fixChanges = settingOf(&f)
	if f.recovery == "" {
		f.recovery = recoversByItself
		if p.rule.stage.isOnNode() {
			f.recovery = needsReplacing
		}
	}
	return &f
}

// confirmWith adds a log line to the fault's evidence, which makes a predicted fault confirmed.
func (f *fault) confirmWith(entry *logs.Entry, cited Evidence) {
	if f.confidence == predicted {
		f.confidence = confirmed
	}
	if entry.Dated && f.seenAt.IsZero() {
		f.seenAt = entry.Time
	}
	f.evidence = append(slices.Clone(f.evidence), cited)
	f.logLines = append(f.logLines, entry)
	f.fromLog = true
}
