package analyzers

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// This file pairs each of a group's instances with its parsed logs, and finds the cluster's Ready nodes.

// nodeLogs is an instance and its logs. With neither, it stands for the group's next launch.
type nodeLogs struct {
	instance *evidence.Instance
	journal  *logs.Journal
}

// nodesOf lists a group's nodes. Where files hold both a Kubernetes Node and logs from a host of the
// same name, the two become one.
func nodesOf(snapshot *evidence.Snapshot, group *evidence.Group) []nodeLogs {
	var nodes []nodeLogs
	indexByName := map[string]int{}
	for i := range group.Instances.Value {
		for _, node := range splitByNode(snapshot, &group.Instances.Value[i]) {
			if at, found := indexByName[node.journal.Host]; found {
				paired := *nodes[at].instance
				paired.Logs = node.instance.Logs
				paired.Machine = node.instance.Machine
				nodes[at] = nodeLogs{&paired, node.journal}
				continue
			}
			if node.instance.Node.Known {
				for _, name := range node.instance.Names() {
					indexByName[name] = len(nodes)
				}
			}
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// splitByNode parses an instance's logs. Files that a user has gathered all arrive as one instance,
// and may come from several nodes. It then returns one entry for each host name.
func splitByNode(snapshot *evidence.Snapshot, instance *evidence.Instance) []nodeLogs {
	if snapshot.Purpose != evidence.Files {
		return []nodeLogs{{instance, logs.Read(instance.Logs)}}
	}
	journals := logs.ReadNodes(instance.Logs)
	if len(journals) == 1 {
		return []nodeLogs{{instance, journals[0]}}
	}
	nodes := make([]nodeLogs, len(journals))
	unclaimed := instance.Machine
	for i, journal := range journals {
		node := *instance
		node.ID = journal.Host
		node.Machine = nil
		if unclaimed != nil && isSourceOf(unclaimed, journal) {
			node.Machine = unclaimed
			unclaimed = nil
		}
		nodes[i] = nodeLogs{&node, journal}
	}
	return nodes
}

// isSourceOf says whether a machine's facts came in the same file as some of these logs.
func isSourceOf(machine *evidence.Machine, journal *logs.Journal) bool {
	return slices.ContainsFunc(journal.Files, func(file *logs.File) bool {
		return strings.Contains(file.Entries[0].Source, machine.Origin())
	})
}

// hasJoinedNode says whether the cluster has a Ready node for whose instance the test holds.
func hasJoinedNode(cluster *evidence.Cluster, test func(*evidence.Instance) bool) bool {
	return slices.ContainsFunc(cluster.Groups, func(group evidence.Group) bool {
		return slices.ContainsFunc(group.Instances.Value, func(instance evidence.Instance) bool {
			return isReady(instance.Node.Value) && test(&instance)
		})
	})
}

// hasReadyLinuxNode is hasJoinedNode without Windows nodes. Those turn Ready with no system pod or
// image, so they prove nothing about either.
func hasReadyLinuxNode(cluster *evidence.Cluster, test func(*evidence.Group, *evidence.Instance) bool) bool {
	return slices.ContainsFunc(cluster.Groups, func(group evidence.Group) bool {
		if group.OS == evidence.Windows {
			return false
		}
		return slices.ContainsFunc(group.Instances.Value, func(instance evidence.Instance) bool {
			return isReady(instance.Node.Value) && test(&group, &instance)
		})
	})
}

// isReady says whether there is a Node, and it is Ready.
func isReady(node *evidence.Node) bool { return node != nil && node.IsReady() }
