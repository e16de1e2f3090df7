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

// scriptFailures are cloud-init's words for a script that failed, and for a stage of its own that crashed.
var scriptFailures = []signature{
	{
		speaker: logs.Script, contains: "Failed running /var/lib/cloud/", firstBoot: true, clearedBy: logs.Never,
		example: "util.py[WARNING]: Failed running /var/lib/cloud/instance/scripts/part-001 [1]",
		origin:  fromCloudInitUtil.in("19.3"),
	},
	{
		speaker: logs.Script, contains: "scripts", firstBoot: true, clearedBy: logs.Never,
		match: regexp.MustCompile(`Failed to run module scripts|Running module scripts.user .* failed|Runparts: \d+ failures`),
		example: "cc_scripts_user.py[WARNING]: Failed to run module scripts-user (scripts in " +
			"/var/lib/cloud/instance/scripts)",
		origin: fromUserScripts,
	},
}

var crashedStage = signature{
	speaker: logs.Script, contains: "failed ", firstBoot: true, clearedBy: logs.Bootstrapped,
	match:   regexp.MustCompile(`failed (?:run of )?stage ([\w-]+)`),
	example: "util.py[WARNING]: failed stage init",
	origin:  fromCloudInitMain,
}

// aboutCloudInit matches cloud-init's own lines, as against those of the scripts that it runs.
var aboutCloudInit = regexp.MustCompile(`\.py\[|Cloud-init v\.|^Exited with error on line|^ci-info`)

// bootStopped tells an essential bootstrap container from one that Bottlerocket boots without.
func bootStopped(p *pass) bool {
	return slices.ContainsFunc(p.logs.Failures, func(run *logs.Run) bool {
		return strings.HasPrefix(run.Unit, "bootstrap") && len(run.Blocks) > 0
	})
}

// scriptFailed says whether cloud-init saw a script end in failure.
func (p *pass) scriptFailed() bool {
	return slices.ContainsFunc(scriptFailures, func(s signature) bool { return len(unresolvedMatches(p.logs, &s)) > 0 })
}

func checkScripts(p *pass) {
	if p.checkCrashedStage() || p.checkScriptFailure() {
		return
	}
	if machine := p.machine(); machine != nil && machine.Services["cloud-final"] == evidence.ServiceFailed {
		f := p.abortedScript()
		f.evidence = []Evidence{field(machine.Source, "cloud-final.service", string(evidence.ServiceFailed))}
		f.fix = "Read /var/log/cloud-init-output.log for the command that failed."
		p.report(f)
		return
	}
	p.checkLastOutput()
}

func (p *pass) abortedScript() fault {
	f := fault{
		confidence: confirmed, fromLog: true, outcome: "user data aborted",
		summary: "A script of the user data failed before the node was bootstrapped.",
	}
	if p.joinsAnyway() {
		f.effect = degrades
		f.summary = "A script of the user data failed, so the node runs without the rest of its setup."
	}
	return f
}

// checkCrashedStage reports a stage of cloud-init that ended in a traceback, whose last line is the reason.
func (p *pass) checkCrashedStage() bool {
	found := unresolvedMatches(p.logs, &crashedStage)
	if len(found) == 0 {
		return false
	}
	const longestTraceback = 120
	at := found[0].indexes[0]
	entries := found[0].file.Entries
	traceback := entries[at+1 : min(len(entries), at+longestTraceback)]
	if end := slices.IndexFunc(traceback, func(e logs.Entry) bool { return strings.Contains(e.Message, "Cloud-init v.") }); end >= 0 {
		traceback = traceback[:end]
	}
	f := p.abortedScript()
	f.summary = "cloud-init crashed, so it did not run the user data."
	f.fix = "Check the user data with cloud-init schema --system on the node, and read /var/log/cloud-init.log."
	if reason := logs.LastComplaint(traceback, func(e *logs.Entry) bool { return exception.MatchString(e.Message) }); reason != nil {
		f.summary = "cloud-init crashed, so it did not run the user data: " + shorten(reason.Reason()) + "."
		f.fix = cmp.Or(remedy(reason.Cause), f.fix)
		f.changes = settingFor(reason.Cause)
		f.seenIn(reason, quoteProof(reason, reason.Cause.Words))
	}
	f.seenIn(found[0].first(), quote(found[0].first()))
	p.report(f)
	return true
}

var exception = regexp.MustCompile(`^[\w.]+(?:Error|Exception)\b`)

// checkScriptFailure reports a failed script, with what its last command said.
func (p *pass) checkScriptFailure() bool {
	for i := range scriptFailures {
		if found := unresolvedMatches(p.logs, &scriptFailures[i]); len(found) > 0 {
			f := p.abortedScript()
			p.citeLastWords(&f, found[0].file.Entries[:found[0].indexes[0]])
			failure := found[0].first()
			f.seenIn(failure, quoteProof(failure, scriptFailures[i].contains))
			p.report(f)
			return true
		}
	}
	return false
}

// checkLastOutput reports a script's output that ends in an error, before cloud-init has said how it went.
func (p *pass) checkLastOutput() {
	// A package manager follows its error with a page of advice.
	const lastLines = 24
	for _, file := range p.logs.Files {
		var output []logs.Entry
		for _, entry := range slices.Backward(file.Entries) {
			if entry.Speaker != logs.Script && entry.Speaker != logs.Anyone {
				continue
			}
			output = slices.Insert(output, 0, entry)
			// What came before the last command, or cloud-init's own last line, did not stop the script.
			if len(output) == lastLines || strings.HasPrefix(entry.Message, "+ ") || strings.Contains(entry.Message, "Cloud-init v.") {
				break
			}
		}
		last := logs.LastComplaint(output, func(e *logs.Entry) bool { return e.Unit == "cloud-init" && isScriptOutput(e) })
		if last == nil || p.logs.Reached(logs.UserDataFinished) || p.logs.Reached(logs.Bootstrapped) {
			continue
		}
		f := fault{fallback: toRelated, tooSoon: true, effect: p.abortedScript().effect}
		f.summary = "The output of the user data ends in an error, and shows no bootstrap after it."
		end := slices.IndexFunc(file.Entries, func(e logs.Entry) bool { return e.Line == output[len(output)-1].Line })
		if p.citeLastWords(&f, file.Entries[:end+1]); f.fromLog {
			p.hints = append(p.hints, p.complete(f))
		}
	}
}

func isScriptOutput(entry *logs.Entry) bool {
	return entry.Speaker.Is(logs.Script|logs.Nodeadm) && !aboutCloudInit.MatchString(entry.Message)
}

// citeLastWords adds to a script's fault the complaint that its output ends with, and the command in the
// user data that set -x shows to have run last.
func (p *pass) citeLastWords(f *fault, output []logs.Entry) {
	const nearby = 24
	output = output[max(0, len(output)-nearby):]
	own := output
	for i, entry := range slices.Backward(output) {
		if command, traced := strings.CutPrefix(entry.Message, "+ "); traced {
			f.evidence = append(f.evidence, p.citeCommand(command)...)
			own = output[i:]
			break
		}
	}
	words := logs.LastComplaint(own, isScriptOutput)
	if words == nil {
		return
	}
	f.summary = strings.TrimSuffix(f.summary, ".") + ". It said: " + shorten(words.Reason()) + "."
	f.seenIn(words, quoteProof(words, words.Cause.Words))
	// A command often fails for what the one before it could not fetch.
	if earlier := logs.LastComplaint(output, isScriptOutput); words.Cause.Kind == 0 && earlier.Cause.Kind != 0 {
		f.seenIn(earlier, quoteProof(earlier, earlier.Cause.Words))
		words = earlier
	}
	f.fix = remedy(words.Cause)
	f.changes = settingFor(words.Cause)
}

func (p *pass) citeCommand(command string) []Evidence {
	if p.userData == nil {
		return nil
	}
	for i, line := range lines(p.userData.Text) {
		if redact.Alike(line, command) {
			origin := boot.Origin{Source: p.userData.Source, Line: p.userData.LineOf(i), Text: line}
			return []Evidence{p.cite(origin).marking(strings.TrimSpace(line)).noted("the last command that ran")}
		}
	}
	return nil
}
