package shell

import (
	"maps"
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

const unknownStatus = -1

var unknown = trace.Plain(trace.Unknown)

type variable struct {
	// items holds one value, or an array's.
	items    []trace.Text
	exported bool
	// vague says that even the number of items, or whether the variable is set, is unknown.
	vague bool
}

func scalar(value trace.Text) variable { return variable{items: []trace.Text{value}} }

func vague(value trace.Text) variable { return variable{items: []trace.Text{value}, vague: true} }

func (v variable) first() trace.Text {
	if len(v.items) == 0 {
		return trace.Text{}
	}
	return v.items[0]
}

func (v variable) equal(other variable) bool {
	return slices.EqualFunc(v.items, other.items, func(x, y trace.Text) bool { return x.String() == y.String() })
}

type function struct {
	// body is nil where two paths define the function differently.
	body *syntax.Stmt
	src  trace.Text
}

// state is a shell, and the machine around it, on one path through the script.
type state struct {
	vars map[string]variable
	// funcs is shared between paths, so it is replaced and never changed.
	funcs map[string]function
	files *trace.Disk
	args  variable
	dir   string
	out   trace.Text

	onExit, onError handler

	errexit, nounset, pipefail, allexport, dash bool
	// foreign says that unseen code may have set any variable or function.
	foreign bool

	status     int
	bootstraps int
	dead       bool
	// down says that a dead path left by a reboot or a hang, which no parent outlives.
	down bool
}

func newState(files map[string]trace.File) *state {
	return &state{vars: map[string]variable{}, funcs: map[string]function{}, files: trace.NewDisk(files), dir: "/"}
}

func (st *state) Clone(record *trace.Record) *state {
	record.Spend(1 + (len(st.vars)+len(st.funcs))/16)
	clone := *st
	clone.vars = maps.Clone(st.vars)
	return &clone
}

func (st *state) Dead() bool { return st.dead }

func (st *state) Merge(other *state) *state { return merge(st, other) }

func (st *state) Blur(before *state) (changed bool) {
	st.files, changed = st.files.Blur(before.files)
	for name, v := range st.vars {
		if old := before.vars[name]; !v.equal(old) {
			changed = changed || !old.equal(vague(unknown))
			st.vars[name] = variable{items: []trace.Text{unknown}, vague: true, exported: v.exported}
		}
	}
	if !st.args.equal(before.args) {
		changed = changed || !before.args.equal(vague(unknown))
		st.args = vague(unknown)
	}
	if st.out.Len() != before.out.Len() {
		st.out = unknown
	}
	return changed
}

// forget makes every variable unknown.
func (st *state) forget() {
	st.foreign = true
	for name, v := range st.vars {
		st.vars[name] = variable{items: []trace.Text{unknown}, vague: true, exported: v.exported}
	}
}

func (st *state) set(name string, v variable) {
	v.exported = v.exported || st.vars[name].exported || st.allexport
	st.vars[name] = v
}

func (st *state) exported() map[string]trace.Text {
	env := map[string]trace.Text{}
	for name, v := range st.vars {
		if v.exported && len(v.items) > 0 {
			env[name] = v.first()
		}
	}
	return env
}

func merge(a, b *state) *state {
	switch {
	case b.dead:
		a.down = a.down && b.down
		return a
	case a.dead:
		return b
	}
	for name, v := range a.vars {
		a.vars[name] = either(v, b.vars[name])
	}
	for name, v := range b.vars {
		if _, both := a.vars[name]; !both {
			a.vars[name] = either(v, variable{})
		}
	}
	a.funcs = eitherFunctions(a.funcs, b.funcs)
	a.onExit = a.onExit.either(b.onExit)
	a.onError = a.onError.either(b.onError)
	a.files = a.files.Either(b.files)
	if a.status != b.status {
		a.status = unknownStatus
	}
	if a.dir != b.dir {
		a.dir = trace.Unknown
	}
	a.args = either(a.args, b.args)
	a.out = trace.Either(a.out, b.out)
	a.errexit = a.errexit && b.errexit
	a.nounset = a.nounset && b.nounset
	a.pipefail = a.pipefail && b.pipefail
	a.foreign = a.foreign || b.foreign
	a.bootstraps = min(a.bootstraps, b.bootstraps)
	return a
}

func eitherFunctions(a, b map[string]function) map[string]function {
	if maps.EqualFunc(a, b, func(f, g function) bool { return f.body == g.body }) {
		return a
	}
	merged := maps.Clone(a)
	for name, f := range b {
		if mine, both := a[name]; both && mine.body != f.body {
			f.body = nil
		}
		merged[name] = f
	}
	return merged
}

func either(a, b variable) variable {
	out := variable{items: a.items, exported: a.exported || b.exported, vague: a.vague || b.vague}
	switch {
	case a.equal(b):
	case len(a.items) == 1 && len(b.items) == 1:
		out.items = []trace.Text{trace.Either(a.items[0], b.items[0])}
	default:
		out.items = []trace.Text{unknown}
		out.vague = true
	}
	return out
}
