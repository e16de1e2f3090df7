package powershell

import (
	"maps"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// state is a session on one path through the script.
type state struct {
	// scopes holds variables by their names in lower case. Functions start with "function:".
	scopes []map[string]value
	files  *trace.Disk
	out    []value
	// foreign says that unseen code may have set any variable.
	foreign    bool
	bootstraps int
	dead       bool
}

func (st *state) Clone(record *trace.Record) *state {
	clone := *st
	clone.scopes = slices.Clone(st.scopes)
	clone.out = slices.Clip(st.out)
	for i, scope := range st.scopes {
		record.Spend(1 + len(scope)/8)
		clone.scopes[i] = maps.Clone(scope)
	}
	return &clone
}

func (st *state) Dead() bool { return st.dead }

func (st *state) Merge(other *state) *state { return merge(st, other) }

func (st *state) Blur(before *state) (changed bool) {
	st.files, changed = st.files.Blur(before.files)
	for i, scope := range st.scopes[:min(len(st.scopes), len(before.scopes))] {
		for name, v := range scope {
			old, existed := before.scopes[i][name]
			isCode := strings.HasPrefix(name, "function:") || strings.HasPrefix(name, "type:")
			if isCode || (existed && same(v, old)) {
				continue
			}
			changed = changed || !existed || old.kind != unknownKind
			scope[name] = unknown
		}
	}
	return changed
}

func merge(a, b *state) *state {
	switch {
	case b == nil || b.dead:
		return a
	case a.dead:
		return b
	}
	for i, scope := range a.scopes[:min(len(a.scopes), len(b.scopes))] {
		for name, v := range b.scopes[i] {
			if _, both := scope[name]; !both {
				scope[name] = unknown
				if strings.HasPrefix(name, "function:") {
					scope[name] = v
				}
			}
		}
		for name, v := range scope {
			if theirs, both := b.scopes[i][name]; both || !strings.HasPrefix(name, "function:") {
				scope[name] = either(v, theirs)
			}
		}
	}
	a.files = a.files.Either(b.files)
	a.out = either(array(a.out), array(b.out)).unrolled()
	a.foreign = a.foreign || b.foreign
	a.bootstraps = min(a.bootstraps, b.bootstraps)
	return a
}

// local is what a frame holds beside its paths.
type local struct {
	// scopes counts those that were opened within the frame, and are still open.
	scopes int
	// thrown stands for every path on which a command in a try block throws.
	thrown *state
	// label is the name of a loop, in lower case.
	label string
}

// enclosing finds the nearest frame of a kind, and counts the scopes that end with it.
func (r *runner) enclosing(kind flow.Kind) (f *flow.Frame[*state, local], scopes int) {
	for _, f := range slices.Backward(r.Frames) {
		if scopes += f.Local.scopes; f.Kind == kind {
			return f, scopes
		}
	}
	return nil, 0
}

// nested says that the current script was started by another.
func (r *runner) nested() bool {
	f, _ := r.enclosing(flow.Script)
	return f != r.Frames[0]
}

// scoped runs body in a scope of its own, unless the command is dotted.
func (r *runner) scoped(dotted bool, body func()) {
	if dotted {
		r.Within(flow.Function, body)
		return
	}
	outer := &r.Frames[len(r.Frames)-1].Local
	depth := len(r.State.scopes)
	r.State.scopes = append(r.State.scopes, map[string]value{})
	outer.scopes++
	r.Within(flow.Function, body)
	outer.scopes--
	r.State.scopes = r.State.scopes[:depth]
}

// leaving is the current state as it will be once so many scopes have ended.
func (r *runner) leaving(scopes int) *state {
	st := r.Fork()
	st.scopes = st.scopes[:len(st.scopes)-scopes]
	return st
}

// jump ends the current path at the end of a frame, and says whether there is one.
func (r *runner) jump(kind flow.Kind) bool { return r.jumpTo(kind, "") }

// labelLoop names the loop whose round has just begun.
func (r *runner) labelLoop(label string) {
	for _, f := range r.Frames[len(r.Frames)-2:] {
		f.Local.label = label
	}
}

// jumpTo is jump to the loop that has a label, or to the nearest if the label is empty.
func (r *runner) jumpTo(kind flow.Kind, label string) bool {
	scopes := 0
	for _, f := range slices.Backward(r.Frames) {
		scopes += f.Local.scopes
		if f.Kind != kind || (label != "" && f.Local.label != label) {
			continue
		}
		if !r.State.dead {
			f.Parked = append(f.Parked, r.leaving(scopes))
			r.State.dead = true
		}
		return true
	}
	return false
}

func (r *runner) mayThrow() {
	if f, scopes := r.enclosing(flow.Try); f != nil && !r.State.dead {
		f.Local.thrown = merge(r.leaving(scopes), f.Local.thrown)
	}
}

// halt ends the script, and records the stop if it is certain.
func (r *runner) halt(stop trace.Stop) {
	if r.State.dead {
		return
	}
	if r.Certain() && (stop.Kind != trace.Exits || !r.nested()) {
		stop.Outermost = !r.inBatch || stop.Down()
		r.Stopped(stop)
	}
	if stop.Kind == trace.Exits {
		r.jump(flow.Script)
	}
	r.State.dead = true
}

// skip looks through statements that a stop keeps from running, for the bootstrap call.
func (r *runner) skip(stmts []node) {
	if paths, ok := r.Skipped(r.span(stmts[0]), r.span(stmts[len(stmts)-1])); ok {
		ghost := *r
		ghost.Paths = paths
		ghost.State.dead = false
		ghost.Within(flow.Script, func() { ghost.list(stmts) })
	}
}
