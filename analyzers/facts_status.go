package analyzers

import (
	"time"

	"eksjoin-doctor/internal/evidence"
)

// This file says how long a Kubernetes object has been in its state, such as a Node that is not Ready.

// timeInState is the time from since to now, and whether that is known. A user's file does not say when it was
// saved, so now is zero for it. The answer is then the duration that the file itself shows, such as kubectl's AGE
// column.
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
