package analyzers

import (
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/netpath"
)

// This file lists the network paths that a report shows. A path leads from a subnet to the API server or to an AWS
// service, through hops such as security groups and routes.

// paths lists the network paths from the subnets of the failing nodes and of the next launch. An audit
// lists only the paths that are needed and blocked.
func (a *groupAnalysis) paths() []Path {
	var paths []Path
	isListed := map[string]bool{}
	for _, p := range append(lists.Keep(a.instances, isFailing), a.lastPass()) {
		for _, from := range tracePaths(p) {
			if isListed[from.subnet] {
				continue
			}
			isListed[from.subnet] = true
			for _, path := range from.paths {
				_, isNeeded := needsDestination(p, path.To)
				isFault := isNeeded && path.Status() == netpath.Blocked
				if isFault || a.snapshot.Purpose != evidence.Audit {
					hops := lists.Convert(path.Hops, reportedHop)
					paths = append(paths, Path{From: from.subnet, To: path.To, Needed: isNeeded, Hops: hops})
				}
			}
		}
	}
	return paths
}

func reportedHop(hop netpath.Hop) Hop {
	return Hop{Name: hop.Name, Status: string(hop.Status), Note: hop.Note}
}
