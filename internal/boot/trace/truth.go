package trace

// Truth is the result of a condition, which may be one that only the node can decide.
type Truth int8

// The results.
const (
	Maybe Truth = iota
	Yes
	No
)

// Is turns a known result into a Truth.
func Is(holds bool) Truth {
	if holds {
		return Yes
	}
	return No
}

// Not swaps Yes and No.
func (t Truth) Not() Truth {
	if t == Maybe {
		return Maybe
	}
	return Is(t == No)
}

// And is Yes if both are Yes, and No if either is No.
func (t Truth) And(other Truth) Truth {
	switch {
	case t == No || other == No:
		return No
	case t == Yes && other == Yes:
		return Yes
	}
	return Maybe
}

// Or is Yes if either is Yes, and No if both are No.
func (t Truth) Or(other Truth) Truth { return t.Not().And(other.Not()).Not() }
