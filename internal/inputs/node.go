package inputs

// This file merges all that the files say about one node into a cluster for the snapshot.

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/paste"
	"eksjoin-doctor/internal/status"
)

// onlyGroup is the name with which to ask evidence.Builder for the cluster's only node group. If there are several,
// or none, the builder returns the group without a name, and adds it if need be.
const onlyGroup = ""

// nodeEvidence collects what all the files say about one node and its cluster.
type nodeEvidence struct {
	// file is the last file that gave such evidence, for messages. It is empty if none did.
	file string
	// instance holds the node's logs, and what a log collector saw of the machine.
	instance evidence.Instance
	// templates holds the user data that was given as a file of its own. More than one is an error.
	templates []evidence.Template
	// quoted holds the user data that was found in tickets and in source.
	quoted []quotation
	// status holds the output of kubectl and the AWS CLI.
	status status.Facts
	// builder holds the cluster, and merges the facts about it.
	builder evidence.Builder
	// names are those of the cluster, region and node group that the files mention.
	names paste.Names
	// hasProse is true if a file is a ticket with sentences that a person wrote.
	hasProse bool
}

// cluster merges all the evidence into one cluster. It adds the gaps, which are notes of what could not be checked.
func (n *nodeEvidence) cluster(gaps []evidence.Gap, evidenceReader *intake.Reader) (evidence.Cluster, error) {
	if err := n.status.AddTo(&n.builder, evidenceReader); err != nil {
		return evidence.Cluster{}, err
	}
	gaps = append(gaps, n.chooseQuoted()...)
	for _, events := range n.status.Events {
		n.instance.Logs = append(n.instance.Logs, evidenceReader.Excerpt(events))
	}
	if len(n.templates) == 1 {
		n.builder.Group(onlyGroup).UserTemplate = &n.templates[0]
	}
	if machine := n.instance.Machine; machine != nil {
		n.builder.Group(onlyGroup).OS = machine.OS
	}
	// A sighting is one mention of an instance or a Node in the output of kubectl or the AWS CLI.
	sightings := evidence.MergeSightings(n.status.Sightings(evidenceReader))
	n.builder.AddInstances(withLogs(sightings, n.instance))

	gaps = append(gaps, n.status.Gaps...)
	if cluster := &n.builder.Cluster; len(cluster.Groups) > 1 {
		cluster.Gaps = append(cluster.Gaps, gaps...)
	} else {
		group := n.builder.Group(onlyGroup)
		group.Gaps = append(group.Gaps, gaps...)
	}
	addNames(&n.builder.Cluster, n.names)
	return n.builder.Cluster, nil
}

// addNames fills in the names that the files mention, so that the report can suggest a command with them.
// It does nothing if there is user data, because a rule would compare that with a name that is only a guess.
func addNames(cluster *evidence.Cluster, names paste.Names) {
	if slices.ContainsFunc(cluster.Groups, func(group evidence.Group) bool { return group.UserTemplate != nil }) {
		return
	}
	cluster.Name = cmp.Or(cluster.Name, names.Cluster)
	cluster.Region = cmp.Or(cluster.Region, names.Region)
	if len(cluster.Groups) == 1 {
		cluster.Groups[0].Name = cmp.Or(cluster.Groups[0].Name, names.Group)
	}
}

// withLogs takes the instances that status output shows, and adds the logs to the one that they come from. If that is
// not known, the logs become one more instance. logged holds the logs, and whatever a log collector saw.
func withLogs(sightings []evidence.Sighting, logged evidence.Instance) []evidence.Sighting {
	if len(logged.Logs) == 0 && logged.Machine == nil {
		return sightings
	}
	at, found := ownerOfLogs(logged, sightings)
	if !found {
		return append(sightings, evidence.Sighting{Instance: logged, IsSubject: true})
	}
	instance := &sightings[at].Instance
	instance.ID = cmp.Or(instance.ID, logged.ID)
	instance.Machine = logged.Machine
	instance.Logs = append(logged.Logs, instance.Logs...)
	sightings[at].IsSubject = true
	return sightings
}

// ownerOfLogs returns the index of the instance that the logs mention. Logs that mention none belong to the only
// instance that is not Ready. They are never given to a Ready one by a guess, because that would hide their errors.
func ownerOfLogs(logged evidence.Instance, sightings []evidence.Sighting) (at int, found bool) {
	if len(sightings) == 0 {
		return 0, false
	}
	if len(logs.ReadNodes(logged.Logs)) > 1 {
		return 0, false // The logs hold several nodes, which the analyzers match by host name.
	}
	names, hasHostName := namesInLogs(logged)
	var mentioned, notReady []int
	for i, sighting := range sightings {
		instance := sighting.Instance
		if slices.ContainsFunc(instance.Names(), func(name string) bool { return names[name] }) {
			mentioned = append(mentioned, i)
		}
		// If both sides have a host name, or both have an ID, a match would have been found above.
		hasNodeName := instance.Node.Value != nil && instance.Node.Value.Name != "" && !sighting.Masked
		bothHaveIDs := logged.ID != "" && instance.ID != ""
		isOtherMachine := (hasHostName && hasNodeName) || bothHaveIDs
		if !instance.IsReady() && !isOtherMachine {
			notReady = append(notReady, i)
		}
	}
	switch {
	case len(mentioned) == 1:
		return mentioned[0], true
	case len(mentioned) == 0 && len(notReady) == 1:
		return notReady[0], true
	}
	return 0, false
}

// namesInLogs returns the instance IDs, and the host names such as ip-10-0-1-5, in an instance's logs.
func namesInLogs(logged evidence.Instance) (names map[string]bool, hasHostName bool) {
	names = map[string]bool{logged.ID: true}
	endsName := func(r rune) bool { return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') }
	for _, log := range logged.Logs {
		for _, line := range log.Lines {
			for word := range strings.FieldsFuncSeq(line.Text, endsName) {
				if isHostName := strings.HasPrefix(word, "ip-"); isHostName || strings.HasPrefix(word, "i-") {
					names[word] = true
					hasHostName = hasHostName || isHostName
				}
			}
		}
	}
	return names, hasHostName
}
