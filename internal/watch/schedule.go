package watch

import (
	"time"

	"eksjoin-doctor/internal/lists"
)

// This file decides when each group is diagnosed.

// groupSchedule says when a group may next be diagnosed.
type groupSchedule struct {
	// instancesDueAt is the earliest time for a diagnosis of failing instances.
	instancesDueAt time.Time
	// launchDueAt is the earliest time for a diagnosis of failing launches.
	launchDueAt time.Time
	// launchWait is the wait between two of those. It doubles for as long as the launches keep failing.
	launchWait time.Duration
	// diagnosedUpTo is the launch time of the newest instance that was diagnosed while the nodes could not be read.
	diagnosedUpTo time.Time
	// holdsNoNodes is true for an Auto Scaling group that has the cluster's tag, but is not a node group.
	holdsNoNodes bool
	// failure says why the last diagnosis could not be made.
	failure string
}

// The shortest and the longest wait between two diagnoses of one group. The shortest leaves two tries between
// the end of the default grace period and the time when Karpenter deletes the instance.
const (
	minDiagnosisWait = 2 * time.Minute
	maxDiagnosisWait = 32 * time.Minute
)

// diagnosisJob is a group that is due for a diagnosis.
type diagnosisJob struct {
	group Group
	// members holds the failing instances. If it is empty, the job is only about the group's launches.
	members  []Member
	schedule *groupSchedule
}

// dueDiagnoses returns the groups to diagnose now. Those with failing instances come first, because the
// instances may soon be terminated.
func (w *Watcher) dueDiagnoses(view View) []diagnosisJob {
	var withInstances, others []diagnosisJob
	for _, group := range view.Groups {
		if len(group.suspects()) == 0 && !group.CannotLaunch {
			if view.ShowsNodes() { // The group is known to be healthy, so its next failure is diagnosed at once.
				delete(w.schedules, group.GroupID)
			}
			continue
		}
		if w.schedules[group.GroupID] == nil {
			w.schedules[group.GroupID] = &groupSchedule{}
		}
		job := diagnosisJob{group: group, schedule: w.schedules[group.GroupID]}
		if !view.At.Before(job.schedule.instancesDueAt) {
			job.members = lists.Keep(unexplained(group, w.alertsOf(group.GroupID)), func(m Member) bool {
				// An Overdue instance only seems to fail, because its node cannot be read. It is diagnosed once.
				return !m.Overdue || m.LaunchedAt.After(job.schedule.diagnosedUpTo)
			})
		}
		switch {
		case len(job.members) > 0:
			withInstances = append(withInstances, job)
		case group.CannotLaunch && !view.At.Before(job.schedule.launchDueAt):
			others = append(others, job)
		}
	}
	return append(withInstances, others...)
}

// postpone delays every kind of diagnosis until the given time.
func (s *groupSchedule) postpone(until time.Time) {
	s.instancesDueAt = until
	s.launchDueAt = until
}

// recordDiagnosis sets the next times after a job has succeeded.
func (s *groupSchedule) recordDiagnosis(job diagnosisJob, now time.Time) {
	if len(job.members) > 0 {
		s.instancesDueAt = now.Add(minDiagnosisWait)
	}
	for _, member := range job.members {
		if member.Overdue && member.LaunchedAt.After(s.diagnosedUpTo) {
			s.diagnosedUpTo = member.LaunchedAt
		}
	}
	if job.group.CannotLaunch {
		s.launchWait = min(max(2*s.launchWait, minDiagnosisWait), maxDiagnosisWait)
		s.launchDueAt = now.Add(s.launchWait)
	}
}
