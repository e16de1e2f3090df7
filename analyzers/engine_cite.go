package analyzers

import (
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// This file makes a finding's evidence: a line of a log, or a field of an API with its value.

// cutDetail is shown beside a fault whose log line was cut short by a pager.
const cutDetail = "the line is cut off, so print the log again with --no-pager --full"

// citeLine cites a line of a log.
func citeLine(entry *logs.Entry) Evidence {
	return Evidence{Source: entry.Source, Line: entry.Line, Text: entry.Text}
}

// quoteMarks removes the quotes and backslashes that a log's format may have escaped or doubled.
var quoteMarks = strings.NewReplacer(`\`, "", `"`, "")

// citeProof cites a line of a log so that all of the proofs can be seen, and underlines the last one.
// A proof is a piece of the line's message.
func citeProof(entry *logs.Entry, proofs ...string) Evidence {
	cited := citeLine(entry)
	for _, proof := range proofs {
		// A record that spans several lines may have the proof on a later line than its first.
		if !strings.Contains(quoteMarks.Replace(cited.Text), quoteMarks.Replace(proof)) {
			cited.Text = entry.Message
		}
	}
	for _, proof := range proofs {
		proof = strings.Trim(proof, ": ")
		if proof != "" {
			escaped := strings.ReplaceAll(proof, `"`, `\"`)
			// The line may have the proof's quotes escaped. If it holds both spellings, the plain one wins.
			cited = cited.highlighting(escaped).highlighting(proof)
		}
	}
	return cited
}

// citeList cites an API's field whose value is a list.
func citeList(source, name string, values []string) Evidence {
	return citeField(source, name, "["+strings.Join(values, ", ")+"]")
}

// fromControlPlane marks the evidence as a line of the control plane's or a controller's log, so that
// --omit logs hides it.
func (e Evidence) fromControlPlane() Evidence {
	e.isClusterLog = true
	return e
}

// citeField cites an API's field and its value, such as "status: DEGRADED".
func citeField(source, name, value string) Evidence {
	return Evidence{Source: source, Text: name + ": " + value, field: name}
}

// inFile points the evidence at a line of a file, if the fact was read from one and not from an API.
func (e Evidence) inFile(place evidence.Place) Evidence {
	if place.Source != "" {
		e.Source = place.Source
		e.Line = place.Line
	}
	return e
}

// withNote adds a few words on what the evidence shows.
func (e Evidence) withNote(note string) Evidence {
	e.Note = note
	return e
}

// highlighting underlines the first place where the evidence holds the text.
func (e Evidence) highlighting(text string) Evidence {
	if at := strings.Index(e.Text, text); at >= 0 {
		e.Offset = at
		e.Length = len(text)
	}
	return e
}

// citeTime cites an API's field whose value is a time.
func citeTime(source, name string, at time.Time) Evidence {
	return citeField(source, name, at.UTC().Format(time.RFC3339))
}
