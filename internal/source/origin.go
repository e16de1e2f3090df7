package source

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
)

// Inform gives the same group, as a plan or a manifest's reader has it, the places of its source. Where a plan does
// not show all of the user data and the source does, that is taken.
func (g Group) Inform(planned *evidence.Group, evidenceReader *intake.Reader) {
	planned.Place = g.Place
	planned.LabelPlaces = g.LabelPlaces
	if planned.Own == nil || g.Unread {
		return
	}
	document := planned.Own.UserData
	over := g.UserData.Over(document.Value.Text)
	isAllShown := g.UserData != nil && !g.UserData.lacksLines() && !g.Refused()
	switch isAboutUserData := func(gap evidence.Gap) bool { return strings.HasPrefix(gap.Source, userDataOf) }; {
	case isAllShown && slices.ContainsFunc(planned.Gaps, isAboutUserData):
		own, err := g.Document(evidenceReader)
		if err != nil {
			return
		}
		document = evidence.Known(own)
		planned.Gaps = slices.DeleteFunc(planned.Gaps, isAboutUserData)
	case document.Known && over != nil && document.Value.Origin == nil:
		over.Describe(&document.Value, g.Place)
		g.UserData.hideMasked(over, document.Value.Origin)
	default:
		return
	}
	planned.Own.UserData = document
	if planned.Next != nil {
		planned.Next.UserData = document
	}
}

// userDataOf starts the source of a gap in user data, here and in a plan.
const userDataOf = "user data of "

// hideMasked takes the lines out of an origin that have a part which another text lacks, as it may have been masked.
func (t Text) hideMasked(found Text, origin *evidence.Origin) {
	lacking := map[evidence.Place]int{}
	for _, p := range t {
		if p.text != evidence.Mask {
			lacking[p.Place]++
		}
	}
	for _, p := range found {
		lacking[p.Place]--
	}
	for i, file := range origin.Sources {
		origin.Sources[i].Lines = slices.DeleteFunc(file.Lines, func(line evidence.Line) bool {
			return lacking[evidence.Place{Source: file.Source, Line: line.Number}] > 0
		})
	}
}

// Describe gives a document the places of this text, which it was made from. What a tool wrote is blamed
// on the user's nearest line, or else on the place given.
func (t Text) Describe(document *evidence.Document, nearest evidence.Place) {
	if first := slices.IndexFunc(t, func(p part) bool { return p.file != nil }); first >= 0 {
		nearest = t[first].Place
	}
	document.Source = nearest.Source
	origin := &evidence.Origin{}
	numbers := []int{}
	used := map[*File]map[int]bool{}
	for _, line := range t.lines() {
		written := evidence.WrittenLine{Sum: sum(line.String())}
		place := nearest
		offset := 0
		for _, p := range line {
			if p.file != nil {
				if len(written.Stretches) == 0 {
					place = p.Place
				}
				stretch := evidence.Stretch{Start: offset, End: offset + len(p.text), Written: p.Written}
				written.Stretches = append(written.Stretches, stretch)
				nearest = p.after()
				p.noteLines(used)
			}
			offset += len(p.text)
		}
		origin.Lines = append(origin.Lines, written)
		origin.Files = append(origin.Files, place.Source)
		numbers = append(numbers, place.Line)
	}
	if len(numbers) == 0 {
		numbers = []int{nearest.Line}
	}
	for _, file := range slices.SortedFunc(maps.Keys(used), func(a, b *File) int { return cmp.Compare(a.Name, b.Name) }) {
		origin.Sources = append(origin.Sources, file.excerpt(used[file]))
	}
	document.Origin = origin
	document.Lines = &numbers
}

// after is the place of what a tool writes after the part.
func (p part) after() evidence.Place {
	if p.Heredoc != nil {
		return evidence.Place{Source: p.Source, Line: p.Heredoc.LastLine}
	}
	return p.Place
}

// noteLines adds the lines that a patch of the part may show. A piece of a ticket gets no patch.
func (p part) noteLines(used map[*File]map[int]bool) {
	if p.file.Recoded {
		return
	}
	if used[p.file] == nil {
		used[p.file] = map[int]bool{}
	}
	lines := []int{p.Line}
	if p.Heredoc != nil {
		lines = append(lines, p.Heredoc.Line, p.Heredoc.LastLine)
	}
	for _, line := range lines {
		for near := line - contextLines; near <= line+contextLines; near++ {
			used[p.file][near] = true
		}
	}
}

// excerpt leaves out long lines, which no one reads or patches by hand. Its Total counts a last line that is empty.
func (f *File) excerpt(numbers map[int]bool) evidence.Log {
	const longest = 4 << 10
	log := evidence.Log{Source: f.Name, Total: len(f.lines)}
	for _, number := range slices.Sorted(maps.Keys(numbers)) {
		if text := f.Line(number); number >= 1 && number <= len(f.lines) && len(text) <= longest {
			log.Lines = append(log.Lines, evidence.Line{Number: number, Text: text})
		}
	}
	return log
}

func sum(line string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(line)) // it takes every write
	return hash.Sum64()
}
