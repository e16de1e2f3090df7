package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/logs"
)

// signature describes a log line that proves a rule's cause. A line about a workload's pod or image never matches.
type signature struct {
	// Which lines match.

	// loggedBy names the programs whose lines count.
	loggedBy logs.Speaker
	// contains is text that the message must hold. It is tested first, so that few lines meet a pattern.
	contains string
	// match, if set, must match the message too. ${1} in the fault is its first group: see [fillPlaceholders].
	match *regexp.Regexp
	// unless, if set, must not match the message.
	unless *regexp.Regexp
	// kinds, if set, are the kinds that the message's innermost error may have, such as a timeout.
	kinds errkind.Kind
	// peers, if set, are what that error may be about, such as the API server.
	peers errkind.Peer
	// when, if set, says on which nodes the line means this fault.
	when func(*pass) bool

	// When a matching line counts.

	// retried marks an error that healthy nodes log for a while. It is an error once it has lasted a
	// minute or ended its program, and a warning before that.
	retried bool
	// usualAtStart marks a retried error that every kubelet logs as it starts. It gives no warning.
	usualAtStart bool
	// weak marks a line that healthy nodes may log too, however often. It is a fault only on a node
	// that is known to have failed.
	weak bool
	// runsOnce marks a step that runs only once, so a reboot does not clear its failure.
	runsOnce bool
	// restartsAt is text that each new try of the step logs. Only the last try counts, because an AMI
	// keeps the logs of the machine that it was made from.
	restartsAt string
	// clearedBy holds the milestones that show the error to be over, if one is logged after it. The
	// default is registration for a fault that blocks the join, and Ready for one that blocks that.
	clearedBy logs.Milestone
	// evenWhenReady marks an error that also breaks a node that is Ready already.
	evenWhenReady bool

	// example is a message that matches, in the words of the program's source. Tests run it.
	example string
	// checkedIn says where those words were checked.
	checkedIn origin
	// fault is reported as confirmed, with the line as its evidence.
	fault fault
	// fixFor, if set, makes the fault's fix from the first group of match.
	fixFor func(group string) string
}

// matchesByError says whether the signature goes by the innermost error of a message.
func (s *signature) matchesByError() bool { return s.kinds != 0 || s.peers != 0 }
