package inputs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/paste"
	"eksjoin-doctor/internal/preflight"
)

// transcript is a ticket or a transcript whose pieces are being read.
type transcript struct {
	hasProse bool
	// log holds the lines of its logs, which stay one log with the file's line numbers. It is nil for prose alone.
	log              []string
	hasLog, allIsLog bool
}

func (t *transcript) addToLog(p piece) {
	t.hasLog = true
	if above := p.linesAbove - 1; above >= 0 {
		t.log[above] = cmp.Or(t.log[above], p.command)
	}
	copy(t.log[p.linesAbove:], strings.Split(strings.TrimSuffix(p.text, "\n"), "\n"))
}

func isTicket(p piece) bool {
	if p.file == nil || p.exact == "" || len(p.exact) > paste.MaxSize || unwrap.StartsUserData(p.exact) {
		return false
	}
	if split := p.split(); !split.IsTicket {
		return len(split.Pieces) > 1
	}
	return p.depth == 0 || !isLog(p.exact)
}

// ticket reads each thing that a ticket or a transcript holds.
func (r *reader) ticket(whole piece) error {
	split := whole.split()
	// In a folder or an archive, prose is more likely a manual.
	if split.IsTicket && whole.depth > 0 {
		return unrecognised(whole.source, "it is prose")
	}
	t := &transcript{hasProse: split.HasProse}
	if split.HasProse {
		r.nodeFile = whole.source
		r.hasProse = true
	}
	// One sentence alone may be a message that was copied from a console.
	if len(split.Pieces) == 0 && !strings.Contains(whole.text, "\n") {
		r.part(piece{source: whole.source, linesAbove: whole.linesAbove, text: whole.text, command: whole.command, within: t})
		return nil
	}
	t.log = make([]string, strings.Count(whole.exact, "\n")+strings.Count(whole.exact, "\r")+1)
	t.allIsLog = !split.IsTicket && isLog(whole.exact)
	for _, each := range split.Pieces {
		r.part(piece{
			source: whole.source, linesAbove: each.LinesAbove, text: each.Text, command: each.Prompt, cut: each.Cut,
			within: t, depth: whole.depth,
		})
	}
	if !t.hasLog {
		return nil
	}
	return r.addLog(whole.source, strings.NewReader(strings.TrimRight(strings.Join(t.log, "\n"), "\n")+"\n"))
}

// part reads one piece of a ticket. One that cannot be read is a gap.
func (r *reader) part(p piece) {
	if p.within.hasProse && preflight.IsManifest(p.text) {
		p.text, _ = paste.Unrendered(p.text)
	}
	p.exact = strings.TrimSpace(p.text)
	before := len(r.templates)
	if kind, err := r.read(p); err != nil {
		r.skip(fmt.Sprintf("%s in %s, from line %d", kind, p.source, p.linesAbove+1), err.Error())
	}
	// A ticket may quote several answers, each with user data of its own.
	if added := r.templates[before:]; len(added) > 0 {
		r.quoted = append(r.quoted, quotation{template: added[0], rank: wholeUserData})
		r.templates = r.templates[:before]
	}
}

// quotation is user data that a text holds among other things.
type quotation struct {
	template evidence.Template
	rank     rank
	// group is what Terraform's source says of its group.
	group evidence.Group
}

// rank says how near a quotation is to what the node got.
type rank int

const (
	wholeUserData rank = iota
	fromSource
	fragment
)

func (r *reader) quotedUserData(p piece) error {
	isQuoted := p.within.hasProse
	if inner, above := paste.Unframed(p.text); unwrap.StartsUserData(inner) {
		p.text = inner
		p.linesAbove += above
	}
	// A ticket quotes other scripts too.
	if isQuoted && strings.HasPrefix(p.text, "#!") && !lex.Contains(p.text, "bootstrap", "nodeadm", "kubelet", "/etc/eks") {
		return nil
	}
	q := quotation{rank: wholeUserData}
	document, err := r.document(p.source, userData{raw: []byte(p.text), linesAbove: p.linesAbove})
	if err != nil {
		return err
	}
	if document.Quoted = isQuoted; isQuoted {
		var partial bool
		document.Text, partial = paste.Unrendered(document.Text)
		document.Partial = document.Partial || partial
	}
	if p.cut {
		document.Text = paste.WithUnknownEnd(document.Text)
		document.Partial = true
		document.Quoted = true
	}
	if !unwrap.StartsUserData(p.text) {
		q.rank = fragment
		document = asScript(document)
	}
	q.template.UserData = evidence.Known(document)
	r.quoted = append(r.quoted, q)
	r.nodeFile = p.source
	return nil
}

// asScript gives some lines of a script the opening that their poster left out.
func asScript(document evidence.Document) evidence.Document {
	count := strings.Count(document.Text, "\n")
	opening := "#!/bin/bash\n"
	closing := "# " + evidence.Mask + "\n"
	if strings.Contains(strings.ToLower(document.Text), "eksbootstrap") {
		opening = "<powershell>\n"
		closing = closing + "</powershell>\n"
	}
	document.Text = opening + paste.SetElsewhere(document.Text) + closing
	document.Partial = true
	lines := make([]int, strings.Count(document.Text, "\n"))
	for i := range lines {
		lines[i] = document.LinesAbove + min(max(1, i), count)
	}
	document.Lines = &lines
	return document
}

// addQuoted takes the user data that is nearest to what the node got, or else each group of Terraform's source.
// Of two alike, the first is the one that fails, as replies tend to quote one that works.
func (r *reader) addQuoted() {
	if len(r.quoted) == 0 {
		return
	}
	slices.SortStableFunc(r.quoted, func(a, b quotation) int { return cmp.Compare(a.rank, b.rank) })
	left := r.quoted
	isSeveral := len(left) > 1 && left[0].rank == fromSource && left[1].rank == fromSource
	switch {
	case len(r.templates) > 0, slices.ContainsFunc(r.built.Cluster.Groups, hasUserData):
	case isSeveral:
		for ; len(left) > 0 && left[0].rank == fromSource; left = left[1:] {
			if group := r.built.Group(left[0].group.Name); group.Own == nil {
				group.Own = &left[0].template
				left[0].describe(group)
			}
		}
	default:
		r.built.Group("").Own = &left[0].template
		left[0].describe(r.built.Group(""))
		left = left[1:]
	}
	for _, q := range left {
		if document := q.template.UserData.Value; q.rank == wholeUserData {
			r.skip(fmt.Sprintf("user data in %s, from line %d", document.Source, document.LineOf(0)),
				"only one user data is analyzed at a time: save this one as a file, and give that to analyze")
		}
	}
}

func hasUserData(group evidence.Group) bool {
	return group.Own != nil && group.Own.UserData.Value.Text != ""
}

func (q quotation) describe(group *evidence.Group) {
	set(&group.Kind, q.group.Kind, false)
	set(&group.OS, q.group.OS, false)
}

// addNames fills in where to look next. Beside user data, a name from prose could pass for a mismatch.
func (r *reader) addNames() {
	cluster := &r.built.Cluster
	if slices.ContainsFunc(cluster.Groups, func(g evidence.Group) bool { return g.Own != nil }) {
		return
	}
	set(&cluster.Name, r.names.Cluster, false)
	set(&cluster.Region, r.names.Region, false)
	if len(cluster.Groups) == 1 {
		set(&cluster.Groups[0].Name, r.names.Group, false)
	}
}
