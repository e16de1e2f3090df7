package analyzers

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// This file joins several reports into one. A shard is one part of an audit that was split with --shard. A gap is
// a source that could not be read.

// Merge joins reports on different groups. Where any is a shard of an audit, it refuses unless
// they are all the shards of that audit, each once. The result is as old as its oldest part.
func Merge(reports ...*Report) (*Report, error) {
	if err := checkShards(reports); err != nil {
		return nil, err
	}
	merged := newReport()
	checks := checklist{}
	seen := map[Scope]int{}
	for i, r := range reports {
		for _, group := range r.Groups {
			if other, twice := seen[group.Scope]; twice && other != i {
				return nil, fmt.Errorf("two reports hold the group %s/%s: merge the parts of one audit, each once",
					group.Cluster, group.Group)
			}
			seen[group.Scope] = i
		}
		merged.Purpose = r.Purpose
		merged.Simulated = merged.Simulated || r.Simulated
		merged.Groups = append(merged.Groups, r.Groups...)
		merged.Findings = append(merged.Findings, r.Findings...)
		merged.Gaps = append(merged.Gaps, r.Gaps...)
		merged.Resolved = append(merged.Resolved, r.Resolved...)
		merged.Unverified = append(merged.Unverified, r.Unverified...)
		merged.Suppressed = append(merged.Suppressed, r.Suppressed...)
		merged.Compared = merged.Compared || r.Compared
		checks.add(r.Checks)
	}
	merged.TakenAt, _ = timeSpan(reports)
	if slices.ContainsFunc(reports, isShard) {
		merged.Gaps = dropEmptyShardGaps(merged.Gaps, len(reports))
	}
	for _, finding := range slices.Concat(merged.Findings, merged.Suppressed) {
		checks.add([]Check{{Rule: finding.Rule, Status: checkFound}})
	}
	merged.Checks = checks.list()
	merged.conclude()
	return merged, nil
}

// checkShards returns an error unless the reports are all the shards of one audit, each once, or none is a shard.
func checkShards(reports []*Report) error {
	at := slices.IndexFunc(reports, isShard)
	if at < 0 {
		return nil
	}
	first := reports[at].Shard
	_, total := parseShard(first)
	isGiven := map[int]bool{}
	for _, r := range reports {
		index, outOf := parseShard(r.Shard)
		switch {
		case outOf != total || index < 1 || index > outOf:
			return fmt.Errorf("the reports are not shards of one audit: one is %q and another %q", first, r.Shard)
		case isGiven[index]:
			return fmt.Errorf("shard %s is given twice: pass each shard once", r.Shard)
		}
		isGiven[index] = true
	}
	for index := 1; index <= total; index++ {
		if !isGiven[index] {
			return fmt.Errorf("shard %d/%d is missing (%d of %d given), "+
				"so whole accounts and regions would be left out: run it again, then merge",
				index, total, len(isGiven), total)
		}
	}
	if oldest, newest := timeSpan(reports); newest.Sub(oldest) > longestAudit {
		return fmt.Errorf("the shards are over a day apart, from %s to %s, so they are not of one audit: "+
			"run the older ones again, then merge",
			oldest.Format(time.RFC3339), newest.Format(time.RFC3339))
	}
	return nil
}

func isShard(r *Report) bool { return r.Shard != "" }

// longestAudit is how far apart the shards of one audit may be.
const longestAudit = 24 * time.Hour

// timeSpan returns the times of the oldest and the newest report. It ignores reports that have no time.
func timeSpan(reports []*Report) (oldest, newest time.Time) {
	for _, r := range reports {
		if !r.TakenAt.IsZero() && (oldest.IsZero() || r.TakenAt.Before(oldest)) {
			oldest = r.TakenAt
		}
		if r.TakenAt.After(newest) {
			newest = r.TakenAt
		}
	}
	return oldest, newest
}

// dropEmptyShardGaps drops the gap that a shard reports if it found no cluster. If no shard found one, the
// gaps stay, and make the verdict inconclusive.
func dropEmptyShardGaps(gaps []Gap, shards int) []Gap {
	isEmptyShard := func(gap Gap) bool { return gap.Source == evidence.NoCluster }
	others := slices.DeleteFunc(slices.Clone(gaps), isEmptyShard)
	if len(gaps)-len(others) < shards {
		return others
	}
	for i, gap := range gaps {
		gaps[i].Essential = gap.Essential || isEmptyShard(gap)
	}
	return gaps
}

// parseShard reads "2/4". A part that is not a number becomes 0.
func parseShard(shard string) (index, total int) {
	first, second, _ := strings.Cut(shard, "/")
	index, _ = strconv.Atoi(first)
	total, _ = strconv.Atoi(second)
	return index, total
}
