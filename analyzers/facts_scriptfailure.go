package analyzers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/redact"
)

// This file finds, in cloud-init's logs, a script of the user data that failed, and the error that it failed with.
// A signature describes a log line to search for. A line that starts with "+ " is a command, as set -x prints it.

// scriptFailures are the lines in which cloud-init says that a script failed.
var scriptFailures = []signature{
	{
		loggedBy:  logs.Script,
		contains:  "Failed running /var/lib/cloud/",
		runsOnce:  true,
		clearedBy: logs.Never,
		example:   "util.py[WARNING]: Failed running /var/lib/cloud/instance/scripts/part-001 [1]",
		checkedIn: fromCloudInitUtil.withVersions("19.3"),
	},
	{
		loggedBy:  logs.Script,
		contains:  "scripts",
		runsOnce:  true,
		clearedBy: logs.Never,
		match: regexp.MustCompile(`Failed to run module scripts|Running module scripts.user .* failed|` +
			`Runparts: \d+ failures`),
		example: "cc_scripts_user.py[WARNING]: Failed to run module scripts-user (scripts in " +
			"/var/lib/cloud/instance/scripts)",
		checkedIn: fromUserScripts,
	},
}

// crashedStage is the line in which cloud-init says that it crashed itself.
var crashedStage = signature{
	loggedBy:  logs.Script,
	contains:  "failed ",
	runsOnce:  true,
	clearedBy: logs.Bootstrapped,
	match:     regexp.MustCompile(`failed (?:run of )?stage ([\w-]+)`),
	example:   "util.py[WARNING]: failed stage init",
	checkedIn: fromCloudInitMain,
}

// aboutCloudInit matches cloud-init's own lines, as against those of the scripts that it runs.
var aboutCloudInit = regexp.MustCompile(`\.py\[|Cloud-init v\.|^Exited with error on line|^ci-info`)

// bootStopped says whether a failed bootstrap container stopped Bottlerocket's boot. One that is not
// essential does not.
func bootStopped(p *pass) bool {
	return slices.ContainsFunc(p.logs.Failures, func(run *logs.Run) bool {
		return strings.HasPrefix(run.Unit, "bootstrap") && len(run.Blocks) > 0
	})
}

// hasFailedScript says whether cloud-init saw a script end in failure.
func hasFailedScript(p *pass) bool {
	return slices.ContainsFunc(scriptFailures, func(s signature) bool { return len(unresolvedMatches(p.logs, &s)) > 0 })
}

// checkScripts reports a script of the user data that failed. It uses the best evidence that there is.
func checkScripts(p *pass) {
	if checkCrashedStage(p) || checkScriptFailure(p) {
		return
	}
	if machine := p.machine(); machine != nil && machine.Services["cloud-final"] == evidence.ServiceFailed {
		f := abortedScriptFault(p)
		f.evidence = []Evidence{citeField(machine.Source, "cloud-final.service", string(evidence.ServiceFailed))}
		f.fix = "Read /var/log/cloud-init-output.log for the command that failed."
		p.report(f)
		return
	}
	checkLastOutput(p)
}

// abortedScriptFault is the fault of a script that failed. It keeps the node out only if the bootstrap depends on it.
func abortedScriptFault(p *pass) fault {
	f := fault{
		confidence: confirmed,
		fromLog:    true,
		outcome:    "user data aborted",
		summary:    "A script of the user data failed before the node was bootstrapped.",
	}
	if joinsDespiteScripts(p) {
		f.effect = degrades
		f.summary = "A script of the user data failed, so the rest of that script did not run."
	}
	return f
}

// checkCrashedStage reports a stage of cloud-init that ended in a Python traceback, and says whether there was one.
func checkCrashedStage(p *pass) bool {
	found := unresolvedMatches(p.logs, &crashedStage)
	if len(found) == 0 {
		return false
	}
	const longestTraceback = 120
	at := found[0].indexes[0]
	entries := found[0].file.Entries
	traceback := entries[at+1 : min(len(entries), at+longestTraceback)]
	if end := slices.IndexFunc(traceback, isStageBanner); end >= 0 {
		traceback = traceback[:end]
	}
	f := abortedScriptFault(p)
	f.summary = "cloud-init crashed, so it did not run the user data."
	f.fix = "Check the user data with cloud-init schema --system on the node, and read /var/log/cloud-init.log."
	isException := func(entry *logs.Entry) bool { return pythonException.MatchString(entry.Message) }
	if reason := logs.LastComplaint(traceback, isException); reason != nil {
		f.summary = "cloud-init crashed, so it did not run the user data: " + asClause(reason.Reason()) + "."
		f.fix = cmp.Or(fixForError(reason.Cause), f.fix)
		f.fixChanges = settingFor(reason.Cause)
		f.confirmWith(reason, citeProof(reason, reason.Cause.Words))
	}
	f.confirmWith(found[0].first(), citeLine(found[0].first()))
	p.report(f)
	return true
}

// isStageBanner says whether a line is the one with which cloud-init starts or ends a stage.
func isStageBanner(entry logs.Entry) bool { return strings.Contains(entry.Message, "Cloud-init v.") }

// pythonException matches the last line of a traceback, such as "ValueError: bad header".
var pythonException = regexp.MustCompile(`^[\w.]+(?:Error|Exception)\b`)

// checkScriptFailure reports a script that cloud-init saw fail, and says whether there was one.
func checkScriptFailure(p *pass) bool {
	for i := range scriptFailures {
		if found := unresolvedMatches(p.logs, &scriptFailures[i]); len(found) > 0 {
			f := abortedScriptFault(p)
			citeLastComplaint(p, &f, found[0].file.Entries[:found[0].indexes[0]])
			failure := found[0].first()
			f.confirmWith(failure, citeProof(failure, scriptFailures[i].contains))
			p.report(f)
			return true
		}
	}
	return false
}

// checkLastOutput handles a log that ends before cloud-init says how a script went. If the script's
// last output is an error, that is a tentative fault.
func checkLastOutput(p *pass) {
	if p.logs.Reached(logs.UserDataFinished) || p.logs.Reached(logs.Bootstrapped) {
		return
	}
	isFromScript := func(entry *logs.Entry) bool { return entry.Unit == "cloud-init" && isScriptOutput(entry) }
	for _, file := range p.logs.Files {
		output := lastCommandOutput(file)
		if logs.LastComplaint(output, isFromScript) == nil {
			continue
		}
		f := fault{
			fallback:    yieldsToRelated,
			logTooShort: true,
			effect:      abortedScriptFault(p).effect,
			summary:     "The output of the user data ends in an error, and no bootstrap follows it.",
		}
		lastLine := output[len(output)-1].Line
		end := slices.IndexFunc(file.Entries, func(entry logs.Entry) bool { return entry.Line == lastLine })
		citeLastComplaint(p, &f, file.Entries[:end+1])
		if f.fromLog {
			p.tentative = append(p.tentative, withDefaults(p, f))
		}
	}
}

// nearbyLines is how far back from a script's end its error is looked for. A package manager follows
// its error with a page of advice.
const nearbyLines = 24

// lastCommandOutput returns what scripts printed since the last command that set -x shows, or since
// cloud-init began its last stage. What came earlier did not stop the script.
func lastCommandOutput(file *logs.File) []logs.Entry {
	var output []logs.Entry
	for _, entry := range slices.Backward(file.Entries) {
		if entry.Speaker != logs.Script && entry.Speaker != logs.Anyone {
			continue
		}
		output = slices.Insert(output, 0, entry)
		if len(output) == nearbyLines || strings.HasPrefix(entry.Message, "+ ") || isStageBanner(entry) {
			break
		}
	}
	return output
}

func isScriptOutput(entry *logs.Entry) bool {
	return entry.Speaker.MayBe(logs.Script|logs.Nodeadm) && !aboutCloudInit.MatchString(entry.Message)
}

// citeLastComplaint adds two things to the fault of a failed script: the error that its output ends with,
// and the line of the user data that set -x shows to have run last.
func citeLastComplaint(p *pass, f *fault, output []logs.Entry) {
	output = output[max(0, len(output)-nearbyLines):]
	ofLastCommand := output
	for i, entry := range slices.Backward(output) {
		if command, isTrace := strings.CutPrefix(entry.Message, "+ "); isTrace {
			f.evidence = append(f.evidence, citeCommand(p, command)...)
			ofLastCommand = output[i:]
			break
		}
	}
	complaint := logs.LastComplaint(ofLastCommand, isScriptOutput)
	if complaint == nil {
		return
	}
	f.summary = strings.TrimSuffix(f.summary, ".") + ". Its last error was: " + asClause(complaint.Reason()) + "."
	f.confirmWith(complaint, citeProof(complaint, complaint.Cause.Words))
	// A command often fails because the one before it could not fetch something.
	isOfKnownKind := func(line *logs.Entry) bool { return line.Cause.Kind != 0 }
	if earlier := logs.LastComplaint(output, isScriptOutput); !isOfKnownKind(complaint) && isOfKnownKind(earlier) {
		f.confirmWith(earlier, citeProof(earlier, earlier.Cause.Words))
		complaint = earlier
	}
	f.fix = fixForError(complaint.Cause)
	f.fixChanges = settingFor(complaint.Cause)
}

// citeCommand cites the first line of the user data that looks like a command in a log, if one does.
func citeCommand(p *pass, command string) []Evidence {
	if p.userData == nil {
		return nil
	}
	for i, line := range splitLines(p.userData.Text) {
		if redact.Alike(line, command) {
			cited := citeUserData(p, boot.Origin{Source: p.userData.Source, Line: p.userData.LineOf(i), Text: line})
			return []Evidence{cited.highlighting(strings.TrimSpace(line)).withNote("the last command that ran")}
		}
	}
	return nil
}

// joinsDespiteScripts says whether the node is bootstrapped even if a script of its user data fails.
func joinsDespiteScripts(p *pass) bool {
	mayHaveNodeConfig := p.bootPlan == nil || len(p.bootPlan.Bootstraps) > 0 || p.bootPlan.BootstrapAdded
	nodeadmRuns := p.os == evidence.AL2023 && mayHaveNodeConfig
	return nodeadmRuns || p.node() != nil || p.logs.Reached(logs.Bootstrapped)
}

// scriptSignatures makes two signatures of each line that shows a script to have failed. One blocks the
// join, for a node that needs the script to bootstrap. The other only degrades a node that joins anyway.
func scriptSignatures(signatures ...signature) []signature {
	var both []signature
	for _, s := range signatures {
		s.runsOnce = true
		s.clearedBy = logs.Never
		applies := func(p *pass) bool { return s.when == nil || s.when(p) }

		blocking := s
		blocking.when = func(p *pass) bool { return !joinsDespiteScripts(p) && applies(p) }

		degrading := s
		degrading.when = func(p *pass) bool { return joinsDespiteScripts(p) && applies(p) }
		degrading.fault.effect = degrades

		both = append(both, blocking, degrading)
	}
	return both
}
