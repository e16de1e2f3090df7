package trace

import "fmt"

// This file keeps the time and memory of a replay bounded, whatever the user data is. Work is counted in steps. There
// are two ways to give up: Abandon leaves the rest of one script unread, and HaltAtLimit ends the replay of all of
// them.

// The limits of a replay. EC2 accepts 16 KB of user data, so real input stays far below them.
const (
	// MaxSize bounds the user data, anything that is unpacked from it, and any value that it computes, in bytes.
	MaxSize = 1 << 20
	// MaxDepth bounds the nesting of statements, calls and documents.
	MaxDepth = 100
	// MaxSteps bounds the work of a whole replay. Running one statement is one step.
	MaxSteps = 50_000
	// BytesPerStep is how much text can be copied in one step.
	BytesPerStep = 1 << 10
	// MaxRounds is how many rounds of one loop are followed before its result counts as unknown.
	MaxRounds = 200

	// maxLoopSteps bounds one loop, with the loops inside it.
	maxLoopSteps = 12_000
	// stepsAfterLoops is what all the loops must leave for the statements after them.
	stepsAfterLoops = 20_000
)

// Cutoff is a place after which replay did not follow a script.
type Cutoff struct {
	// Why is a clause that gives the limit or the syntax, such as "it nests too deeply".
	Why string
	At  Span
}

// halt is a limit that was passed, and the length of each of the record's lists at that moment. The statements that
// were running still have to return, and what they add to the record after that is thrown away.
type halt struct {
	Cutoff
	calls, commands, earlyEnds, errors, unreadableCode, bootstraps int
}

// Abandon notes that the rest of one script cannot be followed. Replay goes on with the other scripts.
func (r *Record) Abandon(at Span, why string) {
	if r.Abandoned == nil && r.halt == nil {
		r.Abandoned = &Cutoff{Why: why, At: at}
	}
	r.UnreadableCode = append(r.UnreadableCode, at)
}

// HaltAtLimit ends the replay of every script, because a limit was passed. Its arguments make [Cutoff.Why].
func (r *Record) HaltAtLimit(format string, args ...any) {
	if r.halt != nil {
		return
	}
	r.halt = &halt{
		Cutoff:         Cutoff{Why: fmt.Sprintf(format, args...), At: Nowhere},
		calls:          len(r.Calls),
		commands:       len(r.Commands),
		earlyEnds:      len(r.EarlyEnds),
		errors:         len(r.Errors),
		unreadableCode: len(r.UnreadableCode),
		bootstraps:     r.Bootstraps,
	}
}

// HaltedAtLimit says whether a limit was passed.
func (r *Record) HaltedAtLimit() bool { return r.halt != nil }

// LocateHaltIfAny sets the place of the halt, if there is a halt and it has no place in the user data yet. Each level
// of the replay calls it as it returns, so the innermost one that is in the user data wins.
func (r *Record) LocateHaltIfAny(at Span) {
	if r.halt != nil && r.halt.At.Start < 0 {
		r.halt.At = at
	}
}

// LocateUnreadableCode gives a place to the entries of UnreadableCode, from an index on, that have none, which shows as
// a negative Start. A script that is piped to a shell has none, for example.
func (r *Record) LocateUnreadableCode(from int, at Span) {
	for i := from; i < len(r.UnreadableCode); i++ {
		if r.UnreadableCode[i].Start < 0 {
			r.UnreadableCode[i] = at
		}
	}
}

// ResumeIfHalted ends a halt, so that what was recorded before it can be checked. The halt becomes an abandoned script.
func (r *Record) ResumeIfHalted() {
	halt := r.halt
	if halt == nil {
		return
	}
	r.halt = nil
	r.steps = 0
	r.Calls = r.Calls[:halt.calls]
	r.Commands = r.Commands[:halt.commands]
	r.EarlyEnds = r.EarlyEnds[:halt.earlyEnds]
	r.Errors = r.Errors[:halt.errors]
	r.UnreadableCode = r.UnreadableCode[:halt.unreadableCode]
	r.Bootstraps = halt.bootstraps
	r.Abandon(halt.At, halt.Why)
}

// CountWork adds steps to the work that has been done, and halts the replay if that is now too much.
func (r *Record) CountWork(steps int) {
	r.steps += steps
	if r.steps > MaxSteps {
		r.HaltAtLimit("it takes more than %d steps", MaxSteps)
	}
}

// AllowWork is CountWork, and says whether replay may go on.
func (r *Record) AllowWork(steps int) bool {
	r.CountWork(steps)
	return r.halt == nil
}

// CountValueSize counts the work of building a value of this many bytes. It halts the replay if the value is too large.
func (r *Record) CountValueSize(size int) {
	if size > MaxSize {
		r.HaltAtLimit("it builds a value of more than %d bytes", MaxSize)
	}
	r.CountWork(size / BytesPerStep)
}

// AllowValueSize is CountValueSize, and says whether replay may go on.
func (r *Record) AllowValueSize(size int) bool {
	r.CountValueSize(size)
	return r.halt == nil
}

// LoopDeadline returns the count of steps at which replay gives up a loop that starts now.
func (r *Record) LoopDeadline() int { return min(r.steps+maxLoopSteps, MaxSteps-stepsAfterLoops) }

// Past says whether the count of steps is past a deadline.
func (r *Record) Past(deadline int) bool { return r.steps > deadline }

// Join is [Join], and counts its steps. Past a limit, the result is unknown.
func (r *Record) Join(parts []Text, separator string) Text {
	size := len(parts) * len(separator)
	for _, part := range parts {
		size += part.Len()
	}
	if !r.AllowValueSize(size) {
		return Plain(UnknownMarker)
	}
	if separator == "" {
		return Concat(parts...)
	}
	return Join(parts, separator)
}

// Concat is [Concat], and counts its steps. Past a limit, the result is unknown.
func (r *Record) Concat(parts ...Text) Text { return r.Join(parts, "") }
