package analyzers

import (
	"cmp"
	"regexp"
	"slices"
	"sort"
	"strings"
	"time"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// signature is a log line that proves a rule. No line about a workload's pod or image is one.
type signature struct {
	// speaker names the programs whose word counts.
	speaker logs.Speaker
	// contains is text that the message holds. It is looked for first, so that few lines meet a pattern.
	contains string
	// kinds, if set, are those that the message's innermost error may be of, and peers whom it may be about.
	kinds errkind.Kind
	peers errkind.Peer
	// match, if set, must match too. ${1} in the fault's words is its first group: see [expand].
	match, unless *regexp.Regexp
	// when, if set, says on which nodes the line means this fault.
	when func(*pass) bool
	// retried marks an error that healthy nodes log for a while. It is an error once it has lasted a
	// minute or ended its program, and a warning before that.
	retried bool
	// usualAtStart marks a retried error that every kubelet logs as it starts, so that it is no warning.
	usualAtStart bool
	// weak marks a line that healthy nodes may log too, however often. It points at a stage, and is
	// a fault only on a node that is known to have failed.
	weak bool
	// firstBoot marks a step that runs only once, so that a reboot does not clear its failure.
	firstBoot bool
	// restartsAt is text that a further try of the step logs. Only what the last try logged counts, as
	// an AMI keeps the logs of the machine that it was captured from.
	restartsAt string
	// clearedBy holds the milestones, any of which shows the error to be overcome if it comes later.
	// Left empty, it is the one that refutes the fault's effect.
	clearedBy logs.Milestone
	// evenWhenReady marks an error that keeps a node from turning Ready, and breaks one that already is.
	evenWhenReady bool
	// example is a message that matches, or a part of one, in its origin's words. Its values may be made up.
	example string
	origin  origin
	// fault is reported as confirmed, with the line as its evidence.
	fault fault
}

const (
	// lastingError is how long a retried error must have gone on.
	lastingError = time.Minute
	// lastingRepeats stands in for it in a log with no times.
	lastingRepeats = 12
)

// joinsAnyway says whether the node gets its bootstrap whatever becomes of a script.
func (p *pass) joinsAnyway() bool {
	nodeadmRuns := p.os == evidence.AL2023 && (p.plan == nil || len(p.plan.Nodes) > 0 || p.plan.Added)
	return nodeadmRuns || p.node() != nil || p.logs.Reached(logs.Bootstrapped)
}

// scriptSignatures are the two signatures of a line that shows a script to have failed: it keeps
// the node out, or only cuts the user data short.
func scriptSignatures(signatures ...signature) (both []signature) {
	for _, s := range signatures {
		s.firstBoot = true
		s.clearedBy = logs.Never
		blocking := s
		degrading := s
		blocking.when = func(p *pass) bool { return !p.joinsAnyway() && (s.when == nil || s.when(p)) }
		degrading.when = func(p *pass) bool { return p.joinsAnyway() && (s.when == nil || s.when(p)) }
		degrading.fault.effect = degrades
		both = append(both, blocking, degrading)
	}
	return both
}

func (s *signature) matches(entry *logs.Entry) bool {
	switch {
	case !entry.Speaker.Is(s.speaker), entry.Workload:
		return false
	case s.kinds != 0 && entry.Cause.Kind&s.kinds == 0, s.peers != 0 && entry.Cause.Peer&s.peers == 0:
		return false
	}
	return strings.Contains(entry.Message, s.contains) &&
		(s.match == nil || s.match.MatchString(entry.Message)) &&
		(s.unless == nil || !s.unless.MatchString(entry.Message))
}

// matches holds the lines of one log that match a signature and that nothing has overcome, oldest first.
type matches struct {
	file    *logs.File
	indexes []int
}

func (m matches) first() *logs.Entry { return &m.file.Entries[m.indexes[0]] }
func (m matches) last() *logs.Entry  { return &m.file.Entries[m.lastIndex()] }
func (m matches) lastIndex() int     { return m.indexes[len(m.indexes)-1] }

// unresolvedMatches returns the signature's matches in each log that has some.
func unresolvedMatches(journal *logs.Journal, s *signature) []matches {
	// On a node that is Ready, a full volume or a failed pull is some workload's.
	if s.fault.effect == blocksReady && !s.evenWhenReady && journal.Ready() {
		return nil
	}
	refutedBy := [...]logs.Milestone{blocksJoin: logs.Registered, blocksReady: logs.NodeReady, degrades: logs.Never}
	clearedBy := cmp.Or(s.clearedBy, refutedBy[s.fault.effect])
	var found []matches
	for _, file := range journal.Files {
		start := file.LastBoot
		if s.firstBoot {
			start = 0
		}
		var matched []int
		for at := start; at < len(file.Entries); at++ {
			entry := &file.Entries[at]
			if s.restartsAt != "" && strings.Contains(entry.Message, s.restartsAt) {
				matched = nil
			}
			if s.matches(entry) && !isSuperseded(journal, file, at) {
				matched = append(matched, at)
			}
		}
		overcome := sort.Search(len(matched), func(i int) bool { return !journal.Overcome(file, matched[i], clearedBy) })
		if overcome < len(matched) {
			found = append(found, matches{file, matched[overcome:]})
		}
	}
	return found
}

// isSuperseded says whether a program gave up with this line, and has since given up for another reason.
func isSuperseded(journal *logs.Journal, file *logs.File, at int) bool {
	return file.Entries[at].Level == logs.Fatal && slices.ContainsFunc(journal.Failures, func(run *logs.Run) bool {
		return run.Supersedes(file, at) && !run.Words.Cut && run.Words.Reason() != file.Entries[at].Reason()
	})
}

// goesOn says whether the error was still repeating when the log ended, and whether it has lasted.
func (m matches) goesOn() (current, lasted bool) {
	first := m.first()
	last := m.last()
	if last.Lasted >= lastingError {
		return true, true
	}
	if first.Time.IsZero() {
		return true, len(m.indexes) >= lastingRepeats
	}
	// Retries back off, so the wait for the next one may be twice the longest so far.
	wait := lastingError / 2
	entries := m.file.Entries
	for i := 1; i < len(m.indexes); i++ {
		wait = max(wait, min(entries[m.indexes[i]].Time.Sub(entries[m.indexes[i-1]].Time), 5*time.Minute))
	}
	end := entries[len(entries)-1].Time
	return end.Sub(last.Time) <= 2*wait, last.Time.Sub(first.Time) >= lastingError
}

// isFinal says whether waiting cannot help: the error is of a kind that does not heal, or it ended its program.
func (m matches) isFinal(journal *logs.Journal) bool {
	last := m.last()
	return !last.Cause.MayHeal() || slices.ContainsFunc(journal.Failures, func(run *logs.Run) bool {
		isLastWords := slices.ContainsFunc(m.indexes, func(at int) bool { return &m.file.Entries[at] == run.Words })
		// kubelet logs many errors that have no part in its end.
		return run.Certain() && (isLastWords || (run.Role != logs.RoleKubelet && run.Holds(last)))
	})
}

// matchSignatures reports the first of the running rule's signatures that holds.
func (p *pass) matchSignatures() {
	var hint *fault
	for _, s := range p.rule.signatures {
		if s.when != nil && !s.when(p) {
			continue
		}
		// Any script may meet such an error. It is the bootstrap's only where the node depends on that script.
		if (s.kinds != 0 || s.peers != 0) && s.clearedBy == logs.Bootstrapped && p.joinsAnyway() {
			s.speaker &^= logs.Script
		}
		for _, found := range unresolvedMatches(p.logs, &s) {
			current, lasted := found.goesOn()
			f := s.faultAt(found.first())
			for _, at := range found.indexes[1:] {
				f.logLines = append(f.logLines, &found.file.Entries[at])
			}
			p.citeReasonFor(&f, found.first())
			if s.evenWhenReady && p.logs.Reached(logs.NodeReady) {
				f.effect = degrades
			}
			switch {
			case s.weak:
			case !s.retried, current && lasted, found.isFinal(p.logs):
				p.report(f)
				return
			case s.usualAtStart, !current && p.logs.Reached(logs.NodeReady), p.logs.Overcome(found.file, found.lastIndex(), logs.NodeReady):
				continue
			default:
				f.tooSoon = true
				f.stale = !current
			}
			hint = cmp.Or(hint, p.complete(f))
		}
	}
	if hint != nil {
		p.hints = append(p.hints, hint)
	}
}

// citeReasonFor adds a failed run's last words to a fault that cites only its end.
func (p *pass) citeReasonFor(f *fault, entry *logs.Entry) {
	for _, run := range p.logs.Failures {
		if run.Exit == entry && run.Words != nil && run.Words != entry {
			f.seenIn(run.Words, quoteProof(run.Words, run.Words.Cause.Words))
		}
	}
}

func (s *signature) faultAt(entry *logs.Entry) fault {
	f := s.fault
	var groups []string
	proofs := []string{s.contains}
	if s.match != nil {
		groups = s.match.FindStringSubmatch(entry.Message)
		proofs = append(proofs, groups[0])
	}
	if s.kinds != 0 || s.peers != 0 || f.fallback != specific {
		proofs = append(proofs, entry.Cause.Words)
	}
	for _, text := range []*string{&f.summary, &f.detail, &f.outcome, &f.fix} {
		*text = expand(*text, entry, groups)
	}
	if f.fixByCause {
		f.fix = cmp.Or(remedy(entry.Cause), f.fix)
		f.changes = settingFor(entry.Cause)
	}
	if entry.Cut {
		f.detail = cutDetail
	}
	f.seenIn(entry, quoteProof(entry, proofs...))
	return f
}

// seenIn makes the fault one that a log's line confirms.
func (f *fault) seenIn(entry *logs.Entry, cited Evidence) {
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
