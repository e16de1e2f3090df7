package logs

// This file finds the failed runs in a log. A run is one start of a unit, which is a service of systemd or a program
// such as the VPC CNI. The log is read once, with a state for each unit. A notice is one of systemd's own lines about a
// unit, such as "Started Kubelet.". An entry's Speaker is the program that wrote it, and a unit's role is what the join
// needs it for.

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/lex"
)

// unitState is what is known of one unit at the current line of a log. An index is noIndex until there is such a line.
type unitState struct {
	name string
	role Role
	// runStart is the index at which the current run began, and process is that run's process ID.
	runStart int
	process  string
	// lastLine is the index of the last line that the unit itself wrote.
	lastLine int
	// lastError is the index of the error that best explains the current run's trouble so far.
	lastError int
	// firstErrorAt is the time at which the current series of errors began.
	firstErrorAt time.Time
	// linesSinceError counts the unit's lines after its latest error.
	linesSinceError int
	// startMarker is the one of pluginStarts that the VPC CNI printed first in this log.
	startMarker string
	// ended is true once the failure of the current run has been recorded.
	ended bool
	// launching is true between systemd's "Starting" and "Started".
	launching bool
	// stopping is true after systemd's "Stopping". An exit is then no failure.
	stopping bool
	// silentEnds counts the runs in a row that were replaced by a new one, with no line from systemd about it.
	silentEnds int
	// failure is the unit's last failed run, or nil.
	failure *Run
}

// runReader follows every unit through the last boot of one log.
type runReader struct {
	file  *File
	units map[string]*unitState
	// statusUnit is the unit in the last heading of systemctl status. The lines below a heading do not repeat it.
	statusUnit *unitState
	// nodeadm is whichever of nodeadm's units started last.
	nodeadm *unitState
	// lastFailure is the last run that failed. A unit that cannot start is blamed on it.
	lastFailure *Run
}

const (
	noIndex = -1
	// retryLines is how many lines, such as "Attempt 2 of 3", may follow an error before it counts as past.
	retryLines = 3
)

// failedRuns returns the last failed run of each unit in the last boot of a log, in the order in which they ended.
func failedRuns(file *File) []*Run {
	r := &runReader{file: file, units: map[string]*unitState{}}
	for at := file.LastBoot; at < len(file.Entries); at++ {
		entry := &file.Entries[at]
		if entry.Speaker.MayBe(Systemd) || strings.HasPrefix(entry.Message, "Job for ") {
			if parsed, isNotice := readNotice(entry.Message); isNotice {
				r.readNotice(parsed, at)
				continue
			}
		}
		if unit := r.writingUnit(entry); unit != nil && !entry.Workload {
			r.readProgramLine(unit, at)
		}
	}
	var runs []*Run
	for _, unit := range r.units {
		if run := cmp.Or(unit.failure, r.unfinishedRun(unit)); run != nil {
			if unit.lastLine > run.end {
				afterFailure := file.Entries[unit.lastLine].Time.Sub(file.Entries[run.end].Time)
				run.ranOnAfterwards = afterFailure > time.Minute
			}
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b *Run) int { return cmp.Or(a.end-b.end, strings.Compare(a.Unit, b.Unit)) })
	return runs
}

// unit returns the state of a unit, and creates it on first use.
func (r *runReader) unit(name string, role Role) *unitState {
	if r.units[name] == nil {
		r.units[name] = &unitState{
			name:      name,
			role:      role,
			runStart:  r.file.LastBoot,
			lastLine:  noIndex,
			lastError: noIndex,
		}
	}
	return r.units[name]
}

// writingUnit returns the unit that wrote the entry. It is nil for systemd, the kernel and cloud-init.
func (r *runReader) writingUnit(entry *Entry) *unitState {
	switch {
	case entry.Speaker == Nodeadm:
		if r.nodeadm == nil {
			r.nodeadm = r.unit("nodeadm", RoleBootstrap)
		}
		return r.nodeadm
	case entry.Speaker == Plugin:
		return r.unit("aws-node", RolePlugin)
	case entry.Speaker == KubeProxy:
		return r.unit("kube-proxy", RoleProxy)
	case entry.Speaker == Script && lex.Contains(entry.Message, "Exited with error on line", "[eks-bootstrap]"):
		return r.unit("bootstrap.sh", RoleBootstrap)
	case entry.Unit == "dockerd":
		return r.unit("docker", RoleRuntime)
	case entry.Speaker.MayBe(Systemd|Kernel) || entry.Unit == "cloud-init":
		return nil
	}
	name, role := unitRef{name: entry.Unit}.identify()
	if entry.Speaker == Settings {
		role = cmp.Or(role, RoleBootstrap)
	}
	return r.unit(name, role)
}

// pluginStarts are the first lines of aws-node's entry point and of ipamd, whose log has no process IDs.
var pluginStarts = []string{"Starting L-IPAMD", "Starting IPAM daemon"}

// startsAgain reports whether the VPC CNI prints its first line for a second time. It remembers that line when it
// first sees it.
func (u *unitState) startsAgain(entry *Entry) bool {
	if u.startMarker != "" {
		return strings.Contains(entry.Message, u.startMarker)
	}
	for _, words := range pluginStarts {
		if strings.Contains(entry.Message, words) {
			u.startMarker = words
		}
	}
	return false
}

// readProgramLine takes in a line that the unit itself wrote.
func (r *runReader) readProgramLine(unit *unitState, at int) {
	entry := &r.file.Entries[at]
	// kubelet's helper programs log under its tag with other process IDs, but without klog's header.
	hasKubeletPID := entry.process != "" && unit.role == RoleKubelet && hasKlogHeader(entry.Message)
	isNewProcess := hasKubeletPID && unit.process != "" && entry.process != unit.process
	if isNewProcess || (unit.role == RolePlugin && unit.startsAgain(entry)) {
		r.restartSilently(unit, at)
	}
	if hasKubeletPID {
		unit.process = entry.process
	}
	unit.lastLine = at
	if entry.Level != Info {
		r.readError(unit, at)
		return
	}
	unit.linesSinceError++
	if unit.linesSinceError > retryLines {
		unit.firstErrorAt = time.Time{}
	}
	if unit.role == RoleRuntime && strings.Contains(entry.Message, "successfully booted") {
		r.start(unit, at)
	}
}

// readError takes in an error that the unit itself wrote.
func (r *runReader) readError(unit *unitState, at int) {
	if unit.ended {
		return
	}
	entry := &r.file.Entries[at]
	unit.linesSinceError = 0
	if unit.firstErrorAt.IsZero() {
		unit.firstErrorAt = entry.Time
	}
	// A program's last line often says only that it gives up, and a line shortly before it says why.
	hasRecentError := unit.lastError != noIndex && at-unit.lastError <= reasonWithin
	keepEarlier := hasRecentError && !givesReason(entry) && givesReason(&r.file.Entries[unit.lastError])
	if !keepEarlier {
		unit.lastError = at
	}
	if entry.Level == Fatal {
		r.fail(unit, at)
	}
}

// restartSilently begins a new run that no line of systemd announces. One such start of kubelet is a restart by
// hand. Several in a row, each after an error, are a crash loop.
func (r *runReader) restartSilently(unit *unitState, at int) {
	// The run was cut short if its last line is an error or, for the VPC CNI, if it never finished starting.
	cutShort := unit.lastLine >= unit.runStart && unit.lastError == unit.lastLine
	if unit.role == RolePlugin {
		cutShort = !r.file.shows(PluginStarted, unit.runStart, at)
	}
	if !cutShort {
		unit.silentEnds = 0
	} else if !unit.ended && !unit.stopping {
		unit.silentEnds++
		if unit.silentEnds > 1 || unit.role == RolePlugin {
			r.fail(unit, unit.lastLine)
			unit.failure.Failures = max(unit.failure.Failures, unit.silentEnds)
		}
	}
	unit.begin(at)
}

// begin starts a new run at this index.
func (u *unitState) begin(at int) {
	u.runStart = at
	u.process = ""
	u.lastError = noIndex
	u.ended = false
	u.stopping = false
	if u.failure != nil {
		u.failure.Restarted = true
	}
}

// readNotice takes in one of systemd's lines about a unit.
func (r *runReader) readNotice(parsed notice, at int) {
	unit := r.statusUnit
	if parsed.unit != (unitRef{}) {
		unit = r.noticedUnit(parsed)
	}
	if unit == nil {
		return
	}
	switch parsed.kind {
	case unitHeading:
		r.statusUnit = unit
	case unitStarting:
		unit.begin(at)
		unit.launching = true
	case unitStarted:
		r.start(unit, at)
	case unitStopping:
		unit.stopping = true
	case unitFailed:
		if !unit.stopping {
			r.fail(unit, at)
		}
	case unitIdle:
		// Only kubelet must be running. The other units run once and stop, or are not on every AMI.
		if unit.role == RoleKubelet && unit.failure == nil {
			r.fail(unit, at)
			unit.failure.Idle = true
		}
	case unitBlocked:
		r.block(unit, at)
	case unitNamed:
		// A "name" with a space in it is a description, which the real name now replaces.
		if run := r.lastFailure; run != nil && run.end == at-1 && strings.Contains(run.Unit, " ") {
			run.Unit = unit.name
		}
	}
}

// noticedUnit returns the state of the unit that a notice is about.
func (r *runReader) noticedUnit(parsed notice) *unitState {
	name, role := parsed.unit.identify()
	if role == RoleBootstrap && strings.HasPrefix(name, "nodeadm") {
		// nodeadm's lines do not say which of its two units they are from.
		if unnamed := r.units["nodeadm"]; unnamed != nil && parsed.kind == unitFailed && r.units[name] == nil {
			delete(r.units, "nodeadm")
			unnamed.name = name
			r.units[name] = unnamed
		}
		if parsed.kind == unitStarting || parsed.kind == unitHeading {
			r.nodeadm = r.unit(name, role)
		}
	}
	return r.unit(name, role)
}

// start records that the unit has started, which clears its earlier failure.
func (r *runReader) start(unit *unitState, at int) {
	if !unit.launching {
		unit.begin(at)
	}
	unit.launching = false
	// systemd reports kubelet as started even if it exits a moment later, so that clears no failure of kubelet.
	if unit.role != RoleKubelet {
		unit.failure = nil
		unit.lastError = noIndex
		unit.firstErrorAt = time.Time{}
	}
}

// exitStatus captures how a unit ended, from "status=1/FAILURE" or "with result 'timeout'".
var exitStatus = lex.AnyOf(
	`status=(\d+(?:/[A-Z]+)?)`,
	`(?:Result: |with result ')(timeout|oom-kill|core-dump|watchdog)`,
)

// fail records that the unit's current run failed at this index. systemd reports one failure in several lines, so
// further calls for the same run only add to it.
func (r *runReader) fail(unit *unitState, at int) {
	entry := &r.file.Entries[at]
	if !unit.ended {
		run := &Run{
			Role:        unit.role,
			LastError:   r.findReason(unit, at),
			Exit:        entry,
			Failures:    1,
			HasOwnLines: unit.lastLine != noIndex,
			file:        r.file,
			start:       unit.runStart,
		}
		if unit.failure != nil {
			// A paste may end before the last run has given its reason.
			run.errorFromEarlierRun = run.LastError == nil
			run.LastError = cmp.Or(run.LastError, unit.failure.LastError)
			run.Failures += unit.failure.Failures
		}
		unit.failure = run
		unit.ended = true
		unit.launching = false
	}
	run := unit.failure
	run.Unit = unit.name
	run.end = at
	if match := exitStatus.FindStringSubmatch(entry.Message); match != nil && entry.Speaker.MayBe(Systemd) {
		run.Status = cmp.Or(run.Status, cmp.Or(match[1:]...))
	}
	r.lastFailure = run
}

// block records that a unit could not start, and blames the failure just before it if there is one.
func (r *runReader) block(unit *unitState, at int) {
	const causeWithinLines = 40
	cause := r.lastFailure
	switch {
	case unit.role == RoleOptional:
		return
	case cause != nil && at-cause.end <= causeWithinLines:
		cause.Role = cmp.Or(cause.Role, RoleMachine) // A unit that seemed optional has turned out to be needed.
		cause.Blocks = append(cause.Blocks, unit.name)
	default:
		r.fail(unit, at)
		unit.failure.NeverStarted = true
	}
}

// unfinishedRun returns the run of a unit that has not exited, but whose last lines are errors. Otherwise it returns
// nil. kubelet and the runtime never have such a run, because they log errors all the time and still work.
func (r *runReader) unfinishedRun(unit *unitState) *Run {
	errorsMatter := unit.role == RoleBootstrap || unit.role == RoleSandbox || unit.role == RolePlugin
	endsInError := unit.lastError != noIndex && unit.linesSinceError <= retryLines
	if !errorsMatter || !endsInError {
		return nil
	}
	reason := &r.file.Entries[unit.lastError]
	var lasted time.Duration
	if !unit.firstErrorAt.IsZero() {
		lasted = reason.Time.Sub(unit.firstErrorAt)
	}
	return &Run{
		Unit:      unit.name,
		Role:      unit.role,
		LastError: reason,
		Lasted:    lasted,
		file:      r.file,
		start:     unit.runStart,
		end:       unit.lastError,
	}
}
