package intake

import (
	"cmp"
	"maps"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

const (
	// lineCost is counted for each line beside its text, so that empty lines are not free.
	lineCost = 16
	// budget leaves room for masks that are longer than their secrets.
	budget     = MaxExcerpt * 19 / 20
	headBudget = 100_000
	tailBudget = 200_000

	linesBefore   = 3
	linesAfter    = 3
	linesIndented = 16 // after a notable line, for as long as they continue it
	contextBudget = 2500

	// keptBoots is the number of boots whose errors are kept: the first, and the latest ones.
	keptBoots = 4
	// minBootLines keeps the several marks of one boot from counting as several boots.
	minBootLines = 500
	maxBootMarks = 64
)

var (
	// maxKinds bounds, for each depth, the kinds of line within one kind of the depth above. A
	// flood of ever new lines thus fills its own branch, and leaves room for a rare error.
	maxKinds = [depths]int{1024, 256, 32, 8}
	// maxHeld bounds a boot's memory: beyond it, no new kind of that depth is taken.
	maxHeld = [depths]int{12 << 20, 10 << 20, 6 << 20, 3 << 20}
)

// sighting is a notable line with its neighbours.
type sighting struct {
	line    evidence.Line
	context []evidence.Line
	room    int // bytes of context that it may still take
	age     int // lines since it
}

func (s *sighting) cost() int { return len(s.line.Text) + contextBudget }

func (s *sighting) addContext(line evidence.Line) {
	if line.Number > 0 && cost(line) <= s.room {
		s.context = append(s.context, line)
		s.room = s.room - cost(line)
	}
}

// kind is a set of notable lines that are alike.
type kind struct {
	depth, count, subkinds int
	// since is the first sighting after the latest recovery, whose number is in recoveries.
	first, since, last *sighting
	recoveries         int
}

// boot holds the kinds of line of one boot.
type boot struct {
	kinds       map[uint64]*kind
	root        kind
	lines, held int
}

// excerpt chooses the lines of a log to keep, as they stream by.
type excerpt struct {
	// start holds the whole log while it fits, and then its head.
	start     []evidence.Line
	startCost int
	overflown bool
	// tail holds the log's end from tailStart on.
	tail                []evidence.Line
	tailStart, tailCost int

	boots      []*boot
	bootMarks  []evidence.Line
	recoveries int
	previous   [linesBefore]evidence.Line
	// open holds the sightings that still take the lines after them.
	open []*sighting
}

func newExcerpt() *excerpt { return &excerpt{boots: []*boot{{kinds: map[uint64]*kind{}}}} }

func cost(line evidence.Line) int { return len(line.Text) + lineCost }

func (e *excerpt) add(line evidence.Line, m marks) {
	e.addToEnds(line)
	indented := line.Text != "" && (line.Text[0] == ' ' || line.Text[0] == '\t' || line.Text[0] == '+')
	e.open = slices.DeleteFunc(e.open, func(s *sighting) bool {
		if s.age++; s.age > linesIndented || s.age > linesAfter && !indented {
			return true
		}
		s.addContext(line)
		return false
	})
	if m.boot {
		e.addBoot(line)
	}
	if m.recovery {
		e.recoveries++
	}
	current := e.boots[len(e.boots)-1]
	current.lines++
	if m.words != 0 {
		s := &sighting{line: line, room: contextBudget, context: make([]evidence.Line, 0, linesBefore+linesAfter)}
		for _, before := range e.previous {
			s.addContext(before)
		}
		e.open = append(e.open, s)
		current.add(s, likeness(line.Text, m), e.recoveries)
	}
	copy(e.previous[1:], e.previous[:])
	e.previous[0] = line
}

func (e *excerpt) addToEnds(line evidence.Line) {
	if !e.overflown {
		e.start = append(e.start, line)
		e.startCost = e.startCost + cost(line)
		if e.overflown = e.startCost > budget; e.overflown {
			for e.startCost > headBudget {
				e.start, e.startCost = e.start[:len(e.start)-1], e.startCost-cost(e.start[len(e.start)-1])
			}
			e.start = slices.Clone(e.start)
		}
	}
	e.tail = append(e.tail, line)
	e.tailCost = e.tailCost + cost(line)
	for e.tailCost > tailBudget {
		e.tailStart, e.tailCost = e.tailStart+1, e.tailCost-cost(e.tail[e.tailStart])
	}
	if 2*e.tailStart > len(e.tail) {
		e.tail = slices.Delete(e.tail, 0, e.tailStart)
		e.tailStart = 0
	}
}

func (e *excerpt) addBoot(line evidence.Line) {
	if e.bootMarks = append(e.bootMarks, line); len(e.bootMarks) > maxBootMarks {
		e.bootMarks = e.bootMarks[1:]
	}
	if e.boots[len(e.boots)-1].lines < minBootLines {
		return
	}
	if e.boots = append(e.boots, &boot{kinds: map[uint64]*kind{}}); len(e.boots) > keptBoots {
		e.boots = slices.Delete(e.boots, 1, 2)
	}
}

// add makes the sighting the last of each kind that it belongs to, and the first of a new one.
func (b *boot) add(s *sighting, keys [depths]uint64, recoveries int) {
	parent := &b.root
	for depth, key := range keys {
		k := b.kinds[key]
		if k == nil {
			if parent.subkinds < maxKinds[depth] && b.held < maxHeld[depth] {
				b.kinds[key] = &kind{depth: depth, count: 1, first: s, since: s, last: s, recoveries: recoveries}
				parent.subkinds++
				b.held += 2 * s.cost()
			}
			return
		}
		if growth := s.cost() - k.last.cost(); growth <= 0 || b.held < 2*maxHeld[0] {
			k.last = s
			b.held = b.held + growth
		}
		if k.recoveries != recoveries {
			k.since = k.last
			k.recoveries = recoveries
		}
		k.count++
		parent = k
	}
}

// lines returns the whole log if it fits, and otherwise the most telling lines that do.
func (e *excerpt) lines() []evidence.Line {
	if !e.overflown {
		return e.start
	}
	chosen := map[int]evidence.Line{}
	room := budget
	take := func(lines ...evidence.Line) {
		for _, line := range lines {
			if _, taken := chosen[line.Number]; !taken && cost(line) <= room {
				chosen[line.Number] = line
				room = room - cost(line)
			}
		}
	}
	take(slices.Concat(e.start, e.tail[e.tailStart:], e.bootMarks)...)

	var kinds []*kind
	for _, b := range slices.Backward(e.boots) {
		kinds = append(kinds, slices.SortedFunc(maps.Values(b.kinds), func(a, b *kind) int {
			return cmp.Or(a.count-b.count, b.first.line.Number-a.first.line.Number)
		})...)
	}
	// Coarse kinds come first, then the latest boot, then the rarest. Context trails by one depth.
	for depth := range depths + 1 {
		for _, k := range kinds {
			if k.depth == depth {
				take(k.first.line, k.last.line, k.since.line)
			}
		}
		for _, k := range kinds {
			if k.depth == depth-1 {
				take(slices.Concat(k.first.context, k.last.context)...)
			}
		}
	}
	return slices.SortedFunc(maps.Values(chosen), func(a, b evidence.Line) int { return a.Number - b.Number })
}
