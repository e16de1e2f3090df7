package intake

import (
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/walk"
)

// Omit leaves user data, logs or both out of a snapshot, for the --omit flag. Each group or cluster that loses some
// gets a gap, which tells the reader of a report what could not be checked.
func Omit(snapshot *evidence.Snapshot, userData, logs bool) {
	for c := range snapshot.Clusters {
		cluster := &snapshot.Clusters[c]
		for g := range cluster.Groups {
			group := &cluster.Groups[g]
			if userData && omitUserData(group) {
				gap := omittedGap("user data", "userdata")
				// With no user data to judge, a clean report would be a guess.
				gap.Essential = true
				group.Gaps = append(group.Gaps, gap)
			}
			if logs && omitLogs(group) {
				group.Gaps = append(group.Gaps, omittedGap("node logs", "logs"))
			}
		}
		if failing := cluster.Kubernetes.FailingController; logs && failing != nil {
			cluster.Kubernetes.FailingController = &evidence.Pod{Name: failing.Name, Reason: failing.Reason}
		}
		// These two are read from the logs of the control plane.
		if logs && (cluster.Authenticator.Known || cluster.Refusals.Known) {
			cluster.Authenticator = evidence.Fact[[]evidence.AuthVerdict]{}
			cluster.Refusals = evidence.Fact[[]evidence.Refusal]{}
			cluster.Gaps = append(cluster.Gaps, omittedGap("control plane logs", "logs"))
		}
	}
}

func omittedGap(source, flagValue string) evidence.Gap {
	return evidence.Gap{
		Source: source,
		Reason: "this was left out by --omit " + flagValue,
		Hint:   "The report inside the bundle was made before that, so it still has the findings.",
	}
}

// omitUserData removes all user data of a group, and reports whether it had any.
func omitUserData(group *evidence.Group) (found bool) {
	walk.Documents(group, func(document *evidence.Fact[evidence.Document]) {
		found = found || document.Known
		*document = evidence.Fact[evidence.Document]{}
	})
	return found
}

// omitLogs removes the logs of a group's instances and the errors from Karpenter's log, and reports whether it had any.
func omitLogs(group *evidence.Group) (found bool) {
	found = len(group.ControllerErrors) > 0
	group.ControllerErrors = nil
	for i := range group.Instances.Value {
		instance := &group.Instances.Value[i]
		found = found || len(instance.Logs) > 0
		instance.Logs = nil
	}
	return found
}
