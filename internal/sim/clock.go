package sim

import (
	"time"
)

// This file lets tests move the account's time forward.

// Now returns the account's time: the real time, plus everything that Advance has added.
func (a *Account) Now() time.Time { return time.Now().UTC().Add(time.Duration(a.clockOffset.Load())) }

// Advance moves the account's time forward, without waiting.
func (a *Account) Advance(d time.Duration) { a.clockOffset.Add(int64(d)) }

func (i *Instance) now() time.Time { return i.group.cluster.world.account.Now() }
