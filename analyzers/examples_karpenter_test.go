package analyzers

import (
	"time"

	"eksjoin-doctor/internal/evidence"
)

// pool makes the group a NodePool with two Ready nodes, which are an hour old.
func (a *account) pool(conditions ...evidence.Condition) {
	a.group.Kind = evidence.Karpenter
	a.group.Conditions = conditions
	a.userData("")
}

func poolCondition(object, kind, status, reason string) evidence.Condition {
	return evidence.Condition{
		Object: object,
		Type:   kind,
		Status: status,
		Reason: reason,
		Since:  now.Add(-20 * time.Minute),
	}
}

// classWith is a pool that is not Ready because of one condition of its class.
func (a *account) classWith(kind, status, reason string) {
	a.pool(
		poolCondition("NodePool/app", "NodeClassReady", status, "UnhealthyDependents"),
		poolCondition("NodePool/app", "Ready", status, "UnhealthyDependents"),
		poolCondition("EC2NodeClass/app", "Ready", status, "UnhealthyDependents"),
		poolCondition("EC2NodeClass/app", kind, status, reason),
	)
}

var _ = addExamples("nodeclass-not-ready",
	accountExample{
		name:   "awaits",
		change: func(a *account) { a.classWith("InstanceProfileReady", "Unknown", "AwaitingReconciliation") },
		want: want(
			"error nodeclass-not-ready confirmed",
		),
		says:    want("EC2NodeClass/app", "InstanceProfileReady"),
		verdict: Broken,
	},
	accountExample{
		name:    "new-reason",
		change:  func(a *account) { a.audit(); a.classWith("LicenceReady", "False", "LicenceExpired") },
		want:    want("error nodeclass-not-ready"),
		says:    want("LicenceReady"),
		verdict: Broken,
	},
	accountExample{
		name:    "known-reason",
		change:  func(a *account) { a.classWith("ValidationSucceeded", "False", "TagValidationFailed") },
		want:    want("error launch-template-invalid"),
		verdict: Broken,
	},
	accountExample{
		name: "selects-nothing", change: func(a *account) { a.classWith("AMIsReady", "False", "AMINotFound") },
		want: want("error nodeclass-not-ready"), says: want("amiSelectorTerms"),
	},
	accountExample{
		name: "pool-invalid", change: func(a *account) {
			a.pool(poolCondition("NodePool/app", "ValidationSucceeded", "False", "NodePoolValidationFailed"))
		},
		want: want("error nodeclass-not-ready"), says: want("NodePool/app"),
	},
	accountExample{name: "just-created", change: func(a *account) {
		a.classWith("AMIsReady", "Unknown", "AwaitingReconciliation")
		a.group.Conditions[3].Since = now.Add(-5 * time.Second)
	}, want: want("warning nodeclass-not-ready"), verdict: AtRisk},
	accountExample{name: "last-nodes-failed", change: func(a *account) {
		a.pool(poolCondition("NodePool/app", "NodeRegistrationHealthy", "False", "RegistrationFailed"))
	}, want: want("error nodeclass-not-ready"), says: want("NodeRegistrationHealthy")},
	accountExample{name: "a-later-node-joined-ok", change: func(a *account) {
		a.pool(poolCondition("NodePool/app", "NodeRegistrationHealthy", "False", "RegistrationFailed"))
		a.first().LaunchedAt = now.Add(-15 * time.Minute)
	}, verdict: Healthy},
	accountExample{name: "no-launch-yet-ok", change: func(a *account) {
		a.pool(
			poolCondition("NodePool/app", "Ready", "True", "Ready"),
			poolCondition("NodePool/app", "NodeRegistrationHealthy", "Unknown", "AwaitingReconciliation"),
		)
	}, verdict: Healthy},
)

// gaveUp is a pool whose last claim Karpenter deleted some minutes ago.
func (a *account) gaveUp(minutes time.Duration, code string) {
	a.pool()
	a.group.CapacityErrors = []evidence.Event{{
		Object: "NodeClaim/app-x7k2p", At: now.Add(-minutes * time.Minute),
		Message: "NodeClaim app-x7k2p event: creating instance, insufficient capacity, " + code,
	}}
}

var _ = addExamples("launch-capacity",
	accountExample{
		name:    "claim-deleted",
		change:  func(a *account) { a.gaveUp(2, "all requested instance types were unavailable") },
		want:    want("error launch-capacity confirmed"),
		says:    want("no capacity"),
		verdict: Broken,
	},
	accountExample{
		name: "claim-deleted-on-quota", change: func(a *account) { a.gaveUp(2, "VcpuLimitExceeded") },
		want: want("error launch-capacity"), says: want("quota"),
	},
	accountExample{
		name:   "claim-deleted-on-full-subnet",
		change: func(a *account) { a.gaveUp(2, "InsufficientFreeAddressesInSubnet") },
		want:   want("error subnet-ips-exhausted"),
	},
	accountExample{
		name: "no-more-attempts", change: func(a *account) { a.gaveUp(40, "UnfulfillableCapacity") },
		want: want("warning launch-capacity"),
	},
	accountExample{name: "another-pool-took-the-pods", change: func(a *account) {
		a.gaveUp(2, "UnfulfillableCapacity")
		other := healthyCopy(*a.group)
		a.cluster.Groups = append(a.cluster.Groups, other)
	}, want: want("warning launch-capacity")},
	accountExample{name: "another-type-launched-ok", change: func(a *account) {
		a.gaveUp(20, "UnfulfillableCapacity")
		a.first().LaunchedAt = now.Add(-19 * time.Minute)
	}, verdict: Healthy},
)

// healthyCopy is another pool, whose one node was launched a minute ago.
func healthyCopy(pool evidence.Group) evidence.Group {
	instance := pool.Instances.Value[0]
	instance.ID = "i-3"
	instance.LaunchedAt = now.Add(-time.Minute)
	pool.Name = "spare"
	pool.CapacityErrors = nil
	pool.Desired = evidence.Known(1)
	pool.Instances = evidence.Known([]evidence.Instance{instance})
	return pool
}

var _ = addExamples("kubelet-flag-invalid",
	accountExample{name: "next-nodeadm-default", change: func(a *account) {
		a.audit()
		a.cluster.Version = "1.33"
		a.image(func(image *evidence.Image) { image.Version = "1.33" })
		a.userData(a.template.UserData.Value.Text + "  kubelet:\n    config:\n      shutdownGracePeriod: 15s\n")
	}, want: want("warning kubelet-flag-invalid"), says: want("next upgrade", "shutdownGracePeriodCriticalPods")},
)

// controllerError gives a pool with two old nodes an error in Karpenter's log.
func (a *account) controllerError(age time.Duration, object, kind, message string) {
	a.group.ControllerErrors = []evidence.Condition{{
		Object: object, Type: kind, Status: "False", Message: message, Since: now.Add(-age),
		From: evidence.Place{Source: "the log of pod kube-system/karpenter-x", Line: 7},
	}}
}

func loggedLaunchError(age time.Duration, message string) func(*account) {
	return func(a *account) {
		a.pool()
		a.controllerError(age, "NodeClaim/app-x7k2p", "Launched", "launching nodeclaim, "+message)
	}
}

var _ = addExamples("nodeclass-not-ready",
	accountExample{
		name: "only-the-log-has-the-reason", change: func(a *account) {
			a.pool(poolCondition("EC2NodeClass/app", "ValidationSucceeded", "Unknown", "AwaitingReconciliation"))
			a.controllerError(time.Minute, "EC2NodeClass/app", "Reconciled",
				"Volume of size 10GB is smaller than snapshot")
		},
		want: want("error nodeclass-not-ready"), says: want("10GB"),
	},
	accountExample{name: "a-ready-class-got-over-it-ok", change: func(a *account) {
		a.pool(poolCondition("EC2NodeClass/app", "Ready", "True", "Ready"))
		a.controllerError(time.Minute, "EC2NodeClass/app", "Reconciled", "RequestLimitExceeded")
	}, verdict: Healthy},
	accountExample{
		name:   "a-deleted-claim-could-not-launch",
		change: loggedLaunchError(time.Minute, "something that no rule knows"),
		want:   want("error nodeclass-not-ready"),
		says:   want("something that no rule knows"),
	},
	accountExample{
		name:    "karpenter-has-stopped-trying-ok",
		change:  loggedLaunchError(25*time.Minute, "something"),
		verdict: Healthy,
	},
	accountExample{
		name: "no-instance-type-fits", change: func(a *account) {
			a.pool()
			a.group.NoInstanceTypes = evidence.Event{
				Object:  "NodePool/app",
				At:      now,
				Message: "requirements filtered out all",
			}
		},
		want: want("error nodeclass-not-ready"), says: want("no instance type"),
	},
)

var _ = addExamples("launch-not-permitted",
	accountExample{
		name: "only-the-log-has-the-denial",
		change: loggedLaunchError(time.Minute,
			"UnauthorizedOperation: You are not authorized to perform: ec2:RunInstances"),
		want: want("error launch-not-permitted"),
	},
)

var _ = addExamples("launch-not-permitted",
	accountExample{
		name: "the-log-names-the-call-behind-a-failed-check", change: func(a *account) {
			a.pool(poolCondition("EC2NodeClass/app", "ValidationSucceeded", "False", "RunInstancesAuthCheckFailed"))
			a.controllerError(time.Minute, "EC2NodeClass/app", "Reconciled",
				"User: arn:aws:sts::111122223333:assumed-role/karpenter/1 is not authorized to perform: iam:PassRole")
		},
		want: want("error launch-not-permitted"), says: want("iam:PassRole"),
	},
	accountExample{
		name: "no-spot-role-is-no-lack-of-capacity",
		change: loggedLaunchError(time.Minute,
			"AuthFailure.ServiceLinkedRoleCreationNotPermitted; UnfulfillableCapacity"),
		want: want("error launch-not-permitted"),
	},
)

func endedByEC2(reason string) func(*account) {
	return func(a *account) {
		a.pool()
		a.group.Desired.Value = 1
		a.first().State = "terminated"
		a.first().StateReason = reason
		a.first().LaunchedAt = now.Add(-time.Minute)
		a.first().Node = evidence.Fact[*evidence.Node]{}
	}
}

var _ = addExamples("launch-kms-key",
	accountExample{
		name:   "a-pools-instance-ends-at-launch",
		change: endedByEC2("Client.InvalidKMSKey.InvalidState: The KMS key is wrong"),
		want:   want("error launch-kms-key"),
		says:   want("the role that launches the pool's nodes"),
	},
	accountExample{
		name:   "spot-was-reclaimed-ok",
		change: endedByEC2("Server.SpotInstanceTermination: Spot instance termination"),
	},
)
