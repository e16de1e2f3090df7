package analyzers

import (
	"time"

	"eksjoin-doctor/internal/evidence"
)

const (
	profileChanged = "instance-profile-changed"
	foreignRole    = "arn:aws:iam::111122223333:role/patching"
)

// swapProfile gives the instances a profile whose role the cluster does not know, and which may do nothing.
func (a *account) swapProfile(name string) {
	a.cluster.Profiles["patching"] = evidence.Profile{Role: foreignRole}
	a.cluster.Entries[foreignRole] = nil
	denied := map[string]evidence.Decision{"ec2:DescribeInstances": evidence.ImplicitDeny}
	a.cluster.Roles[foreignRole] = evidence.Role{Decisions: denied}
	a.instances(func(i *evidence.Instance) { i.Profile = evidence.Known(name) })
}

func (a *account) poolWithProfile(name string) {
	a.poolOfClass()
	a.template.Profile = evidence.Known("prod_1234567890")
	a.cluster.Profiles["prod_1234567890"] = evidence.Profile{Role: nodeRole}
	a.cluster.Profiles[name] = evidence.Profile{Role: foreignRole}
	a.swapProfile(name)
	a.missing()
}

var _ = addExamples(profileChanged,
	accountExample{
		name: "swapped", change: func(a *account) { a.missing(); a.swapProfile("patching") },
		want: want("error " + profileChanged), says: want("now have the instance profile patching", "Do not admit"),
	},
	accountExample{
		name: "removed", change: func(a *account) { a.missing(); a.swapProfile("") },
		want: want("error " + profileChanged), says: want("now have no instance profile"),
	},
	accountExample{
		name: "other-role-unread", want: want("error " + profileChanged),
		change: func(a *account) { a.missing(); a.swapProfile("unread") },
	},
	accountExample{
		name: "template-unread",
		want: want("error " + profileChanged),
		says: want("EKS's instance profile for app-node"),
		change: func(a *account) {
			a.missing()
			a.managed("ACTIVE")
			a.swapProfile("patching")
			a.template.Profile = evidence.Fact[string]{}
		},
	},
	accountExample{
		name: "in-a-pool", change: func(a *account) { a.poolWithProfile("patching") },
		want: want("error " + profileChanged),
	},
	accountExample{
		name: "earlier-role-of-the-class-ok", change: func(a *account) { a.poolWithProfile("prod_9876543210") },
		want: want("error access-entry-missing", "error node-role-permissions"),
	},
	accountExample{name: "same-role-ok", verdict: Inconclusive, change: func(a *account) {
		a.missing()
		a.swapProfile("patching")
		a.cluster.Profiles["patching"] = evidence.Profile{Role: nodeRole}
	}},
	accountExample{name: "admitted-on-purpose-ok", want: want("error node-role-permissions"), change: func(a *account) {
		a.missing()
		a.swapProfile("patching")
		a.cluster.Entries[foreignRole] = &evidence.AccessEntry{Type: "EC2_LINUX"}
	}},
)

func (a *account) sizesAnotherDevice(size int) {
	a.template.Volumes = []evidence.Volume{{Device: "/dev/sda1", SizeGiB: size}}
	a.image(func(i *evidence.Image) { i.Volumes = []evidence.Volume{{Device: "/dev/xvda", SizeGiB: 20}} })
	a.missing()
	a.first().Machine = &evidence.Machine{Source: "node script on i-1", DiskUsedPercent: evidence.Known(100)}
}

var _ = addExamples("root-device-mismatch",
	accountExample{
		name: "root-is-full", change: func(a *account) { a.sizesAnotherDevice(200) },
		want: want("error root-device-mismatch", "error disk-full consequence"), says: want("/dev/xvda"),
	},
	accountExample{
		name: "no-larger-than-root", change: func(a *account) { a.sizesAnotherDevice(20) },
		want: want("error disk-full", "warning root-device-mismatch"),
	},
)

func (a *account) foreignRoleInProfile() {
	a.missing()
	a.cluster.Entries[nodeRole] = nil
	a.role(func(role *evidence.Role) {
		for action := range role.Decisions {
			role.Decisions[action] = evidence.ImplicitDeny
		}
	})
}

var _ = addExamples("instance-profile-changed",
	accountExample{
		name: "the-profiles-role-was-replaced", change: func(a *account) {
			a.foreignRoleInProfile()
			a.cluster.Changes = []evidence.Change{{
				At:        now.Add(-2 * time.Hour),
				Action:    removeRole,
				Resources: []string{"app"},
			}}
		},
		want: want("error instance-profile-changed"), says: want("Put the node role back into app"),
	},
	accountExample{
		name:   "nothing-shows-a-replacement",
		change: (*account).foreignRoleInProfile,
		want:   want("error access-entry-missing", "error node-role-permissions"),
		says:   want("First check that the instance profile"),
	},
)
