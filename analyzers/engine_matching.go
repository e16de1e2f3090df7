package analyzers

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"eksjoin-doctor/internal/logs"
)

// This file searches a node's logs for the rules' signatures, which are the log lines that prove a cause. Healthy
// nodes log errors too, so a line counts only if no later milestone shows that it is over. A milestone is a step
// of a good boot, such as "the node registered".

const (
	// lastingError is how long a retried error must go on to be a fault.
	lastingError = time.Minute
	// lastingRepeats is how often it must repeat instead, in a log with no times.
	lastingRepeats = 12
	// longestBackoff is the longest wait between two tries that is expected of any program.
	longestBackoff = 5 * time.Minute
)

// matchSignatures searches the logs for the running rule's signatures. It reports the first one that proves a
// fault. If none does, it keeps the first one that suggests a fault as tentative. A tentative fault counts only if
// the node turns out to have failed.
func matchSignatures(p *pass) {
	var tentative *fault
	for _, s := range p.rule.signatures {
		if s.when != nil && !s.when(p) {
			continue
		}
		// Any script may meet a timeout or a denial. That stops the bootstrap only if the node needs the script.
		if s.matchesByError() && s.clearedBy == logs.Bootstrapped && joinsDespiteScripts(p) {
			s.loggedBy &^= logs.Script // leave out the lines of scripts
		}
		for _, found := range unresolvedMatches(p.logs, &s) {
			f := faultOfMatches(p.logs, &s, found)
			isCurrent, hasLasted := found.persistence()
			switch {
			case s.weak:
				tentative = cmp.Or(tentative, withDefaults(p, f))
			case !s.retried || (isCurrent && hasLasted) || found.isFinal(p.logs):
				p.report(f)
				return
			case !s.usualAtStart && !endedInReady(p.logs, found, isCurrent):
				f.logTooShort = true
				f.stoppedRepeating = !isCurrent
				tentative = cmp.Or(tentative, withDefaults(p, f))
			}
		}
	}
	if tentative != nil {
		p.tentative = append(p.tentative, tentative)
	}
}

// endedInReady says whether a retried error is over, and the node is known to have turned Ready.
func endedInReady(journal *logs.Journal, found matches, isCurrent bool) bool {
	if !isCurrent && journal.Reached(logs.NodeReady) {
		return true
	}
	return journal.RecoveredAfter(found.file, found.lastIndex(), logs.NodeReady)
}

// faultOfMatches makes the signature's fault from the lines that match it, and cites the first of them.
func faultOfMatches(journal *logs.Journal, s *signature, found matches) fault {
	first := found.first()
	f := s.faultAt(first)
	for _, at := range found.indexes[1:] {
		f.logLines = append(f.logLines, &found.file.Entries[at])
	}
	// If the line says only that a program exited, the program's own last words say why.
	for _, run := range journal.Failures {
		if run.Exit == first && run.LastError != nil && run.LastError != first {
			f.confirmWith(run.LastError, citeProof(run.LastError, run.LastError.Cause.Words))
		}
	}
	if s.evenWhenReady && journal.Reached(logs.NodeReady) {
		f.effect = degrades
	}
	return f
}

// matches says whether one log line fits the signature. A line about a workload's pod never does.
func (s *signature) matches(entry *logs.Entry) bool {
	switch {
	case entry.Workload || !entry.Speaker.MayBe(s.loggedBy):
		return false
	case s.kinds != 0 && entry.Cause.Kind&s.kinds == 0:
		return false
	case s.peers != 0 && entry.Cause.Peer&s.peers == 0:
		return false
	case !strings.Contains(entry.Message, s.contains):
		return false
	case s.match != nil && !s.match.MatchString(entry.Message):
		return false
	}
	return s.unless == nil || !s.unless.MatchString(entry.Message)
}

// matches holds the lines of one log that match a signature, as indexes into the log, oldest first.
type matches struct {
	file    *logs.File
	indexes []int
}

func (m matches) first() *logs.Entry { return &m.file.Entries[m.indexes[0]] }

func (m matches) last() *logs.Entry { return &m.file.Entries[m.lastIndex()] }

func (m matches) lastIndex() int { return m.indexes[len(m.indexes)-1] }

// unresolvedMatches returns, for each log, the lines that match the signature and that no later
// milestone has cleared.
func unresolvedMatches(journal *logs.Journal, s *signature) []matches {
	// On a node that is Ready, a full volume or a failed pull is some workload's.
	if s.fault.effect == blocksReady && !s.evenWhenReady && journal.Ready() {
		return nil
	}
	// A signature that names no milestone is cleared by the one that its fault would have prevented.
	refutedBy := [...]logs.Milestone{blocksJoin: logs.Registered, blocksReady: logs.NodeReady, degrades: logs.Never}
	clearedBy := cmp.Or(s.clearedBy, refutedBy[s.fault.effect])
	var found []matches
	for _, file := range journal.Files {
		indexes := matchingIndexes(journal, file, s)
		// A milestone clears all lines before it, so the cleared lines come first.
		firstUnresolved := sort.Search(len(indexes), func(i int) bool {
			return !journal.RecoveredAfter(file, indexes[i], clearedBy)
		})
		if firstUnresolved < len(indexes) {
			found = append(found, matches{file, indexes[firstUnresolved:]})
		}
	}
	return found
}

// matchingIndexes finds the signature's lines in the last try of its step.
func matchingIndexes(journal *logs.Journal, file *logs.File, s *signature) []int {
	start := file.LastBoot
	if s.runsOnce {
		start = 0
	}
	var indexes []int
	for at := start; at < len(file.Entries); at++ {
		entry := &file.Entries[at]
		if s.restartsAt != "" && strings.Contains(entry.Message, s.restartsAt) {
			indexes = nil
		}
		if s.matches(entry) && !isSuperseded(journal, file, at) {
			indexes = append(indexes, at)
		}
	}
	return indexes
}

// isSuperseded says whether a program gave up with this line, and has since given up for another reason.
func isSuperseded(journal *logs.Journal, file *logs.File, at int) bool {
	return file.Entries[at].Level == logs.Fatal && slices.ContainsFunc(journal.Failures, func(run *logs.Run) bool {
		return run.Supersedes(file, at) && !run.LastError.Cut && run.LastError.Reason() != file.Entries[at].Reason()
	})
}

// persistence says whether the error was still repeating when the log ended, and whether it went on
// for long enough to be a fault.
func (m matches) persistence() (isCurrent, hasLasted bool) {
	first := m.first()
	last := m.last()
	// A Kubernetes event says itself how long it has repeated.
	if last.Lasted >= lastingError {
		return true, true
	}
	if first.Time.IsZero() {
		return true, len(m.indexes) >= lastingRepeats
	}
	entries := m.file.Entries
	longestWait := lastingError / 2
	for i := 1; i < len(m.indexes); i++ {
		wait := entries[m.indexes[i]].Time.Sub(entries[m.indexes[i-1]].Time)
		longestWait = max(longestWait, min(wait, longestBackoff))
	}
	// Retries back off, so the wait for the next one may be twice the longest so far.
	logEnd := entries[len(entries)-1].Time
	isCurrent = logEnd.Sub(last.Time) <= 2*longestWait
	hasLasted = last.Time.Sub(first.Time) >= lastingError
	return isCurrent, hasLasted
}

// isFinal says whether waiting cannot help: the error is of a kind that does not heal, or it ended its program.
func (m matches) isFinal(journal *logs.Journal) bool {
	last := m.last()
	return !last.Cause.MayHeal() || slices.ContainsFunc(journal.Failures, func(run *logs.Run) bool {
		isLastWords := slices.ContainsFunc(m.indexes, func(at int) bool { return &m.file.Entries[at] == run.LastError })
		// kubelet logs many errors that have no part in its end.
		return run.Certain() && (isLastWords || (run.Role != logs.RoleKubelet && run.Holds(last)))
	})
}

// faultAt fills in the signature's fault from one line that matches it.
func (s *signature) faultAt(entry *logs.Entry) fault {
	f := s.fault
	var groups []string
	proofs := []string{s.contains}
	if s.match != nil {
		groups = s.match.FindStringSubmatch(entry.Message)
		proofs = append(proofs, groups[0])
	}
	if s.matchesByError() || f.fallback != notFallback {
		proofs = append(proofs, entry.Cause.Words)
	}
	for _, text := range []*string{&f.summary, &f.detail, &f.outcome, &f.fix} {
		*text = fillPlaceholders(*text, entry, groups)
	}
	if s.fixFor != nil {
		f.fix = s.fixFor(shorten(groups[1]))
	}
	if f.fixByCause {
		f.fix = cmp.Or(fixForError(entry.Cause), f.fix)
		f.fixChanges = settingFor(entry.Cause)
	}
	if entry.Cut {
		f.detail = cutDetail
	}
	f.confirmWith(entry, citeProof(entry, proofs...))
	return f
}
