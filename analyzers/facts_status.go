package analyzers

import (
	"time"

	"eksjoin-doctor/internal/evidence"
)

// timeInState is how long something has been as it is. Files have no time of reading, so there it is the
// duration that the file shows, such as kubectl's AGE column.
func timeInState(now, since time.Time, shown evidence.Fact[time.Duration]) (time.Duration, bool) {
	if now.IsZero() || since.IsZero() {
		return shown.Get()
	}
	return now.Sub(since), true
}

// isRecent says whether a condition is known to have stood for less than the limit.
func isRecent(snapshot *evidence.Snapshot, c evidence.Condition, limit time.Duration) bool {
	lasted, known := timeInState(snapshot.TakenAt, c.Since, c.Lasted)
	return known && lasted < limit
}
