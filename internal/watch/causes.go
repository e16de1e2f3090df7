package watch

import (
	"cmp"
	"maps"
	"slices"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file decides which cause each failing instance has. A member is an instance of a group, and a cause is an
// error that the diagnosis found. Only a sample of the members have their logs read, so the others are matched to
// those by their launch settings, such as the AMI and the template version.

// fault is a cause, with what it explains.
type fault struct {
	Cause
	members         []Member
	isLaunchFailure bool
}

// groupByCause gives each member to one cause. The causes must be sorted with the most urgent first. The
// sample lists the members whose logs were read. Members that no cause explains get the fallback.
func groupByCause(members []Member, sample []string, causes []Cause, fallback Cause) []*fault {
	isSampled := func(member Member) bool { return slices.Contains(sample, member.ID) }
	var faults []*fault
	isAssigned := map[string]bool{}
	faultBySettings := map[string]*fault{}
	for _, cause := range causes {
		isListed := setOf(cause.Instances)
		affected := lists.Keep(members, func(member Member) bool {
			return isListed[member.ID] && !isAssigned[member.ID]
		})
		// A second error of the same instances is in the bundle, and gets no alert of its own.
		isSecondError := slices.ContainsFunc(cause.Instances, func(id string) bool { return isAssigned[id] })
		if len(affected) == 0 || (isSecondError && !slices.ContainsFunc(affected, isSampled)) {
			continue
		}
		found := &fault{Cause: cause, members: affected}
		faults = append(faults, found)
		for _, member := range affected {
			isAssigned[member.ID] = true
			faultBySettings[member.LaunchSettings] = cmp.Or(faultBySettings[member.LaunchSettings], found)
		}
	}

	// Each remaining member shares the fault of the sampled instance with the same launch settings. If there is
	// no such instance, it waits for the group's next diagnosis.
	unexplained := &fault{Cause: causeOfWholeGroup(causes, fallback)}
	sampledSettings := map[string]bool{}
	for _, member := range lists.Keep(members, isSampled) {
		sampledSettings[member.LaunchSettings] = true
	}
	for _, member := range members {
		if !isAssigned[member.ID] && sampledSettings[member.LaunchSettings] {
			shared := cmp.Or(faultBySettings[member.LaunchSettings], unexplained)
			shared.members = append(shared.members, member)
		}
	}
	if len(unexplained.members) > 0 {
		faults = append(faults, unexplained)
	}
	return faults
}

// causeOfWholeGroup returns the first cause that lists no instance, or else the fallback.
func causeOfWholeGroup(causes []Cause, fallback Cause) Cause {
	for _, cause := range causes {
		if len(cause.Instances) == 0 {
			return cause
		}
	}
	return fallback
}

// launchCause returns the first cause that no instance in service has. Such a cause is about the group's launches.
func launchCause(group Group, causes []Cause) (Cause, bool) {
	inService := setOf(idsOf(lists.Keep(group.Members, func(member Member) bool { return member.State != Away })))
	for _, cause := range causes {
		if !slices.ContainsFunc(cause.Instances, func(id string) bool { return inService[id] }) {
			return cause, true
		}
	}
	return Cause{}, false
}

// stillFailing leaves out the members that have joined or left since the poll. A member whose node cannot be
// read is kept only if a cause lists it.
func stillFailing(members []Member, snapshot *evidence.Snapshot, causes []Cause) []Member {
	blamed := map[string]bool{}
	for _, cause := range causes {
		maps.Copy(blamed, setOf(cause.Instances))
	}
	failing := map[string]bool{}
	for _, instance := range instancesIn(snapshot) {
		node, known := instance.Node.Get()
		isMissing := known && (node == nil || !node.IsReady())
		failing[instance.ID] = !instance.Gone() && (isMissing || blamed[instance.ID])
	}
	return lists.Keep(members, func(m Member) bool { return failing[m.ID] })
}

// signaturesOf returns a signature for each member, by its ID. A signature is a digest of all that is known about a
// failure before the node script runs: the instance's launch settings and its first cause. Instances with the same
// signature are taken to have the same fault.
func signaturesOf(members []Member, causes []Cause) map[string]string {
	firstCause := map[string]string{}
	for _, cause := range slices.Backward(causes) {
		for _, id := range cause.Instances {
			firstCause[id] = cause.Fingerprint
		}
	}
	signatures := map[string]string{}
	for _, m := range members {
		signatures[m.ID] = digest(m.LaunchSettings, firstCause[m.ID])
	}
	return signatures
}

func idsOf(members []Member) []string {
	return lists.Convert(members, func(m Member) string { return m.ID })
}

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
