package source

// This file saves, with user data, the file and line that each part of it was written at. Findings and patches are made
// later, from the snapshot alone. A [Text] is a string whose fragments know their places.

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
)

// UserDataGaps is the set of a plan's gaps, or notes for the report, which say that it does not show all the user data
// of a node group.
type UserDataGaps map[evidence.Gap]bool

// Inform copies what the source knows to the same node group as a plan or a manifest describes it: the lines at
// which things are written, and the user data if the plan does not show all of it and the source does. It then removes
// the group's gaps that are in userDataGaps, which may be nil.
func (g Group) Inform(planned *evidence.Group, userDataGaps UserDataGaps, evidenceReader *intake.Reader) {
	planned.Place = g.Place
	planned.LabelPlaces = g.LabelPlaces
	if planned.UserTemplate == nil || g.Unread {
		return
	}
	document := planned.UserTemplate.UserData
	placed := g.UserData.Over(document.Value.Text) // the plan's text, with the places of the source
	sourceIsComplete := g.UserData != nil && !g.UserData.mayMissLines() && !g.Refused()
	isAboutUserData := func(gap evidence.Gap) bool { return userDataGaps[gap] }
	switch {
	case sourceIsComplete && slices.ContainsFunc(planned.Gaps, isAboutUserData):
		fromSource, err := g.Document(evidenceReader)
		if err != nil {
			return
		}
		document = evidence.Known(fromSource)
		planned.Gaps = slices.DeleteFunc(planned.Gaps, isAboutUserData)
	case document.Known && placed != nil && document.Value.Origin == nil:
		placed.Describe(&document.Value, g.Place)
		g.UserData.dropMaskedLines(placed, document.Value.Origin)
	default:
		return
	}
	planned.UserTemplate.UserData = document
	if planned.NextTemplate != nil {
		planned.NextTemplate.UserData = document
	}
}

// UserDataOf starts the name by which a report calls the user data of a planned node group.
const UserDataOf = "user data of "

// dropMaskedLines removes from an origin each line of source that has a fragment which was not found in the plan's
// user data. That fragment may be a secret that was masked there.
func (t Text) dropMaskedLines(found Text, origin *evidence.Origin) {
	// missing counts, for each line of source, its fragments less those that were found.
	missing := map[evidence.Place]int{}
	for _, part := range t {
		if part.text != evidence.Mask {
			missing[part.Place]++
		}
	}
	for _, part := range found {
		missing[part.Place]--
	}
	for i, file := range origin.Sources {
		origin.Sources[i].Lines = slices.DeleteFunc(file.Lines, func(line evidence.Line) bool {
			return missing[evidence.Place{Source: file.Source, Line: line.Number}] > 0
		})
	}
}

// Describe saves the places of this text in the document that was made from it. A line that a tool added gets the
// user's nearest line, or the given place if the user wrote none.
func (t Text) Describe(document *evidence.Document, nearest evidence.Place) {
	if first := slices.IndexFunc(t, func(part fragment) bool { return part.file != nil }); first >= 0 {
		nearest = t[first].Place
	}
	document.Source = nearest.Source
	origin := &evidence.Origin{}
	numbers := []int{}               // for each line of the text, the line of source that a finding cites
	used := map[*File]map[int]bool{} // the lines of source that a patch may need
	for _, line := range t.lines() {
		// The checksum later shows whether masking has changed the line. A stretch is a part that the user wrote.
		written := evidence.WrittenLine{Sum: checksum(line.String())}
		place := nearest
		offset := 0
		for _, part := range line {
			if part.file != nil {
				if len(written.Stretches) == 0 {
					place = part.Place
				}
				stretch := evidence.Stretch{Start: offset, End: offset + len(part.text), Written: part.Written}
				written.Stretches = append(written.Stretches, stretch)
				nearest = part.placeAfter()
				part.noteLines(used)
			}
			offset += len(part.text)
		}
		origin.Lines = append(origin.Lines, written)
		origin.Files = append(origin.Files, place.Source)
		numbers = append(numbers, place.Line)
	}
	if len(numbers) == 0 {
		numbers = []int{nearest.Line}
	}
	byName := func(a, b *File) int { return cmp.Compare(a.Name, b.Name) }
	for _, file := range slices.SortedFunc(maps.Keys(used), byName) {
		origin.Sources = append(origin.Sources, file.excerpt(used[file]))
	}
	document.Origin = origin
	document.Lines = &numbers
}

// placeAfter returns the line to cite for text that a tool adds after this fragment.
func (p fragment) placeAfter() evidence.Place {
	if p.Heredoc != nil {
		return evidence.Place{Source: p.Source, Line: p.Heredoc.LastLine}
	}
	return p.Place
}

// noteLines adds to used the lines of source that a patch of the fragment may show. A file that cannot be patched
// gets none.
func (p fragment) noteLines(used map[*File]map[int]bool) {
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

// excerpt returns these lines of the file, apart from very long ones, which nobody patches by hand. Its Total also
// counts an empty last line.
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

func checksum(line string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(line)) // Writing to a hash cannot fail.
	return hash.Sum64()
}
