package logs

// This file holds [Run], and decides whether a node has recovered from one. runreader.go finds the runs. A node has
// recovered if a log later shows a milestone, which is a step of the join such as KubeletStarted.

import (
	"cmp"
	"strings"
	"time"
)

// Run is one failed run of a unit: it exited with an error, or the log ends while it reports errors.
type Run struct {
	// Unit is the unit's name, such as kubelet. It is the unit's description if the log never gives the name.
	Unit string
	// Role is what the join needs the unit for. An unknown unit that holds up a needed one has RoleMachine.
	Role Role
	// LastError is the line that best explains the failure. It is nil if the log has none.
	LastError *Entry
	// Exit is the line which shows that the run ended. It is nil if the unit was still running when the log ended.
	Exit *Entry
	// Status is the exit status or signal as systemd gives it. It may be empty.
	Status string
	// Failures counts the failed runs in a row.
	Failures int
	// Lasted is how long a unit that is still running has reported errors.
	Lasted time.Duration
	// Restarted is true if the unit was started again, and the log does not show the result.
	Restarted bool
	// NeverStarted is true if something that the unit needs has failed, and the log does not show what.
	NeverStarted bool
	// HasOwnLines is true if the log has lines from the unit itself, and not only systemd's lines about it.
	HasOwnLines bool
	// Idle is true if systemd has not tried to run the unit.
	Idle bool
	// Blocks lists the needed units that were not started because of this one.
	Blocks []string

	file *File
	// start and end are the indexes in the file of the run's first and last entries.
	start, end int
	// errorFromEarlierRun is true if this run gave no reason, so that LastError is the reason of the run before it.
	errorFromEarlierRun bool
	// ranOnAfterwards is true if the unit was still logging more than a minute after this failure.
	ranOnAfterwards bool
}

// Certain reports whether the log shows that the unit stays down.
func (r *Run) Certain() bool { return r.Exit != nil && (!r.Restarted || r.Failures > 1) }

// Supersedes reports whether the entry at this index is from an earlier run of the same unit, while this run
// has failed for a reason of its own.
func (r *Run) Supersedes(file *File, at int) bool {
	hasOwnReason := r.LastError != nil && !r.errorFromEarlierRun
	isEarlier := r.file == file && at < r.start
	return hasOwnReason && isEarlier && file.Entries[at].Unit == r.LastError.Unit
}

// hadStarted reports whether kubelet failed after it logged "Started kubelet". That line then proves nothing about
// a later run, which will also log it.
func (r *Run) hadStarted() bool {
	if r.LastError != nil && strings.Contains(r.LastError.Message, "Failed to start ContainerManager") {
		return true
	}
	return r.file.shows(KubeletStarted, r.start, r.end)
}

// Last is the last line that is known of the run.
func (r *Run) Last() *Entry { return cmp.Or(r.Exit, r.LastError) }

// Holds reports whether an entry belongs to the run: the unit wrote it, or systemd did while the unit ran.
func (r *Run) Holds(entry *Entry) bool {
	if entry == r.LastError || entry == r.Exit {
		return true
	}
	if entry.Source != r.file.Entries[r.end].Source || entry.index < r.start || entry.index > r.end {
		return false
	}
	return entry.Speaker == Systemd || (r.LastError != nil && entry.Unit == r.LastError.Unit)
}

// clearedBy maps the role of a unit to the milestone which shows that the unit has recovered.
var clearedBy = map[Role]Milestone{
	RoleMachine:   KubeletStarted,
	RoleBootstrap: Bootstrapped,
	RoleRuntime:   RuntimeStarted,
	RoleSandbox:   KubeletStarted,
	RoleKubelet:   KubeletStarted,
	RolePlugin:    PluginStarted,
	RoleProxy:     ProxySynced,
}

// hasOvercome reports whether the node recovered from a failed run, or never needed the unit.
func (j *Journal) hasOvercome(run *Run) bool {
	proof := clearedBy[run.Role]
	// Once the VPC CNI has started, its errors are about single pods and do not stop it.
	if run.Role == RolePlugin && run.Exit == nil && run.file.shows(PluginStarted, run.start, run.end) {
		return true
	}
	if run.Role == RoleMachine && len(run.Blocks) == 0 {
		// No unit was seen to wait for this one. If the boot went on, it was not needed.
		if j.Reached(Registered) {
			return true
		}
		proof |= Bootstrapped | UserDataFinished
	}
	if run.Role == RoleKubelet && !run.ranOnAfterwards && run.hadStarted() {
		proof = NodeReady
	}
	return run.Role == RoleOptional || j.RecoveredAfter(run.file, run.end, proof)
}
