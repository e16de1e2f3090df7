package report

import (
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
)

// This file puts network paths into words. A path leads from a subnet to something that nodes need, through hops
// such as security groups and routes.

var hopMarks = map[string]string{"open": "✓", "blocked": "✗", "unknown": "?"}

// pathLine is a path, hop by hop.
func pathLine(path analyzers.Path) string {
	hops := make([]string, len(path.Hops))
	for i, hop := range path.Hops {
		hops[i] = joinKnown(": ", hop.Name+" "+hopMarks[hop.Status], hop.Note)
	}
	if !path.Needed {
		path.To += " (not needed to join)"
	}
	return path.From + " to " + path.To + ": " + strings.Join(hops, " → ")
}

// ticketPaths picks the paths that a ticket needs: each subnet's path to the API server, which comes first,
// and any other needed path that is not open.
func ticketPaths(paths []analyzers.Path) []string {
	var lines []string
	for i, path := range paths {
		isFirst := i == 0 || paths[i-1].From != path.From
		inDoubt := slices.ContainsFunc(path.Hops, func(hop analyzers.Hop) bool { return hop.Status != "open" })
		if isFirst || (path.Needed && inDoubt) {
			lines = append(lines, pathLine(path))
		}
	}
	return lines
}

// mergeSamePaths makes one path of those that leave the same subnet through the same hops, so that each is
// shown once. Its destination lists all of theirs.
func mergeSamePaths(paths []analyzers.Path) []analyzers.Path {
	var merged []analyzers.Path
	for _, path := range paths {
		at := slices.IndexFunc(merged, func(other analyzers.Path) bool {
			return other.From == path.From && other.Needed == path.Needed && slices.Equal(other.Hops, path.Hops)
		})
		if at < 0 {
			merged = append(merged, path)
		} else {
			merged[at].To += ", " + path.To
		}
	}
	return merged
}
