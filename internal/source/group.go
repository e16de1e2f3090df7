package source

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/paste"
)

// Group is a node group as source describes it, or a launch template that no group is seen to use.
type Group struct {
	// Group has no template yet. Its Kind and OS are empty where the source leaves them open.
	evidence.Group
	Cluster  Cluster
	Template evidence.Template
	// UserData is what the node gets, unless the group has a gap or a refusal in its place.
	UserData Text
	// Unread says that the source does not show the user data.
	Unread bool
	// IsAssumed says that the OS is the default of today's release of the tool.
	IsAssumed bool
	// ExtraBase64 counts the layers around it beyond the one that EC2 takes off, and Gzip says that it is packed.
	ExtraBase64 int
	Gzip        bool
	// Blamed is the line to cite where the user wrote none of the user data. Without it, that is the group's.
	Blamed   evidence.Place
	image    evidence.Image
	refusals []refusal
}

// Cluster is what source says of a group's cluster. An empty field is not known.
type Cluster struct{ Name, Version, ServiceCIDR string }

type refusal struct {
	evidence.Rejection
	at Text
}

// Known is a text, or empty if a part of it is not known.
func Known(text string) string {
	if strings.Contains(text, evidence.Mask) {
		return ""
	}
	return text
}

// Refuse notes an error that the tool gives. at is one line to blame.
func (g *Group) Refuse(rule boot.Cause, at Text, summary, fix string) {
	line, _, _ := strings.Cut(at.String(), "\n")
	at = at.Slice(0, len(line))
	g.refusals = append(g.refusals, refusal{evidence.Rejection{Rule: string(rule), Summary: summary, Fix: fix}, at})
}

// Refused says whether the tool gives an error in place of user data.
func (g *Group) Refused() bool { return len(g.refusals) > 0 }

// AddLabel notes one that is given to the EKS API.
func (g *Group) AddLabel(key, value string, at evidence.Place) {
	if g.Labels == nil {
		g.Labels = map[string]string{}
		g.LabelPlaces = map[string]evidence.Place{}
	}
	g.Labels[key] = value
	g.LabelPlaces[key] = at
}

// Skip notes that the source does not show the user data.
func (g *Group) Skip(reason, hint string) {
	g.Unread = true
	g.gap(reason, hint)
}

func (g *Group) gap(reason, hint string) {
	gap := evidence.Gap{Source: userDataOf + g.Address, Reason: reason, Hint: hint, Essential: true}
	g.Gaps = append(g.Gaps, gap)
}

// SetEncoded takes user data that has these layers of base64 around it, where EC2 wants one. fix says how to add that.
func (g *Group) SetEncoded(text Text, layers int, fix string) {
	plain := text.String()
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(plain))
	switch {
	case layers > 0 || plain == "":
		g.UserData = text
		g.ExtraBase64 = max(0, layers-1)
	case err == nil:
		g.UserData = text.Instead(string(decoded))
	case strings.TrimSpace(plain) == evidence.Mask:
		g.UserData = text
	default:
		g.UserData = text
		g.Refuse(boot.Encoding, text.Trim(" \t\r\n", ""), "The user data is not base64, so EC2 refuses the launch template.", fix)
	}
}

var imageVersion = regexp.MustCompile(`[/-](1\.\d\d)(?:[/-]|$)`)

// SetImage takes what the name of a vendor's AMI, or of its SSM parameter, shows.
func (g *Group) SetImage(name string) {
	if at := strings.Index(name, "/aws/service/"); at >= 0 {
		name = name[at:]
	}
	os := awsname.OS(name)
	if os == "" || !awsname.IsVendorsImage(name) {
		return
	}
	g.OS = os
	g.image = evidence.Image{Name: name, OS: os, Release: awsname.Release(name)}
	g.Template.Image = name
	g.BottlerocketVersion = os.BottlerocketVersionIn(name)
	if version := imageVersion.FindStringSubmatch(name); version != nil {
		g.image.Version = version[1]
	}
}

// IsOfEKS says whether a group that does not name its cluster runs nodes, and not some other servers.
func (g *Group) IsOfEKS() bool {
	return lex.Contains(g.image.Name, "eks", "EKS", "k8s") || boot.Mentioned(g.UserData.String())
}

// Evidence is the group with its template. The user data comes through the door here.
func (g Group) Evidence(door *intake.Door) evidence.Group {
	if !g.Refused() && strings.TrimSpace(g.UserData.String()) == evidence.Mask {
		g.Skip("its value is not in the source", "Give the plan too, or run audit after the nodes are made.")
	}
	if !g.Unread {
		document, err := g.Document(door)
		if err != nil {
			g.Skip(err.Error(), "")
		} else if g.Template.UserData = evidence.Known(document); document.Partial {
			g.gap("some of its lines are not in the source, so only the rest was checked", "Give the values that it refers to.")
		}
	}
	g.Own = &g.Template
	return g.Group
}

// Document is the user data, with the way back to its source.
func (g Group) Document(door *intake.Door) (evidence.Document, error) {
	text := g.UserData
	var refusals []evidence.Rejection
	if g.Refused() {
		text = nil
		for i, r := range g.refusals {
			r.Line = i
			refusals = append(refusals, r.Rejection)
			text = slices.Concat(text, r.at, Added("\n"))
		}
	}
	// Where the kind is open, something may yet be added to these bytes.
	document, err := door.UserData(g.Place.Source, []byte(text.String()), g.Kind != "")
	if err != nil {
		return document, err
	}
	text.Describe(&document, cmp.Or(g.Blamed, g.Place))
	document.Origin.Rejections = refusals
	document.Partial = text.lacksLines() && !g.Refused()
	document.Bytes.ExtraBase64 += g.ExtraBase64
	if g.Gzip {
		document.Bytes.Gzip = true
		document.Bytes.Size = packedSize(text.String())
	}
	return document, nil
}

// Quoted is the user data as one thing that is said about a node, which may not be what the node got.
func (g Group) Quoted(door *intake.Door) (evidence.Document, error) {
	g.refusals = nil
	g.Kind = ""
	g.UserData = g.UserData.Replace(anyLine, func(line Text) Text {
		if masked, _ := paste.Unknowns(line.String()); masked != line.String() {
			return line.Instead(masked)
		}
		return line
	})
	document, err := g.Document(door)
	document.Quoted = true
	document.Partial = document.Text != ""
	return document, err
}

var anyLine = regexp.MustCompile(`.+`)

// Inform gives the same group, as a plan or a manifest's reader has it, the places of its source. Where a plan does
// not show all of the user data and the source does, that is taken.
func (g Group) Inform(planned *evidence.Group, door *intake.Door) {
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
		own, err := g.Document(door)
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

// lacksLines says whether an unknown value opens a line, and so may be any number of whole lines.
func (t Text) lacksLines() bool {
	continued := false
	for line := range strings.Lines(t.String()) {
		if line = strings.TrimSpace(line); !continued && strings.HasPrefix(line, evidence.Mask) {
			return true
		}
		continued = strings.HasSuffix(line, `\`) || strings.HasSuffix(line, " `")
	}
	return false
}

// Describe gives a document the places of this text, which it was made from. What a tool wrote is blamed
// on the user's nearest line, or else on the place given.
func (t Text) Describe(document *evidence.Document, nearest evidence.Place) {
	if first := slices.IndexFunc(t, func(p part) bool { return p.file != nil }); first >= 0 {
		nearest = t[first].Place
	}
	document.Source = nearest.Source
	origin, numbers := &evidence.Origin{}, []int{}
	used := map[*File]map[int]bool{}
	for _, line := range t.lines() {
		written, place, offset := evidence.WrittenLine{Sum: sum(line.String())}, nearest, 0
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

func packedSize(text string) int {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text)) // a buffer takes every write
	_ = writer.Close()
	return packed.Len()
}

// Clusters gathers groups by what they say of their clusters.
func Clusters(groups []Group, door *intake.Door) []evidence.Cluster {
	var clusters []evidence.Cluster
	at := map[Cluster]int{}
	for _, g := range groups {
		if _, met := at[g.Cluster]; !met {
			at[g.Cluster] = len(clusters)
			c := g.Cluster
			clusters = append(clusters, evidence.Cluster{
				Name: c.Name, Version: c.Version, ServiceCIDR: c.ServiceCIDR, Images: map[string]evidence.Image{},
			})
		}
		cluster := &clusters[at[g.Cluster]]
		if g.image.Name != "" {
			cluster.Images[g.image.Name] = g.image
		}
		cluster.Groups = append(cluster.Groups, g.Evidence(door))
	}
	return clusters
}
