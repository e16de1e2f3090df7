package sim

import (
	"slices"
	"time"
)

// Now is the account's time, which runs ahead of the real one by all that Advance has added.
func (a *Account) Now() time.Time { return time.Now().UTC().Add(time.Duration(a.ahead.Load())) }

// Advance lets time pass at once.
func (a *Account) Advance(d time.Duration) { a.ahead.Add(int64(d)) }

// TakeCalls returns the requests so far and forgets them, so that a long run does not grow.
func (a *Account) TakeCalls() []Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls := a.calls
	a.calls = nil
	return calls
}

func (i *Instance) now() time.Time { return i.group.cluster.world.account.Now() }

// LaunchNow adds an instance of the group's next version, at the account's time.
func (g *Group) LaunchNow(boot Boot) *Instance {
	w := g.cluster.world
	return g.Launch(g.Next, boot, w.Now.Sub(w.account.Now().Truncate(time.Second)))
}

// Forget removes the instance, as EC2 does an hour after its end.
func (i *Instance) Forget() {
	i.group.Instances = slices.DeleteFunc(i.group.Instances, func(other *Instance) bool { return other == i })
	delete(i.group.cluster.world.instances, i.ID)
}
