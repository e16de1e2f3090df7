package inputs

// This file reads a ticket, in which a person quotes things between fences or sentences, and a transcript, which has
// the output of several commands. Package paste splits either into pieces, and each piece is then read as its own kind
// of input.

import (
	"cmp"
	"fmt"
	"strings"

	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/paste"
	"eksjoin-doctor/internal/preflight"
)

// ticketState is shared by the pieces of one ticket or transcript while they are read.
type ticketState struct {
	// hasProse is true if a person wrote sentences around the pieces.
	hasProse bool
	// log has an element for each line of the file, which is empty unless the line belongs to a node's log. All pieces
	// of logs so become one log with the file's line numbers. It is nil for a text of one sentence.
	log []string
	// hasLog is true once a piece has been added to log.
	hasLog bool
	// allIsLog is true if the whole file reads as a log, so that a piece of no other kind is a part of it.
	allIsLog bool
}

// addToLog copies a piece to its own lines in the ticket's log, with its command on the line above.
func (t *ticketState) addToLog(p piece) {
	t.hasLog = true
	if above := p.linesAbove - 1; above >= 0 {
		t.log[above] = cmp.Or(t.log[above], p.command)
	}
	copy(t.log[p.linesAbove:], strings.Split(strings.TrimSuffix(p.text, "\n"), "\n"))
}

// isTicket reports whether a file holds prose, fenced blocks, or the output of several commands.
func isTicket(p piece) bool {
	if p.file == nil || p.verbatim == "" || len(p.verbatim) > paste.MaxSize || unwrap.StartsUserData(p.verbatim) {
		return false
	}
	if split := p.split(); !split.IsTicket {
		return len(split.Pieces) > 1
	}
	// Inside an archive or a folder, a log that has some sentences in it is still a log.
	return p.depth == 0 || !isLog(p.verbatim)
}

// readTicket reads each piece of a ticket or a transcript.
func (r *reader) readTicket(whole piece) error {
	split := whole.split()
	// In a folder or an archive, prose is more likely to be a manual than a ticket.
	if split.IsTicket && whole.depth > 0 {
		return unrecognised(whole.source, "it is a ticket or a document inside another file",
			"Run analyze with that file itself.")
	}
	ticket := &ticketState{hasProse: split.HasProse}
	if split.HasProse {
		r.node.file = whole.source
		r.node.hasProse = true
	}
	// One sentence alone may be a message that was copied from the AWS console.
	if len(split.Pieces) == 0 && !strings.Contains(whole.text, "\n") {
		r.readTicketPiece(piece{
			source:     whole.source,
			linesAbove: whole.linesAbove,
			text:       whole.text,
			command:    whole.command,
			ticket:     ticket,
		})
		return nil
	}
	mostLines := strings.Count(whole.verbatim, "\n") + strings.Count(whole.verbatim, "\r") + 1
	ticket.log = make([]string, mostLines)
	ticket.allIsLog = !split.IsTicket && isLog(whole.verbatim)
	for _, part := range split.Pieces {
		r.readTicketPiece(piece{
			source:     whole.source,
			linesAbove: part.LinesAbove,
			text:       part.Text,
			command:    part.Prompt,
			cut:        part.Cut,
			ticket:     ticket,
			depth:      whole.depth,
		})
	}
	if !ticket.hasLog {
		return nil
	}
	log := strings.TrimRight(strings.Join(ticket.log, "\n"), "\n") + "\n"
	return r.addLog(whole.source, strings.NewReader(log))
}

// readTicketPiece reads one piece of a ticket. An error is only noted for the report, so that the other pieces are
// still read.
func (r *reader) readTicketPiece(p piece) {
	if p.ticket.hasProse && preflight.IsManifest(p.text) {
		p.text, _ = paste.Unrendered(p.text) // Placeholders such as ${var.name} become unknown.
	}
	p.verbatim = strings.TrimSpace(p.text)
	before := len(r.node.templates)
	if kind, err := r.readPiece(p); err != nil {
		where := fmt.Sprintf("%s in %s, from line %d", kind, p.source, p.linesAbove+1)
		r.gaps = append(r.gaps, gapFor(where, err))
	}
	// Reading an answer of the AWS CLI adds its user data to templates, where a second one is an error. A ticket may
	// hold several, so each is moved to the quotations, of which one is chosen later.
	if added := r.node.templates[before:]; len(added) > 0 {
		r.node.quoted = append(r.node.quoted, quotation{template: added[0], rank: rankWhole})
		r.node.templates = r.node.templates[:before]
	}
}
