package intake

// This file chooses which lines of a long log to keep: its start, its end, and examples of each kind of notable
// line. A line is notable if it holds one of logs.NotableWords. Lines that differ only in times and IDs are of one
// kind, so an error that repeats a million times leaves room for one that happens once. The kinds form a tree,
// from coarse at depth 0 to fine.

import (
	"cmp"
	"maps"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// The size of an excerpt is counted in bytes.
const (
	// lineCost is added to the length of each line, so that empty lines are not free.
	lineCost = 16
	// excerptBudget is a little less than the limit, because a mask may be longer than its secret.
	excerptBudget = MaxExcerpt * 19 / 20
	// headBudget and tailBudget are kept from the start and the end of every log.
	headBudget = 100_000
	tailBudget = 200_000

	// The context of a notable line is linesBefore and linesAfter it, or up to linesIndented after it if those are
	// indented. It takes at most contextBudget.
	linesBefore   = 3
	linesAfter    = 3
	linesIndented = 16
	contextBudget = 2500

	// keptBoots is the number of boots whose errors are kept: the first, and the latest ones.
	keptBoots = 4
	// minBootLines is the fewest lines of a boot. Several lines of one boot show that it begins, and only the first of
	// them must count.
	minBootLines = 500
	// maxBootLines is how many of the lines which show that a boot begins are kept.
	maxBootLines = 64
)

var (
	// maxKinds is, for each depth, the most kinds within one kind of the depth above. A flood of lines that all differ
	// therefore fills only its own branch of the tree, and leaves room for a rare error.
	maxKinds = [depths]int{1024, 256, 32, 8}
	// maxHeldBytes limits the memory of one boot. Past it, no new kind of that depth is added.
	maxHeldBytes = [depths]int{12 << 20, 10 << 20, 6 << 20, 3 << 20}
)

// notableLine is a line that holds one of the notable words, with the lines around it.
type notableLine struct {
	line    evidence.Line
	context []evidence.Line
	// contextRoom is how many more bytes of context it may take.
	contextRoom int
	// age counts the lines that have been read after it.
	age int
}

func (n *notableLine) cost() int { return len(n.line.Text) + contextBudget }

func (n *notableLine) addContext(line evidence.Line) {
	exists := line.Number > 0 // At the start of a log, excerpt.previous still holds zero values.
	if exists && costOf(line) <= n.contextRoom {
		n.context = append(n.context, line)
		n.contextRoom -= costOf(line)
	}
}

// lineKind stands for all notable lines that are alike at one depth. Only three of them are remembered.
type lineKind struct {
	depth int
	// count is the number of lines, and subkinds the number of kinds at the next depth that they fall into.
	count, subkinds int
	first, last     *notableLine
	// afterRecovery is the first line since the node last recovered, which shows when the error came back.
	afterRecovery *notableLine
	// recoveries is how many times the node had recovered before afterRecovery.
	recoveries int
}

// bootKinds is the tree of the kinds of line in one boot.
type bootKinds struct {
	// kinds holds the kinds of every depth, by the keys from [kindKeys].
	kinds map[uint64]*lineKind
	// root is the parent of the kinds at depth 0.
	root      lineKind
	lineCount int
	// heldBytes estimates the memory of the lines that the kinds remember.
	heldBytes int
}

// excerpt is given the lines of a log one by one, and remembers those that may be kept.
type excerpt struct {
	// head holds the whole log until it is tooLong, and from then on only its start.
	head     []evidence.Line
	headCost int
	tooLong  bool
	// tail[tailStart:] is the end of the log so far.
	tail      []evidence.Line
	tailStart int
	tailCost  int

	boots []*bootKinds
	// bootLines are the lines which show that a boot begins.
	bootLines []evidence.Line
	// recoveries counts the lines which show that the node recovered.
	recoveries int
	// previous holds the last few lines, newest first, as context for the next notable line.
	previous [linesBefore]evidence.Line
	// takingContext holds the notable lines that still take the lines after them as context.
	takingContext []*notableLine
}

func newExcerpt() *excerpt { return &excerpt{boots: []*bootKinds{{kinds: map[uint64]*lineKind{}}}} }

func costOf(line evidence.Line) int { return len(line.Text) + lineCost }

// add takes the next line of the log, with what [scan] found in it.
func (e *excerpt) add(line evidence.Line, found marks) {
	e.addToHead(line)
	e.addToTail(line)
	e.addAsContext(line)
	if found.startsBoot {
		e.addBoot(line)
	}
	if found.showsRecovery {
		e.recoveries++
	}
	boot := e.boots[len(e.boots)-1]
	boot.lineCount++
	if found.wordBits != 0 {
		notable := &notableLine{
			line:        line,
			context:     make([]evidence.Line, 0, linesBefore+linesAfter),
			contextRoom: contextBudget,
		}
		for _, before := range e.previous {
			notable.addContext(before)
		}
		e.takingContext = append(e.takingContext, notable)
		boot.add(notable, kindKeys(line.Text, found), e.recoveries)
	}
	copy(e.previous[1:], e.previous[:])
	e.previous[0] = line
}

// addAsContext adds the line to the context of the notable lines just above it.
func (e *excerpt) addAsContext(line evidence.Line) {
	// A "+" starts a line of a set -x trace, or a detail of a PowerShell error.
	indented := line.Text != "" && (line.Text[0] == ' ' || line.Text[0] == '\t' || line.Text[0] == '+')
	reach := linesAfter
	if indented {
		reach = linesIndented
	}
	for _, notable := range e.takingContext {
		notable.age++
		if notable.age <= reach {
			notable.addContext(line)
		}
	}
	e.takingContext = slices.DeleteFunc(e.takingContext, func(notable *notableLine) bool { return notable.age > reach })
}

// addToHead keeps the line if the whole log still fits. When it no longer does, only the log's start is kept.
func (e *excerpt) addToHead(line evidence.Line) {
	if e.tooLong {
		return
	}
	e.head = append(e.head, line)
	e.headCost += costOf(line)
	if e.headCost <= excerptBudget {
		return
	}
	e.tooLong = true
	for e.headCost > headBudget {
		last := len(e.head) - 1
		e.headCost -= costOf(e.head[last])
		e.head = e.head[:last]
	}
	e.head = slices.Clone(e.head) // This frees the lines that were dropped.
}

func (e *excerpt) addToTail(line evidence.Line) {
	e.tail = append(e.tail, line)
	e.tailCost += costOf(line)
	for e.tailCost > tailBudget {
		e.tailCost -= costOf(e.tail[e.tailStart])
		e.tailStart++
	}
	// The dropped lines are removed only when they are half of the slice, which keeps the time linear.
	if 2*e.tailStart > len(e.tail) {
		e.tail = slices.Delete(e.tail, 0, e.tailStart)
		e.tailStart = 0
	}
}

// addBoot takes a line which shows that a boot begins.
func (e *excerpt) addBoot(line evidence.Line) {
	e.bootLines = append(e.bootLines, line)
	if len(e.bootLines) > maxBootLines {
		e.bootLines = e.bootLines[1:]
	}
	if e.boots[len(e.boots)-1].lineCount < minBootLines {
		return
	}
	e.boots = append(e.boots, &bootKinds{kinds: map[uint64]*lineKind{}})
	if len(e.boots) > keptBoots {
		e.boots = slices.Delete(e.boots, 1, 2) // The first boot always stays.
	}
}

// add walks down the tree with the line's key for each depth. The line becomes the last of each kind that exists,
// and the first of one new kind if there is room for it.
func (b *bootKinds) add(notable *notableLine, keys [depths]uint64, recoveries int) {
	parent := &b.root
	for depth, key := range keys {
		kind := b.kinds[key]
		if kind == nil {
			if parent.subkinds < maxKinds[depth] && b.heldBytes < maxHeldBytes[depth] {
				b.kinds[key] = &lineKind{
					depth:         depth,
					count:         1,
					first:         notable,
					last:          notable,
					afterRecovery: notable,
					recoveries:    recoveries,
				}
				parent.subkinds++
				b.heldBytes += 2 * notable.cost() // once as first, and once for the line that will become last
			}
			return
		}
		// A longer line replaces the last one only while the memory is under twice the highest limit.
		if growth := notable.cost() - kind.last.cost(); growth <= 0 || b.heldBytes < 2*maxHeldBytes[0] {
			kind.last = notable
			b.heldBytes += growth
		}
		if kind.recoveries != recoveries {
			kind.afterRecovery = kind.last
			kind.recoveries = recoveries
		}
		kind.count++
		parent = kind
	}
}

// lines returns the whole log if it fits, and otherwise the most useful lines that do.
func (e *excerpt) lines() []evidence.Line {
	if !e.tooLong {
		return e.head
	}
	chosen := map[int]evidence.Line{}
	room := excerptBudget
	take := func(lines ...evidence.Line) {
		for _, line := range lines {
			if _, taken := chosen[line.Number]; !taken && costOf(line) <= room {
				chosen[line.Number] = line
				room -= costOf(line)
			}
		}
	}
	take(slices.Concat(e.head, e.tail[e.tailStart:], e.bootLines)...)

	var kinds []*lineKind
	for _, b := range slices.Backward(e.boots) {
		kinds = append(kinds, slices.SortedFunc(maps.Values(b.kinds), func(a, b *lineKind) int {
			return cmp.Or(a.count-b.count, b.first.line.Number-a.first.line.Number)
		})...)
	}
	// The kinds are now in order: the latest boot first, and within a boot the rarest first. They are taken one depth
	// at a time, and the context of each depth is taken after the lines of the next.
	for depth := range depths + 1 {
		for _, kind := range kinds {
			if kind.depth == depth {
				take(kind.first.line, kind.last.line, kind.afterRecovery.line)
			}
		}
		for _, kind := range kinds {
			if kind.depth == depth-1 {
				take(slices.Concat(kind.first.context, kind.last.context)...)
			}
		}
	}
	return slices.SortedFunc(maps.Values(chosen), func(a, b evidence.Line) int { return a.Number - b.Number })
}
