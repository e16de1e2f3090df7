package logs

// This file gives a year to time stamps that have none, such as those of syslog and klog.

import (
	"time"
)

const (
	day      = 24 * time.Hour
	halfYear = 183 * day
	// longestStepBack is how much older a date with no year may be than the one above it. A date that seems still
	// older is taken to be in the next year. That happens when a log starts on the day on which the AMI was built.
	longestStepBack = 60 * day
)

// withYears gives each yearless stamp the year that fits the date before it.
func withYears(records []record) []record {
	// near is the last date so far. Before the first full date, it is that date.
	var near stamp
	for _, r := range records {
		if !r.fullDate.IsZero() {
			near = stamp{r.fullDate, dated}
			break
		}
	}
	back := halfYear
	for i := range records {
		r := &records[i]
		if !r.fullDate.IsZero() {
			near = stamp{r.fullDate, dated}
			back = halfYear
		}
		if r.stamp.clock != yearless {
			continue
		}
		if near.clock != unstamped {
			r.stamp = stamp{withYear(r.stamp.time, near.time, back), near.clock}
		}
		near = r.stamp
		back = longestStepBack
	}
	return records
}

// withYear gives a year to a date that has none. It picks the year that puts the date at most back before near, or
// else after it.
func withYear(undated, near time.Time, back time.Duration) time.Time {
	years := near.Year() - undated.Year()
	switch ahead := undated.AddDate(years, 0, 0).Sub(near); {
	case ahead > 2*halfYear-back: // A year earlier, it is still not too far back.
		years--
	case ahead < -back:
		years++
	}
	return undated.AddDate(years, 0, 0)
}
