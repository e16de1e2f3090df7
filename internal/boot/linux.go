package boot

import (
	"fmt"
	"regexp"
	"slices"

	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// replayLinux replays the user data of Amazon Linux or Ubuntu: first cloud-init, and then the bootstrap of the OS.
func replayLinux(r *replayer) {
	parts := mimeReader{r}.parts()
	r.Files = runCloudInit(r, parts)
	if len(r.Record.Calls) == 0 {
		r.Record.UnreadableCode = append(r.Record.UnreadableCode, deferredBootstraps(r.Files)...)
	}

	configPart := firstNodeConfigPart(parts)
	callsNodeadm := calls(r.Record, trace.Nodeadm)
	callsBootstrapSh := calls(r.Record, trace.BootstrapSh)
	looksLikeAL2023 := r.OS == "" && (configPart != nil || callsNodeadm)
	// A script may also run nodeadm on another OS, as on a hybrid node.
	usesNodeadm := r.OS == evidence.AL2023 || looksLikeAL2023 || (callsNodeadm && !callsBootstrapSh)
	if usesNodeadm {
		replayNodeadm(r)
	}
	for _, call := range r.Record.Calls {
		if call.Program != trace.BootstrapSh {
			continue
		}
		if r.OS == evidence.AL2023 {
			r.reportBootstrapShOnAL2023(call)
		} else if call.SkippedBy == nil {
			r.Bootstraps = append(r.Bootstraps, replayBootstrapSh(r, call))
		}
	}
	if r.Input.OS == evidence.AL2023 {
		r.reportAL2Files()
	}
	if r.OS == "" && callsBootstrapSh {
		r.OS = evidence.AL2
	}
	if configPart != nil && !usesNodeadm {
		r.report(ignoredNodeConfigProblem(r.Plan, configPart.TypeAt))
	}
}

func calls(record *trace.Record, program trace.Program) bool {
	return slices.ContainsFunc(record.Calls, func(call *trace.Call) bool { return call.Program == program })
}

func firstNodeConfigPart(parts []unwrap.Part) *unwrap.Part {
	for _, part := range parts {
		isWholeUserData := part.Type == unwrap.NotMultipart
		if part.Type == unwrap.NodeConfig || (isWholeUserData && isNodeConfig(part.Body.String())) {
			return &part
		}
	}
	return nil
}

// startsByItself matches the files that the machine runs without being asked, later or at its next boot, such as
// /etc/cron.d/join or /etc/rc.local.
var startsByItself = regexp.MustCompile(`^/etc/(cron|rc\.|init\.d/|systemd/system/[^/]+\.wants/)|^/var/spool/cron/`)

// deferredBootstraps returns the calls of bootstrap.sh in the written files, if cron or a service may run them later.
func deferredBootstraps(files map[string]trace.File) (places []trace.Span) {
	if len(trace.FileNames(files, startsByItself.MatchString)) == 0 {
		return nil
	}
	for _, name := range trace.FileNames(files, func(name string) bool { return name != shell.BootstrapPath }) {
		if at, found := bootstrapShUse.find(files[name].Content); found {
			places = append(places, at)
		}
	}
	return places
}

// ignoredNodeConfigProblem describes a NodeConfig on an OS that does not have nodeadm.
func ignoredNodeConfigProblem(plan *Plan, at trace.Span) Problem {
	weight := Blocks
	if plan.BootstrapAdded || len(plan.Bootstraps) > 0 {
		weight = Warns
	} else if len(plan.Record.UnreadableCode) > 0 {
		weight = Suspect
	}
	return Problem{
		Cause:  WrongOS,
		Weight: weight,
		Summary: fmt.Sprintf("The user data has a NodeConfig, which is for Amazon Linux 2023. "+
			"The node runs %s, which ignores it.", osNames[plan.OS]),
		Fix:   "Launch an Amazon Linux 2023 AMI, or pass these settings to /etc/eks/bootstrap.sh in a shell script.",
		Marks: MarkAt(at, "only nodeadm reads this"),
	}
}
