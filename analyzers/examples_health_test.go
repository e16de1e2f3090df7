package analyzers

import "eksjoin-doctor/internal/evidence"

var (
	notJoinedIssue = evidence.Issue{
		Code:    "NodeCreationFailure",
		Message: "Instances failed to join the kubernetes cluster",
	}

	_ = addExamples("group-unhealthy",
		accountExample{
			name:    "no-cause",
			change:  func(a *account) { a.missing(); a.managed("CREATE_FAILED", notJoinedIssue) },
			want:    want("error group-unhealthy"),
			says:    want("NodeCreationFailure"),
			verdict: Broken,
		},
		accountExample{
			name:   "yields-to-a-cause",
			change: func(a *account) { a.missing(); a.rows(); a.managed("CREATE_FAILED", notJoinedIssue) },
			want:   want("error access-entry-missing"),
		},
		accountExample{name: "nodes-recovered", change: func(a *account) { a.managed("CREATE_FAILED", notJoinedIssue) },
			want: want("warning group-unhealthy"), says: want("stays CREATE_FAILED"), verdict: AtRisk},
		accountExample{
			name:   "a-later-code",
			change: func(a *account) { a.managed("DEGRADED", evidence.Issue{Code: "NewCode", Message: "It broke."}) },
			want:   want("warning group-unhealthy"),
			says:   want("NewCode", "It broke"),
		},
		accountExample{name: "denied-by-the-organization", change: func(a *account) {
			a.empty()
			a.managed("DEGRADED", evidence.Issue{
				Code:    "AccessDenied",
				Message: "AccessDenied: autoscaling:CreateOrUpdateTags with an explicit deny in a service control policy",
			})
		}, want: want("error group-unhealthy"), says: want("AWS Organization")},
		accountExample{
			name:   "status-alone",
			change: func(a *account) { a.missing(); a.managed("DEGRADED") },
			want:   want("error group-unhealthy"),
		},
		accountExample{name: "active-ok", change: func(a *account) { a.managed("ACTIVE") }, verdict: Healthy},
	)

	_ = addExamples("kubelet-start-failed",
		accountExample{
			name:   "by-its-state",
			change: func(a *account) { a.missing(); a.service("kubelet", evidence.ServiceStarting) },
			want:   want("error kubelet-start-failed"),
			says:   want("keeps restarting"),
		},
		accountExample{
			name:   "first-start-ok",
			change: func(a *account) { a.missing(); a.young(); a.service("kubelet", evidence.ServiceStarting) },
		},
	)

	_ = addExamples("bootstrap-failed",
		accountExample{
			name:   "by-its-state",
			change: func(a *account) { a.missing(); a.service("nodeadm-config", evidence.ServiceFailed) },
			want:   want("error bootstrap-failed"),
			says:   want("--unit nodeadm-config"),
		},
		accountExample{
			name:    "ready-all-the-same-ok",
			change:  func(a *account) { a.service("nodeadm-config", evidence.ServiceFailed) },
			verdict: Healthy,
		},
	)
)

func (a *account) service(name string, state evidence.ServiceState) {
	a.first().Machine = &evidence.Machine{
		Source:   "node script on i-1",
		Services: map[string]evidence.ServiceState{name: state},
	}
}
