package watch

import (
	"context"
	"time"
)

// This file holds the polling loop. A View is what one poll shows of a cluster.

// Clock gives the time, and waits. Its zero value is the real clock.
type Clock struct {
	Now   func() time.Time
	After func(time.Duration) <-chan time.Time
}

// Time is the time now.
func (c Clock) Time() time.Time {
	if c.Now == nil {
		return time.Now()
	}
	return c.Now()
}

// Next says what Loop does after a poll.
type Next int

// The choices.
const (
	Wait Next = iota
	// Again polls without waiting, because there is more work.
	Again
	Stop
)

// Loop calls look, passes the view to act, and repeats until act returns Stop or ctx ends. A view is dropped
// if ctx ended while it was read.
func Loop(
	ctx context.Context, clock Clock, interval time.Duration, look func(context.Context) View, act func(View) Next,
) {
	after := clock.After
	if after == nil {
		after = time.After
	}
	for ctx.Err() == nil {
		view := look(ctx)
		if ctx.Err() != nil {
			return
		}
		switch act(view) {
		case Stop:
			return
		case Wait:
			select {
			case <-after(interval):
			case <-ctx.Done():
			}
		case Again:
		}
	}
}
