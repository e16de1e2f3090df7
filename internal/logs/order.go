package logs

import (
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/lex"
)

// inPrintedOrder deals with the stamps of a tool that passed every line on. They show whether it
// listed the newest first, and are otherwise not when the node spoke.
func inPrintedOrder(records []record) []record {
	hasOwn := func(r record) bool { return r.printed.clock != unstamped }
	unprinted := func(r record) bool { return r.framed && (r.stamp.clock == unstamped || r.tagged && !hasOwn(r)) }
	if !slices.ContainsFunc(records, hasOwn) || slices.ContainsFunc(records, unprinted) {
		return records
	}
	for i := range records {
		if r := &records[i]; hasOwn(*r) {
			r.stamp, r.printed = r.printed, r.stamp
		}
	}
	records = oldestFirst(records)
	for i := range records {
		records[i].stamp = records[i].printed
	}
	return records
}

// jitter is how far back a stamp may step within one log, as programs write through buffers.
const jitter = 5 * time.Second

// byTime merges the parts of a file that were pasted or joined in the wrong order. A line with no
// stamp stays after the line above it, and a boot's divider before the line below it.
func byTime(records []record) []record {
	times := make([]time.Time, len(records))
	var now time.Time
	inOrder := true
	for i, r := range records {
		if r.stamp.comparesWith(dated) && !r.event {
			stepsBack := !now.IsZero() && r.stamp.time.Before(now.Add(-jitter))
			if now.IsZero() || stepsBack || r.stamp.time.After(now) {
				now = r.stamp.time
			}
			inOrder = inOrder && !stepsBack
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

func isDivider(r record) bool { return lex.HasPrefix(r.message, "-- Reboot --", "-- Boot ") }

// oldestFirst turns round each part of a file that is listed newest first. Prompts divide the parts.
func oldestFirst(records []record) []record {
	for start := 0; start < len(records); {
		length := slices.IndexFunc(records[start:], func(r record) bool { return r.prompt })
		if length < 0 {
			length = len(records) - start
		}
		part := records[start : start+length]
		if isNewestFirst(part) {
			reverse(part)
		}
		sortEvents(part)
		start += length + 1
	}
	return records
}

// isNewestFirst goes by most steps, as a clock may be set back and a reboot restarts uptime.
func isNewestFirst(records []record) bool {
	main := mainClock(records)
	var previous record
	back := 0
	forth := 0
	events := false
	for _, r := range records {
		events = events || r.event
		if !r.stamp.comparesWith(main) {
			continue
		}
		if previous.stamp.clock != unstamped {
			step := r.stamp.time.Compare(previous.stamp.time)
			// klog's own stamps are finer than the journal's.
			if step == 0 && isKlog(r.message) && isKlog(previous.message) {
				step = strings.Compare(r.message[1:klogHeaderLength], previous.message[1:klogHeaderLength])
			}
			back += max(0, -step)
			forth += max(0, step)
		}
		previous = r
	}
	return back > forth || events && back == forth
}

// reverse keeps each line without a prefix after the line that it continues.
func reverse(records []record) {
	slices.Reverse(records)
	start := 0
	for i, r := range records {
		if r.framed || i == len(records)-1 {
			slices.Reverse(records[start : i+1])
			start = i + 1
		}
	}
}

// sortEvents merges the events of several providers that were listed one after the other.
func sortEvents(records []record) {
	var places []int
	var events []record
	for i, r := range records {
		if !r.event {
			continue
		}
		if r.stamp.clock == unstamped {
			return
		}
		places = append(places, i)
		events = append(events, r)
	}
	// By the minute, as some stamps are no finer. Within one, the listed order is the better guide.
	slices.SortStableFunc(events, func(a, b record) int {
		return a.stamp.time.Truncate(time.Minute).Compare(b.stamp.time.Truncate(time.Minute))
	})
	for i, place := range places {
		records[place] = events[i]
	}
}
