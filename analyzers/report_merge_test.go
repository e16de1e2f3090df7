package analyzers

import (
	"strings"
	"testing"
	"time"

	"eksjoin-doctor/internal/evidence"
)

func shardOf(name string, snapshot *evidence.Snapshot, age time.Duration) *Report {
	snapshot.Purpose = evidence.Audit
	report := Analyze(snapshot)
	report.Shard = name
	report.TakenAt = now.Add(-age)
	return report
}

func emptyShard(name string, age time.Duration) *Report {
	return shardOf(name, &evidence.Snapshot{Gaps: []evidence.Gap{{Source: evidence.NoCluster}}}, age)
}

func TestMergeIsAsOldAsItsOldestShard(t *testing.T) {
	whole, err := Merge(emptyShard("1/3", 0), emptyShard("2/3", 23*time.Hour), emptyShard("3/3", time.Hour))
	if err != nil || !whole.TakenAt.Equal(now.Add(-23*time.Hour)) {
		t.Errorf("%+v, %v", whole, err)
	}
	_, err = Merge(emptyShard("1/2", 0), emptyShard("2/2", 25*time.Hour))
	if err == nil || !strings.Contains(err.Error(), "over a day apart") {
		t.Errorf("the error is %v", err)
	}
}

func TestMergeFailsOnlyWhereNoShardHasACluster(t *testing.T) {
	whole, err := Merge(emptyShard("1/2", 0), shardOf("2/2", healthyAccount(t).snapshot, 0))
	if err != nil || whole.Verdict != Healthy || len(whole.Gaps) > 0 {
		t.Errorf("with one empty shard: %+v, %v", whole, err)
	}
	whole, err = Merge(emptyShard("1/2", 0), emptyShard("2/2", 0))
	if err != nil || whole.Verdict != Inconclusive || !whole.Gaps[0].Essential {
		t.Errorf("with two: %+v, %v", whole, err)
	}
}
