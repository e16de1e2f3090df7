package logs

// This file puts the records of a log in order, oldest first. A record is one parsed message. Its stamp is the time at
// which it was logged, and a stamp's clock is its kind, such as an uptime or a date. klog is the logger of Kubernetes.

import (
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/lex"
)

// applyExportOrder handles a log in which a tool such as CloudWatch has added its own time to every line.
// Those times show whether the tool listed the newest line first. They are then dropped, because they do not
// say when the node wrote the line. Any other log is returned unchanged.
func applyExportOrder(records []record) []record {
	hasBothStamps := func(r record) bool { return r.exportStamp.clock != unstamped }
	notExported := func(r record) bool {
		onlyJournalStamp := r.tagged && !hasBothStamps(r)
		return r.looksLikeLog && (r.stamp.clock == unstamped || onlyJournalStamp)
	}
	if !slices.ContainsFunc(records, hasBothStamps) || slices.ContainsFunc(records, notExported) {
		return records
	}
	// oldestFirst goes by stamp, so the two stamps change places while it runs.
	for i := range records {
		if r := &records[i]; hasBothStamps(*r) {
			r.stamp, r.exportStamp = r.exportStamp, r.stamp
		}
	}
	records = oldestFirst(records)
	for i := range records {
		records[i].stamp = records[i].exportStamp // This is the node's own stamp, or none.
	}
	return records
}

// jitter is how far back the time may step between two lines of one log, because programs write through buffers.
const jitter = 5 * time.Second

// sortedByTime sorts a file whose parts were pasted in the wrong order. A line with no time stays below the line
// above it, and "-- Reboot --" stays above the line below it.
func sortedByTime(records []record) []record {
	times := make([]time.Time, len(records))
	var now time.Time
	inOrder := true
	for i, r := range records {
		if r.stamp.comparesWith(dated) && !r.windowsEvent {
			stepsBack := !now.IsZero() && r.stamp.time.Before(now.Add(-jitter))
			if now.IsZero() || stepsBack || r.stamp.time.After(now) {
				now = r.stamp.time
			}
			inOrder = inOrder && !stepsBack
			// The dividers just above, and the lines before the first time stamp, get this time too.
			for above := i - 1; above >= 0 && (times[above].IsZero() || isDivider(records[above])); above-- {
				times[above] = now
			}
		}
		times[i] = now
	}
	if inOrder {
		return records
	}
	order := make([]int, len(records))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return times[a].Compare(times[b]) })
	sorted := make([]record, len(records))
	for i, from := range order {
		sorted[i] = records[from]
	}
	return sorted
}

// isDivider reports whether the record is the line that journalctl prints between two boots.
func isDivider(r record) bool { return lex.HasPrefix(r.message, "-- Reboot --", "-- Boot ") }

// oldestFirst reverses each part of a file that is listed newest first. A shell's prompt starts a new part.
func oldestFirst(records []record) []record {
	for start := 0; start < len(records); {
		length := slices.IndexFunc(records[start:], func(r record) bool { return r.isPrompt })
		if length < 0 {
			length = len(records) - start
		}
		part := records[start : start+length]
		if isNewestFirst(part) {
			reverseEntries(part)
		}
		sortEvents(part)
		start += length + 1
	}
	return records
}

// isNewestFirst reports whether time goes back more often than forward from one line to the next. A single step
// proves nothing, because a clock may be set back, and a reboot starts the uptime again.
func isNewestFirst(records []record) bool {
	logClock := mainClock(records)
	var previous record
	var stepsBack, stepsForward int
	hasWindowsEvents := false
	for _, r := range records {
		hasWindowsEvents = hasWindowsEvents || r.windowsEvent
		if !r.stamp.comparesWith(logClock) {
			continue
		}
		if previous.stamp.clock != unstamped {
			step := r.stamp.time.Compare(previous.stamp.time)
			// klog's header has microseconds, where the journal may have only seconds.
			if step == 0 && isKlog(r.message) && isKlog(previous.message) {
				step = strings.Compare(r.message[1:klogHeaderLength], previous.message[1:klogHeaderLength])
			}
			if step < 0 {
				stepsBack++
			} else if step > 0 {
				stepsForward++
			}
		}
		previous = r
	}
	if stepsBack == stepsForward {
		return hasWindowsEvents // PowerShell lists events newest first by default.
	}
	return stepsBack > stepsForward
}

// reverseEntries reverses the records, but keeps each line that has no prefix below the line that it continues.
func reverseEntries(records []record) {
	slices.Reverse(records)
	start := 0
	for i, r := range records {
		if r.looksLikeLog || i == len(records)-1 {
			slices.Reverse(records[start : i+1])
			start = i + 1
		}
	}
}

// sortEvents sorts the Windows events among the records by time, because several providers may be listed one after
// another. It changes nothing if an event has no time.
func sortEvents(records []record) {
	var places []int
	var events []record
	for i, r := range records {
		if !r.windowsEvent {
			continue
		}
		if r.stamp.clock == unstamped {
			return
		}
		places = append(places, i)
		events = append(events, r)
	}
	// Some events have no seconds, so events within one minute stay in the order in which they are listed.
	slices.SortStableFunc(events, func(a, b record) int {
		return a.stamp.time.Truncate(time.Minute).Compare(b.stamp.time.Truncate(time.Minute))
	})
	for i, place := range places {
		records[place] = events[i]
	}
}
