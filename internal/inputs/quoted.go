package inputs

// This file handles user data that is quoted in a ticket or in source, and chooses which of it to analyze.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/paste"
	"eksjoin-doctor/internal/source"
)

// quotation is user data that was found among other things: in a ticket, or in a tool's source.
type quotation struct {
	template evidence.Template
	rank     rank
	// group holds the name, kind and OS of the node group, if the user data comes from source.
	group evidence.Group
}

// rank says how close a quotation is to what the node really got. Lower is closer.
type rank int

const (
	// rankWhole is complete user data.
	rankWhole rank = iota
	// rankSource is user data as a tool's source would render it.
	rankSource
	// rankFragment is a few lines of a script.
	rankFragment
)

// readQuotedUserData reads user data in a ticket or a transcript. Whatever its poster hid or left out becomes
// unknown.
func (r *reader) readQuotedUserData(p piece) error {
	isQuoted := p.ticket.hasProse // A person may have edited it, or may quote a template and not its result.
	// Drop what a terminal showed around it, such as prompts.
	if inner, above := paste.Unframed(p.text); unwrap.StartsUserData(inner) {
		p.text = inner
		p.linesAbove += above
	}
	// A ticket may also quote scripts that have nothing to do with a node.
	isAboutNode := lex.Contains(p.text, "bootstrap", "nodeadm", "kubelet", "/etc/eks")
	if isQuoted && strings.HasPrefix(p.text, "#!") && !isAboutNode {
		return nil
	}
	quote := quotation{rank: rankWhole}
	document, err := r.userDataDocument(p.source, rawUserData{raw: []byte(p.text), linesAbove: p.linesAbove})
	if err != nil {
		return err
	}
	document.Quoted = isQuoted
	if isQuoted {
		var partial bool
		// Placeholders such as <cluster-name> and ${var.name} become unknown.
		document.Text, partial = paste.Unrendered(document.Text)
		document.Partial = document.Partial || partial
	}
	if p.cut {
		document.Text = paste.WithUnknownEnd(document.Text)
		document.Partial = true
		document.Quoted = true
	}
	if !unwrap.StartsUserData(p.text) {
		quote.rank = rankFragment
		document = asScript(document)
	}
	quote.template.UserData = evidence.Known(document)
	r.node.quoted = append(r.node.quoted, quote)
	r.node.file = p.source
	return nil
}

// asScript turns a few lines of a script into a whole one, by adding a first line and an unknown end.
func asScript(document evidence.Document) evidence.Document {
	lineCount := strings.Count(document.Text, "\n")
	opening := "#!/bin/bash\n"
	closing := "# " + evidence.Mask + "\n"
	if strings.Contains(strings.ToLower(document.Text), "eksbootstrap") {
		opening = "<powershell>\n"
		closing += "</powershell>\n"
	}
	// The lines that are not shown may set any variable, so those that are not set here become unknown.
	document.Text = opening + paste.SetElsewhere(document.Text) + closing
	document.Partial = true
	// The added lines are not in the file, so they point to the nearest line that is.
	lines := make([]int, strings.Count(document.Text, "\n"))
	for i := range lines {
		lines[i] = document.LinesAbove + min(max(1, i), lineCount)
	}
	document.Lines = &lines
	return document
}

// quoteSource adds the user data of node groups in a tool's source, as more evidence about the node.
func (n *nodeEvidence) quoteSource(groups []source.Group, evidenceReader *intake.Reader) error {
	for _, group := range groups {
		// Blamed is set if the user wrote none of the user data, but chose a custom AMI that it must suit.
		userWroteNothing := !group.UserData.HasOwnPart() && group.Blamed.Line == 0
		if group.Unread || userWroteNothing {
			continue
		}
		document, err := group.Quoted(evidenceReader)
		if err != nil {
			return err
		}
		n.file = cmp.Or(n.file, document.Source)
		n.quoted = append(n.quoted, quotation{
			template: evidence.Template{UserData: evidence.Known(document)},
			rank:     rankSource,
			group:    evidence.Group{Name: group.Name, Kind: group.Kind, OS: group.OS},
		})
	}
	return nil
}

// chooseQuoted decides which quoted user data is analyzed. For each complete one that is not, it returns a gap, so that
// the report mentions it.
// The best rank wins. Within a rank the first wins, because a reply to a ticket tends to quote one that works. If the
// best are from source, each of them is analyzed as a node group of its own.
func (n *nodeEvidence) chooseQuoted() (gaps []evidence.Gap) {
	if len(n.quoted) == 0 {
		return nil
	}
	slices.SortStableFunc(n.quoted, func(a, b quotation) int { return cmp.Compare(a.rank, b.rank) })
	unused := n.quoted
	severalFromSource := len(unused) > 1 && unused[0].rank == rankSource && unused[1].rank == rankSource
	switch {
	case len(n.templates) > 0, slices.ContainsFunc(n.builder.Cluster.Groups, hasUserData):
		// User data from a file of its own, or from a manifest, is better than any quotation.
	case severalFromSource:
		for len(unused) > 0 && unused[0].rank == rankSource {
			if group := n.builder.Group(unused[0].group.Name); group.UserTemplate == nil {
				unused[0].addTo(group)
			}
			unused = unused[1:]
		}
	default:
		unused[0].addTo(n.builder.Group(onlyGroup))
		unused = unused[1:]
	}
	for _, quote := range unused {
		if document := quote.template.UserData.Value; quote.rank == rankWhole {
			gaps = append(gaps, evidence.Gap{
				Source:    fmt.Sprintf("user data in %s, from line %d", document.Source, document.LineOf(0)),
				Reason:    "only one piece of user data is analyzed at a time, and another was chosen",
				Hint:      "Save this one as a file, and pass that file to eksjoin-doctor analyze.",
				Essential: true,
			})
		}
	}
	return gaps
}

func hasUserData(group evidence.Group) bool {
	return group.UserTemplate != nil && group.UserTemplate.UserData.Value.Text != ""
}

// addTo makes the quotation the group's user data, and fills in the group's kind and OS if they are unknown.
func (q *quotation) addTo(group *evidence.Group) {
	group.UserTemplate = &q.template
	group.Kind = cmp.Or(group.Kind, q.group.Kind)
	group.OS = cmp.Or(group.OS, q.group.OS)
}
